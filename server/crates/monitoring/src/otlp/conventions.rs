//! Interprets a span's attributes by the GenAI, OpenInference and OpenLLMetry conventions. In each list of attribute
//! names, the first one that the span has is used.

use serde_json::{Value, json};
use watchbill_base::validate;
use watchbill_entity::{
    Timestamp,
    span::{Outline, Role},
};
use watchbill_policy::Usage;

use super::{Attributes, RawSpan, SPAN_ID_BYTES, TRACE_ID_BYTES, hex_id, is_unset, time};
use crate::traces::Span;

/// Set on a resource or a span, this overrides every other source of the agent's name.
const OWN_AGENT: &[&str] = &["watchbill.agent"];
const AGENT: &[&str] = &["gen_ai.agent.name", "agent.name", "gen_ai.agent.id"];
const ENTITY: &[&str] = &["traceloop.entity.name"];
const CONVERSATION: &[&str] = &[
    "gen_ai.conversation.id",
    "session.id",
    "traceloop.association.properties.conversation_id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
];
const TOOL: &[&str] = &["gen_ai.tool.name", "tool.name", "traceloop.entity.name"];
const ARGUMENTS: &[&str] =
    &["gen_ai.tool.call.arguments", "tool_arguments", "input.value", "traceloop.entity.input"];
const RESULT: &[&str] =
    &["gen_ai.tool.call.result", "tool_response", "output.value", "traceloop.entity.output"];
/// Text showing that a tool's output is not a real result: what the SDK, the gateway and the hook return for a
/// denied call, and what OpenInference puts for a hidden result.
const NOT_A_RESULT: [&str; 2] = ["Watchbill denied", "__REDACTED__"];
const MODEL: &[&str] =
    &["gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "embedding.model_name"];
/// These totals already include cached tokens.
const INPUT_TOKENS: &[&str] = &[
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "gen_ai.aggregated_usage.input_tokens",
];
const OUTPUT_TOKENS: &[&str] = &[
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "gen_ai.aggregated_usage.output_tokens",
];

const CACHED_TOKENS: &[&str] = &[
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
];
const CACHE_WRITE_TOKENS: &[&str] = &[
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
];
const REASONING_TOKENS: &[&str] = &[
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
];

fn text(attributes: &Attributes, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| match attributes.get(*name)? {
        Value::String(text) => clean_name(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    })
}

fn clean_name(name: &str) -> Option<String> {
    Some(name.trim().replace(char::is_control, "\u{fffd}")).filter(|name| !name.is_empty())
}

fn count(attributes: &Attributes, names: &[&str]) -> Option<u64> {
    names.iter().find_map(|name| {
        let given = attributes.get(*name)?;
        let whole = given.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0);
        given.as_u64().or(whole.map(|count| count as u64)).or_else(|| given.as_str()?.parse().ok())
    })
}

/// The span's name, without the operation that GenAI puts first or the kind that OpenLLMetry puts last.
fn name_from_span(span: &RawSpan, operation: &str, kind: &str) -> Option<String> {
    let name = span.name.strip_prefix(operation).or(span.name.strip_suffix(kind));
    clean_name(name.unwrap_or(&span.name))
}

fn role(span: &RawSpan) -> Role {
    let kinds =
        ["gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type"];
    let tool = || text(&span.attributes, TOOL).or_else(|| name_from_span(span, "execute_tool", ".tool"));
    let known = |kind: String| match kind.to_lowercase().as_str() {
        "invoke_agent" | "agent" => Some(Role::Agent),
        "execute_tool" | "tool" => Some(Role::Tool(tool().unwrap_or_else(|| "unnamed".to_owned()))),
        "chat" | "generate_content" | "text_completion" | "completion" | "embeddings" | "embedding"
        | "llm" => Some(Role::Model),
        _ => None,
    };
    let given: Vec<String> = kinds.iter().filter_map(|kind| text(&span.attributes, &[kind])).collect();
    match text(&span.attributes, &["gen_ai.tool.name"]) {
        // The first versions of GenAI named no operation.
        Some(tool) if given.is_empty() => Role::Tool(tool),
        None if given.is_empty() && text(&span.attributes, MODEL).is_some() => Role::Model,
        _ => given.into_iter().find_map(known).unwrap_or(Role::Other),
    }
}

fn arguments(attributes: &Attributes, has_room: impl FnOnce(&str) -> bool) -> Option<Value> {
    let given = ARGUMENTS.iter().find_map(|name| attributes.get(*name).filter(|given| !given.is_null()))?;
    if !given.as_str().is_none_or(has_room) {
        return None;
    }
    let mut args =
        given.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| given.clone());
    // OpenLLMetry wraps the arguments in `inputs`, or in Python's `args` and `kwargs`.
    let is_wrapped = attributes.contains_key("traceloop.span.kind");
    if is_wrapped && args["inputs"].is_object() {
        args = args["inputs"].take();
    } else if is_wrapped && args["args"] == json!([]) && args["kwargs"].is_object() {
        args = args["kwargs"].take();
    }
    Some(args)
}

/// Reads token usage. Some providers report cached or reasoning tokens outside the total, so a part that exceeds its
/// total is added to it.
fn usage(attributes: &Attributes) -> Usage {
    let mut usage = Usage {
        model: text(attributes, MODEL),
        input_tokens: count(attributes, INPUT_TOKENS),
        output_tokens: count(attributes, OUTPUT_TOKENS),
        cached_input_tokens: count(attributes, CACHED_TOKENS),
        cache_write_tokens: count(attributes, CACHE_WRITE_TOKENS),
        reasoning_tokens: count(attributes, REASONING_TOKENS),
        cost: None,
    };
    let including = |total: Option<u64>, parts: u64| {
        if parts > total.unwrap_or(0) { Some(parts.saturating_add(total.unwrap_or(0))) } else { total }
    };
    usage.input_tokens = including(usage.input_tokens, usage.cache_tokens());
    usage.output_tokens = including(usage.output_tokens, usage.reasoning_tokens.unwrap_or(0));
    usage
}

fn has_returned(span: &RawSpan) -> bool {
    let result = RESULT.iter().find_map(|name| span.attributes.get(*name)).map(Value::to_string);
    span.failure.is_none()
        && result.map_or(span.is_ok, |result| !NOT_A_RESULT.iter().any(|words| result.contains(words)))
}

pub(super) fn interpret(
    span: RawSpan,
    resource: &Attributes,
    now: Timestamp,
    has_room: impl FnOnce(&str) -> bool,
) -> Result<Span, String> {
    let attributes = &span.attributes;
    let role = role(&span);
    let parent = Some(&span.parent_id).filter(|id| !is_unset(id));
    let agent =
        text(attributes, OWN_AGENT).or(text(resource, OWN_AGENT)).or(text(attributes, AGENT)).or_else(|| {
            (role == Role::Agent).then(|| {
                text(attributes, ENTITY).or_else(|| name_from_span(&span, "invoke_agent", ".agent"))
            })?
        });
    let ended_at = time(span.end_nanos).or(time(span.start_nanos)).unwrap_or(now);
    let failure = span.failure.as_deref().map(|message| {
        let parts =
            [text(attributes, &["error.type"]), Some(message.to_owned()).filter(|text| !text.is_empty())];
        validate::storable_text(&parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
    });
    let usage = usage(attributes);
    let tokens = [usage.input_tokens, usage.output_tokens];
    Ok(Span {
        trace_id: hex_id("traceId", &span.trace_id, TRACE_ID_BYTES)?,
        span_id: hex_id("spanId", &span.span_id, SPAN_ID_BYTES)?,
        usage,
        has_returned: matches!(role, Role::Tool(_)) && has_returned(&span),
        args: matches!(role, Role::Tool(_)).then(|| arguments(attributes, has_room)).flatten(),
        failure,
        outline: Outline {
            parent_id: parent.map(|id| hex_id("parentSpanId", id, SPAN_ID_BYTES)).transpose()?,
            role,
            agent,
            service: text(resource, &["service.name"]).unwrap_or_else(|| "unknown_service".to_owned()),
            conversation: text(attributes, CONVERSATION),
            started_at: time(span.start_nanos).unwrap_or(ended_at),
            ended_at,
            tokens,
            unclaimed: [0; 2],
            placement: None,
        },
    })
}
