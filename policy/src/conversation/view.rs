//! The fields under `conversation`, for one evaluation. Each is built when it is first read.

use std::sync::OnceLock;

use cel::common::value::Val;
use serde_json::{Value, json};

use super::{Conversation, ConvertedCall, NOT_KEPT, Step, is_unreadable, labels::MAX_LABELS};
use crate::{
    EvalInput, Originals,
    condition::Shared,
    eval_input::{Context, descend},
    field::below,
    record::Record,
};

const FIELDS: [&str; 8] = [
    "calls",
    "call_count",
    "last_user_message",
    "last_assistant_message",
    "labels",
    "cost",
    "tokens",
    "risk",
];
const CALLS_QUOTED: usize = 10;

/// Gives `conversation.risk`.
pub trait RiskModel: Send + Sync {
    /// From 0 to 1, for a conversation with these steps that is about to make `call`.
    fn risk(&self, steps: &[Step], call: Option<&Step>) -> f64;
}

pub(crate) struct ConversationView<'a> {
    conversation: &'a Conversation,
    /// A stored value that was masked can be read where the event that is judged has the same value.
    originals: Option<&'a Originals>,
    risk: &'a (dyn Fn() -> Option<f64> + Sync),
    fields: [OnceLock<Option<Value>>; FIELDS.len()],
    whole: OnceLock<Value>,
}

impl EvalInput<'_> {
    /// Runs `evaluate` on this input, with `conversation` added. Also returns `conversation.risk`, if that was read.
    pub fn in_conversation<T>(
        self,
        conversation: Option<&Conversation>,
        originals: Option<&Originals>,
        model: Option<&dyn RiskModel>,
        evaluate: impl FnOnce(EvalInput<'_>) -> T,
    ) -> (T, Option<f64>) {
        let (Some(conversation), Context::Record { record, .. }) = (conversation, self.shown) else {
            return (evaluate(self), None);
        };
        let score = OnceLock::new();
        let risk =
            || *score.get_or_init(|| record.facts.risk.or_else(|| risk_at(record, conversation, model?)));
        let view = |originals| ConversationView {
            conversation,
            originals,
            risk: &risk,
            fields: Default::default(),
            whole: OnceLock::new(),
        };
        let (raw, shown) = (view(originals.filter(|originals| !originals.is_empty())), view(None));
        let input = EvalInput { context: self.context.with(&raw), shown: self.shown.with(&shown), ..self };
        (evaluate(input), score.get().copied().flatten())
    }
}

fn risk_at(record: &Record, conversation: &Conversation, model: &dyn RiskModel) -> Option<f64> {
    let tool = record.event.call().filter(|_| record.facts.part.replaced().is_none());
    let call = tool
        .map(|tool| Step::Call { name: tool.name.clone(), args: super::StoredEvent::from(record).args() });
    let risk = model.risk(&conversation.transcript.as_ref()?.steps, call.as_ref());
    Some((risk * 1e4).round() / 1e4)
}

impl ConversationView<'_> {
    /// `path` is `conversation`, or is below it.
    pub fn get(&self, path: &str) -> Option<&Value> {
        let Some(path) = below(path, "conversation") else {
            let present = FIELDS.into_iter().filter_map(|name| Some((name, self.field(name)?.clone())));
            return Some(self.whole.get_or_init(|| present.collect()));
        };
        match path.split_once('.') {
            Some((name, rest)) => descend(self.field(name)?, rest),
            None => self.field(path),
        }
    }

    /// Whether something that `path` lies inside is unreadable.
    pub fn is_inside_unreadable(&self, path: &str) -> bool {
        let outer_paths = path.match_indices('.').skip(1).map(|(dot, _)| &path[..dot]);
        outer_paths.filter_map(|outer| self.get(outer)).any(is_unreadable)
    }

    /// The value for CEL, where reading an unreadable part of it is an error.
    pub fn for_cel(&self, path: &str) -> Option<Box<dyn Val>> {
        if path != "conversation.calls" {
            return self.get(path).filter(|value| !is_unreadable(value)).map(Shared::convert);
        }
        let transcript = self.conversation.transcript.as_ref()?;
        let calls = self.conversation.converted_calls.iter().enumerate().map(|(place, converted)| {
            let converted = converted.get_or_init(|| {
                let call = transcript.call(place);
                ConvertedCall { value: Shared::of(&call), placeholders: Originals::placeholders(&call) }
            });
            let value = match self.originals.filter(|originals| originals.has_any(&converted.placeholders)) {
                Some(_) => Shared::of(&self.restored(transcript.call(place))),
                None => converted.value.clone(),
            };
            Box::new(value) as Box<dyn Val>
        });
        Some(Box::new(Shared::list(calls.collect())))
    }

    /// What a trace quotes for `conversation.calls`: the names of the latest.
    pub fn latest_calls(&self) -> Value {
        let Some(transcript) = &self.conversation.transcript else { return NOT_KEPT.into() };
        let mut names = Vec::from_iter(transcript.names().rev().take(CALLS_QUOTED));
        names.extend((self.conversation.converted_calls.len() > CALLS_QUOTED).then_some("…"));
        names.into_iter().rev().collect()
    }

    fn field(&self, name: &str) -> Option<&Value> {
        let place = FIELDS.iter().position(|known| *known == name)?;
        self.fields[place].get_or_init(|| self.build(name).map(|value| self.restored(value))).as_ref()
    }

    fn build(&self, name: &str) -> Option<Value> {
        let Conversation { transcript, converted_calls, totals, has_totals, has_usage, .. } =
            self.conversation;
        Some(match (name, transcript) {
            ("calls", Some(transcript)) => {
                (0..converted_calls.len()).map(|place| transcript.call(place)).collect()
            }
            ("last_user_message", _) => self.conversation.last_user_message.clone(),
            ("last_assistant_message", _) => self.conversation.last_assistant_message.clone(),
            ("risk", Some(_)) => (self.risk)()?.into(),
            ("cost" | "tokens", _) if !has_usage => return None,
            ("call_count", _) if *has_totals => totals.calls.into(),
            ("cost", _) if *has_totals => totals.cost().into(),
            ("tokens", _) if *has_totals => totals.tokens.into(),
            ("labels", _) if *has_totals && totals.labels.len() <= MAX_LABELS => json!(totals.labels),
            _ => NOT_KEPT.into(),
        })
    }

    fn restored(&self, mut value: Value) -> Value {
        self.originals.iter().for_each(|originals| originals.restore(&mut value));
        value
    }
}
