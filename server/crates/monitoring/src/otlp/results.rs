//! Reads what a tool returned, from whatever its span's instrumentation has wrapped it in.

use serde_json::Value;

use super::{
    Attributes,
    attributes::first,
    spellings::{ADK_RESULT, HIDDEN, RESULT},
};

/// The attribute that holds the result, unless it was left out.
pub(super) fn given(attributes: &Attributes) -> Option<&Value> {
    let is_left_out = attributes.get(ADK_RESULT).is_some_and(|result| result == "{}");
    let given = first(attributes, RESULT)?;
    (!(is_left_out && given == "{}") && HIDDEN.iter().all(|mark| given != mark)).then_some(given)
}

pub(super) fn parse(given: &Value, attributes: &Attributes) -> Value {
    let mut result =
        given.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| given.clone());
    if attributes.contains_key("traceloop.span.kind")
        && result["kwargs"].is_object()
        && result.get("output").is_some()
    {
        result = result["output"].take();
    }
    let has_only = |value: &Value, key| {
        value.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key(key))
    };
    let is_adk = attributes.keys().any(|key| key.starts_with("gcp.vertex.agent."));
    match &mut result {
        // LangChain's message for a tool, in the two forms that it is written in.
        message if message["lc"] == 1 && message["kwargs"]["type"] == "tool" => {
            message["kwargs"]["content"].take()
        }
        message if message["type"] == "tool" && message["data"]["type"] == "tool" => {
            message["data"]["content"].take()
        }
        // ADK wraps whatever is not a mapping.
        wrapped if is_adk && has_only(wrapped, "result") => wrapped["result"].take(),
        // Strands gives blocks of content.
        Value::Array(blocks) if blocks.len() == 1 && has_only(&blocks[0], "text") => blocks[0]["text"].take(),
        _ => result,
    }
}
