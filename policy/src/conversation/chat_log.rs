//! A recorded conversation, as one line of a file of chat logs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Outcome, Role, Step, message::StepReader, read_labels};
use crate::{field::describe, template::plain, text::check_name};

#[derive(Clone, Debug, PartialEq)]
pub struct ChatLog {
    pub id: String,
    pub agent: String,
    pub outcome: Option<Outcome>,
    pub labels: BTreeMap<String, String>,
    pub steps: Vec<Step>,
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
        let labels = read_labels(&line["labels"]).map_err(|fault| format!("labels: {fault}"))?;
        let messages = line["messages"].as_array().ok_or("messages: a list of messages is required")?;
        let mut reader = StepReader::new(name_chars);
        for (place, message) in messages.iter().enumerate() {
            reader.read(message).map_err(|fault| format!("messages[{place}]: {fault}"))?;
        }
        Ok(Self { id, agent, outcome, labels, steps: reader.steps })
    }

    /// The log in OpenAI's chat form, which [`Self::from_json`] reads back.
    pub fn to_json(&self) -> Value {
        let mut calls = 0;
        let message = |step: &Step| match step {
            Step::Message { role, text } => {
                json!({"role": if *role == Role::User { "user" } else { "assistant" }, "content": text})
            }
            Step::Call { name, args } => {
                calls += 1;
                let function = json!({"name": name, "arguments": plain(args)});
                let call = json!({"id": format!("call_{calls}"), "type": "function", "function": function});
                json!({"role": "assistant", "content": null, "tool_calls": [call]})
            }
            Step::Result { call, ok, value } => {
                let content = Some(value).filter(|value| !value.is_null()).map(plain);
                let mut result =
                    json!({"role": "tool", "tool_call_id": format!("call_{}", call + 1), "content": content});
                if *ok == Some(false) {
                    result["is_error"] = true.into();
                }
                result
            }
        };
        let mut log =
            json!({"id": self.id, "agent": self.agent, "outcome": self.outcome, "labels": self.labels});
        log["messages"] = self.steps.iter().map(message).collect();
        log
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
