//! Formats API values as text for people to read.

use serde::Serialize;
use serde_json::Value;

use crate::api::types::{Escalation, InterventionType};

/// The name of an enum variant as the API spells it, such as `TOOL_CALL`.
pub fn enum_name(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// Parses an API enum from its lower-case spelling in a URL parameter.
pub fn parse_enum<T: serde::de::DeserializeOwned>(enum_name: Option<String>) -> Option<T> {
    serde_json::from_value(enum_name?.to_uppercase().into()).ok()
}

/// A JSON string without its quotes, or any other value as JSON.
pub fn value_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Turns an identifier such as `TOOL_CALL` into a label such as `Tool call`.
pub fn title(text: &str) -> String {
    sentence_case(&text.replace('_', " ").to_lowercase())
}

pub fn sentence_case(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn intervention_verb(kind: InterventionType) -> String {
    match kind {
        InterventionType::PolicyRollback => "Roll back".to_owned(),
        InterventionType::CapacityReallocate => "Reallocate the capacity of".to_owned(),
        _ => title(enum_name(&kind).rsplit('_').next().unwrap_or_default()),
    }
}

/// A number of things, such as `1 agent` or `3 agents`.
pub fn pluralize(number: i32, noun: &str) -> String {
    format!("{} {noun}{}", count(number.unsigned_abs().into()), if number == 1 { "" } else { "s" })
}

pub fn describe_escalation(escalation: &Escalation) -> String {
    let Escalation { supervisor_name, reason, nowhere_to_go, nobody_told, .. } = escalation;
    let untold =
        if *nobody_told { " Nobody was told, since no channel there takes escalations." } else { "" };
    format!(
        "{} {supervisor_name}. {reason}{untold}",
        if *nowhere_to_go { "It has nowhere to go above" } else { "Escalated to" }
    )
}

/// Why an alert or approval cannot be escalated further, or `None` if it can.
pub fn cannot_escalate_reason(so_far: Option<&Escalation>) -> Option<String> {
    so_far.filter(|so_far| so_far.nowhere_to_go).map(|_| "It has nowhere to go.".to_owned())
}

/// A length of time, rounded down to one unit, such as `45s` or `3h`.
pub fn span(seconds: f64) -> String {
    match seconds.max(0.0) as u64 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Like [`span`], but takes milliseconds and keeps fractions of a second.
pub fn duration(millis: f64) -> String {
    match millis {
        ..1000.0 => format!("{:.0} ms", millis.max(0.0)),
        ..60_000.0 => format!("{:.1} s", millis / 1000.0),
        _ => span(millis / 1000.0),
    }
}

/// An amount of money. Below 1 it has four decimals, since one model call can cost less than a cent.
pub fn money(amount: f64) -> String {
    if amount < 1.0 { format!("{amount:.4}") } else { format!("{amount:.2}") }
}

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A metric's label and unit. The unit comes from the name's suffix, such as `_mb`.
pub fn metric_name(name: &str) -> (String, &'static str) {
    let units = [("_mb", " MB"), ("_percent", "%"), ("_ms", " ms"), ("_seconds", " s")];
    let (stem, unit) = units
        .iter()
        .find_map(|(ending, unit)| Some((name.strip_suffix(ending)?, *unit)))
        .unwrap_or((name, ""));
    (if stem == "cpu" { "CPU".to_owned() } else { title(stem) }, unit)
}

pub fn metric(name: &str, value: f64) -> String {
    let unit = metric_name(name).1;
    if value.abs() >= 1e12 {
        return format!("{value:.2e}{unit}");
    }
    let decimals = match (value.abs() >= 100.0, unit.is_empty()) {
        (true, _) => 0,
        (false, true) if value.fract() == 0.0 => 0,
        (false, true) => 2,
        (false, false) => 1,
    };
    format!("{value:.decimals$}{unit}")
}

/// Formats the named metric, or gives a dash if the agent has not reported it.
pub fn metric_of(metrics: &Value, name: &str) -> String {
    metrics[name].as_f64().map_or_else(|| "–".to_owned(), |value| metric(name, value))
}

/// A one-line summary of an event's body.
pub fn event_summary(body: &Value) -> String {
    if body["kind"] == "tick" {
        return tick_summary(&body["data"]);
    }
    let texts = [
        &body["tool"]["name"],
        &body["usage"]["model"],
        &body["alert"]["name"],
        &body["alert"]["summary"],
        &body["text"],
    ];
    let texts = texts.into_iter().filter_map(Value::as_str).map(|text| text.chars().take(200).collect());
    let metrics = body["metrics"].as_object().into_iter().flatten().take(4);
    let metrics = metrics.filter_map(|(name, value)| {
        Some(format!("{} {}", metric_name(name).0, metric(name, value.as_f64()?)))
    });
    let failed = (body["ok"] == false).then(|| "failed".to_owned());
    let args = body["tool"].get("args").map(|args| args.to_string().chars().take(200).collect());
    texts.chain(args).chain(metrics).chain(failed).collect::<Vec<String>>().join(" · ")
}

/// Summarizes a tick event: its non-zero warning figures, and its alignment if it has one.
fn tick_summary(found: &Value) -> String {
    let trajectory = &found["trajectory"];
    let figures = [
        ("missed heartbeats", &found["missed_heartbeats"]),
        ("anomaly score", &found["computed_anomaly_score"]),
        ("repeats", &trajectory["repeats"]),
        ("rounds of ping-pong", &trajectory["ping_pong"]),
        ("calls without progress", &trajectory["calls_without_progress"]),
    ];
    let notable = figures.into_iter().filter(|(_, value)| value.as_f64().is_some_and(|value| value > 0.0));
    let all = notable.chain(trajectory.get("alignment").map(|value| ("alignment", value)));
    let words: Vec<_> = all.map(|(name, value)| format!("{}: {value}", sentence_case(name))).collect();
    if words.is_empty() { "Nothing unusual of its own".to_owned() } else { words.join(" · ") }
}

/// A cost, marked as estimated if any part of it was priced at the fallback rate.
pub fn cost(amount: f64, estimated: f64) -> String {
    format!("{}{}", money(amount), if estimated > 0.0 { " (estimated)" } else { "" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn times_are_rounded_down_to_one_unit() {
        assert_eq!([-5.0, 59.9, 3_599.0, 172_799.0, 172_800.0].map(span), ["0s", "59s", "59m", "47h", "2d"]);
        assert_eq!([12.0, 1_500.0, 90_000.0].map(duration), ["12 ms", "1.5 s", "1m"]);
    }

    #[test]
    fn figures_are_grouped_and_small_costs_keep_their_decimals() {
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!([cost(0.0042, 0.0), cost(12.5, 1.0)], ["0.0042", "12.50 (estimated)"]);
        assert_eq!([pluralize(1, "agent"), pluralize(1_000, "agent")], ["1 agent", "1,000 agents"]);
    }

    #[test]
    fn a_metric_takes_its_unit_from_its_name() {
        assert_eq!(metric_name("cpu_percent"), ("CPU".to_owned(), "%"));
        assert_eq!(
            [metric("memory_mb", 512.4), metric("load", 3.0), metric("load", 0.126)],
            ["512 MB", "3", "0.13"]
        );
    }

    #[test]
    fn an_event_is_summed_up_on_one_line() {
        let call =
            json!({"kind": "tool_call", "tool": {"name": "refund", "args": {"amount": 9}}, "ok": false});
        assert_eq!(event_summary(&call), r#"refund · {"amount":9} · failed"#);
        assert_eq!(
            event_summary(&json!({"kind": "tick", "data": {"missed_heartbeats": 0}})),
            "Nothing unusual of its own"
        );
    }
}
