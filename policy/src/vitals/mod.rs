//! An agent's health, computed from its events at each sweep: missed heartbeats, anomalies and trajectory.

mod anomaly;
mod coherence;
mod trajectory;

use std::time::Duration;

pub use anomaly::{ANOMALY_THRESHOLD, AnomalyParts, Detector, Signal, SignalReport};
use chrono::{DateTime, Utc};
pub use coherence::{Coherence, Duplicate, Member};
use serde::{Deserialize, Serialize};
use trajectory::RecentCalls;
pub use trajectory::Trajectory;

use crate::{record::Record, vocabulary::EventKind};

/// An agent has failed once it has missed this many heartbeats, and no more are counted.
pub const MAX_MISSED_HEARTBEATS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// Whether heartbeats are expected: the agent has sent one and has not signed off since.
    pub promised: bool,
    pub heard_at: Option<DateTime<Utc>>,
    pub detector: Detector,
    trail: RecentCalls,
    /// The number of the last event before the process was last replaced.
    replaced_after: u64,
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

/// The inputs to a sweep, other than the agent's events.
pub struct Sweep {
    pub now: DateTime<Utc>,
    /// Silence before this time does not count as missed heartbeats, since no server was listening.
    pub listening_since: DateTime<Utc>,
    pub heartbeat_interval: Duration,
    pub evaluation_interval: Duration,
    /// How many of the agent's tasks are past their deadline, or `None` if it holds no tasks.
    pub overdue_tasks: Option<u32>,
}

/// How many heartbeats were missed during `silence`. Each is allowed to be a fifth of an interval late.
pub fn missed_heartbeats(silence: Duration, interval: Duration) -> u32 {
    (silence.saturating_sub(interval / 5).div_duration_f64(interval) as u32).min(MAX_MISSED_HEARTBEATS)
}

impl Vitals {
    /// Records that the agent is alive. A heartbeat also means that more are expected.
    pub fn record_activity(&mut self, kind: EventKind, now: DateTime<Utc>) {
        self.promised |= kind == EventKind::Heartbeat;
        self.reset_silence(now);
    }

    /// Restarts the silence timer and clears the count of missed heartbeats.
    fn reset_silence(&mut self, now: DateTime<Utc>) {
        self.heard_at = Some(now);
        self.findings.missed_heartbeats = 0;
    }

    /// Feeds an event to the anomaly detector and the recent calls. Late events are ignored, since they say nothing
    /// about the present.
    pub fn observe(&mut self, record: &Record) {
        if !record.is_late() && record.number > self.replaced_after {
            self.detector.observe(&record.event, record.received_at);
            self.trail.observe(record);
        }
    }

    /// Forgets the recent calls and missed heartbeats of a process that is gone. Its events up to `last_number` may
    /// not have been observed yet.
    pub fn reset_for_new_process(&mut self, now: DateTime<Utc>, last_number: u64) {
        self.trail = RecentCalls::default();
        self.replaced_after = last_number;
        self.reset_silence(now);
    }

    /// Updates the findings, and returns whether an anomaly reading was taken.
    pub fn sweep(&mut self, sweep: &Sweep) -> bool {
        if let Some(heard_at) = self.heard_at.filter(|_| self.promised) {
            let silence = (sweep.now - heard_at.max(sweep.listening_since)).to_std().unwrap_or_default();
            // Only activity from the agent lowers the count, so that restarting the server does not make a dead
            // agent look alive.
            let missed = &mut self.findings.missed_heartbeats;
            *missed = missed_heartbeats(silence, sweep.heartbeat_interval).max(*missed);
        }
        let is_reading = self.detector.sweep(sweep);
        self.findings.anomaly = self.detector.parts();
        self.findings.trajectory = self.trail.sweep(sweep.now);
        is_reading
    }

    /// When the agent last called a tool, unless it has since gone idle.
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
