//! An event with all else that its context held, so that it can be judged again at any time.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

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
    /// Whether the raw event passed each window's `where` that reads a masked value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub passed: BTreeMap<Digest, bool>,
    /// Where `usage.cost` came from.
    #[serde(default, skip_serializing_if = "CostSource::is_reported")]
    pub cost_source: CostSource,
    /// Whether it is an alert that the server has raised itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own_alert: bool,
}

/// Where a cost came from, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostSource {
    /// The sender gave it.
    #[default]
    Reported,
    /// Its tokens at its model's price.
    Priced,
    /// Its tokens at the fallback rate.
    Estimated,
}

impl CostSource {
    fn is_reported(&self) -> bool {
        *self == Self::Reported
    }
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
    /// A reported call again, with what a second report has added. It too takes the call's place.
    Merge(AllowedCall),
}

/// The record by which a call was allowed, or first reported.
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
    /// An alert that the server has raised itself.
    OwnAlert,
}

impl Part {
    fn is_report(&self) -> bool {
        *self == Self::Report
    }

    /// The earlier record of the same call, whose place this one takes.
    pub fn replaced(self) -> Option<AllowedCall> {
        match self {
            Self::Result(call) | Self::Merge(call) => Some(call),
            Self::Report | Self::Check | Self::Release => None,
        }
    }
}

impl Record {
    /// When it happened. That is never after its receipt, or a sender whose clock is fast could
    /// keep a call out of the next check's window.
    pub fn at(&self) -> DateTime<Utc> {
        self.event.at.map_or(self.received_at, |at| at.min(self.received_at))
    }

    pub fn occasion(&self) -> Occasion {
        match self.facts.part {
            _ if self.facts.is_own_alert => Occasion::OwnAlert,
            Part::Check => Occasion::Check,
            Part::Release => Occasion::Release,
            Part::Report | Part::Result(_) | Part::Merge(_) => Occasion::Event(self.event.kind),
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
        self.event.kind == EventKind::ToolCall && self.happened() && self.facts.part.replaced().is_none()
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
