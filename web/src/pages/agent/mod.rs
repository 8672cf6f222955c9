mod charts;
mod edit;
mod event;
mod events;
mod timeline;
mod vitals;

use cynic::QueryBuilder;
pub use event::Event;
use leptos::prelude::*;

use super::{
    alerts::OpenAlerts,
    for_parameter,
    interventions::{Ask, RecentInterventions},
    tasks::OpenTasks,
};
use crate::{
    api::{
        fleet::{self, ByName, Instance, OneAgent},
        types::{AgentStatus, Id, InterventionType, SupervisorStatus, Within},
    },
    format::{count, metric},
    query::Query,
    ui::{
        Callout, Card, Empty, PageHeader, ago, badge,
        editing::{Dialogs, chips, for_operators},
        fact, loaded, supervisor_link, team_link,
    },
};

#[component]
pub fn Agent() -> impl IntoView {
    for_parameter("name", page)
}

fn page(name: String) -> impl IntoView {
    let (name, dialogs) = (StoredValue::new(name), Dialogs::default());
    let query = Query::new(move || OneAgent::build(ByName { name: name.get_value() })).polled();
    // Readings change at every poll. What must hold still watches only its own part.
    let id = Memo::new(move |_| query.data.read().as_ref().map(|data| data.agent.id.clone()));
    let status = Memo::new(move |_| query.data.read().as_ref().map(|data| data.agent.row.status));
    let about =
        Signal::derive(move || query.data.read().as_ref().and_then(|data| data.agent.description.clone()));
    let lists = move |id: Id| {
        let within = Within { agent_id: Some(id.clone()), ..Within::default() };
        view! {
            <timeline::Timeline agent_id=id.clone() query />
            <div class="columns">
                <div class="stack">
                    <RecentInterventions target=Some(id) />
                    <OpenTasks within=within.clone() />
                    <events::Events name=name.get_value() />
                </div>
                <div class="stack">
                    <vitals::Vitals query />
                    <OpenAlerts within />
                    <Card title="Instances">{loaded(query, |data| instances(data.agent.instances))}</Card>
                </div>
            </div>
        }
    };
    view! {
        <PageHeader title=name.get_value() parent=("/", "Overview") beside=move || move || status.get().as_ref().map(badge) about>
            <Ask target=name.get_value() name=name.get_value() offered=Signal::derive(move || status.get().map(offered).unwrap_or_default()) />
            <Show when=move || id.read().is_some()>{for_operators("Edit", dialogs.opens(edit::change))}</Show>
        </PageHeader>
        {dialogs.show(move || Some(query.data.get()?.agent))}
        {loaded(query, |OneAgent { agent, events, .. }| (summary(agent), charts::charts(&events.nodes)))}
        {move || id.get().map(lists)}
    }
}

fn offered(status: AgentStatus) -> Vec<(InterventionType, Option<&'static str>)> {
    use InterventionType::{
        AgentPause, AgentQuarantine, AgentRelease, AgentRestart, AgentResume, AgentSteer, AgentTerminate,
    };
    let pause = if status == AgentStatus::Paused { AgentResume } else { AgentPause };
    let quarantine = if status == AgentStatus::Quarantined { AgentRelease } else { AgentQuarantine };
    let pointless =
        |kind| (status == AgentStatus::Terminated && kind != AgentRestart).then_some("It is terminated.");
    [AgentSteer, pause, quarantine, AgentRestart, AgentTerminate].map(|kind| (kind, pointless(kind))).into()
}

fn summary(agent: fleet::Agent) -> impl IntoView {
    let labels: Vec<String> = agent.labels.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let streak = agent.consecutive_anomalous_readings.0;
    let score = metric("anomaly_score", agent.row.anomaly_score)
        + &if streak > 0 { format!(" ({streak} high in a row)") } else { String::new() };
    let (input, output) = (agent.input_tokens.0, agent.output_tokens.0);
    let idle_supervisor = agent.row.supervisor.clone().filter(|supervisor| {
        matches!(supervisor.status, SupervisorStatus::Paused | SupervisorStatus::Terminated)
    });
    view! {
        {idle_supervisor.map(|supervisor| view! {
            <Callout tone="warn">
                {format!("The automation of its supervisor, {}, is off: of the policies assigned there, only guards and those over runs act. This agent keeps running, and policies assigned further up still act.", supervisor.name)}
            </Callout>
        })}
        <dl class="card facts">
            {fact("Supervisor", agent.row.supervisor.map(supervisor_link))}
            {agent.row.team.map(|team| fact("Team", team_link(team)))}
            {fact("Last seen", agent.row.last_seen_at.as_ref().map_or_else(|| "never".into_any(), ago))}
            {fact("Events", count(agent.event_count.0))}
            {fact("Anomaly score", score)}
            {(input > 0 || output > 0).then(|| fact("Tokens", format!("{} in, {} out", count(input), count(output))))}
            {(!labels.is_empty()).then(|| fact("Labels", chips(labels)))}
            {(!agent.capabilities.is_empty()).then(|| fact("Capabilities", chips(agent.capabilities)))}
            {fact("Cost tier", crate::format::title(&crate::format::word(&agent.cost_tier)))}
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
