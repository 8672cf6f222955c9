//! The spans of the last day's traces: enough of each to place those that are still to come.

use crate::prelude::*;

/// Input and output. `None` is unknown.
pub type Tokens = [Option<u64>; 2];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Agent,
    Model,
    Tool(String),
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub parent_id: Option<String>,
    pub role: Role,
    /// The agent that the span itself names.
    pub agent: Option<String>,
    /// Its agent, should no span above it name one.
    pub service: String,
    pub conversation: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub tokens: Tokens,
    /// What has been counted for it, and no span below it has claimed yet.
    pub unclaimed: [u64; 2],
    pub placement: Option<Placement>,
    /// For a model call, a digest of the instrumentation's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// For a model call, a digest of the provider's id for its response.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<String>,
    /// Set where an instrumentation only guesses that a step is an agent. It is one if anything happened inside it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_children: bool,
}

/// What a span became. It is decided once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub agent: String,
    pub conversation: Option<String>,
    /// Those of its tokens that no other span has counted.
    pub counted: Tokens,
    /// False where another span tells of the same call.
    pub is_event: bool,
    /// Whether the call's messages are taken from this span. Of two instrumentations, only one may export them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gives_messages: bool,
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "spans")]
pub struct Model {
    /// The token or user that sent it.
    #[sea_orm(primary_key, auto_increment = false)]
    pub source: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub trace_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub span_id: String,
    pub outline: JsonText<Outline>,
    /// Kept only while it waits for its agent's name.
    pub event: Option<JsonText<watchbill_policy::Event>>,
    /// The event with its content, encrypted. Which masks apply to it is not known until its agent is.
    pub unmasked: Option<String>,
    pub received_at: Timestamp,
    /// For a model call, the key under which another instrumentation's span for it is looked for.
    pub call_key: Option<String>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
