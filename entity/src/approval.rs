//! Questions to a person, each about one exact thing.

use serde_json::Value;
use watchbill_policy::Demand;

use crate::prelude::*;

stored_enum! {
/// What an approval is about.
ApprovalKind {
/// Something to be done to an agent, team, task or policy. Admins decide it.
Intervention,
/// A tool call that a guard holds. Operators decide it, unless the guard asks for more.
Call,
/// A change to a policy. Admins decide it.
Proposal,
/// A run's plan. Operators decide it, and may edit it.
Plan,
/// Work for an agent in a run. Operators decide it, unless the policy asks for more.
Dispatch,
/// A tool call of a run that got no result. Approving it calls the tool again.
UnknownOutcome,
/// A response that a run's quality gate could not pass. Approving it accepts the response.
Quality,
/// A cycle's ranked set of tasks. Operators decide it, whole or in part.
Work,
}
}

stored_enum! {
/// Where an approval stands. One that expires is REJECTED.
ApprovalStatus { Pending, Approved, Rejected }
}

/// A call that waits at the gate. Its arguments are as they are stored, and so masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldCall {
    pub check_id: String,
    pub event_number: i64,
    pub conversation: Option<String>,
    pub tool: String,
    pub args: Option<Value>,
    pub edited_args: Option<Value>,
    pub edited_by: Option<String>,
    pub policies: Vec<Holder>,
    /// Whoever made the check, and whoever made their token.
    pub requesters: Vec<String>,
    /// All of them must be met.
    pub demands: Vec<Demand>,
    pub votes: Vec<Vote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<CallEnding>,
    /// The last `after` of its demands that has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowance: Option<Allowance>,
}

settings! {
    /// Which later calls of the same tool, in the same conversation, need no approval. An argument that is not named here
    /// must have the value that was approved.
    AllowanceTerms, "AllowanceTermsInput" {
        /// The arguments that may have any value.
        any_value: Vec<String>,
        /// The arguments that may be any number from 0 to the one that was approved.
        at_most: Vec<String>,
        /// How long it lasts: up to a day.
        seconds: u32 = 3600,
        /// How many calls it covers: up to 1,000.
        max_calls: u32 = 10,
    }
}

/// An approver's leave for calls like the one that they approved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub terms: AllowanceTerms,
    /// Whoever granted it, and the people behind their token.
    pub granted_by: Vec<String>,
    pub expires_at: Timestamp,
    pub uses: u32,
    /// Who ended it early.
    pub ended_by: Option<String>,
}

/// What became of a call after it was approved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
pub struct CallEnding {
    /// How it ended.
    pub outcome: CallOutcome,
    /// Why it was denied.
    pub reason: Option<String>,
    /// When the agent came for its answer.
    pub at: Timestamp,
}

/// How an approved call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, async_graphql::Enum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CallOutcome {
    /// The agent was told to make it.
    Allowed,
    /// A halt, a budget, a rule or the agent's status denied it all the same.
    Denied,
    /// A stricter rule applied by then, and has asked for another approval.
    HeldAgain,
    /// The agent took it back.
    Withdrawn,
}

/// A policy that holds a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
#[graphql(name = "HoldingPolicy")]
pub struct Holder {
    /// The policy's id.
    pub id: PolicyId,
    /// Its name.
    pub name: String,
    /// Whether it holds the call for being unable to decide.
    pub undecided: bool,
}

/// One approver's yes to a held call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
pub struct Vote {
    /// Who gave it.
    pub by: String,
    /// When they did.
    pub at: Timestamp,
    /// What they said.
    pub comment: Option<String>,
    /// The places of the demands that it counts towards.
    #[graphql(skip)]
    pub counts_for: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "approvals")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: ApprovalId,
    pub kind: ApprovalKind,
    pub subject_id: AnyId,
    /// `None` is the whole server.
    pub supervisor_id: Option<SupervisorId>,
    pub agent_id: Option<AgentId>,
    pub summary: String,
    pub reason: String,
    pub evidence: JsonText<Vec<String>>,
    pub held_call: Option<JsonText<HeldCall>>,
    pub run_id: Option<RunId>,
    /// In a run, who handed the work down to whom.
    pub agent_path: JsonText<Vec<String>>,
    pub plan: Option<JsonText<crate::plan::PlanReview>>,
    pub work: Option<JsonText<crate::planning::WorkReview>>,
    pub requested_by: String,
    pub status: ApprovalStatus,
    pub expired: bool,
    pub withdrawn: bool,
    pub expires_at: Timestamp,
    pub escalation: Option<JsonText<crate::Escalation>>,
    pub acknowledged_by: Option<String>,
    pub acknowledged_at: Option<Timestamp>,
    pub decided_by: Option<String>,
    pub decided_at: Option<Timestamp>,
    pub comment: Option<String>,
    pub created_at: Timestamp,
    /// Set while its call's allowance has calls left and nobody has ended it.
    #[serde(skip)]
    pub allows_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
