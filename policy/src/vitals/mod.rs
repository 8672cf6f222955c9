//! How an agent is doing: what its events add up to from one sweep to the next.

mod anomaly;
mod coherence;
mod trajectory;

use std::time::Duration;

pub use anomaly::{ANOMALOUS, AnomalyParts, Detector, Signal, SignalReport};
use chrono::{DateTime, Utc};
pub use coherence::{Coherence, Duplicate, Member};
use serde::{Deserialize, Serialize};
use trajectory::Trail;
pub use trajectory::Trajectory;

use crate::{record::Record, vocabulary::EventKind};

/// An agent has failed once it has missed this many heartbeats, and no more are counted.
pub const FATAL_MISSES: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// Whether it has sent a heartbeat, and not signed off since.
    pub promised: bool,
    pub heard_at: Option<DateTime<Utc>>,
    pub detector: Detector,
    trail: Trail,
    pub findings: Findings,
}

/// What the last sweep found. Policies read it under `agent`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub missed_heartbeats: u32,
    pub anomaly: AnomalyParts,
    pub trajectory: Trajectory,
}

/// What a sweep knows beside the agent's events.
pub struct Sweep {
    pub now: DateTime<Utc>,
    /// Silence before this is not held against an agent, since nobody was listening.
    pub listening_since: DateTime<Utc>,
    pub heartbeat_interval: Duration,
    pub evaluation_interval: Duration,
    /// How many of the tasks that it holds are past their deadline; `None` if it holds none.
    pub overdue_tasks: Option<u32>,
}

/// How many heartbeats a silence has missed. Each may be a fifth of an interval late.
pub fn missed_heartbeats(silence: Duration, interval: Duration) -> u32 {
    (silence.saturating_sub(interval / 5).div_duration_f64(interval) as u32).min(FATAL_MISSES)
}

impl Vitals {
    /// Notes a sign of life.
    pub fn hear(&mut self, kind: EventKind, now: DateTime<Utc>) {
        self.promised |= kind == EventKind::Heartbeat;
        self.excuse(now);
    }

    /// Holds no silence up to now against it.
    fn excuse(&mut self, now: DateTime<Utc>) {
        (self.heard_at, self.findings.missed_heartbeats) = (Some(now), 0);
    }

    /// Takes in what an event measures and what it did. A late one tells nothing of the present.
    pub fn observe(&mut self, record: &Record) {
        if !record.is_late() {
            self.detector.observe(&record.event, record.received_at);
            self.trail.observe(record);
        }
    }

    /// Forgets the calls of a process that is gone.
    pub fn start_afresh(&mut self, now: DateTime<Utc>) {
        self.trail = Trail::default();
        self.excuse(now);
    }

    /// Brings the findings up to date, and says whether that took an anomaly reading.
    pub fn sweep(&mut self, sweep: &Sweep) -> bool {
        if let Some(heard_at) = self.heard_at.filter(|_| self.promised) {
            let silence = (sweep.now - heard_at.max(sweep.listening_since)).to_std().unwrap_or_default();
            // Only a sign of life lowers it: a restart of the server must not revive the dead.
            let missed = &mut self.findings.missed_heartbeats;
            *missed = missed_heartbeats(silence, sweep.heartbeat_interval).max(*missed);
        }
        let is_reading = self.detector.sweep(sweep);
        self.findings.anomaly = self.detector.parts();
        self.findings.trajectory = self.trail.sweep(sweep.now);
        is_reading
    }

    /// When it last called a tool, if that was lately.
    pub fn last_call_at(&self) -> Option<DateTime<Utc>> {
        self.trail.last_at
    }
}

fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

fn is_older(at: DateTime<Utc>, than: Duration, now: DateTime<Utc>) -> bool {
    (now - at).to_std().is_ok_and(|age| age > than)
}
