//! Reads a span's attributes by lists of names.

use serde::Deserialize;
use serde_json::{Number, Value};

use super::{Attributes, spellings::LAST_USER_MESSAGE};

pub(super) fn first<'a>(attributes: &'a Attributes, names: &[&str]) -> Option<&'a Value> {
    names.iter().find_map(|name| attributes.get(*name).filter(|given| !given.is_null()))
}

pub(super) fn text(attributes: &Attributes, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| match attributes.get(*name)? {
        Value::String(text) => clean_name(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    })
}

pub(super) fn clean_name(name: &str) -> Option<String> {
    Some(name.trim().replace(char::is_control, "\u{fffd}")).filter(|name| !name.is_empty())
}

pub(super) fn number(attributes: &Attributes, names: &[&str]) -> Option<f64> {
    let given = names.iter().filter_map(|name| attributes.get(*name));
    let mut numbers = given.filter_map(|given| given.as_f64().or_else(|| given.as_str()?.parse().ok()));
    numbers.find(|number| number.is_finite() && *number >= 0.0)
}

pub(super) fn count(attributes: &Attributes, names: &[&str]) -> Option<u64> {
    names
        .iter()
        .find_map(|name| number(attributes, &[name]).filter(|count| count.fract() == 0.0))
        .map(|count| count as u64)
}

/// Adds a span event's attributes as `event/attribute`. The first event of a name wins.
pub(super) fn add_event(attributes: &mut Attributes, event: &str, own: Attributes) {
    const MESSAGES: [&str; 3] = ["gen_ai.user.message", "gen_ai.tool.message", "gen_ai.assistant.message"];
    if MESSAGES.contains(&event) {
        attributes.remove(LAST_USER_MESSAGE);
    }
    let is_read = MESSAGES[..2].contains(&event)
        || ["gen_ai.choice", "gen_ai.client.inference.operation.details"].contains(&event);
    for (key, value) in own.into_iter().filter(|_| is_read) {
        attributes.entry(format!("{event}/{key}")).or_insert(value);
    }
}

/// Adds, as `attribute/key`, what OpenInference gives only inside JSON. The rest of that JSON is skipped, not parsed.
pub(super) fn add_embedded(attributes: &mut Attributes) {
    #[derive(Default, Deserialize)]
    struct Metadata {
        lc_agent_name: Option<String>,
        langgraph_node: Option<String>,
        ls_integration: Option<String>,
    }
    #[derive(Default, Deserialize)]
    struct Response {
        id: Option<String>,
        #[serde(alias = "token_usage")]
        usage: Option<Usage>,
        /// LangChain keeps the provider's response here.
        llm_output: Option<Box<Response>>,
    }
    #[derive(Deserialize)]
    struct Usage {
        cost: Option<Number>,
    }
    let json = |name: &str| attributes.get(name).and_then(Value::as_str).unwrap_or_default();
    let metadata: Metadata = serde_json::from_str(json("metadata")).unwrap_or_default();
    let output = if json("openinference.span.kind") == "LLM" { json("output.value") } else { "" };
    let mut response: Response = serde_json::from_str(output).unwrap_or_default();
    if let Some(inner) = response.llm_output.take() {
        response = *inner;
    }
    let found = [
        ("metadata/lc_agent_name", metadata.lc_agent_name.map(Value::from)),
        ("metadata/langgraph_node", metadata.langgraph_node.map(Value::from)),
        ("metadata/ls_integration", metadata.ls_integration.map(Value::from)),
        ("output.value/id", response.id.map(Value::from)),
        ("output.value/cost", response.usage.and_then(|usage| usage.cost).map(Value::from)),
    ];
    attributes.extend(found.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
}
