//! Formats API values as text for people to read.

mod figures;

pub use figures::{
    cost, count, duration, exact_money, money, money_against, percent, pluralize, rough_span, span,
};
use serde::Serialize;
use serde_json::Value;

use crate::api::types::{Escalation, InterventionType, Labels};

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
    format!("{}{unit}", figures::fixed(value, decimals))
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

/// Labels as `key=value`.
pub fn label_pairs(labels: &Labels) -> Vec<String> {
    labels.0.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

/// A call's arguments on one line, such as `amount: 900, order: A-1`. Long values are shortened, so that one of them
/// cannot push the others out of sight.
pub fn arguments_line(args: &Value) -> String {
    let Some(args) = args.as_object() else { return shortened(&value_text(args), 120) };
    Vec::from_iter(args.iter().map(|(key, value)| format!("{key}: {}", shortened(&value_text(value), 40))))
        .join(", ")
}

/// The first `limit` characters of the text, with an ellipsis if there were more.
pub fn shortened(text: &str, limit: usize) -> String {
    let start: String = text.chars().take(limit).collect();
    if start.len() < text.len() { start + "…" } else { start }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_argument_does_not_hide_the_others() {
        let line = arguments_line(&json!({"note": "é".repeat(50), "total": 900}));
        assert_eq!(line, format!("note: {}…, total: 900", "é".repeat(40)));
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
