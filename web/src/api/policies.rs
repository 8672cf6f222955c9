//! GraphQL operations for policies, their versions, assignments and drafts.

use super::{
    schema,
    types::{
        AssignmentMode, ByIdFields, DateTime, EditVersion, Id, Labels, Long, NewNameFields, PageInfo,
        PagingFields, PolicyType, SupervisorName, TeamName,
    },
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Policy {
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
    pub policy_type: PolicyType,
    pub version: i32,
    pub is_active: bool,
    pub deleted_at: Option<DateTime>,
    pub updated_at: DateTime,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PolicyConnection {
    pub nodes: Vec<Policy>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Assignment {
    pub id: Id,
    pub policy_id: Id,
    pub priority: i32,
    pub mode: AssignmentMode,
    pub supervisor: Option<SupervisorName>,
    pub team: Option<TeamName>,
    pub labels: Labels,
    pub created_at: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AssignmentConnection {
    pub nodes: Vec<Assignment>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct PolicyList {
    #[arguments(after: $after)]
    pub policies: PolicyConnection,
    #[arguments(first: 500)]
    pub assignments: AssignmentConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PolicyVersion {
    pub version: i32,
    pub source: String,
    pub created_by: String,
    pub created_at: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PolicyVersionConnection {
    pub nodes: Vec<PolicyVersion>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OnePolicy {
    #[arguments(id: $id)]
    pub policy: Policy,
    #[arguments(policyId: $id, first: 2)]
    pub policy_versions: PolicyVersionConnection,
    #[arguments(policyId: $id, first: 500)]
    pub assignments: AssignmentConnection,
}

#[derive(cynic::QueryVariables)]
pub struct Source {
    pub source: String,
}

#[derive(cynic::QueryVariables)]
pub struct NewVersion {
    pub source: String,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewVersion")]
pub struct SavePolicy {
    #[arguments(source: $source, basedOn: $based_on)]
    pub save_policy: Policy,
}

#[derive(cynic::QueryVariables)]
pub struct NewAssignment {
    pub policy_id: Id,
    pub supervisor_id: Id,
    pub priority: i32,
    pub mode: AssignmentMode,
    pub team_id: Option<Id>,
    pub based_on: Option<EditVersion>,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewAssignment")]
pub struct Assign {
    #[arguments(supervisorId: $supervisor_id, input: { policyId: $policy_id, priority: $priority, mode: $mode, teamId: $team_id, labels: $labels }, basedOn: $based_on)]
    pub assign_policy: Assignment,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Unassign {
    #[arguments(assignmentId: $id)]
    pub unassign_policy: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Diagnostic {
    pub line: i32,
    pub column: i32,
    pub message: String,
    pub suggestion: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PolicyCheck {
    pub faults: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Source")]
pub struct CheckPolicy {
    #[arguments(source: $source)]
    pub check_policy: PolicyCheck,
}

#[derive(cynic::QueryVariables)]
pub struct NewMode {
    pub id: Id,
    pub mode: AssignmentMode,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewMode")]
pub struct SetMode {
    #[arguments(assignmentId: $id, mode: $mode)]
    pub set_assignment_mode: Assignment,
}

#[derive(cynic::QueryVariables)]
pub struct Activity {
    pub id: Id,
    pub active: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Activity")]
pub struct SetActive {
    #[arguments(id: $id, active: $active)]
    pub set_policy_active: Policy,
}

#[derive(cynic::QueryVariables)]
pub struct Version {
    pub id: Id,
    pub version: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Version")]
pub struct RollBack {
    #[arguments(id: $id, toVersion: $version)]
    pub roll_back_policy: Policy,
}

#[derive(cynic::QueryVariables)]
pub struct NewProposal {
    pub source: String,
    pub reason: String,
    pub supervisor_id: Option<Id>,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewProposal")]
pub struct Propose {
    #[arguments(source: $source, reason: $reason, supervisorId: $supervisor_id, basedOn: $based_on)]
    pub propose_policy: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ArgumentComparison {
    Equal,
    AtLeast,
    AtMost,
}

#[derive(Clone, Debug, cynic::InputObject)]
pub struct ArgumentTest {
    pub argument: String,
    pub comparison: ArgumentComparison,
}

#[derive(cynic::QueryVariables)]
pub struct Call {
    pub tests: Vec<ArgumentTest>,
    pub agent: String,
    pub number: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Call")]
pub struct DraftRule {
    #[arguments(agent: $agent, number: $number, tests: $tests)]
    pub draft_rule: String,
}

#[derive(cynic::QueryVariables)]
pub struct Held {
    pub approval_id: Id,
    pub policy_id: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Held")]
pub struct DraftException {
    #[arguments(approvalId: $approval_id, policyId: $policy_id)]
    pub draft_exception: String,
}

#[derive(cynic::QueryVariables)]
pub struct VersionPage {
    pub id: Id,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "VersionPage")]
pub struct VersionList {
    #[arguments(policyId: $id, first: 10, after: $after)]
    pub policy_versions: PolicyVersionConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Version")]
pub struct OneVersion {
    #[arguments(policyId: $id, version: $version)]
    pub policy_version: PolicyVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewName")]
pub struct RenamePolicy {
    #[arguments(id: $id, name: $name)]
    pub rename_policy: Policy,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeletePolicy {
    #[arguments(id: $id)]
    pub delete_policy: Id,
}
