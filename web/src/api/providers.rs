//! GraphQL operations for the model proxy's providers.

use super::{schema, types::Long};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ProviderProtocol {
    Openai,
    Anthropic,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ProviderTraffic {
    pub requests: Long,
    pub errors: Long,
    pub refused: Long,
    pub mean_latency_ms: Option<f64>,
    pub tokens: Long,
    pub cost: f64,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Provider {
    pub name: String,
    pub protocol: ProviderProtocol,
    pub has_key: bool,
    pub is_open: bool,
    pub fallbacks: Vec<String>,
    pub traffic: Option<ProviderTraffic>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct ProviderList {
    pub providers: Vec<Provider>,
}
