//! A conversation's messages, calls and results, in order.

use serde_json::{Value, json};

use super::{MAX_PART_BYTES, NOT_KEPT, Role, StoredEvent, content::is_too_large};
use crate::CallPhase;

/// One thing that happened in a conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Message {
        role: Role,
        text: String,
    },
    Call {
        name: String,
        args: Value,
    },
    Result {
        /// The call's place among the conversation's calls, from 0.
        call: usize,
        ok: Option<bool>,
        value: Value,
    },
}

impl Step {
    /// The step without content that is too large to keep.
    pub fn limited(mut self) -> Self {
        match &mut self {
            Self::Message { text, .. } if text.len() > MAX_PART_BYTES => *text = NOT_KEPT.to_owned(),
            Self::Call { args: value, .. } | Self::Result { value, .. } if is_too_large(value) => {
                *value = NOT_KEPT.into();
            }
            _ => {}
        }
        self
    }
}

#[derive(Default)]
pub struct Transcript {
    pub steps: Vec<Step>,
    calls: Vec<CallSteps>,
}

/// The places in `steps` of a call and its result.
struct CallSteps {
    call: usize,
    result: Option<usize>,
    /// The number of the event that made the call.
    number: Option<u64>,
}

impl Transcript {
    /// Returns the place of the call that the step adds or answers.
    pub fn add(&mut self, step: Step) -> Option<usize> {
        let place = match &step {
            Step::Message { .. } => None,
            Step::Call { .. } => {
                self.calls.push(CallSteps { call: self.steps.len(), result: None, number: None });
                Some(self.calls.len() - 1)
            }
            Step::Result { call, .. } => {
                self.calls.get_mut(*call)?.result = Some(self.steps.len());
                Some(*call)
            }
        };
        self.steps.push(step);
        place
    }

    /// As [`Self::add`], for all the steps that an event tells of.
    pub fn add_event(&mut self, stored: StoredEvent<'_>) -> Option<usize> {
        if let Some((role, text)) = stored.message() {
            return self.add(Step::Message { role, text: text.to_owned() });
        }
        let call =
            || Some(Step::Call { name: stored.event.call()?.name.clone(), args: stored.args() }.limited());
        let place = match stored.facts.part.replaced() {
            Some(made) => self.calls.iter().rposition(|call| call.number == Some(made.number))?,
            None if stored.is_new_call() => self.add(call()?)?,
            None => return None,
        };
        self.calls[place].number.get_or_insert(stored.number);
        let has_args = stored.event.call().is_some_and(|tool| tool.args.is_some());
        if has_args && matches!(stored.facts.part, CallPhase::Merge(_)) {
            self.steps[self.calls[place].call] = call()?;
        }
        if let Some(value) = stored.result() {
            self.add(Step::Result { call: place, ok: stored.event.ok, value }.limited());
        }
        Some(place)
    }

    pub(super) fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.calls.iter().filter_map(|places| match &self.steps[places.call] {
            Step::Call { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// A call as policies read it.
    pub(super) fn call(&self, place: usize) -> Value {
        let places = &self.calls[place];
        let mut call = json!({"ok": null, "result": null});
        if let Step::Call { name, args } = &self.steps[places.call] {
            (call["name"], call["args"]) = (name.as_str().into(), args.clone());
        }
        if let Some(Step::Result { ok, value, .. }) = places.result.map(|place| &self.steps[place]) {
            (call["ok"], call["result"]) = ((*ok).into(), value.clone());
        }
        call
    }
}
