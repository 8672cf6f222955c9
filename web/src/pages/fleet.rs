//! The fleet page, which draws supervisors and teams as a live tree.

use std::collections::{HashMap, HashSet};

use cynic::QueryBuilder;
use futures_util::FutureExt;
use leptos::prelude::*;

use super::supervisor::edit::{self, Move};
use crate::{
    api::{
        self, ApiError, Live,
        fleet::{HealthMetrics, HealthStatus},
        supervisors::{AllLeaves, AllNodes, Leaf, Node},
        types::{Id, Role, SupervisorStatus},
    },
    format::pluralize,
    paths::{supervisor_path, team_path},
    query::Query,
    store::Store,
    ui::{
        Button, ButtonVariant, Empty, PageHeader, badge,
        editing::{Dialogs, operator_button},
        when_loaded,
    },
};

/// A tree with more supervisors and teams than this starts with only its roots expanded.
const MAX_EXPANDED_NODES: usize = 60;
const ZOOM_STEP: i32 = 20;
const MIN_ZOOM: i32 = 40;
const MAX_ZOOM: i32 = 160;

#[derive(Clone, Default, PartialEq)]
struct Tree {
    /// Supervisors by parent id. Those with no parent that the user can see are under `None`.
    children: HashMap<Option<Id>, Vec<Node>>,
    teams: HashMap<Id, Vec<Leaf>>,
    size: usize,
}

impl Tree {
    async fn fetch(store: Store) -> Result<Self, ApiError> {
        let nodes = api::fetch_all_pages(store, AllNodes::build, |AllNodes { supervisors }| {
            (supervisors.nodes, supervisors.page_info)
        })
        .await?;
        let leaves = api::fetch_all_pages(store, AllLeaves::build, |AllLeaves { teams }| {
            (teams.nodes, teams.page_info)
        })
        .await?;
        let known: HashSet<Id> = nodes.iter().map(|node| node.id.clone()).collect();
        let mut tree = Self { size: nodes.len() + leaves.len(), ..Self::default() };
        nodes.into_iter().for_each(|node| {
            tree.children
                .entry(node.parent_id.clone().filter(|id| known.contains(id)))
                .or_default()
                .push(node)
        });
        leaves
            .into_iter()
            .for_each(|team| tree.teams.entry(team.supervisor_id.clone()).or_default().push(team));
        Ok(tree)
    }
}

/// Which nodes the user has expanded or collapsed, and which one is being moved. It is kept outside the tree so that
/// it survives re-rendering.
#[derive(Clone, Copy, Default)]
struct TreeViewState {
    expanded: RwSignal<HashMap<Id, bool>>,
    moving: RwSignal<Option<Node>>,
}

#[component]
pub fn Fleet() -> impl IntoView {
    let view_state = TreeViewState::default();
    let zoom = RwSignal::new(100);
    let dialogs = Dialogs::default();
    let change_zoom =
        move |by: i32| move || zoom.update(|percent| *percent = (*percent + by).clamp(MIN_ZOOM, MAX_ZOOM));
    let query = Query::from_fetcher(|store| {
        store.track(AllNodes::TOPICS);
        Tree::fetch(store).boxed_local()
    });
    let tree = when_loaded(query, move |tree| {
        let Some(roots) = tree.children.get(&None) else {
            return view! { <Empty title="No supervisors yet">"Make one here. One named default is made when the first agent reports."</Empty> }.into_any();
        };
        view! { <ul class="org" style:zoom=move || format!("{}%", zoom.get())>{roots.iter().map(|node| branch(node, true, &tree, view_state)).collect_view()}</ul> }.into_any()
    });
    view! {
        <PageHeader title="Fleet" about="Each supervisor’s health and counts take in everything below it.">
            <Button on_press=change_zoom(-ZOOM_STEP)>"Zoom out"</Button>
            <Button on_press=move || zoom.set(100)>{move || format!("{}%", zoom.get())}</Button>
            <Button on_press=change_zoom(ZOOM_STEP)>"Zoom in"</Button>
            {operator_button("New supervisor", dialogs.open_handler(|(), close| edit::create(close)))}
        </PageHeader>
        <div class="card canvas" tabindex="0" role="region" aria-label="Hierarchy">{tree}</div>
        {move || view_state.moving.get().map(|node| view! { <Move node on_close=move || view_state.moving.set(None) /> })}
        {dialogs.show(|| Some(()))}
    }
}

fn branch(
    node: &Node,
    is_root: bool,
    tree: &Tree,
    view_state @ TreeViewState { expanded, moving }: TreeViewState,
) -> AnyView {
    let teams = tree.teams.get(&node.id).map_or(&[][..], Vec::as_slice);
    let children = tree.children.get(&Some(node.id.clone())).map_or(&[][..], Vec::as_slice);
    let kept = StoredValue::new(node.clone());
    let hidden = teams.len() + children.len();
    let is_open =
        expanded.read().get(&node.id).copied().unwrap_or(is_root || tree.size <= MAX_EXPANDED_NODES);
    let below = (is_open && hidden > 0).then(|| {
        teams
            .iter()
            .map(leaf)
            .chain(children.iter().map(|child| branch(child, false, tree, view_state)))
            .collect_view()
    });
    let toggle = move |_| {
        expanded.write().insert(kept.get_value().id, !is_open);
    };
    let fold = (hidden > 0).then(|| view! {
        <button class="fold" type="button" aria-label=format!("Show what is below {}", node.name) aria-expanded=is_open.to_string() on:click=toggle>
            {if is_open { "−".to_owned() } else { hidden.to_string() }}
        </button>
    });
    view! {
        <li>
            <div class=format!("node {}", tone(node.subtree_health.status))>
                <div class="title">
                    <a class="name" href=supervisor_path(&node.id)>{node.name.clone()}</a>
                    {(node.status != SupervisorStatus::Active).then(|| badge(&node.status))}
                    <Button variant=ButtonVariant::Quiet disabled_reason=Store::get().missing_role(Role::Operator) on_press=move || moving.set(Some(kept.get_value()))>"Move"</Button>
                </div>
                {counts(&node.subtree_health)}
                {fold}
            </div>
            {below.map(|below| view! { <ul>{below}</ul> })}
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
        (health.open_alerts, pluralize(health.open_alerts, "alert"), "bad"),
        (health.pending_approvals, pluralize(health.pending_approvals, "approval"), "warn"),
        (health.open_tasks, pluralize(health.open_tasks, "task"), "plain"),
    ];
    let shown = needs.into_iter().filter(|(count, ..)| *count > 0);
    view! {
        <small>{format!("{} of {} running", health.running_agents, pluralize(health.agents, "agent"))}</small>
        <div class="needs">{shown.map(|(_, words, tone)| view! { <span class=format!("badge {tone}")>{words}</span> }).collect_view()}</div>
    }
    .into_any()
}
