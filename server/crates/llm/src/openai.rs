//! The Chat Completions API of OpenAI and compatible servers.

use serde_json::{Value, json};
use watchbill_base::config::Model;
use watchbill_entity::language_model::EmptyContent;

use super::{
    ModelError,
    chat::{Call, Message, Reply, Request, Usage, text_of, tokens},
};

pub const URL: &str = "https://api.openai.com/v1";

pub fn headers(key: Option<&str>) -> Vec<(&'static str, String)> {
    key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
}

pub fn body(model: &Model, request: &Request) -> Value {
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
    body
}

fn messages(model: &Model, message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": text})],
        Message::Assistant(Reply { text, calls }) => {
            let has_content = !text.is_empty() || model.empty_content == EmptyContent::Blank;
            let mut turn = json!({"role": "assistant", "content": has_content.then_some(text)});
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

pub fn reply(body: &Value) -> Result<Reply, ModelError> {
    let message = &body["choices"][0]["message"];
    if !message.is_object() {
        return Err(ModelError("the answer is not a chat completion; check base_url".to_owned()));
    }
    let mut calls: Vec<Call> = Vec::new();
    for given in message["tool_calls"].as_array().into_iter().flatten() {
        let mut extra = given.as_object().cloned().unwrap_or_default();
        extra.retain(|key, _| !["id", "type", "index", "function"].contains(&key.as_str()));
        calls.push(Call {
            id: given["id"].as_str().unwrap_or_default().to_owned(),
            name: given["function"]["name"].as_str().unwrap_or_default().to_owned(),
            arguments: arguments(&given["function"]["arguments"]),
            extra,
        });
    }
    Ok(Reply { text: text_of(&message["content"]), calls })
}

fn arguments(given: &Value) -> Result<Value, String> {
    // Some servers send null or an empty string for a tool that takes no arguments.
    if given.is_null() || given == "" {
        return Ok(json!({}));
    }
    let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
    serde_json::from_str(&text).ok().filter(Value::is_object).ok_or(text)
}

pub fn usage(body: &Value) -> Usage {
    let usage = &body["usage"];
    let input_tokens = tokens(&usage["prompt_tokens"]);
    let prompt = &usage["prompt_tokens_details"];
    Usage {
        input_tokens,
        // Some compatible servers count reasoning only in the total.
        output_tokens: tokens(&usage["completion_tokens"]).max(tokens(&usage["total_tokens"]) - input_tokens),
        // `prompt_cache_hit_tokens` is DeepSeek's name for the same count.
        cached_input_tokens: tokens(&prompt["cached_tokens"]).max(tokens(&usage["prompt_cache_hit_tokens"])),
        cache_write_tokens: tokens(&prompt["cache_write_tokens"]),
        reasoning_tokens: tokens(&usage["completion_tokens_details"]["reasoning_tokens"]),
    }
}
