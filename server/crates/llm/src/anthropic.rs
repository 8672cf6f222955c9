//! Anthropic's Messages API.

use serde_json::{Value, json};
use watchbill_base::config::Model;

use super::{
    ModelError,
    chat::{Call, CallResult, Message, Reply, Request, Usage, text_of, tokens},
};

pub const URL: &str = "https://api.anthropic.com/v1";
const VERSION: &str = "2023-06-01";

pub fn headers(key: Option<&str>) -> Vec<(&'static str, String)> {
    let key = key.map(|key| ("x-api-key", key.to_owned()));
    key.into_iter().chain([("anthropic-version", VERSION.to_owned())]).collect()
}

pub fn body(model: &Model, request: &Request) -> Value {
    let messages: Value = request.messages.iter().map(message).collect();
    let mut body = json!({"model": model.model, "max_tokens": crate::fit::reply_tokens(model), "system": request.system, "messages": messages});
    if !request.tools.is_empty() {
        let tools = request.tools.iter();
        body["tools"] = tools
            .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}))
            .collect();
    }
    body
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant(Reply { text, calls }) => {
            let said = (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
            let calls = calls.iter().map(|call| {
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.replayed_arguments()})
            });
            json!({"role": "assistant", "content": said.into_iter().chain(calls).collect::<Value>()})
        }
        Message::Results(results) => {
            let blocks = results
                .iter()
                .map(|CallResult { id, text, is_error }| json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}));
            json!({"role": "user", "content": blocks.collect::<Value>()})
        }
    }
}

pub fn reply(body: &Value) -> Result<Reply, ModelError> {
    let blocks = body["content"].as_array();
    let blocks =
        blocks.ok_or_else(|| ModelError("the answer is not a message; check base_url".to_owned()))?;
    let calls = blocks.iter().filter(|block| block["type"] == "tool_use").map(|block| Call {
        id: text_of(&block["id"]),
        name: text_of(&block["name"]),
        arguments: if block["input"].is_object() {
            Ok(block["input"].clone())
        } else {
            Err(block["input"].to_string())
        },
        extra: Default::default(),
    });
    Ok(Reply { text: text_of(&body["content"]), calls: calls.collect() })
}

pub fn usage(body: &Value) -> Usage {
    let count = |key: &str| tokens(&body["usage"][key]);
    let read = count("cache_read_input_tokens");
    let written = count("cache_creation_input_tokens");
    Usage {
        // Unlike OpenAI's, Anthropic's `input_tokens` excludes cached tokens.
        input_tokens: count("input_tokens") + read + written,
        output_tokens: count("output_tokens"),
        cached_input_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: 0,
    }
}
