use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Connective;
use crate::{template::plain, text::clip, truth::Truth};

/// Traces are stored with events, so they must not repeat a megabyte of arguments.
const MAX_VALUE_CHARS: usize = 300;

/// Why a condition came out as it did: the same tree, with the values it saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Trace {
    FieldComparison {
        field: String,
        operator: String,
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        value: Option<Value>,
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
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

pub(super) fn abridge(value: &Value) -> Value {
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
            Self::FieldComparison { result, .. } | Self::Composite { result, .. } => *result,
        }
    }

    /// One sentence for each comparison that made the result what it is.
    pub fn evidence(&self) -> Vec<String> {
        match self {
            Self::Composite { operator, result, conditions } => conditions
                .iter()
                .filter(|part| *operator == Connective::Not || part.result() == *result)
                .flat_map(Self::evidence)
                .collect(),
            Self::FieldComparison { field, operator, value, actual, result, note } => {
                let seen = actual.as_ref().map_or_else(|| "missing".to_owned(), ToString::to_string);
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
