//! Turns messages in OpenAI's chat form or Anthropic's into steps.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};

use super::{
    Role, Step,
    chat_log::read_name,
    content::{read_result, structure_or_text},
};
use crate::{clip, field::describe, template::plain};

pub(super) struct StepReader {
    pub steps: Vec<Step>,
    name_chars: usize,
    calls: usize,
    /// Providers reuse ids, so this has only the calls of the latest message that used each.
    calls_by_id: HashMap<String, VecDeque<usize>>,
}

impl StepReader {
    pub fn new(name_chars: usize) -> Self {
        Self { steps: Vec::new(), name_chars, calls: 0, calls_by_id: HashMap::new() }
    }

    pub fn read(&mut self, message: &Value) -> Result<(), String> {
        let role = message["role"].as_str().ok_or("a message is an object with a `role`")?;
        let content = &message["content"];
        let parts = content.as_array().into_iter().flatten();
        match role.trim().to_lowercase().as_str() {
            "system" | "developer" => {}
            "tool" | "function" => self.add_result(&message["tool_call_id"], message)?,
            "user" => {
                for part in parts.filter(|part| part["type"] == "tool_result") {
                    self.add_result(&part["tool_use_id"], part)?;
                }
                // A turn that only returns results is not something that the user said.
                let has_own_part =
                    |parts: &Vec<Value>| parts.iter().any(|part| part["type"] != "tool_result");
                if content.as_array().is_none_or(has_own_part) {
                    self.steps.push(Step::Message { role: Role::User, text: text_of(content)? });
                }
            }
            "assistant" => {
                let text = text_of(if content.is_null() { &message["refusal"] } else { content })?;
                if !text.is_empty() {
                    self.steps.push(Step::Message { role: Role::Assistant, text });
                }
                if parts.clone().any(is_call_in_another_form) {
                    return Err(
                        "it has a tool call that is in neither OpenAI's chat form nor Anthropic's".to_owned()
                    );
                }
                self.add_calls(message)?;
                // Tools that the provider runs itself are answered in the same message.
                for part in parts.filter(|part| has_type_ending(part, "_tool_result")) {
                    self.add_result(&part["tool_use_id"], part)?;
                }
            }
            _ => return Err(format!("the role `{}` is not user, assistant, tool or system", clip(role, 60))),
        }
        Ok(())
    }

    fn add_calls(&mut self, message: &Value) -> Result<(), String> {
        let listed = match &message["tool_calls"] {
            Value::Null => &[][..],
            Value::Array(calls) => calls,
            other => return Err(format!("`tool_calls` must be a list, not {}", describe(other))),
        };
        let listed = listed.iter().map(|call| {
            let tool = call.get("function").or(call.get("custom")).unwrap_or(call);
            (&call["id"], tool)
        });
        let older_form =
            message.get("function_call").filter(|call| !call.is_null()).map(|call| (&Value::Null, call));
        let parts = message["content"].as_array().into_iter().flatten();
        let uses = parts.filter(|part| has_type_ending(part, "tool_use")).map(|part| (&part["id"], part));

        let mut own: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (id, tool) in uses.chain(listed).chain(older_form) {
            let name = read_name(&tool["name"], self.name_chars)
                .map_err(|fault| format!("a tool's name {fault}"))?;
            let args = match tool.get("arguments").or(tool.get("input")) {
                None | Some(Value::Null) => json!({}),
                Some(Value::String(text)) if text.trim().is_empty() => json!({}),
                Some(Value::String(text)) => structure_or_text(text),
                Some(args) => args.clone(),
            };
            own.entry(plain(id).into()).or_default().push_back(self.calls);
            self.calls += 1;
            self.steps.push(Step::Call { name, args });
        }
        self.calls_by_id.extend(own);
        Ok(())
    }

    fn add_result(&mut self, id: &Value, result: &Value) -> Result<(), String> {
        let id: String = plain(id).into();
        // Calls of one message that share an id are answered in their order.
        let call = (self.calls_by_id.get_mut(&id))
            .and_then(|calls| if calls.len() > 1 { calls.pop_front() } else { calls.front().copied() })
            .ok_or_else(|| {
                format!("it answers the call `{}`, and no earlier call has that id", clip(&id, 60))
            })?;
        let value = read_result(result["content"].clone());
        let has_failed =
            result["is_error"] == true || has_type_ending(&result["content"], "_tool_result_error");
        self.steps.push(Step::Result { call, ok: Some(!has_failed), value });
        Ok(())
    }
}

fn has_type_ending(part: &Value, ending: &str) -> bool {
    part["type"].as_str().is_some_and(|kind| kind.ends_with(ending))
}

/// Passing over such a part would hide its call from every guard. Some forms have no `type`, and only a key.
fn is_call_in_another_form(part: &Value) -> bool {
    let kind = part["type"].as_str();
    let keys = part
        .as_object()
        .filter(|_| kind.is_none())
        .into_iter()
        .flat_map(|fields| fields.keys().map(String::as_str));
    kind.into_iter().chain(keys).any(|word| word.starts_with("tool") || word.starts_with("function"))
        && !has_type_ending(part, "tool_use")
        && !has_type_ending(part, "_tool_result")
}

/// The text of a message's content, without its images, reasoning and calls.
fn text_of(content: &Value) -> Result<String, String> {
    match content {
        Value::Null => Ok(String::new()),
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| {
                [part, &part["text"], &part["refusal"]].into_iter().find_map(Value::as_str)
            });
            Ok(Vec::from_iter(texts).join("\n"))
        }
        Value::Object(_) => Err("`content` must be text or a list of parts, not a mapping".to_owned()),
        text => Ok(plain(text).into()),
    }
}
