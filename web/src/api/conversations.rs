//! GraphQL operations for conversations, their outcomes and their risk.

use serde_json::Value;

use super::{
    schema,
    types::{ApprovalStatus, ByIdFields, DateTime, Id, Labels, Long, PageInfo, Verdict},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum ConversationOutcome {
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum Capture {
    Calls,
    Content,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Conversation")]
pub struct ConversationRow {
    pub name: String,
    pub agent_name: String,
    pub started_at: DateTime,
    pub labels: Labels,
    pub call_count: Long,
    pub denied_count: Long,
    pub held_count: Long,
    pub cost: f64,
    pub imported: bool,
    pub outcome: Option<ConversationOutcome>,
    pub risk: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct ConversationConnection {
    pub nodes: Vec<ConversationRow>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RiskAccuracy {
    pub silent_because: Option<String>,
    pub failed: i32,
    pub succeeded: i32,
    pub held_out_auroc: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct RiskModel {
    pub whole: RiskAccuracy,
    pub before_call: RiskAccuracy,
}

#[derive(Default, cynic::InputObject)]
pub struct ConversationFilter {
    pub agent: Option<String>,
    pub label: Option<String>,
    pub outcome: Option<ConversationOutcome>,
    pub has_outcome: Option<bool>,
    pub verdict: Option<Verdict>,
    pub min_cost: Option<f64>,
    pub from: Option<DateTime>,
    pub to: Option<DateTime>,
    pub oldest_first: Option<bool>,
    pub to_review: Option<bool>,
}

#[derive(cynic::QueryVariables)]
pub struct ConversationListing {
    pub filter: ConversationFilter,
    pub first: i32,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ConversationListing")]
pub struct ConversationList {
    #[arguments(filter: $filter, first: $first, after: $after)]
    pub conversations: ConversationConnection,
    pub risk_model: RiskModel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum TimelineEntryKind {
    UserMessage,
    AssistantMessage,
    Call,
    Release,
    Result,
    ModelCall,
    Alert,
    Other,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Approval")]
pub struct Asked {
    pub id: Id,
    pub status: ApprovalStatus,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct TimelineEntry {
    pub kind: TimelineEntryKind,
    pub event_number: Option<Long>,
    pub at: Option<DateTime>,
    pub text: Option<String>,
    pub name: Option<String>,
    pub args: Option<Value>,
    pub result: Option<Value>,
    pub cut: bool,
    pub ok: Option<bool>,
    pub verdict: Option<Verdict>,
    pub reason: Option<String>,
    pub policies: Vec<String>,
    pub approval: Option<Asked>,
    pub tokens: Option<Long>,
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct TimelineEntryConnection {
    pub nodes: Vec<TimelineEntry>,
    pub page_info: PageInfo,
}

#[derive(cynic::QueryVariables)]
pub struct ByAgentAndName {
    pub agent: String,
    pub name: String,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(variables = "ByAgentAndName")]
pub struct Conversation {
    #[cynic(spread)]
    pub row: ConversationRow,
    pub message_count: Long,
    pub tokens: Long,
    pub outcome_by: Option<String>,
    pub risk_reasons: Vec<String>,
    #[arguments(first: 200, after: $after)]
    pub timeline: TimelineEntryConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ByAgentAndName")]
pub struct OneConversation {
    #[arguments(agent: $agent, name: $name)]
    pub conversation: Conversation,
    pub risk_model: RiskModel,
}

#[derive(cynic::QueryVariables)]
pub struct NewOutcome {
    pub agent: String,
    pub name: String,
    pub outcome: Option<ConversationOutcome>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewOutcome")]
pub struct SetOutcome {
    #[arguments(agent: $agent, conversation: $name, outcome: $outcome)]
    pub set_outcome: ConversationRow,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Approval")]
pub struct Turns {
    pub last_turns: Vec<TimelineEntry>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "ById")]
pub struct LastTurns {
    #[arguments(id: $id)]
    pub approval: Turns,
    pub risk_model: RiskModel,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct TouchedConversation {
    pub agent: String,
    pub name: String,
    pub outcome: Option<ConversationOutcome>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct OutcomeCounts {
    pub failed: Long,
    pub succeeded: Long,
    pub failed_matched: Long,
    pub succeeded_matched: Long,
    pub touched: Vec<TouchedConversation>,
}
