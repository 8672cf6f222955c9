//! A team's page.

pub mod edit;

use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{
    alerts::OpenAlerts,
    interventions::{InterventionButtons, RecentInterventions},
    keyed_by_parameter,
    overview::Agents,
    tasks::OpenTasks,
};
use crate::{
    api::{
        teams::{self, Coherence, Membership, OneTeam},
        types::{ById, Id, InterventionType::*, ScopeFilter},
    },
    format::{enum_name, pluralize, title},
    query::Query,
    ui::{
        Card, PageHeader, agent_link, ago, badge,
        editing::{Dialogs, operator_button},
        fact, meter, supervisor_link, when_loaded,
    },
};

#[component]
pub fn Team() -> impl IntoView {
    keyed_by_parameter("id", page)
}

fn page(id: String) -> impl IntoView {
    let id = StoredValue::new(Id(id));
    let dialogs = Dialogs::default();
    // Polled, because the change feed does not report changes in coherence.
    let query = Query::new(move || OneTeam::build(ById { id: id.get_value() })).polled();
    let team = move || query.data.get().map(|data| data.team);
    let name = Memo::new(move |_| team().map(|team| team.name).unwrap_or_default());
    let exists = Memo::new(move |_| team().is_some());
    let offered = move || {
        let kinds = [TeamPause, TeamResume, TeamQuarantine, TeamRelease, TeamRestart, TeamTerminate];
        if exists.get() { kinds.map(|kind| (kind, None)).into() } else { Vec::new() }
    };
    let within = move || ScopeFilter { team_id: Some(id.get_value()), ..ScopeFilter::default() };
    let lists = move || {
        view! {
            <div class="columns">
                <div class="stack"><Agents within=within() /><RecentInterventions target=Some(id.get_value()) /><OpenTasks within=within() /></div>
                <div class="stack">
                    <Card title="Coherence">{when_loaded(query, |data| coherence(data.team.coherence))}</Card>
                    <OpenAlerts within=within() />
                    <Card title="Joined and left">
                        {when_loaded(query, |data| view! { <ul class="rows">{data.memberships.nodes.into_iter().map(membership).collect_view()}</ul> })}
                    </Card>
                </div>
            </div>
        }
    };
    view! {
        <PageHeader title=name parent=("/fleet", "Fleet") title_suffix=move || move || team().map(|team| badge(&team.health.status)) about=Signal::derive(move || team()?.description)>
            <InterventionButtons target=id.get_value().0 name offered=Signal::derive(offered) />
        </PageHeader>
        {when_loaded(query, |data| summary(data.team))}
        <Show when=move || exists.get()>
            <div class="actions">
                {operator_button("Add a member", dialogs.open_handler(edit::add_member))}
                {operator_button("Remove a member", dialogs.open_handler(edit::remove_member))}
                {operator_button("Edit", dialogs.open_handler(edit::change))}
                {operator_button("Delete", dialogs.open_handler(edit::delete))}
            </div>
        </Show>
        {move || exists.get().then(lists)}
        {dialogs.show(team)}
    }
}

fn summary(team: teams::Team) -> impl IntoView {
    let health = team.health;
    view! {
        <dl class="card facts">
            {team.supervisor.map(|supervisor| fact("Supervisor", supervisor_link(supervisor)))}
            {fact("Running", format!("{} of {}", health.running_agents, pluralize(health.agents, "agent")))}
            {fact("In trouble", health.troubled_agents)}
            {team.objective.map(|objective| fact("Objective", objective))}
        </dl>
    }
}

fn coherence(coherence: Coherence) -> impl IntoView {
    let part = |label: &str, value: f64, note: &str| {
        meter(label, value, if value < 0.6 { "warn" } else { "good" }, note.to_owned())
    };
    let duplicates: Vec<_> = coherence
        .duplicates
        .iter()
        .map(|each| format!("{} by {}", each.work, each.agents.join(", ")))
        .collect();
    view! {
        <ul class="rows">
            {part("Overall", coherence.score, "")}
            {part("Load balance", coherence.load_balance, "")}
            {part("Work done only once", 1.0 - coherence.duplicated_work, &duplicates.join("; "))}
            {coherence.alignment.map(|alignment| part("Alignment", alignment, ""))}
        </ul>
    }
}

fn membership(membership: Membership) -> impl IntoView {
    view! {
        <li>
            <div>
                {membership.agent.map(agent_link)}
                <small>"Joined " {ago(&membership.joined_at)} {membership.left_at.map(|at| (", left ", ago(&at)))}</small>
            </div>
            <span class="chip">{title(&enum_name(&membership.role))}</span>
        </li>
    }
}
