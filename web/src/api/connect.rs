//! GraphQL operations for connecting an agent: issuing its token, counting its events and listing rejected input.

use super::{
    access::IssuedToken,
    fleet::ByNameFields,
    schema,
    types::{DateTime, Id, Long},
};

#[derive(cynic::QueryVariables)]
pub struct NewToken {
    pub name: String,
    pub supervisor_id: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewToken")]
pub struct IssueToken {
    #[arguments(input: { name: $name, role: AGENT, agent: $name, supervisorId: $supervisor_id })]
    pub create_token: IssuedToken,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Agent")]
pub struct Heard {
    pub event_count: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ByName")]
pub struct EventCount {
    #[arguments(name: $name)]
    pub agent: Heard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum InputKind {
    Event,
    Check,
    Span,
    Alert,
    Hook,
    McpTool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RejectedInput {
    pub sender: String,
    pub kind: InputKind,
    pub cause: String,
    pub count: Long,
    pub last_at: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct RejectedInputs {
    pub rejected_inputs: Vec<RejectedInput>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Token")]
pub struct TokenUse {
    pub last_used_at: Option<DateTime>,
}

#[derive(cynic::QueryVariables)]
pub struct Newcomer {
    pub token_id: Id,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Newcomer")]
pub struct Progress {
    #[arguments(id: $token_id)]
    pub token: TokenUse,
    #[arguments(name: $name)]
    pub agent: Heard,
}
