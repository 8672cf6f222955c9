//! GraphQL operations for allowing later calls like an approved one.

use super::{
    schema,
    types::{ByIdFields, DateTime, EditVersion, Id},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Allowance {
    pub description: String,
    pub expires_at: DateTime,
    pub uses: i32,
    pub ended_by: Option<String>,
    pub is_in_force: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::InputObject)]
pub struct AllowanceTermsInput {
    pub any_value: Vec<String>,
    pub at_most: Vec<String>,
    pub seconds: i32,
    pub max_calls: i32,
}

#[derive(cynic::QueryVariables)]
pub struct Draft {
    pub id: Id,
    pub terms: AllowanceTermsInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Approval", variables = "Draft")]
pub struct Sentence {
    #[arguments(terms: $terms)]
    pub allowance_preview: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Draft")]
pub struct Preview {
    #[arguments(id: $id)]
    pub approval: Sentence,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Approval")]
pub struct Allowing {
    pub id: Id,
    pub decided_by: Option<String>,
    pub allowance: Option<Allowance>,
}

#[derive(cynic::QueryVariables)]
pub struct Grant {
    pub id: Id,
    pub comment: String,
    pub based_on: Option<EditVersion>,
    pub terms: AllowanceTermsInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Grant")]
pub struct ApproveAndAllow {
    #[arguments(approvalId: $id, comment: $comment, basedOn: $based_on, allowSimilar: $terms)]
    pub approve: Allowing,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct EndAllowance {
    #[arguments(approvalId: $id)]
    pub end_allowance: Allowing,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "ApprovalConnection")]
pub struct AllowingConnection {
    pub nodes: Vec<Allowing>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct InForce {
    #[arguments(filter: { allowing: true }, first: 100)]
    pub approvals: AllowingConnection,
}
