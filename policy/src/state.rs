//! Agent state: the counters and latest metrics accumulated from an agent's events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::{event::Event, vitals::ANOMALY_THRESHOLD};

/// The most metric names kept per agent, so that one that invents a name for each event cannot grow its state
/// without limit.
pub const MAX_METRICS: usize = 64;

/// What is known of an agent from its events alone: their fold, in the order they were received.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentState {
    pub event_count: u64,
    /// The greater of the reported and computed scores.
    pub anomaly_score: f64,
    pub reported_anomaly_score: f64,
    pub computed_anomaly_score: f64,
    pub consecutive_anomalous_readings: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The last value reported for each metric.
    pub metrics: BTreeMap<String, Number>,
}

/// The part of the state that policies read. It is stored with every event, so it serializes as a compact list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters(u64, f64, u64, u64, u64);

impl Counters {
    pub(crate) fn write_to(self, agent: &mut Value) {
        agent["event_count"] = self.0.into();
        agent["anomaly_score"] = self.1.into();
        agent["consecutive_anomalous_readings"] = self.2.into();
        agent["input_tokens"] = self.3.into();
        agent["output_tokens"] = self.4.into();
    }
}

impl AgentState {
    pub fn counters(&self) -> Counters {
        Counters(
            self.event_count,
            self.anomaly_score,
            self.consecutive_anomalous_readings,
            self.input_tokens,
            self.output_tokens,
        )
    }

    fn rescore(&mut self, is_reading: bool) {
        self.anomaly_score = self.reported_anomaly_score.max(self.computed_anomaly_score);
        if is_reading {
            self.consecutive_anomalous_readings = if self.anomaly_score >= ANOMALY_THRESHOLD {
                self.consecutive_anomalous_readings + 1
            } else {
                0
            };
        }
    }

    pub fn observe(&mut self, event: &Event) {
        if event.kind.is_internal() {
            let data = event.data.as_ref().unwrap_or(&Value::Null);
            if let Some(score) = data["computed_anomaly_score"].as_f64() {
                self.computed_anomaly_score = score;
                self.rescore(data["reading"] == true);
            }
            return;
        }
        self.event_count += 1;
        if let Some(score) = event.anomaly_score() {
            self.reported_anomaly_score = score;
            self.rescore(true);
        }
        if let Some(usage) = &event.usage {
            self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens.unwrap_or(0));
            self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens.unwrap_or(0));
        }
        for (name, value) in event.metrics.iter().flatten() {
            if self.metrics.len() < MAX_METRICS || self.metrics.contains_key(name) {
                self.metrics.insert(name.clone(), value.clone());
            }
        }
    }
}
