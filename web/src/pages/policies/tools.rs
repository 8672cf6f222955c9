//! The workbench's tools, under the editor.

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

/// A policy over runs judges no events, so there are none to backtest or to log.
const RUN_TOOLS: &[(&str, &str)] = &[("", "Simulate"), ("changes", "Changes")];

/// Two texts to compare, and what they are.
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
    /// For a policy that has been saved.
    #[prop(optional)]
    saved: Option<(Id, Memo<Comparison>)>,
    #[prop(optional)] is_over_runs: bool,
) -> impl IntoView {
    let (tool, context) = (url_parameter("tool"), RwSignal::new(example_context(is_over_runs)));
    let tool = Memo::new(move |_| tool.get().or(is_over_runs.then(|| "simulate".to_owned())));
    let choices = if is_over_runs {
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
            // Hidden and not removed, so that its report is still there afterwards.
            <div hidden=move || tool.read().is_some()><Backtest text start=start_backtest /></div>
            {other}
        </section>
    }
}
