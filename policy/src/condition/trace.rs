//! Traces: the explanation of a condition's result, stored with events and shown as evidence.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Connective, expression::causes::FAILED};
use crate::{
    content::{self, HIDDEN, is_content},
    template::plain,
    text::clip,
    truth::Truth,
};

/// Traces are stored with events, so the values quoted in them are cut to this length.
pub(super) const MAX_VALUE_CHARS: usize = 300;

pub(super) const MASKED: &str = "the value was stored masked";
pub(super) const UNREADABLE: &str = "a part of the conversation was masked, cut, not captured or not kept";
pub(super) const MISSING: &str = "a field is missing";

/// Explains a condition's result: a tree shaped like the condition, holding the values that each part read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Trace {
    FieldComparison {
        field: String,
        operator: String,
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        value: Option<Value>,
        /// Whether `value` was filled from content.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        value_is_content: bool,
        /// Absent when the field was missing, which is not the same as null.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        actual: Option<Value>,
        result: Truth,
        /// Why the result is unknown.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    Composite {
        operator: Connective,
        result: Truth,
        conditions: Vec<Trace>,
    },
    Expression {
        expression: String,
        values: Vec<FieldValue>,
        result: Truth,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    Window {
        /// What is measured, such as `count per agent within 10m`.
        measure: String,
        operator: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        value: Option<Value>,
        /// Whether `value` was filled from content.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        value_is_content: bool,
        /// The count or sum.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        actual: Option<Value>,
        /// The trace of the window's `where` for the current event.
        #[serde(default, skip_serializing_if = "Option::is_none", rename = "where")]
        filter: Option<Box<Trace>>,
        result: Truth,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
}

/// A field that an expression reads, and the value it had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldValue {
    pub field: String,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub actual: Option<Value>,
}

fn quote(actual: Option<&Value>) -> String {
    actual.map_or_else(|| "missing".to_owned(), ToString::to_string)
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

pub(crate) fn truncate_value(value: &Value) -> Value {
    let flat = |item: &Value| !item.is_array() && !item.is_object();
    let text = plain(value);
    let short = clip(&text, MAX_VALUE_CHARS);
    // Nested values become text, so that a deep trace of deep data can still be read back.
    let shallow = flat(value) || value.as_array().is_some_and(|items| items.iter().all(flat));
    if shallow && short == text { value.clone() } else { Value::String(short.into_owned()) }
}

impl Trace {
    pub fn result(&self) -> Truth {
        match self {
            Self::FieldComparison { result, .. }
            | Self::Composite { result, .. }
            | Self::Expression { result, .. }
            | Self::Window { result, .. } => *result,
        }
    }

    /// Removes the values that came from a call's arguments, or from other content.
    pub fn hide_content_values(&mut self) {
        let hide = |value: &mut Option<Value>| *value = value.take().map(|_| HIDDEN.into());
        match self {
            Self::Composite { conditions, .. } => conditions.iter_mut().for_each(Self::hide_content_values),
            Self::FieldComparison { field, actual, value, value_is_content, .. } => {
                if field.split(" or ").any(is_content) {
                    // Hide the operand too: if the two are equal, it would reveal the field's value.
                    [actual, value].into_iter().for_each(hide);
                } else if *value_is_content {
                    hide(value);
                }
            }
            Self::Expression { values, note, .. } => {
                for seen in values.iter_mut().filter(|seen| is_content(&seen.field)) {
                    hide(&mut seen.actual);
                    note.take_if(|note| !note.starts_with(FAILED) && note != MISSING);
                }
            }
            Self::Window { measure, actual, filter, value, value_is_content, .. } => {
                if *value_is_content {
                    hide(value);
                }
                if measure
                    .strip_prefix("sum of ")
                    .and_then(|rest| rest.split(" per ").next())
                    .is_some_and(is_content)
                {
                    hide(actual);
                }
                filter.iter_mut().for_each(|filter| filter.hide_content_values());
            }
        }
    }

    /// As [`Self::evidence`], with [marks](crate::content) around the sentences that quote content.
    pub fn marked_evidence(&self) -> Vec<String> {
        let mut hidden = self.clone();
        hidden.hide_content_values();
        let lines = self.evidence().into_iter().zip(hidden.evidence());
        lines.map(|(line, hidden)| if line == hidden { line } else { content::mark(&line) }).collect()
    }

    /// One sentence for each comparison that made the result what it is.
    pub fn evidence(&self) -> Vec<String> {
        match self {
            Self::Composite { operator, result, conditions } => conditions
                .iter()
                .filter(|part| *operator == Connective::Not || part.result() == *result)
                .flat_map(Self::evidence)
                .collect(),
            Self::Expression { expression, values, result, note } => {
                let seen =
                    values.iter().map(|seen| format!("{} is {}", seen.field, quote(seen.actual.as_ref())));
                let grounds: Vec<String> = note.iter().cloned().chain(seen).collect();
                let grounds =
                    if grounds.is_empty() { String::new() } else { format!(": {}", grounds.join(", ")) };
                vec![format!("`{expression}` is {result}{grounds}")]
            }
            Self::FieldComparison { field, operator, value, actual, result, note, .. }
            | Self::Window { measure: field, operator, value, actual, result, note, .. } => {
                let seen = quote(actual.as_ref());
                vec![match (value, result, note) {
                    (_, _, Some(note)) => format!("{field}: {note}"),
                    (Some(value), Truth::True, _) => format!("{field} is {seen} ({operator} {value})"),
                    (Some(value), _, _) => format!("{field} is {seen} (not {operator} {value})"),
                    (None, _, _) => format!("{field} is {seen}"),
                }]
            }
        }
    }
}
