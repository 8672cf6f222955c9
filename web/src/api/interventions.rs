//! GraphQL operations for listing, requesting, aborting and reverting interventions.

use serde_json::Value;

use super::{
    schema,
    types::{
        AgentName, ByIdFields, CommandStatus, DateTime, Id, InterventionStatus, InterventionType, Long,
        PageInfo, PolicyName, Severity, Verification,
    },
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Intervention")]
pub struct InterventionRow {
    pub id: Id,
    pub intervention_type: InterventionType,
    pub target_type: TargetType,
    pub target_id: Id,
    pub target_name: String,
    pub status: InterventionStatus,
    pub reason: String,
    pub requested_by: String,
    pub approved_by: Option<String>,
    pub error_message: Option<String>,
    pub created_at: DateTime,
    pub policy: Option<PolicyName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct InterventionConnection {
    pub nodes: Vec<InterventionRow>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct Listing {
    pub oldest_first: Option<bool>,
    pub target_id: Option<Id>,
    pub status: Option<Vec<InterventionStatus>>,
    pub first: i32,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Listing")]
pub struct InterventionList {
    #[arguments(filter: { targetId: $target_id, status: $status, oldestFirst: $oldest_first }, first: $first, after: $after)]
    pub interventions: InterventionConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Command {
    pub instance: Option<String>,
    pub status: CommandStatus,
    pub message: Option<String>,
    pub delivered_at: Option<DateTime>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Intervention {
    #[cynic(spread)]
    pub row: InterventionRow,
    pub approval_required: bool,
    pub verification: Option<Verification>,
    pub verified_at: Option<DateTime>,
    pub action_details: Value,
    pub policy_version: Option<i32>,
    pub approved_at: Option<DateTime>,
    pub executed_at: Option<DateTime>,
    pub completed_at: Option<DateTime>,
    pub commands: Vec<Command>,
    pub members: Vec<InterventionMember>,
    pub rollback_plan: Option<String>,
    pub parent_id: Option<Id>,
    pub reverts_id: Option<Id>,
    pub approval_id: Option<Id>,
    pub revertible: bool,
    pub others: Vec<InterventionRow>,
    pub event_agent: Option<AgentName>,
    pub event_number: Option<Long>,
    pub alert_groups: Vec<AlertName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OneIntervention {
    #[arguments(id: $id)]
    pub intervention: Intervention,
}

#[derive(cynic::QueryVariables)]
pub struct Request {
    pub kind: InterventionType,
    pub target: String,
    pub details: Option<Value>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Request")]
pub struct Intervene {
    #[arguments(input: { interventionType: $kind, targetId: $target, reason: $reason, actionDetails: $details })]
    pub create_intervention: InterventionRow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum TargetType {
    Agent,
    Team,
    Policy,
    Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum MemberStatus {
    Waiting,
    Executing,
    Completed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct InterventionMember {
    pub name: String,
    pub status: MemberStatus,
    pub intervention_id: Option<Id>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Abort {
    #[arguments(id: $id)]
    pub abort_intervention: InterventionRow,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Revert {
    #[arguments(id: $id)]
    pub revert_intervention: InterventionRow,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "AlertGroup")]
pub struct AlertName {
    pub id: Id,
    pub name: String,
    pub severity: Severity,
    pub correlation_summary: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Intervention")]
pub struct Others {
    pub others: Vec<InterventionRow>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OtherInterventions {
    #[arguments(id: $id)]
    pub intervention: Others,
}
