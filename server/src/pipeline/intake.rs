//! From a request's body to checked events.

use std::time::Duration;

use serde_json::{Value, value::RawValue};
use watchbill_entity::Timestamp;
use watchbill_policy::Event;

use super::Rejection;
use crate::{
    auth::Caller,
    config::Limits,
    encoding::json_size,
    error::{Error, Result},
};

/// Clocks differ a little; more than this is a mistake.
const MAX_AHEAD: Duration = Duration::from_secs(60);

/// The items of a body that is one event, an array or JSON Lines; for each, its value or its fault.
pub fn split_body(body: &str, limits: &Limits) -> Result<Vec<Result<Value, String>>> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::invalid("body", format!("is not JSON or JSON Lines: {cause}"));
    if body.trim_start().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(body).map_err(|cause| unreadable(&cause))?;
        check_count(items.len(), limits)?;
        return Ok(items
            .into_iter()
            .map(|item| serde_json::from_str(item.get()).map_err(|cause| cause.to_string()))
            .collect());
    }
    let whole = match serde_json::from_str(body) {
        Ok(event) => return Ok(vec![Ok(event)]),
        Err(cause) => cause,
    };
    let lines = || body.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    // Without a line that is an event by itself, this is one broken document and not many.
    if !lines().any(|line| line.starts_with('{') && serde_json::from_str::<&RawValue>(line).is_ok()) {
        return Err(unreadable(&whole));
    }
    check_count(lines().count(), limits)?;
    Ok(lines().map(|line| serde_json::from_str(line).map_err(|cause| format!("not JSON: {cause}"))).collect())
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
    check_count(items.len(), &caller.config.limits)?;
    let (mut events, mut rejected) = (Vec::with_capacity(items.len()), Vec::new());
    let now = caller.clock.now();
    for (index, item) in items.into_iter().enumerate() {
        match item.and_then(|value| check_one(value, &caller.config.limits, now)) {
            Ok(event) => events.push(event),
            Err(message) => rejected.push(Rejection { index, message }),
        }
    }
    Ok((events, rejected))
}

pub fn check_one(value: Value, limits: &Limits, now: Timestamp) -> Result<Event, String> {
    if json_size(&value) > limits.event_bytes {
        return Err(Error::too_large("the event's size", "event_bytes", limits.event_bytes).message);
    }
    check_content(value, limits, now)
}

pub(super) fn check_content(value: Value, limits: &Limits, now: Timestamp) -> Result<Event, String> {
    let event = Event::from_json(value, limits.name_chars).map_err(|fault| fault.to_string())?;
    if event.kind.is_internal() {
        return Err(format!("kind: events of kind `{}` are the server's own", event.kind));
    }
    if event.verdict.is_some() {
        return Err("verdict: is set by the gate; ask `/check` for one".to_owned());
    }
    if event.at.is_some_and(|at| Timestamp::from(at) > now + MAX_AHEAD) {
        return Err(format!(
            "at: is more than {} s ahead of the server's clock, which reads {now}",
            MAX_AHEAD.as_secs()
        ));
    }
    Ok(event)
}
