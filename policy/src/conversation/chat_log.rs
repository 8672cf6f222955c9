//! A recorded conversation, as one line of a file of chat logs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::StepReader;
use crate::{field::describe, template::plain, text::check_name};

#[derive(Clone, Debug, PartialEq)]
pub struct ChatLog {
    pub id: String,
    pub agent: String,
    pub outcome: Option<Outcome>,
    pub labels: BTreeMap<String, String>,
    pub steps: Vec<Step>,
}

/// Whether a conversation did what it was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Outcome {
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
}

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
        ok: bool,
        value: Value,
    },
}

impl ChatLog {
    /// Reads `id`, `agent`, `outcome`, `labels` and `messages`. Other keys are ignored, since logs carry many.
    pub fn from_json(line: &Value, name_chars: usize) -> Result<Self, String> {
        if !line.is_object() {
            return Err(format!("a conversation is a JSON object, not {}", describe(line)));
        }
        let name = |key: &str| read_name(&line[key], name_chars).map_err(|fault| format!("{key}: {fault}"));
        let (id, agent) = (name("id")?, name("agent")?);
        let outcome = match &line["outcome"] {
            Value::Null => None,
            Value::String(word) if word.trim().is_empty() => None,
            other => Some(plain(other).trim().parse().map_err(|_| {
                format!("outcome: must be SUCCEEDED or FAILED, not `{}`", crate::clip(&plain(other), 60))
            })?),
        };
        let labels = match &line["labels"] {
            Value::Null => BTreeMap::new(),
            Value::Object(labels) => (labels.iter().filter(|(_, value)| !value.is_null()))
                .map(|(key, value)| (key.clone(), plain(value).into()))
                .collect(),
            other => return Err(format!("labels: must be a mapping, not {}", describe(other))),
        };
        let messages = line["messages"].as_array().ok_or("messages: a list of messages is required")?;
        let mut reader = StepReader::new(name_chars);
        for (place, message) in messages.iter().enumerate() {
            reader.read(message).map_err(|fault| format!("messages[{place}]: {fault}"))?;
        }
        Ok(Self { id, agent, outcome, labels, steps: reader.steps })
    }
}

pub(super) fn read_name(value: &Value, name_chars: usize) -> Result<String, String> {
    let name = match value {
        Value::Null => return Err("is required".to_owned()),
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        other => return Err(format!("must be text, not {}", describe(other))),
    };
    check_name(&name, name_chars).map(|()| name)
}
