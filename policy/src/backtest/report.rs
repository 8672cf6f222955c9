//! What a backtest found.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{condition::Trace, conversation::Outcome, event::Event, truth::Truth};

pub const CAVEAT: &str = "This replays what agents did, not how they would have reacted.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// How many events were replayed.
    pub events: u64,
    /// How many of those the policy judges.
    pub judged: u64,
    /// Matches, counted before cooldowns apply.
    pub matched: u64,
    pub unknown: u64,
    /// Of the unknown, those for which it reads a value that was stored masked.
    pub masked: u64,
    /// How many of the calls that a guard judged were never checked at the gate.
    pub unchecked: u64,
    /// Counts by action type, after cooldowns.
    pub actions: BTreeMap<String, u64>,
    /// Actions that a cooldown, a late event or a missing target would have stopped.
    pub suppressed: u64,
    /// How many questions people would have faced.
    pub approvals: u64,
    pub agents_touched: u64,
    /// The agents with the most matches.
    pub agents: Vec<AgentMatches>,
    pub bucket_seconds: u64,
    pub histogram: Vec<Bucket>,
    pub samples: Vec<Sample>,
    pub fields: Vec<FieldUse>,
    pub never_present: Vec<String>,
    /// How the draft differs from the version in force, if there is one.
    pub differences: Option<Differences>,
    /// Not for a file of events, which has no outcomes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversations: Option<ConversationCounts>,
    /// The first conversations that have a match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub touched_conversations: Option<Vec<TouchedConversation>>,
    pub note: String,
}

/// How many conversations had each outcome, and how many of those have a match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConversationCounts {
    pub failed: u64,
    pub succeeded: u64,
    pub failed_matched: u64,
    pub succeeded_matched: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TouchedConversation {
    pub id: String,
    pub agent: String,
    pub outcome: Option<Outcome>,
    pub matched: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentMatches {
    pub agent: String,
    pub matched: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    pub start: DateTime<Utc>,
    pub judged: u64,
    pub matched: u64,
    pub unknown: u64,
}

/// One event, and what the policy made of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub number: u64,
    pub event: Event,
    pub result: Truth,
    pub actions: Vec<Value>,
    pub trace: Trace,
    /// The result under the version in force. Set only on samples of differences.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Truth>,
    /// Whether it is a step of a chat log, so that `number` is its place there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_chat_log: bool,
}

/// A field that the condition reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldUse {
    pub field: String,
    /// How many of the events lacked it.
    pub absent: u64,
}

/// Events for which the draft and the version in force give different results or call for different actions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Differences {
    pub total: u64,
    pub newly_matched: u64,
    pub no_longer_matched: u64,
    pub samples: Vec<Sample>,
}
