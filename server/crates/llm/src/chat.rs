//! Provider-neutral types for a conversation with a model.

use std::collections::HashSet;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use watchbill_base::validate::{is_shallow, storable_text};
use watchbill_entity::AnyId;

/// The only length of tool call id that every compatible server accepts.
const ID_CHARS: usize = 9;
/// Markers with which well-known models begin a tool call. They appear in the text when the server has not parsed
/// the call.
const TOOL_CALL_MARKERS: [&str; 4] = ["<tool_call>", "[TOOL_CALLS]", "<function=", "<|python_tag|>"];

/// The tags around reasoning that a server has left in a reply's text.
const REASONING_TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
];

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
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
    #[serde(default, skip_serializing_if = "StopReason::is_finished")]
    pub stop: StopReason,
}

/// The parts of a reply, such as signed reasoning, that its provider must be sent back unchanged.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Native {
    ChatCompletions(Map<String, Value>),
    Responses(Vec<Value>),
    Messages(Vec<Value>),
}

/// Why a model stopped writing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    #[default]
    Finished,
    /// The provider asks to be sent the reply back, so that the model can go on.
    Paused,
    OutputLimit,
    ContextFull,
    Refused,
    Filtered,
    /// The provider found that the reply does not fit the schema that it was given.
    Malformed,
    /// The provider calls the reply incomplete, for this reason.
    Interrupted(String),
    /// A reason that no provider documents.
    Unknown(String),
}

impl StopReason {
    fn is_finished(&self) -> bool {
        *self == Self::Finished
    }

    /// If the reply is not whole, what happened, as the rest of a sentence that starts with the model's name.
    pub fn fault(&self) -> Option<String> {
        Some(match self {
            Self::Finished | Self::Paused | Self::Unknown(_) => return None,
            Self::OutputLimit => {
                "reached its output limit (max_output_tokens), so its reply is cut short".to_owned()
            }
            Self::ContextFull => {
                "filled its context window (context_tokens), so its reply is cut short".to_owned()
            }
            Self::Refused => "refused to answer".to_owned(),
            Self::Filtered => "was stopped by its provider's content filter".to_owned(),
            Self::Malformed => "wrote a reply that its provider found malformed".to_owned(),
            Self::Interrupted(why) => {
                format!("was stopped by its provider ({}), so its reply is cut short", storable_text(why))
            }
        })
    }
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// Part of `input_tokens`.
    pub cached_input_tokens: i64,
    /// Part of `input_tokens`.
    pub cache_write_tokens: i64,
    /// Part of `output_tokens`.
    pub reasoning_tokens: i64,
    /// What the provider says that the call cost, in US dollars.
    pub dollars: Option<f64>,
}

impl Reply {
    /// The reply's text after any leading reasoning. Empty if the reasoning is never closed.
    pub fn said(&self) -> &str {
        let text = self.text.trim();
        for (open, close) in REASONING_TAGS {
            match text.split_once(close) {
                closed if text.starts_with(open) => return closed.map_or("", |(_, rest)| rest.trim()),
                // Some chat templates write the opening tag themselves, so the reply holds only the closing one.
                Some((before, rest)) if !before.contains(open) && !is_quoted(text, before) => {
                    return rest.trim();
                }
                _ => {}
            }
        }
        text
    }

    /// Drops what only the model that wrote this reply would accept.
    pub fn drop_provider_fields(&mut self) {
        self.native = None;
        self.calls.iter_mut().for_each(|call| call.extra.clear());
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
        self.native.take_if(|native| !is_shallow(&serde_json::json!(native)));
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

/// Whether a tag that follows `before` is only mentioned: it stands in quotes or code, or `text` is all JSON.
fn is_quoted(text: &str, before: &str) -> bool {
    before.ends_with(['`', '"', '\''])
        || before.matches("```").count() % 2 == 1
        || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_goes_and_a_mention_of_its_tag_stays() {
        let said = |text: &str| Reply { text: text.to_owned(), ..Reply::default() }.said().to_owned();
        for text in ["Offer nothing.\n</think>\n\nHere.", "Hm.</think>Here.", "[THINK]Hm.[/THINK] Here."] {
            assert_eq!(said(text), "Here.");
        }
        for text in
            [r#"{"note": "a </think> b"}"#, "End it with `</think>`.", "Write <think>x</think> first."]
        {
            assert_eq!(said(text), text);
        }
    }
}
