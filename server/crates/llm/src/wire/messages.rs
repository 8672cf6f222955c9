//! Anthropic's Messages API.

use serde_json::{Value, json};
use watchbill_base::config::Model;

use super::{other_fields, text_of, with_calls, without_calls};
use crate::chat::{Call, CallResult, Message, Native, Reply, Request, StopReason};

const VERSION: &str = "2023-06-01";
const CALL: &str = "tool_use";

pub(super) fn headers(key: Option<&str>) -> Vec<(&'static str, String)> {
    let key = key.map(|key| ("x-api-key", key.to_owned()));
    key.into_iter().chain([("anthropic-version", VERSION.to_owned())]).collect()
}

pub(super) fn body(model: &Model, request: &Request) -> Value {
    let messages: Value = request.messages.iter().map(message).collect();
    let limit = model.max_output_tokens.unwrap_or(crate::fit::reply_tokens(model));
    let mut body =
        json!({"model": model.model, "max_tokens": limit, "system": request.system, "messages": messages});
    if !request.tools.is_empty() {
        let tools = request.tools.iter();
        body["tools"] = tools
            .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}))
            .collect();
    }
    if let Some(effort) = &model.reasoning_effort {
        body["output_config"] = json!({"effort": effort});
    }
    body
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant(Reply { text, calls, native, .. }) => {
            let calls = calls.iter().map(replayed);
            let mut blocks = match native {
                Some(Native::Messages(blocks)) => with_calls(blocks, CALL, calls),
                _ => [json!({"type": "text", "text": text})].into_iter().chain(calls).collect(),
            };
            // The API refuses a blank text block, even one that it wrote.
            blocks.retain(|block| block["type"] != "text" || !text_of(&block["text"]).trim().is_empty());
            json!({"role": "assistant", "content": blocks})
        }
        Message::Results(results) => {
            let blocks = results.iter().map(|CallResult { id, text, is_error }| {
                json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error})
            });
            json!({"role": "user", "content": blocks.collect::<Value>()})
        }
    }
}

fn replayed(call: &Call) -> Value {
    let mut block = Value::from(call.extra.clone());
    block["type"] = json!(CALL);
    block["id"] = json!(call.id);
    block["name"] = json!(call.name);
    block["input"] = call.replayed_arguments();
    block
}

pub fn reply(body: &Value) -> Option<Reply> {
    let blocks = body["content"].as_array()?;
    let calls = blocks.iter().filter(|block| block["type"] == CALL).map(|block| Call {
        id: text_of(&block["id"]),
        name: text_of(&block["name"]),
        arguments: Some(block["input"].clone())
            .filter(Value::is_object)
            .ok_or_else(|| block["input"].to_string()),
        extra: other_fields(block, &["type", "id", "name", "input"]),
    });
    let has_more = blocks.iter().any(|block| block["type"] != CALL && block["type"] != "text");
    Some(Reply {
        text: text_of(&body["content"]),
        calls: calls.collect(),
        native: has_more.then(|| Native::Messages(without_calls(blocks, CALL))),
        stop: stop_reason(body["stop_reason"].as_str().unwrap_or_default()),
    })
}

pub fn stop_reason(given: &str) -> StopReason {
    match given {
        "" | "end_turn" | "stop_sequence" | "tool_use" => StopReason::Finished,
        "max_tokens" => StopReason::OutputLimit,
        "model_context_window_exceeded" => StopReason::ContextFull,
        "refusal" => StopReason::Refused,
        "pause_turn" => StopReason::Paused,
        "schema_enforcement_failed" => StopReason::Malformed,
        other => StopReason::Unknown(other.to_owned()),
    }
}
