//! The providers' wire formats. Nothing here does I/O.
//!
//! Bodies are read as plain JSON. Client libraries' types refuse a whole reply over one field that a compatible
//! server spells differently, and drop the fields that they do not know, which some providers demand back.

pub mod chat_completions;
mod failure;
pub mod messages;
pub mod responses;
mod schema;
pub mod usage;

pub use failure::Failure;
pub use schema::flatten_root;
use serde_json::{Value, json};
use watchbill_base::config::Model;
use watchbill_entity::language_model::ModelProvider;

use crate::chat::{Reply, Request, Usage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// `limit_key` is this server's name for the limit on a reply's tokens.
    ChatCompletions {
        limit_key: &'static str,
    },
    Responses,
    Messages,
}

impl Api {
    pub fn of(model: &Model) -> Self {
        match model.provider {
            ModelProvider::Anthropic => Self::Messages,
            ModelProvider::OpenaiResponses => Self::Responses,
            // OpenAI's own reasoning models take tools only there.
            ModelProvider::Openai if model.base_url.is_none() => Self::Responses,
            ModelProvider::Openai => Self::ChatCompletions { limit_key: "max_tokens" },
        }
    }

    /// The form that a server has asked for in refusing this one.
    pub fn asked_for(self, refusal: &Failure) -> Option<Self> {
        let limit_key = "max_completion_tokens";
        match self {
            _ if ![400, 404].contains(&refusal.status) => None,
            Self::ChatCompletions { .. } if refusal.message.contains("v1/responses") => Some(Self::Responses),
            Self::ChatCompletions { limit_key: "max_tokens" } if refusal.message.contains(limit_key) => {
                Some(Self::ChatCompletions { limit_key })
            }
            _ => None,
        }
    }

    pub fn default_base_url(self) -> &'static str {
        if self == Self::Messages { "https://api.anthropic.com/v1" } else { "https://api.openai.com/v1" }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::ChatCompletions { .. } => "chat/completions",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    pub fn headers(self, key: Option<&str>) -> Vec<(&'static str, String)> {
        match self {
            Self::Messages => messages::headers(key),
            _ => key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect(),
        }
    }

    pub fn body(self, model: &Model, request: &Request) -> Value {
        let mut body = match self {
            Self::ChatCompletions { limit_key } => chat_completions::body(model, request, limit_key),
            Self::Responses => responses::body(model, request),
            Self::Messages => messages::body(model, request),
        };
        model.extra_body.iter().for_each(|extra| merge(&mut body, extra));
        body
    }

    /// `None` if the body is not a reply in this API.
    pub fn reply(self, body: &Value) -> Option<Reply> {
        match self {
            Self::ChatCompletions { .. } => chat_completions::reply(body),
            Self::Responses => responses::reply(body),
            Self::Messages => messages::reply(body),
        }
    }

    pub fn usage(self, body: &Value) -> Usage {
        if self == Self::Messages { usage::anthropic(&body["usage"]) } else { usage::openai(&body["usage"]) }
    }
}

/// Applies a JSON merge patch: objects are merged key by key, and null removes a key.
fn merge(target: &mut Value, patch: &Value) {
    let (Some(fields), Some(changes)) = (target.as_object_mut(), patch.as_object()) else {
        return target.clone_from(patch);
    };
    for (key, change) in changes {
        match change {
            Value::Null => drop(fields.remove(key)),
            _ => merge(fields.entry(key).or_insert(json!({})), change),
        }
    }
}

/// The text of a `content` that is a string, a list of parts, or nothing.
fn text_of(content: &Value) -> String {
    let is_text = |part: &&Value| part["type"] == "text" || part["type"] == "output_text";
    let parts = items(content).filter(is_text).filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Reads a call's arguments, which servers give as an object or as JSON text.
fn arguments(given: &Value) -> Result<Value, String> {
    // Some servers send null or an empty string for a tool that takes no arguments.
    if given.is_null() || given == "" {
        return Ok(json!({}));
    }
    let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
    serde_json::from_str(&text).ok().filter(Value::is_object).ok_or(text)
}

/// The fields of `object` that are not among `known`.
fn other_fields(object: &Value, known: &[&str]) -> serde_json::Map<String, Value> {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(key, _)| !known.contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// A reply's parts in their order, with each call reduced to its type. Masking finds a call's arguments only in
/// `Reply::calls`, so no copy of them may be kept here.
fn without_calls(parts: &[Value], call_type: &str) -> Vec<Value> {
    parts
        .iter()
        .map(|part| if part["type"] == call_type { json!({"type": call_type}) } else { part.clone() })
        .collect()
}

/// Puts `calls` back where [`without_calls`] took them out.
fn with_calls(parts: &[Value], call_type: &str, mut calls: impl Iterator<Item = Value>) -> Vec<Value> {
    parts
        .iter()
        .filter_map(|part| if part["type"] == call_type { calls.next() } else { Some(part.clone()) })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn openai_itself_is_called_by_responses_and_a_compatible_server_by_chat_completions() {
        let path = |settings| Api::of(&serde_json::from_value(settings).unwrap()).path();
        assert_eq!(path(json!({"provider": "openai", "model": "m"})), "responses");
        assert_eq!(
            path(json!({"provider": "openai", "model": "m", "base_url": "http://a/v1"})),
            "chat/completions"
        );
    }

    #[test]
    fn an_extra_body_adds_merges_and_removes() {
        let mut body = json!({"store": false, "reasoning": {"effort": "low"}});
        merge(&mut body, &json!({"store": null, "reasoning": {"summary": "auto"}, "stop": ["x"]}));
        assert_eq!(body, json!({"reasoning": {"effort": "low", "summary": "auto"}, "stop": ["x"]}));
    }
}
