//! The overview page, and the summary tiles that a supervisor's page also uses.

mod agents;
pub mod spending;
mod supervisors;

pub use agents::Agents;
use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{alerts::OpenAlerts, approvals::brief_arguments, interventions::RecentInterventions};
use crate::{
    api::{
        fleet::{Health, HealthMetrics},
        overview::{MostUrgent, Request, Spent},
        types::ScopeFilter,
    },
    format::count,
    paths::approval_path,
    query::Query,
    ui::{Card, PageHeader, time_left, when_loaded},
};

#[component]
pub fn Overview() -> impl IntoView {
    let spent = spending::query_for(None);
    view! {
        <PageHeader title="Overview" />
        {when_loaded(expect_context::<Query<Health>>(), move |data| tiles(data.health, Some(spent)))}
        <div class="columns">
            <div class="stack">
                <UrgentApprovals />
                <RecentInterventions target=None />
                <Agents within=ScopeFilter::default() />
            </div>
            <div class="stack">
                <OpenAlerts within=ScopeFilter::default() />
                <spending::SpendingCard spent />
                <supervisors::SupervisorTree />
            </div>
        </div>
    }
}

/// The most urgent pending approvals. It renders nothing when there are none, since the approvals tile already says
/// so.
#[component]
fn UrgentApprovals() -> impl IntoView {
    let query = Query::new(|| MostUrgent::build(()));
    let row = |Request { id, summary, reason, expires_at, call }| {
        let arguments = call.and_then(|call| brief_arguments(call.args.as_ref(), call.edited_args.as_ref()));
        view! { <li><div><a class="name" href=approval_path(&id)>{summary}</a>{arguments}<small class="clamped">{reason}</small></div><small class="warn">{time_left(&expires_at)}</small></li> }
    };
    move || {
        let waiting =
            query.data.get().map(|data| data.approvals.nodes).filter(|waiting| !waiting.is_empty())?;
        Some(
            view! { <Card title="Needs you" tools=|| view! { <a href="/approvals">"See all"</a> }><ul class="rows">{waiting.into_iter().map(row).collect_view()}</ul></Card> },
        )
    }
}

pub fn tiles(health: HealthMetrics, spent: Option<Query<Spent>>) -> impl IntoView {
    let number = |value: i32| count(value.unsigned_abs().into());
    let tile = |label, value: i32, tone, href, note: String| {
        view! {
            <a class=format!("card tile {}", if value > 0 { tone } else { "" }) href=href>
                <span>{label}</span>
                <strong>{number(value)}</strong>
                <small>{note}</small>
            </a>
        }
    };
    let either = |value: i32, some: &str, none: &str| if value > 0 { some } else { none }.to_owned();
    let troubled = if health.troubled_agents > 0 {
        format!(", {} in trouble", number(health.troubled_agents))
    } else {
        String::new()
    };
    view! {
        <div class="tiles">
            {tile("Waiting for approval", health.pending_approvals, "warn", "/approvals", either(health.pending_approvals, "Open the inbox", "Nothing needs you"))}
            {tile("Open alerts", health.open_alerts, "bad", "/alerts", either(health.open_alerts, "Not yet resolved", "All quiet"))}
            {tile("Agents running", health.running_agents, "", "#agents", format!("of {}{troubled}", number(health.agents)))}
            {tile("Interventions running", health.interventions_in_flight, "info", "/interventions?show=open", either(health.interventions_in_flight, "Under way", "None under way"))}
            {spent.map(spending::tile)}
        </div>
    }
}
