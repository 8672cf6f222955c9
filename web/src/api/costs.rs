//! The GraphQL query for what was spent, by day and by group.

use super::{
    overview::SpendingDay,
    schema,
    types::{DateTime, Labels, Long},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum CostDimension {
    Agent,
    Model,
    Team,
    Supervisor,
    Label,
}

#[derive(cynic::InputObject)]
pub struct CostFilter {
    pub from: DateTime,
    pub to: DateTime,
    pub agent: Option<String>,
    pub team: Option<String>,
    pub model: Option<String>,
    pub labels: Option<Labels>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Spent {
    pub cost: f64,
    pub estimated_cost: f64,
    pub tokens: Long,
    pub unpriced_tokens: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct CostGroup {
    pub name: Option<String>,
    pub cost: f64,
    pub estimated_cost: f64,
    pub tokens: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct CostReport {
    pub currency: String,
    pub total: Spent,
    pub days: Vec<SpendingDay>,
    pub groups: Vec<CostGroup>,
    pub has_more_groups: bool,
}

#[derive(cynic::QueryVariables)]
pub struct Breakdown {
    pub filter: CostFilter,
    pub by: CostDimension,
    pub label: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Breakdown")]
pub struct Costs {
    #[arguments(filter: $filter, by: $by, label: $label, first: 50)]
    pub costs: CostReport,
}
