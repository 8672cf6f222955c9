//! Units of work, which agents claim under a lease.

use crate::prelude::*;

stored_enum! {
    /// Where a task stands.
    TaskStatus {
        /// A sensor or a program has proposed it. It waits for approval.
        Candidate,
        /// It is in a roadmap. It waits for approval.
        Planned,
        /// It waits for tasks that it depends on.
        Blocked,
        /// It waits for an agent.
        Queued,
        /// An agent holds its lease.
        Running,
        /// Done.
        Completed,
        /// Its attempts are used up, or a task that it depends on did not complete.
        Failed,
        /// Ended by an intervention.
        Cancelled,
        /// A person turned it down before it was queued.
        Rejected,
    }
}

impl TaskStatus {
    pub const OPEN: [Self; 3] = [Self::Blocked, Self::Queued, Self::Running];

    pub fn is_unapproved(self) -> bool {
        matches!(self, Self::Candidate | Self::Planned)
    }

    pub fn has_ended(self) -> bool {
        !self.is_unapproved() && !Self::OPEN.contains(&self)
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "tasks")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: TaskId,
    pub supervisor_id: SupervisorId,
    pub team_id: Option<TeamId>,
    pub title: String,
    pub description: Option<String>,
    pub payload: JsonText<serde_json::Value>,
    pub priority: i32,
    pub deadline: Option<Timestamp>,
    pub required_capability: Option<String>,
    pub depends_on: JsonText<Vec<TaskId>>,
    pub status: TaskStatus,
    /// The queue's order: the earliest goes first.
    #[serde(skip)]
    pub rank: Timestamp,
    /// It cannot be claimed before this.
    pub available_at: Timestamp,
    pub attempts: i32,
    pub max_attempts: i32,
    pub lease_seconds: i32,
    /// Who holds it, or else who held it last.
    pub agent_id: Option<AgentId>,
    #[serde(skip)]
    pub lease_id: Option<LeaseId>,
    /// The credential that holds the lease.
    #[serde(skip)]
    pub holder: Option<String>,
    pub leased_until: Option<Timestamp>,
    /// The only agent that may claim it, while that one is in service.
    pub reserved_for: Option<AgentId>,
    /// The agent that it was taken from, which must let the others go first.
    #[serde(skip)]
    pub taken_from: Option<AgentId>,
    /// The run that waits for it. Such a task is for one agent, and is tried once.
    pub run_id: Option<RunId>,
    /// Set, with `planning`, if it comes from a roadmap or a sensor.
    pub key: Option<String>,
    pub roadmap_id: Option<RoadmapId>,
    pub planning: Option<JsonText<crate::planning::Planning>>,
    /// The run that carries it out, or last did.
    pub carried_by: Option<RunId>,
    pub overdue: bool,
    pub result: Option<JsonText<serde_json::Value>>,
    pub error: Option<String>,
    pub created_by: String,
    /// Its title, description and payload, encrypted, while it is open and the stored ones are masked.
    #[serde(skip)]
    pub unmasked: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
