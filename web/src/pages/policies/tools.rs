//! The tabs under the policy editor: backtest, simulation, changes and evaluation log.

use leptos::prelude::*;

use super::{
    backtest::Backtest,
    log::Log,
    simulate::{Simulation, example_context},
};
use crate::{
    api::types::Id,
    ui::{Tabs, diff, url_parameter},
};

const TOOLS: &[(&str, &str)] =
    &[("", "Backtest"), ("simulate", "Simulate"), ("changes", "Changes"), ("log", "Evaluation log")];

/// The tabs for a policy that applies to runs. Such a policy evaluates no events, so it has no backtest or log.
const RUN_TOOLS: &[(&str, &str)] = &[("", "Simulate"), ("changes", "Changes")];

/// Two texts to diff, and a caption that says what they are.
#[derive(Clone, PartialEq)]
pub struct Comparison {
    pub caption: String,
    pub before: String,
    pub after: String,
}

#[component]
pub fn Tools(
    text: Memo<String>,
    start_backtest: Trigger,
    /// The policy's id and the diff to show. `None` for a policy that has not been saved yet.
    #[prop(optional)]
    saved: Option<(Id, Memo<Comparison>)>,
    #[prop(optional)] is_run_policy: bool,
) -> impl IntoView {
    let tool = url_parameter("tool");
    let context = RwSignal::new(example_context(is_run_policy));
    let tool = Memo::new(move |_| tool.get().or(is_run_policy.then(|| "simulate".to_owned())));
    let choices = if is_run_policy {
        RUN_TOOLS
    } else if saved.is_some() {
        TOOLS
    } else {
        &TOOLS[..2]
    };
    let other = move || match (tool.get().as_deref(), saved.clone()) {
        (Some("simulate"), _) => view! { <Simulation text context /> }.into_any(),
        (Some("changes"), Some((_, comparison))) => (move || {
            let Comparison { caption, before, after } = comparison.get();
            view! { <p class="footnote">{caption}</p> {diff(&before, &after)} }
        })
        .into_any(),
        (Some("log"), Some((policy_id, _))) => view! { <Log policy_id /> }.into_any(),
        _ => ().into_any(),
    };
    view! {
        <section class="card" aria-label="Tools">
            <header><Tabs parameter="tool" choices /></header>
            // The backtest is hidden instead of unmounted, so that its report survives switching tabs.
            <div hidden=move || tool.read().is_some()><Backtest text start=start_backtest /></div>
            {other}
        </section>
    }
}
