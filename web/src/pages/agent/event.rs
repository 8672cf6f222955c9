//! An event's page: the policy decision on it, and the events that preceded it.

use cynic::QueryBuilder;
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use super::events::{Events, action};
use crate::{
    api::{
        events::{Numbered, OneEvent, Traced, WholeEvent},
        types::Long,
    },
    format::{enum_name, event_summary, title},
    paths::{agent_path, policy_path},
    query::Query,
    ui::{
        Card, Empty, PageHeader, Tabs, ago, badge, conversation_link, copyable, explanation, fact,
        url_parameter, when_loaded,
    },
};

const VIEWS: &[(&str, &str)] = &[("", "Decision"), ("before", "Events up to it")];

#[component]
pub fn Event() -> impl IntoView {
    let parameters = use_params_map();
    let key = Memo::new(move |_| {
        Some((
            parameters.read().get("name")?,
            parameters.read().get("number")?.parse::<u64>().unwrap_or_default(),
        ))
    });
    view! { <For each=move || key.get() key=Clone::clone children=page /> }
}

fn page((name, number): (String, u64)) -> impl IntoView {
    let name = StoredValue::new(name);
    let view = url_parameter("view");
    let query =
        Query::new(move || OneEvent::build(Numbered { name: name.get_value(), number: Long(number) }));
    let body = move || match view.get() {
        Some(_) => view! { <Events name=name.get_value() up_to=Long(number) /> }.into_any(),
        None => when_loaded(query, move |OneEvent { event }| decision(name.get_value(), event)),
    };
    view! {
        <PageHeader title=format!("Event {number} of {}", name.get_value()) about=Signal::derive(move || Some(event_summary(&query.data.get()?.event.body)))>
            <Tabs parameter="view" choices=VIEWS />
        </PageHeader>
        {body}
    }
}

fn decision(
    agent: String,
    WholeEvent { kind, received_at, body, check, trace_id, decision }: WholeEvent,
) -> impl IntoView {
    let is_quiet = decision.findings.is_empty();
    view! {
        <dl class="card facts">
            {fact("Agent", view! { <a href=agent_path(&agent)>{agent.clone()}</a> })}
            {body["conversation"].as_str().map(|name| fact("Conversation", conversation_link(&agent, name.to_owned())))}
            {fact("Kind", title(&enum_name(&kind)))}
            {fact("Received", ago(&received_at))}
            {fact("Policies asked", decision.evaluated)}
            {trace_id.map(|id| fact("OpenTelemetry trace", copyable(id)))}
            {check.map(|check| fact("Verdict", (badge(&check.verdict), " ", check.reason)))}
        </dl>
        {is_quiet.then(|| view! { <div class="card"><Empty title="No policy matched">"A policy’s own log shows why it did not."</Empty></div> })}
        {decision.findings.into_iter().map(finding_card).collect_view()}
        <Card title="As it is stored"><pre class="code inside" tabindex="0">{format!("{body:#}")}</pre></Card>
    }
}

fn finding_card(Traced { finding, policy_version, shadow, trace }: Traced) -> impl IntoView {
    view! {
        <section class="card">
            <header>
                <div class="title">
                    <h2><a href=policy_path(&finding.policy_id)>{finding.policy_name}</a></h2>
                    <small>{format!("Version {policy_version}")}</small>
                    {shadow.then(|| badge(&"shadow"))}
                </div>
                <div>{finding.actions.into_iter().map(action).collect_view()}</div>
            </header>
            {trace.map_or_else(|| view! { <p class="footnote">{badge(&finding.result)} " Its trace has not been kept."</p> }.into_any(), |trace| explanation(&trace, &[]))}
        </section>
    }
}
