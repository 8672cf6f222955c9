//! Provider-neutral types for a conversation with a model.

use std::collections::HashSet;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use watchbill_base::validate::is_shallow;
use watchbill_entity::AnyId;

/// The only length of tool call id that every compatible server accepts.
const ID_CHARS: usize = 9;
/// Markers with which well-known models begin a tool call. They appear in the text when the server has not parsed
/// the call.
const TOOL_CALL_MARKERS: [&str; 4] = ["<tool_call>", "[TOOL_CALLS]", "<function=", "<|python_tag|>"];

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
    /// The result of each call in the previous turn.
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

/// A model's reply. Runs store it in their journals, so its serialized form is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// A JSON object, or as `Err` the text that the model wrote in place of one.
    pub arguments: Result<Value, String>,
    /// Provider-specific fields, which the provider may require to be sent back.
    pub extra: Map<String, Value>,
}

impl Call {
    /// The arguments to send back in the history. Malformed ones become `{}`, because servers reject a history that
    /// contains invalid JSON.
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

/// Reads a token count from a usage block. One that is missing, or does not fit a `u32`, is zero.
pub fn tokens(count: &Value) -> i64 {
    count.as_u64().and_then(|count| u32::try_from(count).ok()).map_or(0, i64::from)
}

/// The text of a `content` that is a string, a list of parts, or nothing.
pub fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter(|part| part["type"] == "text");
    content.as_str().into_iter().chain(parts.filter_map(|part| part["text"].as_str())).collect()
}

impl Reply {
    /// The reply's text after any leading `<think>` block. Empty if that block is never closed.
    pub fn said(&self) -> &str {
        match self.text.trim() {
            text if text.starts_with("<think>") => {
                text.split_once("</think>").map_or("", |(_, rest)| rest.trim())
            }
            text => text,
        }
    }

    /// Parses the JSON object in the reply, whether or not it is in a code fence.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_value(watchbill_policy::parse_json_reply(self.said()).filter(Value::is_object)?).ok()
    }

    /// Whether the model wrote a tool call that its server returned as plain text.
    pub fn is_call_as_text(&self) -> bool {
        self.calls.is_empty() && TOOL_CALL_MARKERS.iter().any(|mark| self.text.contains(mark))
    }

    /// Replaces call ids that are empty or already in `taken`, and rejects arguments and extra fields that are
    /// nested too deeply to store.
    pub(super) fn sanitize_calls(&mut self, mut taken: HashSet<String>) {
        for call in &mut self.calls {
            call.extra.retain(|_, value| is_shallow(value));
            if let Some(too_deep) = call.arguments.as_ref().ok().filter(|arguments| !is_shallow(arguments)) {
                call.arguments = Err(too_deep.to_string());
            }
            while call.id.is_empty() || !taken.insert(call.id.clone()) {
                call.id = AnyId::generate().to_string().chars().rev().take(ID_CHARS).collect();
            }
        }
    }
}
