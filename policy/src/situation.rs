//! What a policy can see when it is asked.

use serde_json::{Map, Value};

use crate::{
    field::{Field, below},
    history::Past,
};

/// A context, and what else is known about the moment it describes.
///
/// A bare context converts into one. Its windows then hold its own event alone.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub(crate) context: &'a Value,
    /// The context as traces and texts may quote it.
    pub(crate) shown: &'a Value,
    /// Paths whose values were masked before this context was made.
    pub(crate) masked: &'a [String],
    pub(crate) past: Option<Past<'a>>,
}

impl<'a> From<&'a Value> for Situation<'a> {
    fn from(context: &'a Value) -> Self {
        Self { context, shown: context, masked: &[], past: None }
    }
}

impl<'a> Situation<'a> {
    /// Decides by the raw context as before, but quotes only `masked` in traces and actions.
    pub fn quoting(self, masked: &'a Value) -> Self {
        Self { shown: masked, ..self }
    }

    /// For a call that the windows hold already.
    pub fn already_counted(self) -> Self {
        Self { past: self.past.map(|past| Past { holds_present: true, ..past }), ..self }
    }
}

/// A situation, with the policy's own variables behind it.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub situation: Situation<'a>,
    pub variables: &'a Value,
}

impl<'a> Scope<'a> {
    /// What is known when a policy is saved.
    pub fn of_variables(variables: &'a Value) -> Self {
        Self { situation: (&Value::Null).into(), variables }
    }

    /// The field's value, unless it is missing or masked.
    pub fn get(&self, field: &Field) -> Option<&'a Value> {
        self.stored(field).filter(|_| !self.is_masked(field))
    }

    /// Whether the field is there. Inside a masked value nobody can tell.
    pub fn has(&self, field: &Field) -> Option<bool> {
        let inside_masked = self.situation.masked.iter().any(|path| field.is_below(path));
        (!inside_masked).then(|| self.stored(field).is_some())
    }

    pub fn is_masked(&self, field: &Field) -> bool {
        self.situation.masked.iter().any(|path| field.touches(path))
    }

    /// Whether a trace may not say what the field holds.
    pub fn is_secret(&self, field: &Field) -> bool {
        self.shown().stored(field) != self.stored(field)
    }

    /// The same scope, for quoting from.
    pub fn shown(&self) -> Self {
        Self { situation: self.situation.shown.into(), variables: self.variables }
    }

    fn stored(&self, field: &Field) -> Option<&'a Value> {
        let path = field.path.as_str();
        let own_variable = || match path {
            "variables" => Some(self.variables),
            _ => descend(self.variables, below(path, "variables")?),
        };
        descend(self.situation.context, path).or_else(own_variable)
    }
}

fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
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
