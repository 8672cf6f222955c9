//! A conversation, in no provider's words.

use std::collections::HashSet;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use watchbill_entity::Id;

use crate::validate::is_shallow;

/// The only length of id that every compatible server accepts.
const ID_CHARS: usize = 9;
/// How well-known models begin a call, when their server leaves it in the text.
const CALL_MARKS: [&str; 4] = ["<tool_call>", "[TOOL_CALLS]", "<function=", "<|python_tag|>"];

#[derive(Clone)]
pub struct Request {
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
}

impl Request {
    pub fn new(system: &str, question: String) -> Self {
        let messages = vec![Message::User(question)];
        Self { system: system.to_owned(), messages, tools: Vec::new() }
    }
}

#[derive(Clone)]
pub enum Message {
    User(String),
    Assistant(Reply),
    /// What each call of the turn before gave.
    Results(Vec<CallResult>),
}

#[derive(Clone)]
pub struct CallResult {
    pub id: String,
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

/// Runs keep it in their journals.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// An object, or else the text that the model wrote in place of one.
    pub arguments: Result<Value, String>,
    /// The provider's own fields, which it may demand back.
    pub extra: Map<String, Value>,
}

impl Call {
    /// Servers refuse a history that holds broken JSON.
    pub fn replayed_arguments(&self) -> Value {
        self.arguments.clone().unwrap_or_else(|_| Map::new().into())
    }
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// Part of `input_tokens`.
    pub cached_input_tokens: i64,
    /// Part of `input_tokens`.
    pub cache_write_tokens: i64,
    /// Part of `output_tokens`.
    pub reasoning_tokens: i64,
}

/// A count from a usage block. One that is absent or absurd counts for nothing.
pub fn tokens(count: &Value) -> i64 {
    count.as_u64().and_then(|count| u32::try_from(count).ok()).map_or(0, i64::from)
}

/// The text of a `content` that is a string, a list of parts, or nothing.
pub fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter(|part| part["type"] == "text");
    content.as_str().into_iter().chain(parts.filter_map(|part| part["text"].as_str())).collect()
}

impl Reply {
    /// What the model said after any reasoning. Reasoning that is never closed leaves nothing.
    pub fn said(&self) -> &str {
        match self.text.trim() {
            text if text.starts_with("<think>") => {
                text.split_once("</think>").map_or("", |(_, rest)| rest.trim())
            }
            text => text,
        }
    }

    /// The JSON object that it said, inside a code fence or not.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_value(watchbill_policy::json_in(self.said()).filter(Value::is_object)?).ok()
    }

    /// Whether the model meant to call a tool, and its server did not take it as a call.
    pub fn is_call_as_text(&self) -> bool {
        self.calls.is_empty() && CALL_MARKS.iter().any(|mark| self.text.contains(mark))
    }

    /// Gives each call an id of its own, where the provider's is empty or has been used, and
    /// leaves nothing in it that is nested too deep to store.
    pub(super) fn mend(&mut self, mut taken: HashSet<String>) {
        for call in &mut self.calls {
            call.extra.retain(|_, value| is_shallow(value));
            if let Some(too_deep) = call.arguments.as_ref().ok().filter(|arguments| !is_shallow(arguments)) {
                call.arguments = Err(too_deep.to_string());
            }
            while call.id.is_empty() || !taken.insert(call.id.clone()) {
                call.id = Id::generate().to_string().chars().rev().take(ID_CHARS).collect();
            }
        }
    }
}
