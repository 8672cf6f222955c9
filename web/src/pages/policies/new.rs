use cynic::QueryBuilder;
use leptos::{prelude::*, task::spawn_local};

use super::{
    editor::{Document, Editor},
    tools::Tools,
};
use crate::{
    api::{
        self,
        policies::{Call, DraftRule},
        types::Long,
    },
    store::Store,
    ui::{Card, PageHeader, url_parameter},
};

macro_rules! starters {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!("../../../../examples/policies/", $name, ".yaml")))),+]
    };
}

const STARTERS: &[(&str, &str)] = starters!(
    "large-refund",
    "loop-breaker",
    "dangerous-shell-command",
    "spend-limit",
    "failure-streak",
    "quarantine-when-anomalous",
    "learn-error-threshold",
    "no-legal-advice",
    "route-by-topic",
    "look-up-before-refund",
    "lost-parcel",
    "approve-refund-agent",
    "redact-answers"
);

#[component]
pub fn NewPolicy() -> impl IntoView {
    let (store, start_backtest) = (Store::get(), Trigger::new());
    let number = url_parameter("event").get_untracked().and_then(|number| number.parse().ok());
    let call = url_parameter("agent")
        .get_untracked()
        .zip(number)
        .map(|(agent, number)| Call { agent, number: Long(number) });
    let from_call = call.is_some();
    let start = RwSignal::new(if from_call { String::new() } else { STARTERS[0].1.to_owned() });
    let document = Document::new(start.into());
    if let Some(call) = call {
        spawn_local(async move {
            match api::run(store, DraftRule::build(call)).await {
                Ok(answer) if start.try_set(answer.draft_rule.clone()).is_none() => start_backtest.notify(),
                Ok(_) => {}
                Err(error) => store.tell(error.to_string(), true),
            }
        });
    }
    let choose = move |name: String| {
        STARTERS
            .iter()
            .filter(|(known, _)| *known == name)
            .for_each(|(_, source)| start.set((*source).to_owned()));
    };
    // Once something has been typed, another example would wipe it.
    let examples = move || {
        (!from_call).then(|| {
            view! {
                <select aria-label="Example" disabled=document.edited on:change:target=move |change| {
                    document.draft.set(None);
                    choose(change.target().value());
                }>
                    {STARTERS.iter().map(|(name, _)| view! { <option>{*name}</option> }).collect_view()}
                </select>
            }
        })
    };
    view! {
        <PageHeader title="New policy" parent=("/policies", "Policies") about="It does nothing until it is assigned. A name that is in use makes that policy’s next version." />
        <Card title="Document" tools=examples>
            {move || (!start.read().is_empty()).then(|| view! { <Editor document is_new=true /> })}
        </Card>
        <Tools text=document.text start_backtest />
    }
}
