//! A span's row, and the event that it becomes.

use serde_json::{Value, json};
use watchbill_base::{auth::Caller, encryption, error::Result};
use watchbill_entity::{
    JsonText,
    span::{self, Role},
};
use watchbill_pipeline::{RETURNED, SPAN_PREFIX};
use watchbill_policy::{DigestKey, Event, EventKind, Usage, check_name, conversation};

use super::{Span, place, same_call};

/// The key in the `data` of a model call's event under which its messages wait to become events of their own.
const MESSAGES: &str = "messages";
const UNNAMED_SERVICE: &str = "unknown_service";

/// Validates a span and builds its row, with as much of its event as is known without its ancestors.
pub(super) fn row_of(caller: &Caller, span: Span) -> Result<span::Model, String> {
    let Span { trace_id, span_id, mut outline, usage, args, result, messages, failure, has_returned, .. } =
        span;
    // A token for one agent owns all its spans, whatever its framework calls the agent and its helpers.
    outline.agent.take_if(|_| caller.bound_agent().is_some());
    // Every program that sets no service name gets the same default. Use the token's name instead, so that different
    // tokens do not share an agent.
    if let Some(token) = caller.token.as_ref().filter(|_| outline.service.starts_with(UNNAMED_SERVICE)) {
        outline.service.clone_from(&token.name);
    }
    let limits = &caller.app.config.limits;
    let now = caller.app.clock.now();
    let names = [("agent", outline.agent.as_ref()), ("conversation", outline.conversation.as_ref())];
    for (field, name) in names.into_iter().chain([("service.name", Some(&outline.service))]) {
        name.map_or(Ok(()), |name| check_name(name, limits.name_chars))
            .map_err(|rule| format!("its {field} {rule}"))?;
    }
    let event = |args: Option<Value>| {
        let (kind, tool) = match &outline.role {
            Role::Agent => ("task", None),
            Role::Tool(name) => ("tool_call", Some(json!({"name": name, "args": args}))),
            Role::Model | Role::Other => ("model_call", None),
        };
        let event = json!({
            "id": format!("{SPAN_PREFIX}{trace_id}:{span_id}"), "agent": outline.service, "kind": kind, "tool": tool,
            "at": outline.ended_at, "duration_ms": outline.ended_at.since(outline.started_at).as_millis() as u64,
            "ok": failure.is_none(), "text": failure.as_ref().filter(|text| !text.is_empty()),
            "usage": Some(&usage).filter(|usage| **usage != Usage::default()),
            "data": has_returned.then(|| json!({RETURNED: true})),
            "cut": tool.is_some() && result.is_none() && failure.is_none(),
            "result": result,
        });
        watchbill_pipeline::check_one(event, limits, now)
    };
    // Arguments that are too large or too deep to keep must not hide the call.
    let mut event =
        place::can_become_event(&outline).then(|| event(args).or_else(|_| event(None))).transpose()?;
    if let Some(event) = event.as_mut().filter(|_| !messages.is_empty()) {
        let message = |(role, text): (conversation::Role, Option<String>)| {
            let at = if role == conversation::Role::User { outline.started_at } else { outline.ended_at };
            let id = format!("{SPAN_PREFIX}{trace_id}:{span_id}:{role}");
            let event = json!({"id": id, "agent": outline.service, "kind": "message", "at": at, "role": role, "text": text});
            watchbill_pipeline::check_one(event, limits, now)
        };
        event.data =
            Some(json!({MESSAGES: messages.into_iter().map(message).collect::<Result<Vec<_>, _>>()?}));
    }
    let source = caller.principal_key();
    let event = event.map(JsonText);
    Ok(span::Model {
        call_key: same_call::keys(&outline).map(|[own, ..]| own),
        source,
        trace_id,
        span_id,
        outline: JsonText(outline),
        event,
        unmasked: None,
        received_at: now,
    })
}

/// Encrypts the event of a waiting span, and removes the content from the plain copy. The masks to apply are not
/// known until the agent is.
pub(super) fn encrypt_content(key: &DigestKey, mut span: span::Model) -> Result<span::Model> {
    span.unmasked = span.event.as_ref().map(|event| encryption::encrypt(key, &event.0)).transpose()?;
    if let Some(JsonText(event)) = &mut span.event {
        (event.text, event.result) = (None, None);
        event.data.take_if(|_| event.kind == EventKind::ModelCall);
        event.tool.iter_mut().for_each(|tool| tool.args = None);
    }
    Ok(span)
}

/// Restores a waiting span's content. If the key has changed, the event is still reported, without its content.
pub(super) fn decrypt_content(key: &DigestKey, span: span::Model) -> span::Model {
    let whole = span.unmasked.as_ref().and_then(|stored| encryption::decrypt(key, stored));
    span::Model { event: whole.map(JsonText).or(span.event), ..span }
}

fn messages(span: &span::Model) -> Option<&Value> {
    span.event.as_ref()?.data.as_ref()?.get(MESSAGES)
}

pub(super) fn has_messages(span: &span::Model) -> bool {
    messages(span).is_some()
}

/// The event of a span that has been placed, between the messages that it tells of.
pub(super) fn events_of(span: &span::Model) -> Vec<Event> {
    let Some(placed) = &span.outline.placement else { return Vec::new() };
    let messages = messages(span).filter(|_| placed.gives_messages).cloned();
    let messages: Vec<Event> =
        messages.and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default();
    let within =
        |message| Event { agent: placed.agent.clone(), conversation: placed.conversation.clone(), ..message };
    let (mut events, replies): (Vec<_>, Vec<_>) =
        messages.into_iter().map(within).partition(|message| message.role == Some(conversation::Role::User));
    events.extend(event_of(span).into_iter().chain(replies));
    events
}

fn event_of(span: &span::Model) -> Option<Event> {
    let placed = span.outline.placement.clone().filter(|placed| placed.is_event)?;
    let mut event = span.event.clone()?.0;
    event.data.take_if(|_| has_messages(span));
    let [input_tokens, output_tokens] = placed.counted;
    let whole = event.usage.clone().unwrap_or_default();
    let has_usage = placed.counted != [None; 2]
        || ((whole.model.is_some() || whole.cost.is_some()) && span.outline.role == Role::Model);
    // If descendants have claimed some of the span's tokens, scale its cached and reasoning tokens down in
    // proportion.
    let share = |part: Option<u64>, counted: Option<u64>, of: Option<u64>| {
        let share = (u128::from(part?) * u128::from(counted?)).checked_div(of?.into())?;
        u64::try_from(share).ok().filter(|share| *share > 0)
    };
    let usage = Usage {
        input_tokens,
        output_tokens,
        cached_input_tokens: share(whole.cached_input_tokens, input_tokens, whole.input_tokens),
        cache_write_tokens: share(whole.cache_write_tokens, input_tokens, whole.input_tokens),
        reasoning_tokens: share(whole.reasoning_tokens, output_tokens, whole.output_tokens),
        cost: whole.cost.clone().filter(|_| placed.counted == span.outline.tokens),
        ..whole
    };
    Some(Event {
        agent: placed.agent,
        conversation: placed.conversation.or(Some(span.trace_id.clone())),
        usage: has_usage.then_some(usage),
        ..event
    })
}
