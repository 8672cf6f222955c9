//! A conversation so far, as policies read it under `conversation`.

mod chat_log;
mod content;
mod labels;
mod message;
mod stored_event;
mod totals;
mod transcript;
mod view;

use std::{collections::BTreeMap, sync::OnceLock};

pub use chat_log::ChatLog;
pub use content::{MAX_PART_BYTES, NOT_KEPT, content_size};
pub(crate) use content::{holds_unreadable, is_unreadable, limit_content, unreadable_paths};
pub(crate) use labels::read_labels;
use serde_json::Value;
pub use stored_event::StoredEvent;
pub use totals::{MAX_EVENTS, MAX_TOTAL, Totals};
pub use transcript::{Step, Transcript};
pub(crate) use view::ConversationView;
pub use view::RiskModel;

use crate::condition::Shared;
pub use crate::vocabulary::{Outcome, Role};

/// About how much memory a byte of JSON takes once it is parsed, and converted for CEL.
const MEMORY_PER_BYTE: usize = 8;
const MEMORY_PER_CALL: usize = 800;

/// What is missing or too large is left out and not shortened, so that a condition over it is unknown and never wrongly
/// false.
pub struct Conversation {
    /// `None` if a part of it is missing, or it is past the limits.
    transcript: Option<Transcript>,
    /// Each call as CEL reads it, made when it is first read.
    converted_calls: Vec<OnceLock<ConvertedCall>>,
    last_user_message: Value,
    last_assistant_message: Value,
    totals: Totals,
    has_totals: bool,
    /// A chat log does not say what it cost.
    has_usage: bool,
}

struct ConvertedCall {
    value: Shared,
    placeholders: Vec<String>,
}

impl Default for Conversation {
    fn default() -> Self {
        Self {
            transcript: Some(Transcript::default()),
            converted_calls: Vec::new(),
            last_user_message: Value::Null,
            last_assistant_message: Value::Null,
            totals: Totals::default(),
            has_totals: true,
            has_usage: true,
        }
    }
}

impl Conversation {
    /// One whose earlier events cannot be read.
    pub fn without_start() -> Self {
        let mut conversation = Self { transcript: None, has_totals: false, ..Self::default() };
        conversation.forget_messages();
        conversation
    }

    /// One that is to be given the steps of a chat log.
    pub fn of_log(labels: &BTreeMap<String, String>) -> Self {
        let totals = Totals { labels: labels.clone(), ..Totals::default() };
        Self { totals, has_usage: false, ..Self::default() }
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Takes the totals of the whole conversation, which outlast its events.
    pub fn set_totals(&mut self, totals: Totals) {
        (self.totals, self.has_totals) = (totals, true);
        self.apply_limits();
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let content = match self.transcript {
            Some(_) => usize::try_from(self.totals.content_bytes).unwrap_or_default() * MEMORY_PER_BYTE,
            None => 2 * MAX_PART_BYTES,
        };
        content + (self.converted_calls.len() + 1) * MEMORY_PER_CALL
    }

    /// Call before judging an event. A message or a result is then a part of the conversation, and a call is not yet.
    pub fn open(&mut self, event: StoredEvent<'_>) {
        if event.conversation().is_none() {
            return;
        }
        self.totals.add_report(event);
        if !event.facts.is_captured {
            self.forget_messages();
        }
        if let Some((role, text)) = event.message() {
            self.set_last_message(role, text);
        }
        if !event.is_new_call() {
            self.extend_transcript(|transcript| transcript.add_event(event));
        }
        self.apply_limits();
    }

    /// Call after judging an event, which by then has its verdict.
    pub fn close(&mut self, event: StoredEvent<'_>) {
        if event.conversation().is_none() {
            return;
        }
        self.totals.add_verdict(event);
        if event.is_new_call() {
            self.extend_transcript(|transcript| transcript.add_event(event));
        }
        self.apply_limits();
    }

    /// Adds an event without judging it.
    pub fn add_event(&mut self, event: StoredEvent<'_>) {
        self.open(event);
        self.close(event);
    }

    pub fn add_step(&mut self, step: Step) {
        let step = step.limited();
        self.totals.add_step(&step);
        if let Step::Message { role, text } = &step {
            self.set_last_message(*role, text);
        }
        self.extend_transcript(|transcript| transcript.add(step));
        self.apply_limits();
    }

    /// `add` returns the place of the call that it has added or changed, if any.
    fn extend_transcript(&mut self, add: impl FnOnce(&mut Transcript) -> Option<usize>) {
        if let Some(place) = self.transcript.as_mut().and_then(add) {
            self.converted_calls.resize_with(self.converted_calls.len().max(place + 1), OnceLock::new);
            self.converted_calls[place] = OnceLock::new();
        }
    }

    fn set_last_message(&mut self, role: Role, text: &str) {
        *match role {
            Role::User => &mut self.last_user_message,
            Role::Assistant => &mut self.last_assistant_message,
        } = text.into();
    }

    fn forget_messages(&mut self) {
        (self.last_user_message, self.last_assistant_message) = (NOT_KEPT.into(), NOT_KEPT.into());
    }

    fn apply_limits(&mut self) {
        if self.totals.is_past_limits() {
            (self.transcript, self.converted_calls) = (None, Vec::new());
        }
    }
}
