mod actions;
mod charts;
mod events;

use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{for_parameter, interventions::RecentInterventions};
use crate::{
    api::{
        fleet::{self, ByName, Instance, OneAgent},
        types::SupervisorStatus,
    },
    format::{count, metric_of},
    query::Query,
    ui::{Callout, Card, Empty, PageHeader, ago, badge, fact, loaded},
};

#[component]
pub fn Agent() -> impl IntoView {
    for_parameter("name", page)
}

fn page(name: String) -> impl IntoView {
    let name = StoredValue::new(name);
    let query = Query::new(move || OneAgent::build(ByName { name: name.get_value() })).polled();
    // Readings change at every poll. What must hold still watches only its own part.
    let id = Memo::new(move |_| query.data.read().as_ref().map(|data| data.agent.id.clone()));
    let status = Memo::new(move |_| query.data.read().as_ref().map(|data| data.agent.row.status));
    let about =
        Signal::derive(move || query.data.read().as_ref().and_then(|data| data.agent.description.clone()));
    let lists = move |id| {
        view! {
            <div class="columns">
                <div class="stack">
                    <RecentInterventions agent=Some(id) />
                    <events::Events name=name.get_value() />
                </div>
                <Card title="Instances">{loaded(query, |data| instances(data.agent.instances))}</Card>
            </div>
        }
    };
    view! {
        <PageHeader title=name.get_value() parent=("/", "Overview") beside=move || move || status.get().as_ref().map(badge) about>
            <actions::Actions name=name.get_value() status />
        </PageHeader>
        {loaded(query, |OneAgent { agent, events }| (summary(agent), charts::charts(&events.nodes)))}
        {move || id.get().map(lists)}
    }
}

fn summary(agent: fleet::Agent) -> impl IntoView {
    let chips = |items: Vec<String>| {
        items.into_iter().map(|item| view! { <span class="chip">{item}</span> }).collect_view()
    };
    let labels: Vec<String> = agent.labels.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let streak = agent.consecutive_anomalous_readings.0;
    let score = metric_of(&agent.row.metrics, "anomaly_score")
        + &if streak > 0 { format!(" ({streak} high in a row)") } else { String::new() };
    let (input, output) = (agent.input_tokens.0, agent.output_tokens.0);
    let idle_supervisor =
        agent.row.supervisor.clone().filter(|supervisor| supervisor.status != SupervisorStatus::Active);
    view! {
        {idle_supervisor.map(|supervisor| view! {
            <Callout tone="warn">
                {format!("The automation of its supervisor, {}, is off: policies assigned there do not act. This agent keeps running, and policies assigned further up still act.", supervisor.name)}
            </Callout>
        })}
        <dl class="card facts">
            {fact("Supervisor", agent.row.supervisor.map(|supervisor| supervisor.name))}
            {agent.row.team.map(|team| fact("Team", team.name))}
            {fact("Last seen", agent.row.last_seen_at.as_ref().map_or_else(|| "never".into_any(), ago))}
            {fact("Events", count(agent.event_count.0))}
            {fact("Anomaly score", score)}
            {(input > 0 || output > 0).then(|| fact("Tokens", format!("{} in, {} out", count(input), count(output))))}
            {(!labels.is_empty()).then(|| fact("Labels", chips(labels)))}
            {(!agent.capabilities.is_empty()).then(|| fact("Capabilities", chips(agent.capabilities)))}
        </dl>
    }
}

fn instances(instances: Vec<Instance>) -> AnyView {
    if instances.is_empty() {
        return view! { <Empty title="No live instance">"A restart would have nothing to perform it."</Empty> }.into_any();
    }
    let row = |instance: Instance| {
        let (class, takes) = if instance.connected {
            ("connection good", "Takes commands")
        } else {
            ("connection", "Reports only")
        };
        view! {
            <li>
                <div>
                    <code>{instance.name}</code>
                    <small>{instance.pid.map(|pid| format!("Process {}, seen ", pid.0))} {ago(&instance.last_seen_at)}</small>
                </div>
                <span class=class>{takes}</span>
            </li>
        }
    };
    view! { <ul class="rows">{instances.into_iter().map(row).collect_view()}</ul> }.into_any()
}
