//! Which agents may use something that holds the server's credentials.

use serde::Deserialize;
use watchbill_entity::{SupervisorId, supervisor};

/// The `grant` of a table in the config file. The default admits nobody.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// Every agent.
    pub all: bool,
    /// Agents, by name.
    pub agents: Vec<String>,
    /// The roots of subtrees, by id rather than name, because an operator can give a supervisor any name.
    pub supervisors: Vec<SupervisorId>,
}

impl Grant {
    pub fn covers(&self, supervisor: &supervisor::Model) -> bool {
        self.all || self.supervisors.iter().any(|root| supervisor.is_within(Some(*root)))
    }
}
