//! GraphQL queries for the overview page and the navigation: spending, urgent approvals and which features are in
//! use.

use serde_json::Value;

use super::{
    approvals::ByIdsFields,
    schema,
    types::{DateTime, Id, Long},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct SpendingDay {
    pub day: DateTime,
    pub cost: f64,
    pub tokens: Long,
    pub unpriced_tokens: Long,
    pub estimated_cost: f64,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AgentSpending {
    pub agent: String,
    pub cost: f64,
    pub tokens: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Spending {
    pub currency: String,
    pub days: Vec<SpendingDay>,
    pub top_agents: Vec<AgentSpending>,
}

#[derive(cynic::QueryVariables)]
pub struct Under {
    pub supervisor_id: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Under")]
pub struct Spent {
    #[arguments(supervisorId: $supervisor_id)]
    pub spending: Spending,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Approval")]
pub struct Request {
    pub id: Id,
    pub summary: String,
    pub reason: String,
    pub expires_at: DateTime,
    pub call: Option<CallArguments>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "HeldCall")]
pub struct CallArguments {
    pub args: Option<Value>,
    pub edited_args: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "ApprovalConnection")]
pub struct Requests {
    pub nodes: Vec<Request>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct MostUrgent {
    #[arguments(filter: { status: [PENDING] }, first: 4)]
    pub approvals: Requests,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "PageInfo")]
pub struct Start {
    pub start_cursor: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "RunSetupConnection")]
pub struct AnyRunSetup {
    pub page_info: Start,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "RoadmapConnection")]
pub struct AnyRoadmap {
    pub page_info: Start,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "TaskConnection")]
pub struct AnyTask {
    pub page_info: Start,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "BudgetConnection")]
pub struct AnyBudget {
    pub page_info: Start,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct InUse {
    #[arguments(first: 1)]
    pub run_setups: AnyRunSetup,
    #[arguments(first: 1)]
    pub roadmaps: AnyRoadmap,
    #[arguments(first: 1)]
    pub tasks: AnyTask,
    #[arguments(first: 1)]
    pub budgets: AnyBudget,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ByIds")]
pub struct SomeRequests {
    #[arguments(filter: { ids: $ids }, first: 100)]
    pub approvals: Requests,
}
