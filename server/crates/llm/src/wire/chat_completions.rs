//! The Chat Completions API of OpenAI and compatible servers.

use serde_json::{Map, Value, json};
use watchbill_base::config::Model;
use watchbill_entity::language_model::EmptyContent;

use super::{arguments, items, other_fields, text_of};
use crate::chat::{Call, Message, Native, Reply, Request, StopReason};

/// Where DeepSeek, vLLM, OpenRouter, LiteLLM and Gemini put the reasoning that they expect back.
const REASONING_FIELDS: [&str; 5] =
    ["reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content"];

pub(super) fn body(model: &Model, request: &Request, limit_key: &str) -> Value {
    let system = json!({"role": "system", "content": request.system});
    let messages: Value =
        [system].into_iter().chain(request.messages.iter().flat_map(|each| messages(model, each))).collect();
    let mut body = json!({"model": model.model, "messages": messages});
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let function =
                json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": function})
        });
        body["tools"] = tools.collect();
    }
    if let Some(effort) = &model.reasoning_effort {
        body["reasoning_effort"] = json!(effort);
    }
    if let Some(limit) = model.max_output_tokens {
        body[limit_key] = json!(limit);
    }
    body
}

fn messages(model: &Model, message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": text})],
        Message::Assistant(Reply { text, calls, native, .. }) => {
            let has_content = !text.is_empty() || model.empty_content == EmptyContent::Blank;
            let mut turn = match native {
                Some(Native::ChatCompletions(reasoning)) => reasoning.clone().into(),
                _ => json!({}),
            };
            turn["role"] = json!("assistant");
            turn["content"] = json!(has_content.then_some(text));
            if !calls.is_empty() {
                turn["tool_calls"] = calls.iter().map(replayed).collect();
            }
            vec![turn]
        }
        Message::Results(results) => results
            .iter()
            .map(|result| json!({"role": "tool", "tool_call_id": result.id, "content": result.text}))
            .collect(),
    }
}

fn replayed(call: &Call) -> Value {
    let mut replayed = Value::from(call.extra.clone());
    replayed["id"] = json!(call.id);
    replayed["type"] = json!("function");
    replayed["function"] = json!({"name": call.name, "arguments": call.replayed_arguments().to_string()});
    replayed
}

pub fn reply(body: &Value) -> Option<Reply> {
    let choice = &body["choices"][0];
    let message = &choice["message"];
    let stop = match message["refusal"].as_str() {
        Some(refusal) if !refusal.is_empty() => StopReason::Refused,
        _ => stop_reason(choice["finish_reason"].as_str().unwrap_or_default()),
    };
    // Azure sends no message when its filter has stopped a reply.
    if !message.is_object() && stop != StopReason::Filtered {
        return None;
    }
    let calls = items(&message["tool_calls"]).map(|given| Call {
        id: text_of(&given["id"]),
        name: text_of(&given["function"]["name"]),
        arguments: arguments(&given["function"]["arguments"]),
        extra: other_fields(given, &["id", "type", "index", "function"]),
    });
    let given = REASONING_FIELDS.into_iter().filter(|field| !message[field].is_null());
    let reasoning: Map<_, _> = given.map(|field| (field.to_owned(), message[field].clone())).collect();
    Some(Reply {
        text: text_of(&message["content"]) + &text_of(&message["refusal"]),
        calls: calls.collect(),
        native: (!reasoning.is_empty()).then_some(Native::ChatCompletions(reasoning)),
        stop,
    })
}

pub fn stop_reason(given: &str) -> StopReason {
    // Gemini gives its own reason after a colon.
    match given.split(':').next().unwrap_or_default().to_lowercase().as_str() {
        "" | "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" => StopReason::Finished,
        "length" => StopReason::OutputLimit,
        "model_length" => StopReason::ContextFull,
        "content_filter" | "sensitive" | "safety" | "recitation" => StopReason::Filtered,
        "function_call_filter" | "malformed_function_call" => StopReason::Malformed,
        // Routers pass on the reason of the provider behind them.
        other => super::messages::stop_reason(other),
    }
}
