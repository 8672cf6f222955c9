use leptos::prelude::*;
use serde::Serialize;

use crate::format::word;

/// A status of any kind. One word has one colour everywhere.
pub fn badge(status: &impl Serialize) -> AnyView {
    let word = word(status);
    let tone = match word.as_str() {
        "RUNNING" | "ACTIVE" | "COMPLETED" | "SUCCEEDED" | "ENFORCE" => "good",
        "PENDING" | "PAUSED" | "DEGRADED" | "WARNING" => "warn",
        "FAILED" | "QUARANTINED" | "ERROR" | "CRITICAL" | "WITHDRAWN" => "bad",
        "APPROVED" | "EXECUTING" | "DELIVERED" | "SPAWNING" | "INFO" => "info",
        _ => "plain",
    };
    view! { <span class=format!("badge {tone}")>{word.replace('_', " ")}</span> }.into_any()
}
