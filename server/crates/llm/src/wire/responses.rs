//! OpenAI's Responses API. Nothing is stored at the provider, so reasoning travels encrypted with each turn.

use serde_json::{Value, json};
use watchbill_base::config::Model;

use super::{arguments, items, other_fields, text_of, with_calls, without_calls};
use crate::chat::{Call, Message, Native, Reply, Request, StopReason};

const CALL: &str = "function_call";

pub(super) fn body(model: &Model, request: &Request) -> Value {
    let input: Value = request.messages.iter().flat_map(input_items).collect();
    let mut body = json!({
        "model": model.model, "instructions": request.system, "input": input,
        "store": false, "include": ["reasoning.encrypted_content"],
    });
    if !request.tools.is_empty() {
        // Strict mode would make every property required.
        let tools = request.tools.iter().map(|tool| {
            json!({
                "type": "function", "name": tool.name, "description": tool.description,
                "parameters": tool.parameters, "strict": false,
            })
        });
        body["tools"] = tools.collect();
    }
    if let Some(effort) = &model.reasoning_effort {
        body["reasoning"] = json!({"effort": effort});
    }
    if let Some(limit) = model.max_output_tokens {
        body["max_output_tokens"] = json!(limit);
    }
    body
}

fn input_items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": text})],
        Message::Assistant(Reply { calls, native: Some(Native::Responses(output)), .. }) => {
            with_calls(output, CALL, calls.iter().map(replayed))
        }
        Message::Assistant(Reply { text, calls, .. }) => {
            let said = (!text.is_empty()).then(|| json!({"role": "assistant", "content": text}));
            // Without the reasoning that led to a call, the provider would refuse the call's own item id.
            let bare = calls.iter().map(|call| replayed(&Call { extra: Default::default(), ..call.clone() }));
            said.into_iter().chain(bare).collect()
        }
        Message::Results(results) => results
            .iter()
            .map(
                |result| json!({"type": "function_call_output", "call_id": result.id, "output": result.text}),
            )
            .collect(),
    }
}

fn replayed(call: &Call) -> Value {
    let mut item = Value::from(call.extra.clone());
    item["type"] = json!(CALL);
    item["call_id"] = json!(call.id);
    item["name"] = json!(call.name);
    item["arguments"] = json!(call.replayed_arguments().to_string());
    item
}

pub fn reply(body: &Value) -> Option<Reply> {
    let output = body["output"].as_array()?;
    let of_type = |wanted: &'static str| output.iter().filter(move |item| item["type"] == wanted);
    let calls = of_type(CALL).map(|item| Call {
        id: text_of(&item["call_id"]),
        name: text_of(&item["name"]),
        arguments: arguments(&item["arguments"]),
        extra: other_fields(item, &["type", "call_id", "name", "arguments", "status"]),
    });
    let parts = of_type("message").flat_map(|message| items(&message["content"]));
    let refusal: String = parts.map(|part| text_of(&part["refusal"])).collect();
    // Commentary is what a model says on its way to the answer.
    let has_answer = of_type("message").any(|message| message["phase"] != "commentary");
    let said = of_type("message").filter(|message| !has_answer || message["phase"] != "commentary");
    let stop = match (body["status"].as_str(), body["incomplete_details"]["reason"].as_str()) {
        _ if !refusal.is_empty() => StopReason::Refused,
        (None | Some("completed"), _) => StopReason::Finished,
        (_, Some("max_output_tokens")) => StopReason::OutputLimit,
        (_, Some("content_filter")) => StopReason::Filtered,
        (Some(status), reason) => StopReason::Interrupted(reason.unwrap_or(status).to_owned()),
    };
    Some(Reply {
        text: said.map(|message| text_of(&message["content"])).collect::<String>() + &refusal,
        calls: calls.collect(),
        native: Some(Native::Responses(without_calls(output, CALL))),
        stop,
    })
}
