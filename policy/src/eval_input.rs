//! The input to a policy evaluation, and the lookup of fields in it.

use serde_json::{Map, Value};

use crate::{
    condition::truncate_value,
    conversation::{ConversationView, holds_unreadable},
    field::{Field, below},
    history::HistoryView,
    record::Record,
    record_context::RecordContext,
};

/// Where fields are looked up.
#[derive(Clone, Copy)]
pub(crate) enum Context<'a> {
    Json(&'a Value),
    Record {
        record: &'a Record,
        parts: &'a RecordContext,
        conversation: Option<&'a ConversationView<'a>>,
        hides_result: bool,
    },
}

impl<'a> Context<'a> {
    pub fn of(record: &'a Record, parts: &'a RecordContext) -> Self {
        Self::Record { record, parts, conversation: None, hides_result: false }
    }

    pub fn get(self, path: &str) -> Option<&'a Value> {
        match self {
            Self::Json(context) => descend(context, path),
            Self::Record { conversation: Some(view), .. }
                if path.split('.').next() == Some("conversation") =>
            {
                view.get(path)
            }
            Self::Record { record, parts, hides_result, .. } => parts.get(record, path, hides_result),
        }
    }

    pub fn with(mut self, view: &'a ConversationView<'a>) -> Self {
        if let Self::Record { conversation, .. } = &mut self {
            *conversation = Some(view);
        }
        self
    }

    /// Like [`Self::get`], but null for a field that is missing.
    pub fn value(self, path: &str) -> &'a Value {
        self.get(path).unwrap_or(&Value::Null)
    }
}

/// A context, together with its masked paths and the agent's history.
///
/// A bare context converts into one with no history, so that its windows hold only its own event.
#[derive(Clone, Copy)]
pub struct EvalInput<'a> {
    pub(crate) context: Context<'a>,
    /// The version of the context that traces and filled texts may quote.
    pub(crate) shown: Context<'a>,
    /// Paths whose values were masked before this context was made.
    pub(crate) masked: &'a [String],
    pub(crate) history_view: Option<HistoryView<'a>>,
}

impl<'a> From<&'a Value> for EvalInput<'a> {
    fn from(context: &'a Value) -> Self {
        Self::of(Context::Json(context))
    }
}

impl<'a> EvalInput<'a> {
    pub(crate) fn of(context: Context<'a>) -> Self {
        Self { context, shown: context, masked: &[], history_view: None }
    }

    /// A record alone, with no history.
    pub(crate) fn of_record(record: &'a Record, parts: &'a RecordContext) -> Self {
        Self { masked: &record.facts.masked, ..Self::of(Context::of(record, parts)) }
    }

    /// Still decides on the raw record, but quotes only from `masked` in traces and actions.
    pub fn showing(self, masked: &'a Record, parts: &'a RecordContext) -> Self {
        Self { shown: Context::of(masked, parts), ..self }
    }

    /// Hides what is known of a call only after its check, as a guard would have seen it.
    pub(crate) fn before_result(mut self) -> Self {
        for context in [&mut self.context, &mut self.shown] {
            if let Context::Record { hides_result, .. } = context {
                *hides_result = true;
            }
        }
        self
    }

    /// Marks the call as already in the windows, so that it is not counted twice.
    pub fn already_counted(self) -> Self {
        Self {
            history_view: self
                .history_view
                .map(|history_view| HistoryView { skip_current: true, ..history_view }),
            ..self
        }
    }
}

/// An evaluation's input, with the policy's own variables as a fallback for `variables.*` fields.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub eval_input: EvalInput<'a>,
    pub variables: &'a Value,
}

impl<'a> Scope<'a> {
    /// A scope with variables but no context, which is all that is known when a policy is saved.
    pub fn of_variables(variables: &'a Value) -> Self {
        Self { eval_input: (&Value::Null).into(), variables }
    }

    /// The field's value, unless it is missing, or any of it is masked or was not kept.
    pub fn get(&self, field: &Field) -> Option<&'a Value> {
        let is_readable = |value: &&Value| self.conversation(field).is_none() || !holds_unreadable(value);
        self.stored(field).filter(|_| !self.is_masked(field)).filter(is_readable)
    }

    /// The conversation, if the field is one of its own.
    pub fn conversation(&self, field: &Field) -> Option<&'a ConversationView<'a>> {
        match self.eval_input.context {
            Context::Record { conversation, .. } => conversation.filter(|_| field.is_of_conversation()),
            Context::Json(_) => None,
        }
    }

    /// Whether the field is one of the conversation's, and cannot be read because of what was masked or not kept.
    pub fn is_unreadable(&self, field: &Field) -> bool {
        self.conversation(field).is_some() && self.get(field).is_none() && self.has(field) != Some(false)
    }

    /// Whether the field exists. Returns `None` for a field inside a value that is masked or was not kept.
    pub fn has(&self, field: &Field) -> Option<bool> {
        let is_hidden = self.eval_input.masked.iter().any(|path| field.is_below(path))
            || self.conversation(field).is_some_and(|view| view.is_inside_unreadable(&field.path));
        Some(self.stored(field).is_some()).filter(|_| !is_hidden)
    }

    pub fn is_mapping(&self, field: &Field) -> bool {
        (field.path == "conversation" && self.conversation(field).is_some())
            || self.shown().stored(field).is_some_and(Value::is_object)
    }

    /// The field's value as a trace gives it.
    pub fn quote(&self, field: &Field) -> Option<Value> {
        match self.shown().conversation(field).filter(|_| field.path == "conversation.calls") {
            Some(view) => Some(truncate_value(&view.latest_calls())),
            None => self.shown().stored(field).map(truncate_value),
        }
    }

    pub fn is_masked(&self, field: &Field) -> bool {
        self.eval_input.masked.iter().any(|path| field.overlaps(path))
    }

    /// Whether the quotable context differs from the raw one at this field, so that a trace must not reveal its
    /// value.
    pub fn is_secret(&self, field: &Field) -> bool {
        self.shown().stored(field) != self.stored(field)
    }

    /// A scope over the quotable context, for the values that go into traces and texts.
    pub fn shown(&self) -> Self {
        Self { eval_input: EvalInput::of(self.eval_input.shown), variables: self.variables }
    }

    fn stored(&self, field: &Field) -> Option<&'a Value> {
        let path = field.path.as_str();
        let own_variable = || match path {
            "variables" => Some(self.variables),
            _ => descend(self.variables, below(path, "variables")?),
        };
        self.eval_input.context.get(path).or_else(own_variable)
    }
}

pub(crate) fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    match value {
        Value::Object(object) => descend_object(object, path),
        Value::Array(items) => match path.split_once('.') {
            Some((index, rest)) => descend(items.get(index.parse::<usize>().ok()?)?, rest),
            None => items.get(path.parse::<usize>().ok()?),
        },
        _ => None,
    }
}

/// Keys may hold dots themselves (`app.kubernetes.io/name`), so every split is tried, shortest key first.
fn descend_object<'a>(object: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    let mut dots = path.bytes().enumerate().filter(|(_, byte)| *byte == b'.');
    dots.find_map(|(dot, _)| descend(object.get(&path[..dot])?, &path[dot + 1..]))
        .or_else(|| object.get(path))
}
