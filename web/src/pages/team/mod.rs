pub mod edit;

use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{
    alerts::OpenAlerts,
    for_parameter,
    interventions::{Ask, RecentInterventions},
    overview::Agents,
    tasks::OpenTasks,
};
use crate::{
    api::{
        teams::{self, Coherence, Membership, OneTeam},
        types::{ById, Id, InterventionType::*, Within},
    },
    format::{several, title, word},
    query::Query,
    ui::{
        Card, PageHeader, agent_link, ago, badge,
        editing::{Dialogs, for_operators},
        fact, loaded, meter, supervisor_link,
    },
};

#[component]
pub fn Team() -> impl IntoView {
    for_parameter("id", page)
}

fn page(id: String) -> impl IntoView {
    let (id, dialogs) = (StoredValue::new(Id(id)), Dialogs::default());
    // Polled, because coherence changes without being announced.
    let query = Query::new(move || OneTeam::build(ById { id: id.get_value() })).polled();
    let team = move || query.data.get().map(|data| data.team);
    let name = Memo::new(move |_| team().map(|team| team.name).unwrap_or_default());
    let exists = Memo::new(move |_| team().is_some());
    let offered = move || {
        let kinds = [TeamPause, TeamResume, TeamQuarantine, TeamRelease, TeamRestart, TeamTerminate];
        if exists.get() { kinds.map(|kind| (kind, None)).into() } else { Vec::new() }
    };
    let within = move || Within { team_id: Some(id.get_value()), ..Within::default() };
    let lists = move || {
        view! {
            <div class="columns">
                <div class="stack"><Agents within=within() /><RecentInterventions target=Some(id.get_value()) /><OpenTasks within=within() /></div>
                <div class="stack">
                    <Card title="Coherence">{loaded(query, |data| coherence(data.team.coherence))}</Card>
                    <OpenAlerts within=within() />
                    <Card title="Joined and left">
                        {loaded(query, |data| view! { <ul class="rows">{data.memberships.nodes.into_iter().map(membership).collect_view()}</ul> })}
                    </Card>
                </div>
            </div>
        }
    };
    view! {
        <PageHeader title=name parent=("/fleet", "Fleet") beside=move || move || team().map(|team| badge(&team.health.status)) about=Signal::derive(move || team()?.description)>
            <Ask target=id.get_value().0 name offered=Signal::derive(offered) />
        </PageHeader>
        {loaded(query, |data| summary(data.team))}
        <Show when=move || exists.get()>
            <div class="actions">
                {for_operators("Add a member", dialogs.opens(edit::add_member))}
                {for_operators("Remove a member", dialogs.opens(edit::remove_member))}
                {for_operators("Edit", dialogs.opens(edit::change))}
                {for_operators("Delete", dialogs.opens(edit::delete))}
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
            {fact("Running", format!("{} of {}", health.running_agents, several(health.agents, "agent")))}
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
            <span class="chip">{title(&word(&membership.role))}</span>
        </li>
    }
}
