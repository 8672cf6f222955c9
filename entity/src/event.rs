//! Events, each with the decision that was made about it.

use watchbill_policy::{Trace, Truth};

use crate::prelude::*;

stored_enum! {
/// What an event reports.
#[graphql(remote = "watchbill_policy::EventKind")]
EventKind { Heartbeat, Metric, ToolCall, ModelCall, Task, Alert, Message, SignOff }
}

stored_enum! {
/// What became of an action that a policy called for.
ActionOutcome {
/// It opened an intervention, or opened or joined an alert group.
Taken,
/// The policy is assigned in shadow mode.
Shadow,
/// The supervisor that the policy is assigned to is not active.
SupervisorInactive,
/// The policy acted on this target too recently.
Cooldown,
/// The event was over ten minutes old.
LateEvent,
/// The same intervention is already waiting or under way.
AlreadyOpen,
/// It could not be taken; the note says why.
Refused,
}
}

/// What the policies said about one event. Those evaluated but not listed were false.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub revision: i64,
    pub evaluated: u32,
    pub duration_us: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// A policy that matched, or that could not be decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub policy_id: Id,
    pub policy_name: String,
    pub policy_version: i32,
    pub result: Truth,
    /// Kept for matches only: most events lack most fields, and a trace of each would swamp them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<ActionRecord>,
}

/// One action that a policy called for, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
pub struct ActionRecord {
    /// The action's `type` in the policy.
    pub action: String,
    /// What became of it.
    pub outcome: ActionOutcome,
    /// The intervention or alert group that it opened or met.
    pub subject_id: Option<Id>,
    /// Why it was refused.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "events")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub seq: i64,
    pub agent_id: Id,
    /// Its place among its agent's events, from 1.
    pub number: i64,
    pub client_id: Option<String>,
    pub kind: EventKind,
    pub at: Timestamp,
    pub received_at: Timestamp,
    pub body: JsonText<watchbill_policy::Event>,
    pub decision: JsonText<Decision>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
