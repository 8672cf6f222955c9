//! GraphQL operations for connecting an agent: issuing its token and counting its events.

use super::{
    access::IssuedToken,
    fleet::ByNameFields,
    schema,
    types::{Id, Long},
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
