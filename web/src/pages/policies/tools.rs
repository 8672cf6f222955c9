//! The tabs under the policy editor: backtest, simulation, changes and evaluation log.

use leptos::prelude::*;

use super::{
    backtest::Backtest,
    log::Log,
    simulate::{Simulation, example_context},
};
use crate::{
    api::types::{Id, PolicyType},
    format::parse_enum,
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
    #[prop(optional, into)] latest_version: Signal<i32>,
) -> impl IntoView {
    let is_run_policy =
        Memo::new(move |_| declared_type(&text.read()).is_some_and(PolicyType::is_run_policy));
    move || {
        let is_run_policy = is_run_policy.get();
        untrack(|| tools(text, start_backtest, saved.clone(), latest_version, is_run_policy))
    }
}

/// The `policy_type` that a YAML or JSON document names, even if the rest of it does not parse yet.
fn declared_type(source: &str) -> Option<PolicyType> {
    let mut code = source.lines().filter(|line| !line.trim_start().starts_with('#'));
    let (_, rest) = code.find_map(|line| line.split_once("policy_type"))?;
    parse_enum(
        rest.split(|letter: char| !letter.is_ascii_alphabetic() && letter != '_')
            .find(|word| !word.is_empty())
            .map(str::to_owned),
    )
}

fn tools(
    text: Memo<String>,
    start_backtest: Trigger,
    saved: Option<(Id, Memo<Comparison>)>,
    latest_version: Signal<i32>,
    is_run_policy: bool,
) -> AnyView {
    let tool = url_parameter("tool");
    let context = RwSignal::new(example_context(is_run_policy));
    let tool = Memo::new(move |_| tool.get().or(is_run_policy.then(|| "simulate".to_owned())));
    let choices = match (is_run_policy, saved.is_some()) {
        (true, true) => RUN_TOOLS,
        (true, false) => &RUN_TOOLS[..1],
        (false, true) => TOOLS,
        (false, false) => &TOOLS[..2],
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
            <div hidden=move || tool.read().is_some()><Backtest text start=start_backtest latest_version /></div>
            {other}
        </section>
    }.into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_s_type_is_read_from_yaml_and_from_json() {
        assert_eq!(
            declared_type("# policy_type: guard\npolicy_type: intent_guard"),
            Some(PolicyType::IntentGuard)
        );
        assert_eq!(declared_type(r#"{"policy_type":"GUARD","name":"a"}"#), Some(PolicyType::Guard));
        assert_eq!(declared_type("policy_type:"), None);
    }
}
