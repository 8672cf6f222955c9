//! What monitoring has found of an agent, as GraphQL shows it.

use async_graphql::{Enum, SimpleObject};
use watchbill_base::api::object;
use watchbill_entity::{Timestamp, agent};
use watchbill_policy::vitals;

/// What monitoring has found of an agent, as of the last evaluation.
#[derive(SimpleObject)]
pub struct Vitals {
    /// Whether it has sent a heartbeat and not signed off, so that silence counts against it.
    promised_heartbeats: bool,
    /// Up to 3, at which it is FAILED.
    missed_heartbeats: u32,
    /// The greatest score among its signals.
    computed_anomaly_score: f64,
    /// The last `metrics.anomaly_score` that it reported.
    reported_anomaly_score: f64,
    /// What has been measured of it.
    signals: Vec<SignalReading>,
    /// How many times running it has made the same call; 0 below three.
    repeats: u32,
    /// How many rounds it has gone between the same two calls; 0 below three.
    ping_pong: u32,
    /// How many calls running have failed or were made before; 0 below three.
    calls_without_progress: u32,
    /// A model's view of how well its calls serve its task, from 0 to 1. Null is unknown.
    alignment: Option<f64>,
    /// What that model would tell it.
    suggestion: Option<String>,
    /// Why its alignment is unknown, if a model was to be asked.
    alignment_error: Option<String>,
    /// When the model was last to be asked.
    assessed_at: Option<Timestamp>,
}

impl From<&agent::Model> for Vitals {
    fn from(agent: &agent::Model) -> Self {
        let vitals = &agent.watch.vitals;
        let assessment = agent.watch.assessment.as_ref();
        let trajectory = &vitals.findings.trajectory;
        Self {
            promised_heartbeats: vitals.promised,
            missed_heartbeats: vitals.findings.missed_heartbeats,
            computed_anomaly_score: agent.state.computed_anomaly_score,
            reported_anomaly_score: agent.state.reported_anomaly_score,
            signals: vitals.detector.reports().map(Into::into).collect(),
            repeats: trajectory.repeats,
            ping_pong: trajectory.ping_pong,
            calls_without_progress: trajectory.calls_without_progress,
            alignment: trajectory.alignment,
            suggestion: trajectory.suggestion.as_deref().map(watchbill_policy::content::mark),
            alignment_error: assessment.and_then(|assessment| assessment.error.clone()),
            assessed_at: assessment.map(|assessment| assessment.asked_at),
        }
    }
}

/// Something that is measured of an agent.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
#[graphql(remote = "vitals::Signal")]
pub enum Signal {
    /// The mean `duration_ms`, or `metrics.latency_ms`.
    Latency,
    /// The share of events with `ok: false`.
    ErrorRate,
    /// `metrics.cpu_percent`.
    Cpu,
    /// `metrics.memory_mb`.
    Memory,
    /// Tokens a minute.
    TokenBurn,
    /// `metrics.blocked_tasks`, or else how many of the tasks that it holds are overdue.
    BlockedTasks,
}

object! {
    /// One signal against the agent's own baseline.
    SignalReading from report: vitals::SignalReport {
        /// What is measured.
        signal: Signal = report.signal.into(),
        /// From 0 to 1; 0.8 or more is anomalous.
        score: f64,
        /// Its last reading.
        value: f64,
        /// What is usual for this agent.
        baseline: f64,
        /// Whether the baseline is too young to score against.
        warming_up: bool,
    }
}
