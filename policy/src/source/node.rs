//! The parsed document tree, with typed accessors whose errors point at the source position.

use std::{ops::RangeInclusive, str::FromStr, time::Duration};

use serde_json::Value;
use strum::VariantNames;

use crate::diagnostic::{Diagnostic, Diagnostics, Position};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub at: Position,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<MapEntry>),
}

#[derive(Clone, Debug)]
pub(crate) struct MapEntry {
    pub key: String,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect()
            }
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null))
    }

    fn expected(&self, wanted: &str) -> Diagnostic {
        let found = crate::field::describe(&self.to_json());
        self.at.error(format!("expected {wanted}, found {found}"))
    }

    pub fn text(&self) -> Result<&str, Diagnostic> {
        match &self.shape {
            Shape::Scalar(Value::String(text)) => Ok(text),
            Shape::Scalar(Value::Number(_) | Value::Bool(_)) => {
                Err(self.expected("text").suggest("put it in quotes"))
            }
            _ => Err(self.expected("text")),
        }
    }

    pub fn non_blank_text(&self) -> Result<&str, Diagnostic> {
        Some(self.text()?)
            .filter(|text| !text.trim().is_empty())
            .ok_or_else(|| self.at.error("it must not be blank"))
    }

    pub fn flag(&self) -> Result<bool, Diagnostic> {
        match self.shape {
            Shape::Scalar(Value::Bool(flag)) => Ok(flag),
            _ => Err(self.expected("`true` or `false`")),
        }
    }

    pub fn number(&self) -> Result<f64, Diagnostic> {
        match &self.shape {
            Shape::Scalar(value) => value.as_f64(),
            _ => None,
        }
        .ok_or_else(|| self.expected("a number"))
    }

    pub fn count(&self, allowed: RangeInclusive<u64>) -> Result<u32, Diagnostic> {
        let count = self.to_json().as_u64().filter(|count| allowed.contains(count));
        count.and_then(|count| count.try_into().ok()).ok_or_else(|| {
            self.at.error(format!("expected a whole number from {} to {}", allowed.start(), allowed.end()))
        })
    }

    pub fn duration_within(&self, allowed: RangeInclusive<Duration>) -> Result<Duration, Diagnostic> {
        Some(self.duration()?).filter(|duration| allowed.contains(duration)).ok_or_else(|| {
            let [least, most] = [allowed.start(), allowed.end()].map(|end| crate::words::duration(*end));
            self.at.error(format!("expected a duration from {least} to {most}"))
        })
    }

    pub fn list(&self) -> Result<&[Node], Diagnostic> {
        match &self.shape {
            Shape::List(items) => Ok(items),
            _ => Err(self.expected("a list")),
        }
    }

    pub fn fields(&self) -> Result<Fields<'_>, Diagnostic> {
        match &self.shape {
            Shape::Map(entries) => Ok(Fields { at: self.at, entries }),
            _ => Err(self.expected("a mapping")),
        }
    }

    /// Parses the text as a variant of `T`. `what` names the enum in the error message.
    pub fn word<T: FromStr + VariantNames>(&self, what: &str) -> Result<T, Diagnostic> {
        let word = self.text()?;
        word.parse()
            .map_err(|_| self.at.error(format!("unknown {what} `{word}`")).suggest_among(word, T::VARIANTS))
    }

    pub fn duration(&self) -> Result<Duration, Diagnostic> {
        let parsed = match &self.shape {
            Shape::Scalar(Value::Number(number)) if number.as_u64() == Some(0) => Some(Duration::ZERO),
            // humantime reads `5M` as months, which nobody who types it here means.
            Shape::Scalar(Value::String(text)) => humantime::parse_duration(&text.to_lowercase()).ok(),
            _ => None,
        };
        parsed.ok_or_else(|| {
            self.at
                .error(format!("`{}` is not a duration", crate::template::plain(&self.to_json())))
                .suggest("write a number and a unit, such as `90s`, `5m` or `2h`")
        })
    }
}

/// A mapping's entries, read by key.
pub(crate) struct Fields<'a> {
    at: Position,
    entries: &'a [MapEntry],
}

impl<'a> Fields<'a> {
    /// Refuses keys other than `known`: a misspelt key would otherwise be ignored in silence.
    pub fn allow(&self, known: &[&str]) -> Result<(), Diagnostics> {
        let unknown = self.entries.iter().filter(|entry| !known.contains(&entry.key.as_str()));
        Diagnostics::gather(unknown.map(|entry| {
            let error = entry.at.error(format!("unknown key `{}`", entry.key));
            Err::<(), _>(error.suggest_among(&entry.key, known))
        }))
        .map(drop)
    }

    pub fn entries(&self) -> &'a [MapEntry] {
        self.entries
    }

    /// The value of `key`, even when it is null.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn required(&self, key: &str) -> Result<&'a Node, Diagnostic> {
        self.get(key).ok_or_else(|| self.at.error(format!("missing key `{key}`")))
    }

    /// Reads `key` with `read`, taking null as absent.
    pub fn optional<T, E>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        self.get(key).filter(|node| !node.is_null()).map(read).transpose()
    }
}

/// Reads a list that must not be empty. `what` names one item in the error message.
pub(crate) fn read_list<T>(
    node: &Node,
    what: &str,
    read: impl Fn(&Node) -> Result<T, Diagnostics>,
) -> Result<Vec<T>, Diagnostics> {
    let items = node.list()?;
    if items.is_empty() {
        return Err(node.at.error(format!("at least one {what} is needed")).into());
    }
    Diagnostics::gather(items.iter().map(read))
}
