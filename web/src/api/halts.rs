//! GraphQL operations for listing, imposing and lifting halts.

use super::{
    schema,
    types::{ByIdFields, DateTime, Id, SupervisorName},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Halt {
    pub id: Id,
    pub tool: Option<String>,
    pub reason: Option<String>,
    pub can_lift: bool,
    pub created_by: String,
    pub created_at: DateTime,
    pub supervisor_id: Option<Id>,
    pub supervisor: Option<SupervisorName>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct HaltConnection {
    pub nodes: Vec<Halt>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct Halts {
    #[arguments(first: 100)]
    pub halts: HaltConnection,
}

#[derive(cynic::QueryVariables)]
pub struct NewHalt {
    pub supervisor_id: Option<Id>,
    pub tool: Option<String>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewHalt")]
pub struct Impose {
    #[arguments(input: { supervisorId: $supervisor_id, tool: $tool, reason: $reason })]
    pub halt: Halt,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct Lift {
    #[arguments(id: $id)]
    pub lift_halt: Halt,
}
