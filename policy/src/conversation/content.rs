//! Messages and results as they are kept: their form, their size, and the parts that policies cannot read.

use serde_json::Value;

use crate::{clip, json_size, mask::has_placeholder, parse_lenient_json, template::plain};

/// Policies do not see a message, arguments or a result that is larger than this.
pub const MAX_PART_BYTES: usize = 256 << 10;
/// Stands for content that was too large, or was erased, or was not captured.
pub const NOT_KEPT: &str = "[not kept]";
/// Leaves room for the event around a result.
const MAX_RESULT_DEPTH: usize = 60;
/// More than is stored of a cut text, so that masks still find a value that lies across the end of what is stored.
const CHARS_MASKED_OF_CUT_TEXT: usize = 16_000;
/// The kinds of content part that a tool's result can be made of. A list of anything else is the result itself.
const RESULT_PARTS: [&str; 5] = ["text", "image", "image_url", "document", "search_result"];

fn content_key(event: &Value) -> &'static str {
    if event["role"].is_null() { "result" } else { "text" }
}

/// The size of an event's message or result. That is cut where it is too large, and the event is not refused for it.
pub fn content_size(event: &Value) -> usize {
    event.get(content_key(event)).map_or(0, json_size)
}

/// Gives an event's result the form that policies read, and cuts a message or a result that is too large.
pub(crate) fn limit_content(event: &mut Value) {
    let key = content_key(event);
    let is_cut = event["cut"] == true;
    let Some(content) = event.get_mut(key) else { return };
    if key == "result" && !is_cut {
        // JSON inside text is longer by its escapes and its indentation.
        if content.as_str().is_none_or(|text| text.len() <= 4 * MAX_PART_BYTES) {
            *content = read_result(content.take());
        }
    }
    if is_cut || is_too_large(content) {
        // A mask finds nothing by its path in a piece of JSON, so none of that is kept.
        let is_prose = |text: &&str| key == "text" || !text.trim_start().starts_with(['{', '[']);
        *content = content.as_str().filter(is_prose).map(|text| clip(text, CHARS_MASKED_OF_CUT_TEXT)).into();
        event["cut"] = true.into();
    }
}

pub(super) fn is_too_large(value: &Value) -> bool {
    value.as_str().map_or_else(|| json_size(value), str::len) > MAX_PART_BYTES
        || is_deeper_than(value, MAX_RESULT_DEPTH)
}

fn is_deeper_than(value: &Value, depth: usize) -> bool {
    let is_too_deep = |item| depth == 0 || is_deeper_than(item, depth - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}

/// A JSON object or array, or text that holds one, is that value. Any other result is text.
pub(super) fn read_result(result: Value) -> Value {
    let is_part = |part: &Value| part["type"].as_str().is_some_and(|kind| RESULT_PARTS.contains(&kind));
    match &result {
        Value::Array(parts) if !parts.is_empty() && parts.iter().all(is_part) => {
            structure_or_text(&Vec::from_iter(parts.iter().flat_map(texts_in_result)).join("\n"))
        }
        Value::Null | Value::Array(_) | Value::Object(_) => result,
        other => structure_or_text(&plain(other)),
    }
}

/// The texts of a part of a result, with those inside a document or a search result.
fn texts_in_result(part: &Value) -> Vec<&str> {
    match part {
        Value::String(text) => vec![text],
        Value::Array(parts) => parts.iter().flat_map(texts_in_result).collect(),
        Value::Object(_) => {
            let data = if part["type"] == "text" { &part["data"] } else { &Value::Null };
            // A document's `source` holds its text, and a search result's is its address.
            let source = if part["type"] == "document" { &part["source"] } else { &Value::Null };
            [&part["text"], data, &part["content"], source].into_iter().flat_map(texts_in_result).collect()
        }
        _ => Vec::new(),
    }
}

/// The JSON object or array that the text holds, or else the text.
pub(super) fn structure_or_text(text: &str) -> Value {
    let parsed = text.trim_start().starts_with(['{', '[']).then(|| parse_lenient_json(text));
    parsed.flatten().unwrap_or_else(|| text.into())
}

/// Whether the value itself was masked or left out. A mapping with a masked key counts, since its keys are not known.
pub(crate) fn is_unreadable(value: &Value) -> bool {
    match value {
        Value::String(text) => text == NOT_KEPT || has_placeholder(text),
        Value::Object(fields) => fields.keys().any(|key| has_placeholder(key)),
        _ => false,
    }
}

pub(crate) fn holds_unreadable(value: &Value) -> bool {
    match value {
        _ if is_unreadable(value) => true,
        Value::Array(items) => items.iter().any(holds_unreadable),
        Value::Object(fields) => fields.values().any(holds_unreadable),
        _ => false,
    }
}

/// The paths of the unreadable values in `value`, which is at `path`. A list that has one is given as a whole.
pub(crate) fn unreadable_paths(path: &str, value: &Value) -> Vec<String> {
    match value {
        _ if !holds_unreadable(value) => Vec::new(),
        Value::Object(fields) if !is_unreadable(value) => {
            fields.iter().flat_map(|(key, field)| unreadable_paths(&format!("{path}.{key}"), field)).collect()
        }
        _ => vec![path.to_owned()],
    }
}
