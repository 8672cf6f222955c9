//! The anomaly detector on a seeded, simulated fleet. docs/monitoring.md quotes what this prints.

use std::time::Duration;

use chrono::{DateTime, Utc};
use fastrand::Rng;
use serde_json::json;
use watchbill_policy::{
    Event, EventKind, Usage,
    vitals::{ANOMALY_THRESHOLD, AnomalyParts, Detector, Sweep},
};

const AGENTS: u64 = 120;
const HEALTHY_SWEEPS: u32 = 360;
const FAULTY_SWEEPS: u32 = 30;
const INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Slow,
    Errors,
    Spin,
    Leak,
    Verbose,
    Blocked,
}

const FAULTS: [Fault; 6] =
    [Fault::Slow, Fault::Errors, Fault::Spin, Fault::Leak, Fault::Verbose, Fault::Blocked];

struct Agent {
    rng: Rng,
    detector: Detector,
    now: DateTime<Utc>,
    calls: u32,
    latency: f64,
    spread: f64,
    error_rate: f64,
    memory: f64,
}

impl Agent {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (calls, latency, spread) =
            (rng.u32(2..=20), 50.0 * 100f64.powf(rng.f64()), 0.2 + 0.6 * rng.f64());
        let (error_rate, memory) = (0.08 * rng.f64(), 100.0 + 900.0 * rng.f64());
        Self {
            rng,
            detector: Detector::default(),
            now: DateTime::UNIX_EPOCH,
            calls,
            latency,
            spread,
            error_rate,
            memory,
        }
    }

    /// A log-normal factor.
    fn noise(&mut self, spread: f64) -> f64 {
        (((0..12).map(|_| self.rng.f64()).sum::<f64>() - 6.0) * spread).exp()
    }

    /// One evaluation interval of its life.
    fn live(&mut self, fault: Option<Fault>) -> AnomalyParts {
        let times = |which, factor| if fault == Some(which) { factor } else { 1.0 };
        for _ in 0..self.rng.u32(self.calls / 2..=self.calls * 3 / 2) {
            let tokens = (800.0 * self.noise(self.spread) * times(Fault::Verbose, 20.0)) as u64;
            let call = Event {
                duration_ms: serde_json::Number::from_f64(
                    self.latency * self.noise(self.spread) * times(Fault::Slow, 10.0),
                ),
                ok: Some(self.rng.f64() >= if fault == Some(Fault::Errors) { 0.8 } else { self.error_rate }),
                usage: Some(Usage { input_tokens: Some(tokens), ..Usage::default() }),
                ..Event::new(String::new(), EventKind::ModelCall)
            };
            self.detector.observe(&call, self.now);
        }
        self.memory *= times(Fault::Leak, 1.1);
        let metrics = json!({
            "cpu_percent": if fault == Some(Fault::Spin) { 100.0 } else { 15.0 * self.noise(0.3) },
            "memory_mb": self.memory * self.noise(0.03),
            "blocked_tasks": u32::from(self.rng.f64() < 0.1) + if fault == Some(Fault::Blocked) { 5 } else { 0 },
        });
        let beat = Event {
            metrics: serde_json::from_value(metrics).unwrap(),
            ..Event::new(String::new(), EventKind::Heartbeat)
        };
        self.detector.observe(&beat, self.now);
        self.now += INTERVAL;
        let Self { now, .. } = *self;
        self.detector.sweep(&Sweep {
            now,
            listening_since: now,
            heartbeat_interval: INTERVAL,
            evaluation_interval: INTERVAL,
            overdue_tasks: None,
        });
        self.detector.parts()
    }
}

fn part_for(fault: Fault, parts: AnomalyParts) -> f64 {
    match fault {
        Fault::Slow => parts.latency,
        Fault::Errors => parts.error_rate,
        Fault::Spin | Fault::Leak => parts.resources,
        Fault::Verbose => parts.token_burn,
        Fault::Blocked => parts.blocked_tasks,
    }
}

#[test]
fn each_fault_alone_is_caught_soon_and_health_seldom_looks_like_one() {
    let mut false_readings = 0;
    let mut delays = FAULTS.map(|_| Vec::new());
    for seed in 0..AGENTS {
        let mut agent = Agent::new(seed);
        false_readings +=
            (0..HEALTHY_SWEEPS).filter(|_| agent.live(None).score() >= ANOMALY_THRESHOLD).count();
        let place = seed as usize % FAULTS.len();
        let fault = FAULTS[place];
        delays[place].extend(
            (1..=FAULTY_SWEEPS).find(|_| part_for(fault, agent.live(Some(fault))) >= ANOMALY_THRESHOLD),
        );
    }
    println!("{false_readings} false readings in {}", AGENTS * u64::from(HEALTHY_SWEEPS));
    for (fault, delays) in FAULTS.iter().zip(&mut delays) {
        delays.sort_unstable();
        println!(
            "{fault:?}: {} caught, median {} sweeps, worst {:?}",
            delays.len(),
            delays[delays.len() / 2],
            delays.last()
        );
    }
    assert_eq!(false_readings, 0);
    assert_eq!(
        delays.map(|delays| (delays.len(), delays[delays.len() / 2], delays[delays.len() - 1])),
        [(20, 1, 2), (20, 1, 3), (20, 1, 1), (20, 6, 6), (20, 1, 2), (20, 1, 1)]
    );
}

#[test]
fn nothing_is_scored_during_the_warm_up_and_an_anomaly_is_never_learnt() {
    let mut young = Agent::new(1);
    assert!((0..20).all(|sweep| young.live((sweep == 19).then_some(Fault::Spin)).score() == 0.0));
    let mut agent = Agent::new(1);
    (0..30).for_each(|_| assert!(agent.live(None).score() < ANOMALY_THRESHOLD));
    assert!((0..1_000).all(|_| agent.live(Some(Fault::Spin)).score() >= ANOMALY_THRESHOLD));
    assert!(agent.live(None).score() < ANOMALY_THRESHOLD);
}
