//! The parts of a context that do not come from events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::vitals::{Coherence, Findings};

/// The state of an agent, its team and its supervisor when an event arrived: the context that is not in the event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Surroundings {
    pub agent: AgentFacts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<TeamFacts>,
    pub supervisor: SupervisorFacts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentFacts {
    pub id: String,
    pub name: String,
    pub status: String,
    pub labels: BTreeMap<String, String>,
    pub capabilities: Vec<String>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamFacts {
    pub id: String,
    pub name: String,
    pub member_count: i32,
    pub coherence: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alignment: Option<f64>,
    pub load_balance: f64,
    pub duplicated_work: f64,
    /// The duplicated work in words, for a reason or a message to quote.
    pub duplicates: String,
}

impl TeamFacts {
    pub fn new(id: String, name: String, member_count: i32, work: &Coherence) -> Self {
        let Coherence { coherence, alignment, load_balance, duplicated_work, .. } = *work;
        let duplicates = work.duplicates.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        Self { id, name, member_count, coherence, alignment, load_balance, duplicated_work, duplicates }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SupervisorFacts {
    pub id: String,
    pub name: String,
    pub status: String,
    pub hierarchy_level: i32,
}

impl Surroundings {
    /// Default surroundings for an agent known only by name, as in a file of events.
    pub(crate) fn for_agent_name(name: &str) -> Self {
        let default = || "default".to_owned();
        Self {
            agent: AgentFacts {
                id: name.to_owned(),
                name: name.to_owned(),
                status: "RUNNING".to_owned(),
                labels: BTreeMap::new(),
                capabilities: Vec::new(),
                findings: Findings::default(),
            },
            team: None,
            supervisor: SupervisorFacts {
                id: default(),
                name: default(),
                status: "ACTIVE".to_owned(),
                hierarchy_level: 0,
            },
        }
    }
}
