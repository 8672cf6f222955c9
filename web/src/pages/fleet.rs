//! The hierarchy, drawn as a live tree.

use std::collections::HashSet;

use cynic::QueryBuilder;
use leptos::prelude::*;

use super::supervisor::Move;
use crate::{
    api::{
        fleet::{HealthMetrics, HealthStatus},
        supervisors::{Leaf, Node, Tree},
        types::{Id, Role, SupervisorStatus},
    },
    format::{several, supervisor_path, team_path},
    query::Query,
    store::Store,
    ui::{Button, Empty, Look, PageHeader, badge, loaded},
};

const ZOOM_STEP: i32 = 20;
const LEAST_ZOOM: i32 = 40;
const MOST_ZOOM: i32 = 160;

/// What the user has done to the view. It outlasts each redrawing.
#[derive(Clone, Copy, Default)]
struct Handling {
    collapsed: RwSignal<HashSet<Id>>,
    moving: RwSignal<Option<Node>>,
}

#[component]
pub fn Fleet() -> impl IntoView {
    let (handling, zoom) = (Handling::default(), RwSignal::new(100));
    let change_zoom =
        move |by: i32| move || zoom.update(|percent| *percent = (*percent + by).clamp(LEAST_ZOOM, MOST_ZOOM));
    let tree = loaded(Query::new(|| Tree::build(())), move |tree| {
        let nodes = &tree.supervisors.nodes;
        if nodes.is_empty() {
            return view! { <Empty title="No supervisors yet">"One named default is made when the first agent reports."</Empty> }.into_any();
        }
        let is_top = |node: &&Node| nodes.iter().all(|other| Some(&other.id) != node.parent_id.as_ref());
        let is_cut = tree.supervisors.page_info.has_next_page || tree.teams.page_info.has_next_page;
        view! {
            <ul class="org" style:zoom=move || format!("{}%", zoom.get())>
                {nodes.iter().filter(is_top).map(|node| branch(node, &tree, handling)).collect_view()}
            </ul>
            {is_cut.then(|| view! { <p class="footnote">"Only the first 500 supervisors and teams are shown."</p> })}
        }
        .into_any()
    });
    view! {
        <PageHeader title="Fleet" about="Each supervisor’s health and counts take in everything below it.">
            <Button on_press=change_zoom(-ZOOM_STEP)>"Zoom out"</Button>
            <Button on_press=move || zoom.set(100)>{move || format!("{}%", zoom.get())}</Button>
            <Button on_press=change_zoom(ZOOM_STEP)>"Zoom in"</Button>
        </PageHeader>
        <div class="card canvas" tabindex="0" role="region" aria-label="Hierarchy">{tree}</div>
        {move || handling.moving.get().map(|node| view! { <Move node on_close=move || handling.moving.set(None) /> })}
    }
}

fn branch(node: &Node, tree: &Tree, Handling { collapsed, moving }: Handling) -> AnyView {
    let teams = tree.teams.nodes.iter().filter(|team| team.supervisor_id == node.id).map(leaf);
    let children = tree.supervisors.nodes.iter().filter(|child| child.parent_id.as_ref() == Some(&node.id));
    let below: Vec<_> =
        teams.chain(children.map(|child| branch(child, tree, Handling { collapsed, moving }))).collect();
    let (kept, hidden) = (StoredValue::new(node.clone()), below.len());
    let is_collapsed = move || collapsed.read().contains(&kept.read_value().id);
    let toggle = move |_| {
        let id = kept.get_value().id;
        collapsed.update(|all| {
            if !all.remove(&id) {
                all.insert(id);
            }
        });
    };
    let fold = (hidden > 0).then(|| view! {
        <button class="fold" type="button" aria-label=format!("Show what is below {}", node.name) aria-expanded=move || (!is_collapsed()).to_string() on:click=toggle>
            {move || if is_collapsed() { hidden.to_string() } else { "−".to_owned() }}
        </button>
    });
    view! {
        <li>
            <div class=format!("node {}", tone(node.subtree_health.status))>
                <div class="title">
                    <a class="name" href=supervisor_path(&node.id)>{node.name.clone()}</a>
                    {(node.status != SupervisorStatus::Active).then(|| badge(&node.status))}
                    <Button look=Look::Quiet unavailable=Store::get().lacks(Role::Operator) on_press=move || moving.set(Some(kept.get_value()))>"Move"</Button>
                </div>
                {counts(&node.subtree_health)}
                {fold}
            </div>
            {(hidden > 0).then(|| view! { <ul hidden=is_collapsed>{below}</ul> })}
        </li>
    }
    .into_any()
}

fn leaf(team: &Leaf) -> AnyView {
    view! {
        <li>
            <div class=format!("node team {}", tone(team.health.status))>
                <div class="title"><a class="name" href=team_path(&team.id)>{team.name.clone()}</a><small>"Team"</small></div>
                {counts(&team.health)}
            </div>
        </li>
    }
    .into_any()
}

fn tone(status: HealthStatus) -> &'static str {
    match status {
        HealthStatus::Healthy => "good",
        HealthStatus::Degraded => "warn",
        HealthStatus::Failing => "bad",
    }
}

pub fn counts(health: &HealthMetrics) -> AnyView {
    let needs = [
        (health.troubled_agents, format!("{} in trouble", health.troubled_agents), "bad"),
        (health.open_alerts, several(health.open_alerts, "alert"), "bad"),
        (health.pending_approvals, several(health.pending_approvals, "approval"), "warn"),
        (health.open_tasks, several(health.open_tasks, "task"), "plain"),
    ];
    let shown = needs.into_iter().filter(|(count, ..)| *count > 0);
    view! {
        <small>{format!("{} of {} running", health.running_agents, several(health.agents, "agent"))}</small>
        <div class="needs">{shown.map(|(_, words, tone)| view! { <span class=format!("badge {tone}")>{words}</span> }).collect_view()}</div>
    }
    .into_any()
}
