//! Simulates the policy in the editor against a context that the user types.

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::backtests::{Example, Simulate},
    query::Query,
    ui::{Field, explanation},
};

/// Evaluates the editor's policy against the JSON context, again whenever either changes.
#[component]
pub fn Simulation(text: Memo<String>, context: RwSignal<String>) -> impl IntoView {
    let parsed =
        Memo::new(move |_| serde_json::from_str::<Value>(&context.read()).map_err(|fault| fault.to_string()));
    let query = Query::without_live_updates(move || {
        Simulate::build(Example { source: text.get(), context: parsed.get().unwrap_or(json!({})) })
    });
    let refusal = |words: String| view! { <p class="form-error" role="status">{words}</p> }.into_any();
    let outcome = move || match (parsed.get(), query.error.get(), query.data.get()) {
        (Err(fault), ..) => refusal(format!("The context is not JSON: {fault}.")),
        (_, Some(error), _) => refusal(error.to_string()),
        (_, _, data) => data
            .map(|data| explanation(&data.simulate_policy.trace, &data.simulate_policy.actions))
            .into_any(),
    };
    view! {
        <div class="simulation">
            <Field label="Context" hint="It is taken as given. Windows hold this event alone.">
                <textarea class="code" spellcheck="false" rows="19" bind:value=context></textarea>
            </Field>
            <div>{outcome}</div>
        </div>
    }
}

pub fn example_context(is_run_policy: bool) -> String {
    if is_run_policy {
        let context = json!({"request": {"text": "Refund order 1234"}, "dispatch": {"agent": "refund", "task": "Refund 1234"}, "run": {"succeeded": []}, "answer": {"text": "It is refunded to 4111 1111 1111 1111."}});
        return format!("{context:#}");
    }
    let context = json!({
        "event": {"kind": "tool_call", "ok": false},
        "agent": {"name": "billing-1", "anomaly_score": 0.9, "consecutive_anomalous_readings": 3},
        "tool": {"name": "refund", "args": {"amount": 900}, "repeats": 1},
    });
    format!("{context:#}")
}
