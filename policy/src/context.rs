//! The context that policies read.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{event::Event, field::LIFTED, state::AgentState};

/// What is true of an agent apart from its events.
#[derive(Clone, Debug, Serialize)]
pub struct Surroundings {
    pub agent: AgentFacts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<TeamFacts>,
    pub supervisor: SupervisorFacts,
}

#[derive(Clone, Debug, Serialize)]
pub struct AgentFacts {
    pub id: String,
    pub name: String,
    pub status: String,
    pub labels: BTreeMap<String, String>,
    pub capabilities: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TeamFacts {
    pub id: String,
    pub name: String,
    pub member_count: i32,
}

#[derive(Clone, Debug, Serialize)]
pub struct SupervisorFacts {
    pub id: String,
    pub name: String,
    pub status: String,
    pub hierarchy_level: i32,
}

impl Surroundings {
    /// The context for `event`, given a `state` that has already observed it.
    pub fn context(&self, state: &AgentState, event: &Event) -> Value {
        let mut context = json!(self);
        let agent = &mut context["agent"];
        agent["event_count"] = state.event_count.into();
        agent["anomaly_score"] = state.anomaly_score.into();
        agent["consecutive_anomalous_readings"] = state.consecutive_anomalous_readings.into();
        agent["input_tokens"] = state.input_tokens.into();
        agent["output_tokens"] = state.output_tokens.into();

        let event = json!(event);
        for part in LIFTED {
            if let Some(value) = event.get(part) {
                context[part] = value.clone();
            }
        }
        context["event"] = event;
        context
    }
}
