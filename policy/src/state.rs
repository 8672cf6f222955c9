use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use crate::event::Event;

/// A score from here up is an anomalous reading.
const ANOMALOUS: f64 = 0.8;
/// An agent that invents a metric name for each event must not grow its state for ever.
const MAX_METRICS: usize = 64;

/// What is known of an agent from its events alone: their fold, in the order they were received.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentState {
    pub event_count: u64,
    pub anomaly_score: f64,
    pub consecutive_anomalous_readings: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The last value reported for each metric.
    pub metrics: BTreeMap<String, Number>,
}

impl AgentState {
    pub fn observe(&mut self, event: &Event) {
        self.event_count += 1;
        if let Some(score) = event.anomaly_score() {
            self.anomaly_score = score;
            self.consecutive_anomalous_readings =
                if score >= ANOMALOUS { self.consecutive_anomalous_readings + 1 } else { 0 };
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
