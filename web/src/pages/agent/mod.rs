//! An agent's page: its summary, charts, timeline, events and instances.

mod charts;
mod edit;
mod event;
mod events;
mod lifecycle;
mod timeline;
mod vitals;

use cynic::QueryBuilder;
pub use event::Event;
use leptos::prelude::*;

use super::{
    alerts::OpenAlerts,
    budgets::BudgetsOfAgent,
    conversations::RecentConversations,
    interventions::{InterventionButtons, RecentInterventions},
    keyed_by_parameter,
    tasks::OpenTasks,
};
use crate::{
    api::{
        fleet::{self, ByName, Instance, OneAgent},
        types::{AgentStatus, Id, InterventionType, ScopeFilter, SupervisorStatus},
    },
    format::{count, label_pairs, metric},
    query::Query,
    ui::{
        Callout, Card, Empty, PageHeader, ago, badge,
        editing::{Dialogs, chips},
        fact, supervisor_link, team_link, when_loaded,
    },
};

#[component]
pub fn Agent() -> impl IntoView {
    keyed_by_parameter("name", page)
}

fn page(name: String) -> impl IntoView {
    let name = StoredValue::new(name);
    let dialogs = Dialogs::default();
    let query = Query::new(move || OneAgent::build(ByName { name: name.get_value() })).polled();
    // The query's data changes on every poll. These memos keep the views that need only the id or status from being
    // rebuilt.
    let id = Memo::new(move |_| query.data.read().as_ref().map(|data| data.agent.id.clone()));
    let status = Memo::new(move |_| query.data.read().as_ref().map(|data| data.agent.row.status));
    let is_paused = Memo::new(move |_| query.data.read().as_ref().is_some_and(|data| data.agent.is_paused));
    let ending = Memo::new(move |_| query.data.read().as_ref()?.agent.row.ending());
    let in_service = move || status.get().filter(|_| ending.read().is_none());
    let badges = move || {
        let also_paused = in_service() == Some(AgentStatus::Quarantined) && is_paused.get();
        (
            in_service().as_ref().map(badge),
            also_paused.then(|| badge(&AgentStatus::Paused)),
            ending.get().as_ref().map(badge),
        )
    };
    let about =
        Signal::derive(move || query.data.read().as_ref().and_then(|data| data.agent.description.clone()));
    let lists = move |id: Id| {
        let within = ScopeFilter { agent_id: Some(id.clone()), ..ScopeFilter::default() };
        view! {
            <timeline::Timeline agent_id=id.clone() query />
            <div class="columns">
                <div class="stack">
                    <RecentInterventions target=Some(id) />
                    <RecentConversations agent=name.get_value() />
                    <OpenTasks within=within.clone() />
                    <events::Events name=name.get_value() />
                </div>
                <div class="stack">
                    <vitals::Vitals query />
                    <OpenAlerts within />
                    <BudgetsOfAgent name=name.get_value() />
                    <Card title="Instances">{when_loaded(query, |data| instances(data.agent.instances))}</Card>
                </div>
            </div>
        }
    };
    view! {
        <PageHeader title=name.get_value() parent=("/", "Overview") title_suffix=move || badges about>
            <InterventionButtons target=name.get_value() name=name.get_value() offered=Signal::derive(move || in_service().map(|status| offered(status, is_paused.get())).unwrap_or_default()) />
            {move || id.get().map(|id| lifecycle::buttons(id, ending.get(), dialogs))}
        </PageHeader>
        {dialogs.show(move || Some(query.data.get()?.agent))}
        {when_loaded(query, |OneAgent { agent, events, .. }| (summary(agent), charts::charts(&events.nodes)))}
        {move || id.get().map(lists)}
    }
}

fn offered(status: AgentStatus, is_paused: bool) -> Vec<(InterventionType, Option<&'static str>)> {
    use InterventionType::{
        AgentPause, AgentQuarantine, AgentRelease, AgentRestart, AgentResume, AgentSteer, AgentTerminate,
    };
    let pause = if is_paused { AgentResume } else { AgentPause };
    let quarantine = if status == AgentStatus::Quarantined { AgentRelease } else { AgentQuarantine };
    let pointless =
        |kind| (status == AgentStatus::Terminated && kind != AgentRestart).then_some("It is terminated.");
    [AgentSteer, pause, quarantine, AgentRestart, AgentTerminate].map(|kind| (kind, pointless(kind))).into()
}

fn summary(agent: fleet::Agent) -> impl IntoView {
    let labels = label_pairs(&agent.labels);
    let ending = agent.row.ending().zip(agent.row.retired_at.clone());
    let of_agent = |page| format!("/{page}?agent={}", js_sys::encode_uri_component(&agent.row.name));
    let (calls, costs) = (of_agent("calls"), of_agent("costs"));
    let streak = agent.consecutive_anomalous_readings.0;
    let score = metric("anomaly_score", agent.row.anomaly_score)
        + &if streak > 0 { format!(" ({streak} high in a row)") } else { String::new() };
    let input = agent.input_tokens.0;
    let output = agent.output_tokens.0;
    let idle_supervisor = agent.row.supervisor.clone().filter(|supervisor| {
        matches!(supervisor.status, SupervisorStatus::Paused | SupervisorStatus::Terminated)
    });
    view! {
        {ending.map(|(ending, at)| view! { <Callout tone="warn">{format!("This agent is {ending}. It left service ")} {ago(&at)} ", and its calls are denied. Its history stays."</Callout> })}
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
            {fact("Cost tier", crate::format::title(&crate::format::enum_name(&agent.cost_tier)))}
            {fact("See also", view! { <a href=calls>"Its calls"</a> " · " <a href=costs>"Its costs"</a> })}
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
