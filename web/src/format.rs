//! Values as people read them.

use serde::Serialize;
use serde_json::Value;

use crate::api::types::{Escalation, InterventionType};

/// An enum as the API spells it.
pub fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// The value of an enum that an address spells in lower case.
pub fn from_word<T: serde::de::DeserializeOwned>(word: Option<String>) -> Option<T> {
    serde_json::from_value(word?.to_uppercase().into()).ok()
}

/// Text without its quotes, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// With a capital letter, and spaces for underscores.
pub fn title(text: &str) -> String {
    sentence_case(&text.replace('_', " ").to_lowercase())
}

pub fn sentence_case(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn verb(kind: InterventionType) -> String {
    match kind {
        InterventionType::PolicyRollback => "Roll back".to_owned(),
        InterventionType::CapacityReallocate => "Reallocate the capacity of".to_owned(),
        _ => title(word(&kind).rsplit('_').next().unwrap_or_default()),
    }
}

/// A number of things, such as `1 agent` or `3 agents`.
pub fn several(number: i32, noun: &str) -> String {
    format!("{} {noun}{}", count(number.unsigned_abs().into()), if number == 1 { "" } else { "s" })
}

pub fn escalated(escalation: &Escalation) -> String {
    let Escalation { supervisor_name, reason, nowhere_to_go, nobody_told, .. } = escalation;
    let untold =
        if *nobody_told { " Nobody was told, since no channel there takes escalations." } else { "" };
    format!(
        "{} {supervisor_name}. {reason}{untold}",
        if *nowhere_to_go { "It has nowhere to go above" } else { "Escalated to" }
    )
}

/// Why it cannot be escalated, if it cannot.
pub fn at_the_top(so_far: Option<&Escalation>) -> Option<String> {
    so_far.filter(|so_far| so_far.nowhere_to_go).map(|_| "It has nowhere to go.".to_owned())
}

pub fn span(seconds: f64) -> String {
    match seconds.max(0.0) as u64 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// As [`span`], for what may take less than a second.
pub fn duration(millis: f64) -> String {
    match millis {
        ..1000.0 => format!("{:.0} ms", millis.max(0.0)),
        ..60_000.0 => format!("{:.1} s", millis / 1000.0),
        _ => span(millis / 1000.0),
    }
}

/// With the places that a single call needs.
pub fn money(amount: f64) -> String {
    if amount < 1.0 { format!("{amount:.4}") } else { format!("{amount:.2}") }
}

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A metric's label and unit, going by the end of its name.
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

/// One of an agent's metrics, or a dash if it has not reported it.
pub fn metric_of(metrics: &Value, name: &str) -> String {
    metrics[name].as_f64().map_or_else(|| "–".to_owned(), |value| metric(name, value))
}

/// An event in a line.
pub fn gist(body: &Value) -> String {
    if body["kind"] == "tick" {
        return findings(&body["data"]);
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

/// What an evaluation found, leaving out all that is in order.
fn findings(found: &Value) -> String {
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

/// A cost, which says so if any of it is at the fallback rate.
pub fn cost(amount: f64, estimated: f64) -> String {
    format!("{}{}", money(amount), if estimated > 0.0 { " (estimated)" } else { "" })
}
