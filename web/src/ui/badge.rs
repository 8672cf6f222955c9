//! Coloured status badges.

use leptos::prelude::*;
use serde::Serialize;

use crate::format::enum_name;

/// A badge for any status enum or string. The colour depends only on the word, so it is the same on every page.
pub fn badge(status: &impl Serialize) -> AnyView {
    let enum_name = enum_name(status).to_uppercase();
    let tone = match enum_name.as_str() {
        "RUNNING" | "ACTIVE" | "COMPLETED" | "SUCCEEDED" | "ENFORCE" | "ALLOW" | "APPLIED" | "WITHIN"
        | "HEALTHY" | "DONE" | "IN_FLIGHT" => "good",
        "PENDING" | "PAUSED" | "DEGRADED" | "WARNING" | "UNKNOWN" | "ESCALATED" | "FLAPPING" | "OVERDUE"
        | "WAITING" | "BLOCKED" | "REFUSED" | "EDITED" => "warn",
        "FAILED" | "QUARANTINED" | "ERROR" | "CRITICAL" | "WITHDRAWN" | "DENY" | "EXHAUSTED" | "FAILING" => {
            "bad"
        }
        "APPROVED" | "EXECUTING" | "DELIVERED" | "SPAWNING" | "INFO" | "TRUE" | "SHADOW" | "QUEUED"
        | "ACKNOWLEDGED" | "READY" | "NEW" | "SCHEDULED" => "info",
        _ => "plain",
    };
    view! { <span class=format!("badge {tone}")>{enum_name.replace('_', " ")}</span> }.into_any()
}
