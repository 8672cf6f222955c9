//! Interprets a span by the GenAI, OpenInference and OpenLLMetry conventions, and by the frameworks' own.

use serde_json::{Number, Value};
use watchbill_base::{config::Config, feed::sha256, validate};
use watchbill_entity::{
    Timestamp,
    span::{Outline, Role},
};
use watchbill_policy::Usage;

use super::{
    Attributes, RawSpan, SPAN_ID_BYTES, TRACE_ID_BYTES, arguments,
    attributes::{add_embedded, count, first, number, text},
    hex_id, is_unset, messages, results, roles,
    spellings::*,
    time,
};
use crate::traces::Span;

/// How the SDK, the gateway and the hook begin what they return for a denied call.
const DENIED: &str = "Watchbill denied";
/// Enough of a digest to tell the scopes and responses of one moment apart.
const DIGEST_CHARS: usize = 12;

/// Reads token usage. Some providers report cached or reasoning tokens outside the total, so a part that exceeds its
/// total is added to it.
fn usage(span: &RawSpan, role: &Role, config: &Config) -> Usage {
    let attributes = &span.attributes;
    let system = text(attributes, &["gen_ai.system", "gen_ai.provider.name"]).unwrap_or_default();
    if *role != Role::Model && (span.scope.starts_with(STRANDS) || system.starts_with(STRANDS)) {
        return Usage::default();
    }
    // An instrumentation that does not know a model's price may give 0.
    let dollars = number(attributes, COST).filter(|cost| *cost > 0.0);
    let mut usage = Usage {
        model: text(attributes, MODEL),
        input_tokens: count(attributes, INPUT_TOKENS),
        output_tokens: count(attributes, OUTPUT_TOKENS),
        cached_input_tokens: count(attributes, CACHED_TOKENS),
        cache_write_tokens: count(attributes, CACHE_WRITE_TOKENS),
        reasoning_tokens: count(attributes, REASONING_TOKENS),
        cost: dollars.and_then(|dollars| Number::from_f64(config.prices.convert_dollars(dollars))),
    };
    let including = |total: Option<u64>, parts: u64| {
        if parts > total.unwrap_or(0) { Some(parts.saturating_add(total.unwrap_or(0))) } else { total }
    };
    usage.input_tokens = including(usage.input_tokens, usage.cache_tokens());
    usage.output_tokens = including(usage.output_tokens, usage.reasoning_tokens.unwrap_or(0));
    usage
}

fn has_returned(span: &RawSpan) -> bool {
    let is_real = |result: &Value| {
        result != "{}" && HIDDEN.iter().all(|mark| result != mark) && !result.to_string().contains(DENIED)
    };
    span.failure.is_none() && first(&span.attributes, RESULT).map_or(span.is_ok, is_real)
}

pub(super) fn interpret(
    mut span: RawSpan,
    resource: &Attributes,
    config: &Config,
    now: Timestamp,
    reads_content: bool,
    mut has_room: impl FnMut(&str) -> bool,
) -> Result<Span, String> {
    add_embedded(&mut span.attributes);
    // Strands leaves the status of a tool that returns an error at OK.
    if span.attributes.get("gen_ai.tool.status").is_some_and(|status| status == "error") {
        span.failure.get_or_insert_default();
    }
    let attributes = &span.attributes;
    let role = roles::role(&span);
    let is_tool = matches!(role, Role::Tool(_));
    let parent = Some(&span.parent_id).filter(|id| !is_unset(id));
    let agent =
        text(attributes, OWN_AGENT).or(text(resource, OWN_AGENT)).or_else(|| roles::agent(&span, &role));
    let ended_at = time(span.end_nanos).or(time(span.start_nanos)).unwrap_or(now);
    let failure = span.failure.as_deref().map(|message| {
        let parts =
            [text(attributes, &["error.type"]), Some(message.to_owned()).filter(|text| !text.is_empty())];
        validate::storable_text(&parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
    });
    let usage = usage(&span, &role, config);
    let given = arguments::given(attributes).filter(|_| is_tool);
    let fitting = given.filter(|given| given.as_str().is_none_or(&mut has_room));
    let returned = results::given(attributes).filter(|_| is_tool && reads_content);
    let result = returned
        .filter(|given| given.as_str().is_none_or(&mut has_room))
        .map(|given| results::parse(given, attributes));
    let messages =
        if reads_content && role == Role::Model { messages::of(attributes, has_room) } else { Vec::new() };
    let digest = |text: &str| format!("{:.DIGEST_CHARS$}", sha256(text));
    Ok(Span {
        trace_id: hex_id("traceId", &span.trace_id, TRACE_ID_BYTES)?,
        span_id: hex_id("spanId", &span.span_id, SPAN_ID_BYTES)?,
        has_returned: is_tool && has_returned(&span),
        args: fitting.map(|given| arguments::parse(given, attributes)),
        had_args: given.is_some(),
        result,
        messages,
        failure,
        outline: Outline {
            parent_id: parent.map(|id| hex_id("parentSpanId", id, SPAN_ID_BYTES)).transpose()?,
            agent,
            service: text(resource, &["service.name"]).unwrap_or_else(|| "unknown_service".to_owned()),
            conversation: text(attributes, CONVERSATION),
            started_at: time(span.start_nanos).unwrap_or(ended_at),
            ended_at,
            tokens: [usage.input_tokens, usage.output_tokens],
            unclaimed: [0; 2],
            placement: None,
            scope: (role == Role::Model).then(|| digest(&span.scope)),
            response: text(attributes, RESPONSE_ID).filter(|_| role == Role::Model).map(|id| digest(&id)),
            needs_children: role == Role::Agent && span.scope == OPENTELEMETRY_LANGCHAIN,
            role,
        },
        usage,
    })
}
