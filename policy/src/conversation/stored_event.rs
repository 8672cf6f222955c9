//! What an event, as it is stored, adds to its conversation.

use serde_json::{Value, json};

use super::{NOT_KEPT, Role};
use crate::{CallPhase, Event, EventKind, Facts, Record};

/// The parts of a [`Record`] that its conversation is made from.
#[derive(Clone, Copy)]
pub struct StoredEvent<'a> {
    pub number: u64,
    pub event: &'a Event,
    pub facts: &'a Facts,
}

impl<'a> From<&'a Record> for StoredEvent<'a> {
    fn from(record: &'a Record) -> Self {
        Self { number: record.number, event: &record.event, facts: &record.facts }
    }
}

impl<'a> StoredEvent<'a> {
    /// The conversation that it is a part of. A bare heartbeat or metric is part of none, even if it names one.
    pub fn conversation(self) -> Option<&'a str> {
        let is_vital_sign = matches!(self.event.kind, EventKind::Heartbeat | EventKind::Metric);
        self.event.conversation.as_deref().filter(|_| !is_vital_sign || self.event.usage.is_some())
    }

    pub(super) fn is_new_call(self) -> bool {
        self.facts.is_new_call(self.event)
    }

    pub(super) fn message(self) -> Option<(Role, &'a str)> {
        let text = self.event.text.as_deref().filter(|_| !self.event.cut);
        Some((self.event.role?, text.unwrap_or(NOT_KEPT)))
    }

    pub(super) fn args(self) -> Value {
        match self.event.tool.as_ref().and_then(|tool| tool.args.clone()) {
            Some(args) => args,
            // A report may leave out the arguments that its call had.
            None if self.facts.part == CallPhase::Report || self.was_masked("tool.args") => NOT_KEPT.into(),
            None => json!({}),
        }
    }

    /// What the call gave, if the event tells how it ended. That of a failure is its `text`, unless it has a `result`.
    pub(super) fn result(self) -> Option<Value> {
        let Event { ok, result, text, cut, .. } = self.event;
        if ok.is_none() && result.is_none() && !cut && !matches!(self.facts.part, CallPhase::Result(_)) {
            return None;
        }
        let has_failed = *ok == Some(false);
        Some(match (result, text) {
            _ if *cut || !self.facts.is_captured => NOT_KEPT.into(),
            (Some(result), _) => result.clone(),
            (None, Some(text)) if has_failed => text.as_str().into(),
            _ if self.was_masked("event.result") || (has_failed && self.was_masked("event.text")) => {
                NOT_KEPT.into()
            }
            _ => Value::Null,
        })
    }

    fn was_masked(self, path: &str) -> bool {
        self.facts.masked.iter().any(|masked| masked == path)
    }
}
