//! Splits, parses and validates a request body into events.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use watchbill_base::{
    auth::Caller,
    config::Limits,
    encoding::{check_parsed_size, json_size, parsed_size},
    error::{Error, Result},
};
use watchbill_entity::Timestamp;
use watchbill_policy::{Event, InvalidEvent, conversation::content_size};

use super::Rejection;

/// How far an event's `at` may be ahead of the server's clock, to allow for clock skew.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Splits a body (one event, a JSON array or JSON Lines) into unparsed items.
pub(super) fn split_body<'a>(body: &'a str, limits: &Limits) -> Result<Vec<&'a str>> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::invalid("body", format!("is not JSON or JSON Lines: {cause}"));
    if body.trim_start().starts_with('[') {
        // Count first, which allocates nothing, so that an array of millions of items is refused before it is
        // collected.
        let items: Vec<IgnoredAny> = serde_json::from_str(body).map_err(|cause| unreadable(&cause))?;
        check_count(items.len(), limits)?;
        let items: Vec<&RawValue> = serde_json::from_str(body).map_err(|cause| unreadable(&cause))?;
        return Ok(items.into_iter().map(RawValue::get).collect());
    }
    let Err(whole) = serde_json::from_str::<IgnoredAny>(body) else { return Ok(vec![body]) };
    let lines = || body.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    // If no line is a JSON object by itself, treat the body as one malformed document instead of JSON Lines.
    if !lines().any(|line| line.starts_with('{') && serde_json::from_str::<IgnoredAny>(line).is_ok()) {
        return Err(unreadable(&whole));
    }
    check_count(lines().count(), limits)?;
    Ok(lines().collect())
}

/// Parses items from the front until they fill half of the memory limit for a parsed body, always taking at least
/// one. Returns each item's value or error.
pub(super) fn parse_chunk(items: &[&str], limits: &Limits) -> Vec<Result<Value, String>> {
    let mut parsed = Vec::new();
    let mut taken = 0;
    for item in items {
        let mut size = parsed_size(item);
        let smaller = (size > limits.parsed_event_bytes()).then(|| with_result_cut(item)).flatten();
        let item = smaller.as_deref().inspect(|smaller| size = parsed_size(smaller)).unwrap_or(item);
        let too_dense =
            check_parsed_size("the event", size, limits.parsed_event_bytes(), "event_bytes").err();
        taken += if too_dense.is_some() { 0 } else { size };
        if taken > limits.parsed_body_bytes() / 2 && !parsed.is_empty() {
            break;
        }
        parsed.push(match too_dense {
            Some(_) if item.len() > limits.event_bytes => Err(too_large(limits)),
            Some(refusal) => Err(refusal.message),
            None => serde_json::from_str(item).map_err(|cause| format!("not JSON: {cause}")),
        });
    }
    parsed
}

/// The event without its result, for one whose result would take too much memory to parse.
fn with_result_cut(item: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct WithResult<'a> {
        #[serde(borrow)]
        result: &'a RawValue,
    }
    let result = serde_json::from_str::<WithResult<'_>>(item).ok()?.result.get();
    let start = result.as_ptr().addr() - item.as_ptr().addr();
    Some(format!(r#"{}null,"cut":true{}"#, &item[..start], &item[start + result.len()..]))
}

/// The agents that these items name.
pub(super) fn agents_in(items: &[&str]) -> BTreeSet<String> {
    #[derive(Deserialize)]
    struct Named {
        agent: String,
    }
    items.iter().filter_map(|item| Some(serde_json::from_str::<Named>(item).ok()?.agent)).collect()
}

fn too_large(limits: &Limits) -> String {
    Error::too_large("the event's size", "event_bytes", limits.event_bytes).message
}

pub fn check_count(count: usize, limits: &Limits) -> Result<()> {
    if count > limits.events_per_request {
        return Err(Error::too_large(
            "the number of events",
            "events_per_request",
            limits.events_per_request,
        ));
    }
    Ok(())
}

pub(super) fn check(
    caller: &Caller,
    items: Vec<Result<Value, String>>,
) -> Result<(Vec<Event>, Vec<Rejection>)> {
    check_count(items.len(), &caller.app.config.limits)?;
    let mut events = Vec::with_capacity(items.len());
    let mut rejected = Vec::new();
    let now = caller.app.clock.now();
    for (index, item) in items.into_iter().enumerate() {
        match item.and_then(|value| check_one(value, &caller.app.config.limits, now)) {
            Ok(event) => events.push(event),
            Err(message) => rejected.push(Rejection { index, message }),
        }
    }
    Ok((events, rejected))
}

pub fn check_one(value: Value, limits: &Limits, now: Timestamp) -> Result<Event, String> {
    if json_size(&value) - content_size(&value) > limits.event_bytes {
        return Err(too_large(limits));
    }
    check_content(value, limits, now).map_err(|fault| fault.to_string())
}

pub(super) fn check_content(value: Value, limits: &Limits, now: Timestamp) -> Result<Event, InvalidEvent> {
    let event = Event::from_json(value, limits.name_chars)?;
    if event.kind.is_internal() {
        return Err(InvalidEvent::field(
            "kind",
            format!("events of kind `{}` are the server's own", event.kind),
        ));
    }
    if event.verdict.is_some() {
        return Err(InvalidEvent::field("verdict", "is set by the gate; ask `/check` for one"));
    }
    if event.at.is_some_and(|at| Timestamp::from(at) > now + MAX_CLOCK_SKEW) {
        let most = MAX_CLOCK_SKEW.as_secs();
        let constraint = format!("is more than {most} s ahead of the server's clock, which reads {now}");
        return Err(InvalidEvent::field("at", constraint));
    }
    Ok(event)
}
