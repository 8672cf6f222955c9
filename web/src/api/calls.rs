//! The GraphQL query that searches the calls of all agents.

use serde_json::Value;

use super::{
    schema,
    types::{AgentName, DateTime, Id, Long, PageInfo, Verdict},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Call {
    pub at: DateTime,
    pub agent_name: String,
    pub agent: Option<AgentName>,
    pub number: Long,
    pub conversation: Option<String>,
    pub tool: Option<String>,
    pub model: Option<String>,
    pub args: Option<Value>,
    pub edited_args: Option<Value>,
    pub verdict: Option<Verdict>,
    pub reason: Option<String>,
    pub policies: Vec<String>,
    pub held: bool,
    pub approval_id: Option<Id>,
    pub ok: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct CallConnection {
    pub nodes: Vec<Call>,
    pub page_info: PageInfo,
}

#[derive(cynic::InputObject)]
pub struct CallFilter {
    pub agent: Option<String>,
    pub tool: Option<String>,
    pub conversation: Option<String>,
    pub verdict: Option<Verdict>,
    pub held: Option<bool>,
    pub policy: Option<String>,
    pub from: Option<DateTime>,
    pub to: Option<DateTime>,
    pub oldest_first: Option<bool>,
}

#[derive(cynic::QueryVariables)]
pub struct CallListing {
    pub filter: CallFilter,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "CallListing")]
pub struct CallList {
    #[arguments(filter: $filter, first: 50, after: $after)]
    pub calls: CallConnection,
}
