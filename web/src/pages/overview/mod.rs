mod agents;
mod supervisors;

use leptos::prelude::*;

pub use agents::Agents;

use super::{alerts::OpenAlerts, interventions::RecentInterventions};
use crate::{
    api::{
        fleet::{Health, HealthMetrics},
        types::Within,
    },
    format::count,
    query::Query,
    ui::{PageHeader, loaded},
};

#[component]
pub fn Overview() -> impl IntoView {
    view! {
        <PageHeader title="Overview" />
        {loaded(expect_context::<Query<Health>>(), |data| tiles(data.health))}
        <div class="columns">
            <div class="stack">
                <Agents within=Within::default() />
                <RecentInterventions target=None />
            </div>
            <div class="stack">
                <OpenAlerts within=Within::default() />
                <supervisors::SupervisorTree />
            </div>
        </div>
    }
}

pub fn tiles(health: HealthMetrics) -> impl IntoView {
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
            {tile("Interventions", health.interventions_in_flight, "info", "/interventions?show=open", either(health.interventions_in_flight, "Under way", "None under way"))}
        </div>
    }
}
