//! Scores an agent against its own past. docs/monitoring.md gives the method.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Sweep, hundredths, is_older};
use crate::event::Event;

/// A score at or above this is an anomalous reading.
pub const ANOMALY_THRESHOLD: f64 = 0.8;
/// The readings that a baseline needs before anything is scored against it.
const WARM_UP_READINGS: u32 = 20;
/// A baseline averages over about this many readings.
const BASELINE_READINGS: u32 = 100;
/// Up to this many deviations above the baseline score 0, and twice as many score 0.8.
const TOLERANCE: f64 = 3.0;
/// The fewest outcomes that give a meaningful error rate. With fewer, the samples are kept for the next sweep.
const MIN_OUTCOMES: u32 = 5;
/// A floor on the baseline error rate, since no agent is expected never to fail.
const MIN_ERROR_RATE: f64 = 0.02;
/// A score is reset to 0 after this long with no new data.
const STALE_AFTER: Duration = Duration::from_secs(300);
/// Keeps sums and squares finite, whatever is reported.
const MAX_VALUE: f64 = 1e15;

/// A quantity that the detector tracks against a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Latency,
    ErrorRate,
    Cpu,
    Memory,
    TokenBurn,
    BlockedTasks,
}

impl Signal {
    /// Whether the signal varies multiplicatively, and so is compared on a logarithmic scale.
    fn is_relative(self) -> bool {
        matches!(self, Self::Latency | Self::Memory | Self::TokenBurn)
    }

    /// A floor on the standard deviation. Without it, any change at all would be an anomaly in an agent that has
    /// been perfectly steady.
    fn least_deviation(self) -> f64 {
        match self {
            Self::Latency => 0.2,
            Self::TokenBurn => 0.25,
            Self::Memory => 0.08,
            Self::Cpu => 8.0,
            Self::BlockedTasks | Self::ErrorRate => 0.5,
        }
    }

    fn scaled(self, value: f64) -> f64 {
        if self.is_relative() { value.ln_1p() } else { value }
    }
}

/// Each part's score, from 0 to 1. The greatest is the computed score.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AnomalyParts {
    pub latency: f64,
    pub error_rate: f64,
    pub resources: f64,
    pub token_burn: f64,
    pub blocked_tasks: f64,
}

impl AnomalyParts {
    pub fn score(self) -> f64 {
        [self.error_rate, self.resources, self.token_burn, self.blocked_tasks]
            .into_iter()
            .fold(self.latency, f64::max)
    }
}

/// One signal's score, with its latest value and its baseline in the signal's own unit.
pub struct SignalReport {
    pub signal: Signal,
    pub score: f64,
    pub value: f64,
    pub baseline: f64,
    pub warming_up: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Detector(BTreeMap<Signal, Gauge>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Gauge {
    /// The samples collected since the last reading.
    pending: Option<Samples>,
    last: Option<Reading>,
    learnt: u32,
    mean: f64,
    variance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Samples {
    count: u32,
    sum: f64,
    since: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    value: f64,
    score: f64,
    at: DateTime<Utc>,
}

impl Detector {
    pub fn observe(&mut self, event: &Event, now: DateTime<Utc>) {
        let metric = |name: &str| event.metrics.as_ref()?.get(name)?.as_f64();
        let tokens = event.usage.as_ref().and_then(|usage| {
            [usage.input_tokens, usage.output_tokens].into_iter().flatten().reduce(u64::saturating_add)
        });
        let values = [
            (
                Signal::Latency,
                event.duration_ms.as_ref().and_then(|ms| ms.as_f64()).or_else(|| metric("latency_ms")),
            ),
            (Signal::ErrorRate, event.ok.map(|ok| f64::from(u8::from(!ok)))),
            (Signal::Cpu, metric("cpu_percent")),
            (Signal::Memory, metric("memory_mb")),
            (Signal::TokenBurn, tokens.map(|tokens| tokens as f64)),
            (Signal::BlockedTasks, metric("blocked_tasks")),
        ];
        for (signal, value) in values {
            value.into_iter().for_each(|value| self.add(signal, value, now));
        }
    }

    fn add(&mut self, signal: Signal, value: f64, now: DateTime<Utc>) {
        let gauge = self.0.entry(signal).or_default();
        let samples = gauge.pending.get_or_insert(Samples { count: 0, sum: 0.0, since: now });
        samples.count = samples.count.saturating_add(1);
        samples.sum += value.clamp(0.0, MAX_VALUE);
    }

    /// Scores the samples collected since the last sweep. Returns whether any signal past its warm-up was scored.
    pub fn sweep(&mut self, sweep: &Sweep) -> bool {
        let reports_blocked = self.0.get(&Signal::BlockedTasks).is_some_and(|gauge| gauge.pending.is_some());
        if let Some(overdue) = sweep.overdue_tasks.filter(|_| !reports_blocked) {
            self.add(Signal::BlockedTasks, overdue.into(), sweep.now);
        }
        let read: Vec<Signal> = self
            .0
            .iter_mut()
            .filter_map(|(signal, gauge)| gauge.read(*signal, sweep).then_some(*signal))
            .collect();
        let is_reading = read.iter().any(|signal| self.0[signal].learnt >= WARM_UP_READINGS);
        // While any part is anomalous, the other signals are no guide to what is normal either, so no baseline is
        // updated.
        if self.parts().score() < ANOMALY_THRESHOLD {
            for (signal, gauge) in self.0.iter_mut().filter(|(signal, _)| read.contains(signal)) {
                gauge.learn(*signal);
            }
        }
        is_reading
    }

    pub fn parts(&self) -> AnomalyParts {
        let score = |signal| self.0.get(&signal).and_then(|gauge| gauge.last).map_or(0.0, |last| last.score);
        AnomalyParts {
            latency: score(Signal::Latency),
            error_rate: score(Signal::ErrorRate),
            resources: score(Signal::Cpu).max(score(Signal::Memory)),
            token_burn: score(Signal::TokenBurn),
            blocked_tasks: score(Signal::BlockedTasks),
        }
    }

    pub fn reports(&self) -> impl Iterator<Item = SignalReport> {
        self.0.iter().filter_map(|(signal, gauge)| {
            let Reading { value, score, .. } = gauge.last?;
            let baseline = if signal.is_relative() { gauge.mean.exp_m1() } else { gauge.mean };
            Some(SignalReport {
                signal: *signal,
                score,
                value,
                baseline,
                warming_up: gauge.learnt < WARM_UP_READINGS,
            })
        })
    }
}

impl Gauge {
    /// Turns the pending samples into a scored reading. Returns `false` if there were too few.
    fn read(&mut self, signal: Signal, sweep: &Sweep) -> bool {
        let enough = |samples: &mut Samples| signal != Signal::ErrorRate || samples.count >= MIN_OUTCOMES;
        let Some(Samples { count, sum, since }) = self.pending.take_if(enough) else {
            if let Some(last) = self.last.as_mut().filter(|last| is_older(last.at, STALE_AFTER, sweep.now)) {
                last.score = 0.0;
            }
            return false;
        };
        let value = match signal {
            Signal::TokenBurn => {
                let span = (sweep.now - since).to_std().unwrap_or_default().max(sweep.evaluation_interval);
                sum * 60.0 / span.as_secs_f64()
            }
            _ => sum / f64::from(count),
        };
        let deviations = match signal {
            _ if self.learnt < WARM_UP_READINGS => 0.0,
            Signal::ErrorRate => self.excess_of_errors(value, count),
            _ => (signal.scaled(value) - self.mean) / self.deviation(signal),
        };
        let score = 1.0 - (1.0 - ANOMALY_THRESHOLD).powf((deviations - TOLERANCE).max(0.0) / TOLERANCE);
        self.last = Some(Reading { value, score: hundredths(score), at: sweep.now });
        true
    }

    fn deviation(&self, signal: Signal) -> f64 {
        self.variance.sqrt().max(signal.least_deviation())
    }

    /// How far the error rate exceeds the baseline, in deviations. It uses the square root of the log-likelihood
    /// ratio, which unlike a z-score is valid for a handful of calls.
    fn excess_of_errors(&self, rate: f64, count: u32) -> f64 {
        let usual = self.mean.max(MIN_ERROR_RATE);
        if rate <= usual {
            return 0.0;
        }
        let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
        // Cap the sample size: with thousands of calls, a rate slightly over the baseline is statistically certain
        // but still not serious.
        let weight = f64::from(count.min(50));
        1.2 * (2.0 * weight * (term(rate, usual) + term(1.0 - rate, 1.0 - usual))).max(0.0).sqrt()
    }

    fn learn(&mut self, signal: Signal) {
        let Some(last) = self.last else { return };
        let mut step = signal.scaled(last.value) - self.mean;
        if self.learnt >= WARM_UP_READINGS {
            // One odd reading must not widen the baseline enough to hide the next.
            let reach = TOLERANCE * self.deviation(signal);
            step = step.clamp(-reach, reach);
        }
        self.learnt = (self.learnt + 1).min(BASELINE_READINGS);
        let weight = 1.0 / f64::from(self.learnt);
        self.mean += weight * step;
        self.variance = (1.0 - weight) * (self.variance + weight * step * step);
    }
}
