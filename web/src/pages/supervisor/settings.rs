//! The card of the settings in force under a supervisor.

use leptos::prelude::*;

use crate::{
    api::{conversations::Capture, supervisors::Supervisor},
    format::{count, span},
    ui::fact,
};

/// Every setting's value, with a note on those that the supervisor does not set itself.
pub fn in_force(supervisor: Supervisor) -> AnyView {
    let (own, all) = (supervisor.config, supervisor.effective_config);
    let time = |seconds: i32| span(seconds.into());
    let number = |number: i32| count(number.unsigned_abs().into());
    let limit = |limit: Option<i32>| limit.map_or_else(|| "No limit".to_owned(), number);
    let keeps = if all.capture == Capture::Content { "Calls, messages and results" } else { "Calls" };
    #[rustfmt::skip]
    let settings = [
        ("Evaluates every", time(all.policy_evaluation_interval_seconds), own.policy_evaluation_interval_seconds.is_some()),
        ("Expects heartbeats every", time(all.heartbeat_interval_seconds), own.heartbeat_interval_seconds.is_some()),
        ("Groups alerts within", time(all.alert_correlation_window_seconds), own.alert_correlation_window_seconds.is_some()),
        ("Escalates after", time(all.escalation_timeout_seconds), own.escalation_timeout_seconds.is_some()),
        ("Commands time out after", time(all.intervention_timeout_seconds), own.intervention_timeout_seconds.is_some()),
        ("Interventions at once", number(all.max_concurrent_interventions), own.max_concurrent_interventions.is_some()),
        ("Levels in the tree", number(all.max_hierarchy_depth), own.max_hierarchy_depth.is_some()),
        ("Learning rate", all.policy_learning_rate.to_string(), own.policy_learning_rate.is_some()),
        ("Model requests a minute", limit(all.model_requests_per_minute), own.model_requests_per_minute.is_some()),
        ("Model tokens a minute", limit(all.model_tokens_per_minute), own.model_tokens_per_minute.is_some()),
        ("Keeps", keeps.to_owned(), supervisor.capture.is_some()),
    ];
    let origin = if supervisor.node.parent_id.is_some() { "inherited" } else { "the default" };
    let setting = |(term, value, is_own): (_, String, bool)| {
        fact(term, (value, (!is_own).then(|| view! { <small>{origin}</small> })))
    };
    view! { <dl class="facts grid">{settings.into_iter().map(setting).collect_view()}</dl> }.into_any()
}
