//! GraphQL queries for an agent's events and the policy decisions on them.

use serde_json::Value;

use super::{
    schema,
    types::{ActionOutcome, DateTime, EventKind, Id, Long, PageInfo, Truth, Verdict},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ActionRecord {
    pub action: String,
    pub outcome: ActionOutcome,
    pub subject_id: Option<Id>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Finding {
    pub policy_id: Id,
    pub policy_name: String,
    pub result: Truth,
    pub evidence: Vec<String>,
    pub actions: Vec<ActionRecord>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Decision {
    pub evaluated: i32,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Event {
    pub number: Long,
    pub kind: EventKind,
    pub received_at: DateTime,
    pub body: Value,
    pub check: Option<CheckState>,
    pub call_part: Option<CallPart>,
    pub decision: Decision,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct EventConnection {
    pub nodes: Vec<Event>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct EventListing {
    pub name: String,
    pub kinds: Option<Vec<EventKind>>,
    pub up_to: Option<Long>,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "EventListing")]
pub struct EventList {
    #[arguments(agent: $name, kinds: $kinds, upTo: $up_to, first: 10, after: $after)]
    pub events: EventConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct CheckState {
    pub verdict: Verdict,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum CallPart {
    Check,
    Release,
    Result,
    Merge,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Finding")]
pub struct Traced {
    #[cynic(spread)]
    pub finding: Finding,
    pub policy_version: i32,
    pub shadow: bool,
    pub trace: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Decision")]
pub struct TracedDecision {
    pub evaluated: i32,
    pub findings: Vec<Traced>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Event")]
pub struct WholeEvent {
    pub kind: EventKind,
    pub received_at: DateTime,
    pub body: Value,
    pub check: Option<CheckState>,
    pub trace_id: Option<String>,
    pub decision: TracedDecision,
}

#[derive(cynic::QueryVariables)]
pub struct Numbered {
    pub name: String,
    pub number: Long,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Numbered")]
pub struct OneEvent {
    #[arguments(agent: $name, number: $number)]
    pub event: WholeEvent,
}
