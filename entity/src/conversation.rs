//! One job of an agent: the totals of its events, and its outcome. It holds no content, and outlasts the events.

use std::collections::BTreeMap;

use watchbill_policy::conversation::Totals;

use crate::prelude::*;

stored_enum! {
    /// Whether a conversation did what it was for.
    #[graphql(remote = "watchbill_policy::conversation::Outcome")]
    ConversationOutcome { Succeeded, Failed }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "conversations")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub name: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub agent_id: AgentId,
    pub started_at: Timestamp,
    pub last_at: Timestamp,
    /// The numbers of its first and last events. Both are 0 while it has none.
    pub first_number: i64,
    pub last_number: i64,
    pub events: i64,
    pub calls: i64,
    pub denied: i64,
    pub held: i64,
    pub messages: i64,
    pub tokens: i64,
    pub cost_billionths: i64,
    pub content_bytes: i64,
    pub labels: JsonText<BTreeMap<String, String>>,
    /// Whether it begins with a chat log.
    pub is_imported: bool,
    pub outcome: Option<ConversationOutcome>,
    pub outcome_by: Option<String>,
    pub outcome_at: Option<Timestamp>,
    /// Whether the outcome came from the agent's own token.
    pub is_self_reported: bool,
    pub risk: Option<f64>,
    /// The `last_number` that `risk` was worked out at.
    pub scored_number: Option<i64>,
    /// When the model that gave `risk` was trained.
    pub scored_by: Option<Timestamp>,
}

impl Model {
    pub fn new(name: String, agent_id: AgentId, started_at: Timestamp, totals: Totals) -> Self {
        let Totals { events, calls, denied, held, messages, tokens, cost_billionths, content_bytes, labels } =
            totals;
        Self {
            name,
            agent_id,
            started_at,
            last_at: started_at,
            first_number: 0,
            last_number: 0,
            events,
            calls,
            denied,
            held,
            messages,
            tokens,
            cost_billionths,
            content_bytes,
            labels: JsonText(labels),
            is_imported: false,
            outcome: None,
            outcome_by: None,
            outcome_at: None,
            is_self_reported: false,
            risk: None,
            scored_number: None,
            scored_by: None,
        }
    }

    pub fn totals(&self) -> Totals {
        let Self { events, calls, denied, held, messages, tokens, cost_billionths, content_bytes, .. } =
            *self;
        Totals {
            events,
            calls,
            denied,
            held,
            messages,
            tokens,
            cost_billionths,
            content_bytes,
            labels: self.labels.0.clone(),
        }
    }

    pub fn key(&self) -> (String, AgentId) {
        (self.name.clone(), self.agent_id)
    }
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
