//! A supervisor's page.

mod channel_dialog;
pub mod channels;
pub mod edit;
mod settings;

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::{
    alerts::OpenAlerts,
    fleet::counts,
    keyed_by_parameter,
    overview::{
        Agents,
        spending::{self, SpendingCard},
        tiles,
    },
    tasks::OpenTasks,
};
use crate::{
    api::{
        fleet::{PauseSupervisor, ResumeSupervisor},
        supervisors::{self, Evaluate, Leaf, OneSupervisor},
        types::{ById, Id, Role, ScopeFilter, SupervisorStatus},
    },
    format::{duration, percent},
    paths::team_path,
    query::{Query, mutate},
    store::Store,
    ui::{
        Button, ButtonVariant, Callout, Card, Empty, PageHeader, ago, badge, copyable,
        editing::{Dialogs, operator_button},
        fact, supervisor_link, when_loaded,
    },
};

#[component]
pub fn Supervisor() -> impl IntoView {
    keyed_by_parameter("id", page)
}

fn page(id: String) -> impl IntoView {
    let store = Store::get();
    let id = StoredValue::new(Id(id));
    let dialogs = Dialogs::<supervisors::Supervisor>::default();
    let this = move || ById { id: id.get_value() };
    let query = Query::new(move || OneSupervisor::build(this())).polled();
    let supervisor = move || query.data.get().map(|data| data.supervisor);
    let status = Memo::new(move |_| supervisor().map(|each| each.node.status));
    let exists = Memo::new(move |_| supervisor().is_some());
    let buttons = move |status| {
        let disabled_reason = store
            .missing_role(Role::Operator)
            .or((status == SupervisorStatus::Terminated).then(|| "It has been stopped for good.".to_owned()));
        let is_active = status == SupervisorStatus::Active;
        let toggle = move || match is_active {
            true => mutate(
                store,
                PauseSupervisor::build(this()),
                "Its automation is paused. Its agents keep running.".to_owned(),
            ),
            false => mutate(store, ResumeSupervisor::build(this()), "Resumed.".to_owned()),
        };
        view! {
            <Button disabled_reason=disabled_reason.clone() on_press=move || mutate(store, Evaluate::build(this()), "Evaluated.".to_owned())>"Evaluate now"</Button>
            <Button disabled_reason=disabled_reason.clone() on_press=toggle>{if is_active { "Pause" } else { "Resume" }}</Button>
            {operator_button("Move", dialogs.open_handler(|known, on_close| view! { <edit::Move node=known.node on_close /> }.into_any()))}
            {operator_button("Settings", dialogs.open_handler(edit::settings))}
            <Button disabled_reason=store.missing_role(Role::Admin) on_press=dialogs.open_handler(edit::masking)>"Masking"</Button>
            <Button disabled_reason=store.missing_role(Role::Admin) on_press=dialogs.open_handler(edit::capture)>"Capture"</Button>
            <Button disabled_reason on_press=dialogs.open_handler(edit::stop)>"Stop"</Button>
            {operator_button("Delete", dialogs.open_handler(edit::delete))}
        }
    };
    let within = move || ScopeFilter { supervisor_id: Some(id.get_value()), ..ScopeFilter::default() };
    let new_team = move || {
        let on_press = dialogs.open_handler(|known, close| super::team::edit::create(known.node.id, close));
        view! { <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press>"New team"</Button> }
    };
    let lists = move || {
        view! {
            <div class="columns">
                <div class="stack">
                    <Agents within=within() />
                    <Card title="Settings in force">{when_loaded(query, |data| settings::in_force(data.supervisor))}</Card>
                    <channels::Channels supervisor_id=id.get_value() />
                    <OpenTasks within=within() />
                </div>
                <div class="stack">
                    <OpenAlerts within=within() />
                    <Card title="Teams" tools=new_team>{when_loaded(query, |data| teams(data.teams.nodes))}</Card>
                    <SpendingCard spent=spending::query_for(Some(id.get_value())) />
                </div>
            </div>
        }
    };
    view! {
        <PageHeader
            title=Signal::derive(move || supervisor().map(|each| each.node.name).unwrap_or_default())
            parent=("/fleet", "Fleet")
            title_suffix=move || move || status.get().as_ref().map(badge)
            about=Signal::derive(move || supervisor()?.description)
        >
            {move || status.get().map(buttons)}
        </PageHeader>
        {when_loaded(query, |data| summary(data.supervisor))}
        {move || exists.get().then(lists)}
        {dialogs.show(supervisor)}
    }
}

fn summary(supervisor: supervisors::Supervisor) -> impl IntoView {
    let pulse = supervisor.health_metrics;

    let cover = if supervisor.node.parent_id.is_some() {
        "Its parent watches its agents."
    } else {
        "Nothing watches its agents."
    };
    let state = match supervisor.node.status {
        SupervisorStatus::Failed => {
            Some(format!("Its evaluation has stalled, and it will be restarted. {cover}"))
        }
        SupervisorStatus::Terminated => Some(format!(
            "It has been stopped for good, and only its guards and policies over runs act. {cover}"
        )),
        _ => supervisor.last_error.map(|error| format!("Its last evaluation failed: {error}")),
    };
    view! {
        {state.map(|words| view! { <Callout tone="bad">{words}</Callout> })}
        {tiles(supervisor.node.subtree_health, None)}
        <dl class="card facts">
            {supervisor.parent.map(|parent| fact("Parent", supervisor_link(parent)))}
            {fact("Last heartbeat", supervisor.last_heartbeat.as_ref().map_or_else(|| "not yet".into_any(), ago))}
            {fact("Lag", duration(pulse.lag_ms.into()))}
            {fact("Error rate", percent(pulse.error_rate))}
            {fact("Restarts", pulse.restarts)}
            {fact("Id", copyable(supervisor.node.id.0))}
        </dl>
    }
}

fn teams(teams: Vec<Leaf>) -> AnyView {
    if teams.is_empty() {
        return view! { <Empty title="No teams">"A team’s agents share alerts, and can be paused or restarted together."</Empty> }
            .into_any();
    }
    let row = |team: Leaf| {
        view! {
            <li><div><a class="name" href=team_path(&team.id)>{team.name}</a>{counts(&team.health)}</div>{badge(&team.health.status)}</li>
        }
    };
    view! { <ul class="rows">{teams.into_iter().map(row).collect_view()}</ul> }.into_any()
}
