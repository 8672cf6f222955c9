use super::{
    schema,
    types::{AssignmentMode, ByIdFields, DateTime, Id, PageInfo, PolicyType, SupervisorName},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Policy {
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
    pub policy_type: PolicyType,
    pub version: i32,
    pub updated_at: DateTime,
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
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AssignmentConnection {
    pub nodes: Vec<Assignment>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct Paging {
    pub after: Option<String>,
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
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct OnePolicy {
    #[arguments(id: $id)]
    pub policy: Policy,
    #[arguments(policyId: $id, first: 20)]
    pub policy_versions: PolicyVersionConnection,
    #[arguments(policyId: $id, first: 500)]
    pub assignments: AssignmentConnection,
}

#[derive(cynic::QueryVariables)]
pub struct Source {
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Source")]
pub struct SavePolicy {
    #[arguments(source: $source)]
    pub save_policy: Policy,
}

#[derive(cynic::QueryVariables)]
pub struct NewAssignment {
    pub policy_id: Id,
    pub supervisor_id: Id,
    pub priority: i32,
    pub mode: AssignmentMode,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewAssignment")]
pub struct Assign {
    #[arguments(supervisorId: $supervisor_id, input: { policyId: $policy_id, priority: $priority, mode: $mode })]
    pub assign_policy: Assignment,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Unassign {
    #[arguments(assignmentId: $id)]
    pub unassign_policy: Id,
}
