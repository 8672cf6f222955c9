//! Events, each with the decision that was made about it.
#![allow(clippy::disallowed_types, reason = "this is where they are defined")]

use std::collections::BTreeMap;

use serde_json::{Number, Value};
use watchbill_policy::{AllowedCall, Digest, Facts, Trace, Truth, Verdict};

use crate::prelude::*;

stored_enum! {
/// What an event reports.
#[graphql(remote = "watchbill_policy::EventKind")]
EventKind { Heartbeat, Metric, ToolCall, ModelCall, Task, Alert, Message, SignOff, Tick, Escalation }
}

stored_enum! {
/// What became of an action that a policy called for.
ActionOutcome {
/// It denied or held a call, opened an intervention, raised or escalated an alert, or told a channel.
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
/// It would have held a call that was denied.
Overruled,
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
    // The evaluation log looks for these three as they are spelt in this order.
    pub policy_id: PolicyId,
    pub result: Truth,
    pub shadow: bool,
    pub policy_name: String,
    pub policy_version: i32,
    /// Kept where it acts. Most events lack most fields, and a trace of each would swamp them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<ActionRecord>,
}

/// One action that a policy called for, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, async_graphql::SimpleObject)]
#[graphql(complex)]
pub struct ActionRecord {
    /// The action's `type` in the policy.
    pub action: String,
    /// What became of it.
    pub outcome: ActionOutcome,
    /// The approval, intervention or alert group that it opened or met.
    pub subject_id: Option<AnyId>,
    /// Why it was refused.
    pub note: Option<String>,
}

stored_enum! {
/// The `type` of an action in a policy.
PolicyActionType {
Alert, Escalate, Notify, Deny, RequireApproval, PauseAgent, ResumeAgent, QuarantineAgent, ReleaseAgent, RestartAgent,
TerminateAgent, SteerAgent, PauseTeam, ResumeTeam, QuarantineTeam, ReleaseTeam, RestartTeam, TerminateTeam, ReassignTask,
CancelTask, ReprioritizeTask, ReallocateCapacity, DisablePolicy, EnablePolicy, RollbackPolicy,
/// One that only `action` names.
Other,
}
}

#[async_graphql::ComplexObject]
impl ActionRecord {
    /// `action`, as a type.
    async fn action_type(&self) -> PolicyActionType {
        self.action.parse().unwrap_or(PolicyActionType::Other)
    }
}

stored_enum! {
/// Why a check was denied.
DenialCause {
/// A guard denies it.
Policy,
/// The agent is paused, quarantined or terminated.
AgentStatus,
/// A halt covers it.
Halted,
/// A budget is used up.
Budget,
/// A person said no.
Rejected,
/// Nobody approved it in time.
Expired,
/// The agent took it back.
Withdrawn,
/// It was allowed before, and that is spent.
AlreadyUsed,
/// The agent has as many held calls as it may.
TooManyHeld,
}
}

/// Where a check stands. Unlike the event itself, it changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<DenialCause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<ApprovalId>,
    /// The approval whose allowance let it through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowance_id: Option<ApprovalId>,
    /// `tool.repeats` as the check first saw it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<u64>,
    /// Set once an allow has been delivered, and kept whatever is answered later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<AllowedCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<CallResult>,
    /// What was allowed is no longer known, so it cannot be fetched again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    /// Whether the gateway has since checked the same call, under its own name for the tool.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_continued: bool,
}

/// The call as an approver changed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub args: Value,
    pub call: Option<Digest>,
    pub masked: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub passed: BTreeMap<Digest, bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub ok: Option<bool>,
    pub duration_ms: Option<Number>,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "events")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub seq: i64,
    pub agent_id: AgentId,
    /// Its place among its agent's events, from 1.
    pub number: i64,
    /// For a check, with a prefix that no event's id can have.
    pub client_id: Option<String>,
    pub kind: EventKind,
    pub at: Timestamp,
    pub received_at: Timestamp,
    pub body: JsonText<watchbill_policy::Event>,
    pub facts: JsonText<Facts>,
    /// The snapshot of its agent's surroundings.
    pub surroundings: String,
    /// The snapshot of the policies that judged it, if any did.
    pub judges: Option<String>,
    pub decision: JsonText<Decision>,
    pub gate: Option<JsonText<Gate>>,
    /// The id of a later event that told of the same call.
    pub twin: Option<String>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
