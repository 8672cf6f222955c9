//! Reads what was said around a model call. A request repeats the whole conversation, so only its last message is new.

use serde_json::{Value, value::RawValue};
use watchbill_policy::conversation::Role;

use super::{
    Attributes,
    attributes::first,
    spellings::{HIDDEN, INPUT_MESSAGES, LAST_USER_MESSAGE, OUTPUT_MESSAGES, OUTPUT_TEXT},
};

/// Attributes with a message's place in their names: what comes before that, and what comes before `role` and `content`.
const FLAT_INPUTS: [(&str, &str); 2] = [("llm.input_messages.", "message."), ("gen_ai.prompt.", "")];
const FLAT_OUTPUTS: [(&str, &str); 2] = [("llm.output_messages.", "message."), ("gen_ai.completion.", "")];

/// The user's message, if the request ends with one, and then the text of the reply.
pub(super) fn of(
    attributes: &Attributes,
    mut has_room: impl FnMut(&str) -> bool,
) -> Vec<(Role, Option<String>)> {
    // A message that there is no room to parse is still known to have been said.
    let mut read = |role: Role, json: &str| match has_room(json) {
        true => text_from(role, &serde_json::from_str(json).ok()?).map(Some),
        false => Some(None),
    };
    let text = |name: &str| attributes.get(name).and_then(Value::as_str);
    let mut listed = |role, names| match first(attributes, names)? {
        Value::Array(messages) => text_from(role, messages.last()?).map(Some),
        messages => read(role, last_message(messages.as_str()?)?),
    };
    let blocks = |name| Some(Some(text_of(&serde_json::from_str(text(name)?).ok()?)));
    let asked = (listed(Role::User, INPUT_MESSAGES))
        .or_else(|| last_flat(attributes, Role::User, FLAT_INPUTS).map(Some))
        .or_else(|| blocks(LAST_USER_MESSAGE));
    let answered = (listed(Role::Assistant, OUTPUT_MESSAGES))
        .or_else(|| last_flat(attributes, Role::Assistant, FLAT_OUTPUTS).map(Some))
        .or_else(|| Some(Some(text(OUTPUT_TEXT)?.to_owned())))
        .or_else(|| blocks("gen_ai.choice/message"));
    let said = [(Role::User, asked), (Role::Assistant, answered)].into_iter();
    let said =
        said.filter_map(|(role, text)| Some((role, text?.filter(|text| !HIDDEN.contains(&text.as_str())))));
    said.filter(|(_, text)| text.as_deref() != Some("")).collect()
}

/// The last of a JSON list of messages, which ADK wraps in a request or a response.
fn last_message(json: &str) -> Option<&str> {
    #[derive(serde::Deserialize)]
    struct Wrapped<'a> {
        #[serde(borrow, default)]
        contents: Vec<&'a RawValue>,
        content: Option<&'a RawValue>,
    }
    if json.starts_with('[') {
        return serde_json::from_str::<Vec<&RawValue>>(json).ok()?.pop().map(RawValue::get);
    }
    let mut wrapped: Wrapped<'_> = serde_json::from_str(json).ok()?;
    wrapped.contents.pop().or(wrapped.content).map(RawValue::get)
}

fn role_named(name: &str) -> Option<Role> {
    match name {
        "user" | "human" => Some(Role::User),
        "assistant" | "model" | "ai" => Some(Role::Assistant),
        _ => None,
    }
}

fn text_from(role: Role, message: &Value) -> Option<String> {
    let content = message.get("parts").unwrap_or(&message["content"]);
    (role_named(message["role"].as_str()?)? == role).then(|| text_of(content))
}

/// The text of a message's parts, without its reasoning, its calls and the results that it returns.
fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten();
    let parts =
        parts.filter(|part| (part["type"] == "text" || part["type"].is_null()) && part["thought"] != true);
    let texts = parts.filter_map(|part| part["text"].as_str().or(part["content"].as_str()));
    Vec::from_iter(content.as_str().into_iter().chain(texts)).join("\n")
}

fn last_flat(attributes: &Attributes, role: Role, spellings: [(&str, &str); 2]) -> Option<String> {
    spellings.into_iter().find_map(|(start, middle)| {
        let place = |name: &String| name.strip_prefix(start)?.split_once('.')?.0.parse::<usize>().ok();
        let last = attributes.keys().filter_map(place).max()?;
        let part = |name: &str| attributes.get(&format!("{start}{last}.{middle}{name}"))?.as_str();
        // Anthropic's results come in a message of the user's.
        if role_named(part("role")?)? != role || part("tool_call_id").is_some() {
            return None;
        }
        let parts = (0..).map_while(|place| {
            let of_part = |key| part(&format!("contents.{place}.message_content.{key}"));
            Some((of_part("type")?, of_part("text")))
        });
        let texts = parts.filter_map(|(kind, text)| text.filter(|_| kind == "text"));
        // Some instrumentations give the text in both forms.
        Some(part("content").map_or_else(|| Vec::from_iter(texts).join("\n"), str::to_owned))
    })
}
