//! A conversation, in no provider's words.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const USUAL_MAX_TOKENS: u32 = 1_024;

pub struct Request {
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    /// Sent only where the API demands it: compatible servers disagree on its name.
    pub max_tokens: u32,
}

impl Request {
    pub fn new(system: &str, question: String) -> Self {
        let messages = vec![Message::User(question)];
        Self { system: system.to_owned(), messages, tools: Vec::new(), max_tokens: USUAL_MAX_TOKENS }
    }
}

pub enum Message {
    User(String),
    Assistant(Reply),
    /// What each call of the turn before gave, by its id.
    Results(Vec<(String, String)>),
}

pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
}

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
    /// The JSON that the model answered with, after any reasoning and inside any code fence.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        let mut text = self.text.trim();
        if text.starts_with("<think>") {
            text = text.split_once("</think>")?.1.trim();
        }
        let fenced = text.strip_prefix("```").and_then(|inner| inner.strip_suffix("```"));
        serde_json::from_str(fenced.map_or(text, |inner| inner.trim_start_matches("json"))).ok()
    }
}
