//! GraphQL operations for listing and deciding approvals.

use serde_json::Value;

use super::{
    allowances::Allowance,
    backtests::BacktestReport,
    interventions::InterventionRow,
    schema,
    types::{
        AgentName, ApprovalStatus, ByIdFields, DateTime, EditVersion, Escalation, FromLevelFields, Id, Long,
        PageInfo, Role,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ApprovalKind {
    Intervention,
    Call,
    Proposal,
    Plan,
    Dispatch,
    UnknownOutcome,
    Quality,
    Work,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Approval {
    pub id: Id,
    pub supervisor_id: Option<Id>,
    pub kind: ApprovalKind,
    pub run_id: Option<Id>,
    pub agent_path: Vec<String>,
    pub plan: Option<PlanReview>,
    pub summary: String,
    pub reason: String,
    pub evidence: Vec<String>,
    pub requested_by: String,
    pub status: ApprovalStatus,
    pub expired: bool,
    pub withdrawn: bool,
    pub can_decide: bool,
    pub can_allow_similar: bool,
    pub allowance: Option<Allowance>,
    pub cannot_approve_because: Option<String>,
    pub expires_at: DateTime,
    pub created_at: DateTime,
    pub escalation: Option<Escalation>,
    pub acknowledged_by: Option<String>,
    pub decided_by: Option<String>,
    pub decided_at: Option<DateTime>,
    pub comment: Option<String>,
    pub agent: Option<AgentName>,
    pub intervention: Option<InterventionRow>,
    pub call: Option<HeldCall>,
    pub proposal: Option<ProposalId>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PlanReview {
    pub proposed: Plan,
    pub edited: Option<Plan>,
    pub eligible: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Plan {
    pub request_type: String,
    pub complexity: String,
    pub objectives: Vec<String>,
    pub success_criteria: Vec<String>,
    pub approach: String,
    pub agents: Vec<PlannedAgent>,
    pub quality_target: Option<f64>,
    pub expected_iterations: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PlannedAgent {
    pub agent: String,
    pub input: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct HeldCall {
    pub event_number: Long,
    pub conversation: Option<String>,
    pub args: Option<Value>,
    pub edited_args: Option<Value>,
    pub edited_by: Option<String>,
    pub policies: Vec<HoldingPolicy>,
    pub demands: Vec<Demand>,
    pub votes: Vec<Vote>,
    pub edit_version: EditVersion,
    pub ending: Option<CallEnding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum CallOutcome {
    Allowed,
    Denied,
    HeldAgain,
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct CallEnding {
    pub outcome: CallOutcome,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct HoldingPolicy {
    pub id: Id,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Demand {
    pub role: Role,
    pub group: Option<String>,
    pub quorum: i32,
    pub allow_self: bool,
    pub then: Vec<NextApprovers>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct NextApprovers {
    pub group: String,
    pub after_seconds: Long,
    pub reached: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Vote {
    pub by: String,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Proposal")]
pub struct ProposalId {
    pub policy_id: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Proposal {
    pub source: String,
    pub base_source: Option<String>,
    pub backtest: BacktestReport,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Approval")]
pub struct Proposed {
    pub proposal: Option<Proposal>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneProposal {
    #[arguments(id: $id)]
    pub approval: Proposed,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ApprovalConnection {
    pub nodes: Vec<Approval>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Inbox {
    #[arguments(filter: { status: [PENDING] }, first: 100)]
    #[cynic(rename = "approvals", alias)]
    pub pending: ApprovalConnection,
    #[arguments(filter: { status: [APPROVED, REJECTED] }, first: 25)]
    #[cynic(rename = "approvals", alias)]
    pub decided: ApprovalConnection,
}

#[derive(cynic::QueryVariables)]
pub struct ByIds {
    pub ids: Option<Vec<Id>>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ByIds")]
pub struct SomeApprovals {
    #[arguments(filter: { ids: $ids }, first: 100)]
    pub approvals: ApprovalConnection,
}

#[derive(cynic::QueryVariables)]
pub struct Answer {
    pub id: Id,
    pub comment: String,
}

#[derive(cynic::QueryVariables)]
pub struct Yes {
    pub id: Id,
    pub comment: String,
    pub args: Option<Value>,
    pub reshape: bool,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Yes")]
pub struct Approve {
    #[arguments(approvalId: $id, comment: $comment, args: $args, reshape: $reshape, basedOn: $based_on)]
    pub approve: Approval,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Answer")]
pub struct Reject {
    #[arguments(approvalId: $id, comment: $comment)]
    pub reject: Approval,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneApproval {
    #[arguments(id: $id)]
    pub approval: Approval,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Acknowledge {
    #[arguments(id: $id)]
    pub acknowledge_approval: Approval,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "FromLevel")]
pub struct Escalate {
    #[arguments(id: $id, fromLevel: $level)]
    pub escalate_approval: Approval,
}
