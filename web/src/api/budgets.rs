use super::{
    schema,
    types::{ByIdFields, DateTime, Id, Long, PageInfo, PagingFields},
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
    pub state: BudgetState,
    pub period_end: DateTime,
    pub unpriced: Vec<UnpricedUse>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BudgetConnection {
    pub nodes: Vec<Budget>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct BudgetList {
    #[arguments(after: $after)]
    pub budgets: BudgetConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Price {
    pub id: Id,
    pub model: String,
    pub input_per_million: f64,
    pub output_per_million: f64,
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
}

#[derive(cynic::QueryVariables)]
pub struct NewBudget {
    pub target_type: BudgetTarget,
    pub target_id: Id,
    pub measure: BudgetMeasure,
    pub period: BudgetPeriod,
    pub limit: f64,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewBudget")]
pub struct SetBudget {
    #[arguments(input: { targetType: $target_type, targetId: $target_id, measure: $measure, period: $period, limit: $limit })]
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
    pub model: String,
    pub input: f64,
    pub output: f64,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewPrice")]
pub struct SetPrice {
    #[arguments(input: { model: $model, inputPerMillion: $input, outputPerMillion: $output })]
    pub set_price: Price,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct DeletePrice {
    #[arguments(id: $id)]
    pub delete_price: Id,
}
