mod channels;
mod new_channel;

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::{
    alerts::OpenAlerts,
    fleet::counts,
    for_parameter,
    overview::{Agents, tiles},
    tasks::OpenTasks,
};
use crate::{
    api::{
        self,
        fleet::{PauseSupervisor, ResumeSupervisor},
        supervisors::{self, Destination, Evaluate, Leaf, MoveSupervisor, Node, OneSupervisor},
        types::{ById, Id, Role, SupervisorStatus, Within},
    },
    format::{span, team_path},
    query::{Query, Submission, act},
    store::Store,
    ui::{
        Button, Callout, Card, Dialog, Empty, Field, PageHeader, SupervisorSelect, ago, badge, chosen, fact,
        loaded, supervisor_link,
    },
};

#[component]
pub fn Supervisor() -> impl IntoView {
    for_parameter("id", page)
}

fn page(id: String) -> impl IntoView {
    let (store, id, moving) = (Store::get(), StoredValue::new(Id(id)), RwSignal::new(None));
    let this = move || ById { id: id.get_value() };
    let query = Query::new(move || OneSupervisor::build(this())).polled();
    let supervisor = move || query.data.get().map(|data| data.supervisor);
    let status = Memo::new(move |_| supervisor().map(|each| each.node.status));
    let exists = Memo::new(move |_| supervisor().is_some());
    let buttons = move |status| {
        let unavailable = store
            .lacks(Role::Operator)
            .or((status == SupervisorStatus::Terminated).then(|| "It has been stopped for good.".to_owned()));
        let is_active = status == SupervisorStatus::Active;
        let toggle = move || match is_active {
            true => act(
                store,
                PauseSupervisor::build(this()),
                "Its automation is paused. Its agents keep running.".to_owned(),
            ),
            false => act(store, ResumeSupervisor::build(this()), "Resumed.".to_owned()),
        };
        view! {
            <Button unavailable=unavailable.clone() on_press=move || act(store, Evaluate::build(this()), "Evaluated.".to_owned())>"Evaluate now"</Button>
            <Button unavailable on_press=toggle>{if is_active { "Pause" } else { "Resume" }}</Button>
            <Button unavailable=store.lacks(Role::Operator) on_press=move || moving.set(untrack(supervisor).map(|each| each.node))>"Move"</Button>
        }
    };
    let within = move || Within { supervisor_id: Some(id.get_value()), ..Within::default() };
    let lists = move || {
        view! {
            <div class="columns">
                <div class="stack"><Agents within=within() /><channels::Channels supervisor_id=id.get_value() /><OpenTasks within=within() /></div>
                <div class="stack"><OpenAlerts within=within() /><Card title="Teams">{loaded(query, |data| teams(data.teams.nodes))}</Card></div>
            </div>
        }
    };
    view! {
        <PageHeader
            title=Signal::derive(move || supervisor().map(|each| each.node.name).unwrap_or_default())
            parent=("/fleet", "Fleet")
            beside=move || move || status.get().as_ref().map(badge)
            about=Signal::derive(move || supervisor()?.description)
        >
            {move || status.get().map(buttons)}
        </PageHeader>
        {loaded(query, |data| summary(data.supervisor))}
        {move || exists.get().then(lists)}
        {move || moving.get().map(|node| view! { <Move node on_close=move || moving.set(None) /> })}
    }
}

fn summary(supervisor: supervisors::Supervisor) -> impl IntoView {
    let (pulse, config) = (supervisor.health_metrics, supervisor.effective_config);
    let cover = if supervisor.node.parent_id.is_some() {
        "Its parent watches its agents."
    } else {
        "Nothing watches its agents."
    };
    let state = match supervisor.node.status {
        SupervisorStatus::Failed => {
            Some(format!("Its evaluation has stalled, and it will be restarted. {cover}"))
        }
        SupervisorStatus::Terminated => {
            Some(format!("It has been stopped for good, and its policies do not act. {cover}"))
        }
        _ => supervisor.last_error.map(|error| format!("Its last evaluation failed: {error}")),
    };
    view! {
        {state.map(|words| view! { <Callout tone="bad">{words}</Callout> })}
        {tiles(supervisor.node.subtree_health)}
        <dl class="card facts">
            {supervisor.parent.map(|parent| fact("Parent", supervisor_link(parent)))}
            {fact("Last heartbeat", supervisor.last_heartbeat.as_ref().map_or_else(|| "not yet".into_any(), ago))}
            {fact("Lag", format!("{} ms", pulse.lag_ms))}
            {fact("Error rate", format!("{:.0}%", pulse.error_rate * 100.0))}
            {fact("Restarts", pulse.restarts)}
            {fact("Evaluates every", format!("{}s", config.policy_evaluation_interval_seconds))}
            {fact("Expects heartbeats every", format!("{}s", config.heartbeat_interval_seconds))}
            {fact("Escalates after", span(config.escalation_timeout_seconds.into()))}
        </dl>
    }
}

fn teams(teams: Vec<Leaf>) -> AnyView {
    if teams.is_empty() {
        return view! { <Empty title="No teams">"Declare them in a fleet file, or through the API."</Empty> }
            .into_any();
    }
    let row = |team: Leaf| {
        view! {
            <li><div><a class="name" href=team_path(&team.id)>{team.name}</a>{counts(&team.health)}</div>{badge(&team.health.status)}</li>
        }
    };
    view! { <ul class="rows">{teams.into_iter().map(row).collect_view()}</ul> }.into_any()
}

#[component]
pub fn Move(node: Node, #[prop(into)] on_close: Callback<()>) -> impl IntoView {
    let (store, submission, parent) = (Store::get(), Submission::default(), RwSignal::new(String::new()));
    let send = move || {
        let request = MoveSupervisor::build(Destination { id: node.id.clone(), parent_id: chosen(parent) });
        submission.send(store, api::run(store, request), move |_| on_close.run(()));
    };
    view! {
        <Dialog title=format!("Move {}", node.name) confirm="Move".to_owned() submission on_submit=send on_close>
            <p class="muted">"All that is below it moves too. The policies, budgets and halts above its old place stop applying, and those above its new one start."</p>
            <Field label="New parent"><SupervisorSelect value=parent none="None: make it a root" /></Field>
        </Dialog>
    }
}
