use leptos::prelude::*;
use serde::Serialize;

use crate::format::word;

/// A status of any kind. One word has one colour everywhere.
pub fn badge(status: &impl Serialize) -> AnyView {
    let word = word(status).to_uppercase();
    let tone = match word.as_str() {
        "RUNNING" | "ACTIVE" | "COMPLETED" | "SUCCEEDED" | "ENFORCE" | "ALLOW" | "APPLIED" | "WITHIN"
        | "HEALTHY" | "DONE" | "IN_FLIGHT" => "good",
        "PENDING" | "PAUSED" | "DEGRADED" | "WARNING" | "UNKNOWN" | "ESCALATED" | "FLAPPING" | "OVERDUE"
        | "WAITING" | "BLOCKED" | "REFUSED" => "warn",
        "FAILED" | "QUARANTINED" | "ERROR" | "CRITICAL" | "WITHDRAWN" | "DENY" | "EXHAUSTED" | "FAILING" => {
            "bad"
        }
        "APPROVED" | "EXECUTING" | "DELIVERED" | "SPAWNING" | "INFO" | "TRUE" | "SHADOW" | "QUEUED"
        | "ACKNOWLEDGED" | "READY" | "NEW" => "info",
        _ => "plain",
    };
    view! { <span class=format!("badge {tone}")>{word.replace('_', " ")}</span> }.into_any()
}
