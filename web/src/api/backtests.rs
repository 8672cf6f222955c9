//! GraphQL operations for backtesting and simulating a policy.

use serde_json::Value;

use super::{
    conversations::OutcomeCounts,
    schema,
    types::{DateTime, Id, Long, Truth},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ActionCount {
    pub action: String,
    pub count: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct TouchedAgent {
    pub agent: String,
    pub matched: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BacktestBucket {
    pub start: DateTime,
    pub judged: Long,
    pub matched: Long,
    pub unknown: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BacktestSample {
    pub number: Long,
    pub in_chat_log: bool,
    pub event: Value,
    pub result: Truth,
    pub before: Option<Truth>,
    pub actions: Vec<Value>,
    pub trace: Value,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BacktestDifferences {
    pub total: Long,
    pub newly_matched: Long,
    pub no_longer_matched: Long,
    pub samples: Vec<BacktestSample>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BacktestReport {
    pub events: Long,
    pub judged: Long,
    pub matched: Long,
    pub unknown: Long,
    pub masked: Long,
    pub unchecked: Long,
    pub actions: Vec<ActionCount>,
    pub suppressed: Long,
    pub approvals: Long,
    pub agents_touched: Long,
    pub agents: Vec<TouchedAgent>,
    pub bucket_seconds: Long,
    pub histogram: Vec<BacktestBucket>,
    pub samples: Vec<BacktestSample>,
    pub never_present: Vec<String>,
    pub differences: Option<BacktestDifferences>,
    pub conversations: Option<OutcomeCounts>,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct BacktestUpdate {
    pub progress: f64,
    pub done: bool,
    pub report: BacktestReport,
}

#[derive(cynic::QueryVariables)]
pub struct Trial {
    pub source: String,
    pub supervisor_id: Option<Id>,
    pub from: Option<DateTime>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Subscription", variables = "Trial")]
pub struct RunBacktest {
    #[arguments(input: { source: $source, supervisorId: $supervisor_id, from: $from })]
    pub backtest: BacktestUpdate,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Simulation {
    pub actions: Vec<Value>,
    pub trace: Value,
}

#[derive(cynic::QueryVariables)]
pub struct Example {
    pub source: String,
    pub context: Value,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Example")]
pub struct Simulate {
    #[arguments(source: $source, context: $context)]
    pub simulate_policy: Simulation,
}
