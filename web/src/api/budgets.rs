//! GraphQL operations for budgets and model prices.

use super::{
    fleet::ByNameFields,
    schema,
    types::{ByIdFields, DateTime, EditVersion, Id, Long, PageInfo, PagingFields},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum BudgetTarget {
    Agent,
    Team,
    Supervisor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum BudgetMeasure {
    Tokens,
    Money,
    Calls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum BudgetPeriod {
    Hour,
    Day,
    Month,
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum BudgetEach {
    Agent,
    Conversation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum BudgetState {
    Within,
    Warning,
    Exhausted,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct UnpricedUse {
    pub model: String,
    pub tokens: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Budget {
    pub id: Id,
    pub target_type: BudgetTarget,
    pub target_id: Id,
    pub target_name: Option<String>,
    pub measure: BudgetMeasure,
    pub period: BudgetPeriod,
    pub limit: f64,
    pub spent: f64,
    pub reserved: f64,
    pub state: BudgetState,
    pub period_end: DateTime,
    pub unpriced: Vec<UnpricedUse>,
    pub currency: Option<String>,
    pub estimated: f64,
    pub each: Option<BudgetEach>,
    pub warn_at_percent: i32,
    pub can_change: bool,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Budget")]
pub struct Share {
    pub target_name: Option<String>,
    pub conversation: Option<String>,
    pub spent: f64,
    pub state: BudgetState,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Budget")]
pub struct ListedBudget {
    #[cynic(spread)]
    pub budget: Budget,
    pub largest_shares: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BudgetConnection {
    pub nodes: Vec<ListedBudget>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct BudgetList {
    #[arguments(after: $after)]
    pub budgets: BudgetConnection,
}

#[derive(cynic::InputObject)]
pub struct PriceInput {
    pub model: String,
    pub input_per_million: f64,
    pub output_per_million: f64,
    pub cache_read_per_million: Option<f64>,
    pub cache_write_per_million: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct TokenRates {
    pub input_per_million: f64,
    pub output_per_million: f64,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Pricing {
    pub currency: String,
    pub fallback: TokenRates,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, cynic::QueryFragment)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    pub id: Id,
    pub cache_read_per_million: Option<f64>,
    pub cache_write_per_million: Option<f64>,
    pub model: String,
    pub input_per_million: f64,
    pub output_per_million: f64,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PriceConnection {
    pub nodes: Vec<Price>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct PriceList {
    #[arguments(first: 500)]
    pub prices: PriceConnection,
    pub pricing: Pricing,
}

#[derive(cynic::QueryVariables)]
pub struct NewBudget {
    pub target_type: BudgetTarget,
    pub target_id: Id,
    pub measure: BudgetMeasure,
    pub period: BudgetPeriod,
    pub limit: f64,
    pub each: Option<BudgetEach>,
    pub warn_at_percent: i32,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewBudget")]
pub struct SetBudget {
    #[arguments(input: { targetType: $target_type, targetId: $target_id, measure: $measure, period: $period, limit: $limit, each: $each, warnAtPercent: $warn_at_percent }, basedOn: $based_on)]
    pub set_budget: Budget,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeleteBudget {
    #[arguments(id: $id)]
    pub delete_budget: Id,
}

#[derive(cynic::QueryVariables)]
pub struct NewPrice {
    pub input: PriceInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewPrice")]
pub struct SetPrice {
    #[arguments(input: $input, basedOn: $based_on)]
    pub set_price: Price,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeletePrice {
    #[arguments(id: $id)]
    pub delete_price: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Agent")]
pub struct Bound {
    pub budgets: Vec<Budget>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ByName")]
pub struct AgentBudgets {
    #[arguments(name: $name)]
    pub agent: Bound,
}
