//! The input to a policy evaluation, and the lookup of fields in it.

use serde_json::{Map, Value};

use crate::{
    conversation::Conversation,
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
        conversation: Option<&'a Conversation>,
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
            Self::Record { conversation: Some(conversation), .. }
                if let Some(rest) = below(path, "conversation") =>
            {
                descend(conversation.fields(), rest)
            }
            Self::Record { conversation: Some(conversation), .. } if path == "conversation" => {
                Some(conversation.fields())
            }
            Self::Record { record, parts, hides_result, .. } => parts.get(record, path, hides_result),
        }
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

    pub(crate) fn in_conversation(mut self, so_far: Option<&'a Conversation>) -> Self {
        for context in [&mut self.context, &mut self.shown] {
            if let Context::Record { conversation, .. } = context {
                *conversation = so_far;
            }
        }
        self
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

    /// The field's value, unless it is missing, masked or cut.
    pub fn get(&self, field: &Field) -> Option<&'a Value> {
        self.get_even_if_cut(field).filter(|_| !self.is_cut(field))
    }

    pub fn get_even_if_cut(&self, field: &Field) -> Option<&'a Value> {
        self.stored(field).filter(|_| !self.is_masked(field))
    }

    /// Whether the field, or a part of it, was left out of its conversation for its size.
    pub fn is_cut(&self, field: &Field) -> bool {
        let Context::Record { conversation: Some(conversation), .. } = self.eval_input.context else {
            return false;
        };
        conversation.cut_paths().any(|path| field.overlaps(path))
    }

    /// Whether the field exists. Returns `None` for a field that is cut or inside a masked value, where that cannot be known.
    pub fn has(&self, field: &Field) -> Option<bool> {
        let inside_masked = self.eval_input.masked.iter().any(|path| field.is_below(path));
        Some(self.stored(field).is_some()).filter(|exists| !inside_masked && (*exists || !self.is_cut(field)))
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
