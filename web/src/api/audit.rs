//! GraphQL operations for the audit log, erasing a conversation and pruning history.

use super::{
    feed::Topic,
    schema,
    types::{DateTime, Id, Long, PageInfo},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AuditEntry {
    pub cursor: String,
    pub at: DateTime,
    pub topic: Topic,
    pub action: String,
    pub subject_id: Id,
    pub actor: String,
    pub payload: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct AuditEntryConnection {
    pub nodes: Vec<AuditEntry>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct AuditListing {
    pub search: Option<String>,
    pub topic: Option<Topic>,
    pub from: Option<DateTime>,
    pub to: Option<DateTime>,
    pub oldest_first: Option<bool>,
    pub without_repeats: bool,
    pub without_calls: bool,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "AuditListing")]
pub struct AuditLog {
    #[arguments(filter: { search: $search, topic: $topic, from: $from, to: $to, oldestFirst: $oldest_first, withoutRepeats: $without_repeats, withoutCalls: $without_calls }, first: 50, after: $after)]
    pub audit_log: AuditEntryConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Erasure {
    pub events: Long,
    pub runs: Long,
}

#[derive(cynic::QueryVariables)]
pub struct Conversation {
    pub conversation: String,
    pub agent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Conversation")]
pub struct Erase {
    #[arguments(conversation: $conversation, agent: $agent)]
    pub erase_conversation: Erasure,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct PrunedHistory {
    pub audit_entries: Long,
}

#[derive(cynic::QueryVariables)]
pub struct Before {
    pub before: DateTime,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Before")]
pub struct Prune {
    #[arguments(before: $before)]
    pub prune_history: PrunedHistory,
}
