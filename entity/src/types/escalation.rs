use serde::{Deserialize, Serialize};

use super::{Timestamp, id::SupervisorId};

/// How far up an alert group or an approval has gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
pub struct Escalation {
    /// How many levels it has gone up.
    pub level: u32,
    /// The supervisor that has it now.
    pub supervisor_id: SupervisorId,
    /// That supervisor's name at the time.
    pub supervisor_name: String,
    /// Whether it was due to go further, and there is no level above.
    pub nowhere_to_go: bool,
    /// Whether no channel took the notice of its last move, so that it shows only in the dashboard.
    #[serde(default)]
    pub nobody_told: bool,
    /// Why it last moved.
    pub reason: String,
    /// Who or what moved it.
    pub by: String,
    /// When it last moved.
    pub at: Timestamp,
}

impl Escalation {
    /// Where it stands and why, in a line.
    pub fn describe(&self) -> String {
        let Self { supervisor_name, reason, .. } = self;
        if self.nowhere_to_go {
            format!("It has nowhere to go above {supervisor_name}. {reason}")
        } else {
            format!("Escalated to {supervisor_name}. {reason}")
        }
    }
}
