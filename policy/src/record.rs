//! An event with all else that its context held, so that it can be judged again at any time.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    context::Surroundings,
    digest::Digest,
    event::Event,
    field::LIFTED,
    state::Counters,
    vocabulary::{EventKind, Verdict},
};

/// An event older than this on receipt tells of the past, and starts no intervention.
const MAX_AGE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Record {
    /// Its place among its agent's records, from 1.
    pub number: u64,
    pub received_at: DateTime<Utc>,
    pub event: Event,
    pub facts: Facts,
    pub surroundings: Arc<Surroundings>,
}

/// What is stored beside each event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    #[serde(default, skip_serializing_if = "Part::is_report")]
    pub part: Part,
    /// The agent's state once it had observed the event.
    #[serde(rename = "agent")]
    pub counters: Counters,
    /// The digest of the tool and its raw arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Digest>,
    /// The paths at which the event holds placeholders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<String>,
}

/// The part that a record plays in the life of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Any event that is none of the others.
    #[default]
    Report,
    Check,
    /// A held call being let through. No policy judges it, but from here on windows hold the call.
    Release,
    /// How an allowed call went. In windows it takes the call's place.
    Result(AllowedCall),
}

/// The record by which a call was allowed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllowedCall {
    pub number: u64,
    pub at: DateTime<Utc>,
}

/// All that decides which policies judge a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Occasion {
    Event(EventKind),
    Check,
    Release,
}

impl Part {
    fn is_report(&self) -> bool {
        *self == Self::Report
    }
}

impl Record {
    pub fn at(&self) -> DateTime<Utc> {
        self.event.at.unwrap_or(self.received_at)
    }

    pub fn occasion(&self) -> Occasion {
        match self.facts.part {
            Part::Check => Occasion::Check,
            Part::Release => Occasion::Release,
            Part::Report | Part::Result(_) => Occasion::Event(self.event.kind),
        }
    }

    /// Events without a conversation share the one with no name.
    pub fn conversation(&self) -> &str {
        self.event.conversation.as_deref().unwrap_or_default()
    }

    pub fn is_late(&self) -> bool {
        (self.received_at - self.at()).to_std().is_ok_and(|age| age > MAX_AGE)
    }

    /// Whether a tool is called by it, as opposed to being refused or reported on.
    pub fn is_new_call(&self) -> bool {
        self.event.kind == EventKind::ToolCall
            && self.happened()
            && !matches!(self.facts.part, Part::Result(_))
    }

    pub(crate) fn happened(&self) -> bool {
        !self.event.kind.is_internal()
            && (self.facts.part != Part::Check || self.event.verdict == Some(Verdict::Allow))
    }

    /// What policies read.
    pub fn context(&self, repeats: Option<u64>) -> Value {
        let mut context = json!(*self.surroundings);
        self.facts.counters.write_to(&mut context["agent"]);
        let mut event = json!(self.event);
        if let Some((tool, repeats)) = event.get_mut("tool").zip(repeats) {
            tool["repeats"] = repeats.into();
        }
        for part in LIFTED {
            if let Some(value) = event.get(part) {
                context[part] = value.clone();
            }
        }
        context["event"] = event;
        context
    }
}

/// Takes out of a call's context what is known only afterwards, which no guard could have seen.
pub(crate) fn as_checked(context: &mut Value) -> Vec<(&'static str, Value)> {
    let Some(event) = context.get_mut("event").and_then(Value::as_object_mut) else { return Vec::new() };
    let later = ["verdict", "ok", "duration_ms", "text"].into_iter();
    later.filter_map(|key| Some((key, event.remove(key)?))).collect()
}
