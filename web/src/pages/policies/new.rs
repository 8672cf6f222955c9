//! The page for a new policy, which starts from an example or from a rule drafted from a call.

use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{
    arguments::Arguments,
    editor::{Document, Editor},
    tools::Tools,
};
use crate::{
    api::{
        policies::{Call, DraftRule},
        types::{EditVersion, Long},
    },
    query::Query,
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
    let start_backtest = Trigger::new();
    let tests = RwSignal::new(Vec::new());
    let number = url_parameter("event").get_untracked().and_then(|number| number.parse().ok());
    let call = url_parameter("agent").get_untracked().zip(number);
    let from_call = call.is_some();
    let start = RwSignal::new(if from_call { String::new() } else { STARTERS[0].1.to_owned() });
    let key = call.as_ref().map_or_else(|| "new".to_owned(), |(agent, number)| format!("{agent}/{number}"));
    let document = Document::new(key, start.into(), Signal::stored(EditVersion::of(None)));
    let arguments = call.map(|(agent, number)| {
        let name = agent.clone();
        let draft = Query::without_live_updates(move || DraftRule::build(Call { agent: name.clone(), number: Long(number), tests: tests.get() }));
        Effect::new(move || {
            let Some(answer) = draft.data.get() else { return };
            start.set(answer.draft_rule);
            start_backtest.notify();
        });
        view! {
            <Arguments agent number tests is_locked=document.edited />
            {move || draft.error.get().map(|error| view! { <p class="form-error" role="alert">{error.to_string()}</p> })}
        }
    });
    let choose = move |name: String| {
        STARTERS
            .iter()
            .filter(|(known, _)| *known == name)
            .for_each(|(_, source)| start.set((*source).to_owned()));
    };
    // The picker is disabled once the text is edited, because choosing another example would discard the edits.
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
        <PageHeader title="New policy" parent=("/policies", "Policies") about="It does nothing until it is assigned." />
        {arguments}
        <Card title="Document" tools=examples>
            {move || (!start.read().is_empty()).then(|| view! { <Editor document is_new=true /> })}
        </Card>
        <Tools text=document.text start_backtest />
    }
}
