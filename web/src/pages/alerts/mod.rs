//! The list of alert groups, and the card of open alerts that other pages embed.

mod detail;
mod silences;

use cynic::{MutationBuilder, QueryBuilder};
pub use detail::Alert;
use leptos::prelude::*;

use crate::{
    api::{
        alerts::{Acknowledge, AlertGroup, GroupList, GroupListing, Resolve},
        types::{ById, Role, ScopeFilter},
    },
    format::count,
    paths::alert_path,
    query::{Query, mutate},
    store::Store,
    ui::{
        Button, ButtonVariant, Card, Empty, PageHeader, Pager, Tabs, ago, badge, export_link, oldest_first,
        url_parameter, when_loaded,
    },
};

const FILTERS: &[(&str, &str)] = &[("", "Open"), ("escalated", "Escalated"), ("resolved", "Resolved")];

const ORDERS: &[(&str, &str)] = &[("", "Newest"), ("time", "Oldest"), ("worst", "Worst")];

fn listing(ScopeFilter { supervisor_id, team_id, agent_id }: ScopeFilter, first: i32) -> GroupListing {
    GroupListing {
        supervisor_id,
        team_id,
        agent_id,
        resolved: Some(false),
        escalated: None,
        oldest_first: None,
        worst_first: Some(true),
        first,
        after: None,
    }
}

#[component]
pub fn Alerts() -> impl IntoView {
    let show = url_parameter("show");
    let after = url_parameter("after");
    let sort = url_parameter("sort");
    let oldest_first = oldest_first();
    let wanted = move || {
        let is = |filter| show.get().as_deref() == Some(filter);
        let resolved = Some(is("resolved"));
        let escalated = is("escalated").then_some(true);
        GroupListing {
            resolved,
            escalated,
            oldest_first: oldest_first.get(),
            worst_first: (sort.get().as_deref() == Some("worst")).then_some(true),
            after: after.get(),
            ..listing(ScopeFilter::default(), 25)
        }
    };
    let query = Query::new(move || GroupList::build(wanted()));
    let export = move || {
        let GroupListing { resolved, escalated, oldest_first, .. } = wanted();
        serde_json::json!({"resolved": resolved, "escalated": escalated, "oldest_first": oldest_first})
    };
    let list = when_loaded(query, move |GroupList { alert_groups }| {
        if alert_groups.nodes.is_empty() && show.get().is_some() {
            return view! { <Empty title="None of this kind">"Choose Open to see what is going on."</Empty> }
                .into_any();
        }
        view! { {rows(alert_groups.nodes)} <Pager page=alert_groups.page_info /> }.into_any()
    });
    view! {
        <PageHeader title="Alerts" about="Grouped by cause, and by agent or team. What nobody acknowledges goes up a level.">
            <Tabs parameter="show" choices=FILTERS />
            <Tabs parameter="sort" choices=ORDERS />
            {export_link("alerts", export)}
        </PageHeader>
        <div class="columns">
            <div class="card">{list}</div>
            <silences::Silences />
        </div>
    }
}

#[component]
pub fn OpenAlerts(within: ScopeFilter) -> impl IntoView {
    let query = Query::new(move || GroupList::build(listing(within.clone(), 6)));
    view! {
        <Card title="Open alerts" tools=|| view! { <a href="/alerts">"See all"</a> }>
            {when_loaded(query, |list| rows(list.alert_groups.nodes))}
        </Card>
    }
}

fn rows(groups: Vec<AlertGroup>) -> AnyView {
    if groups.is_empty() {
        return view! { <Empty title="No open alerts">"Agents, policies and monitoring raise them."</Empty> }
            .into_any();
    }
    view! { <ul class="rows groups">{groups.into_iter().map(row).collect_view()}</ul> }.into_any()
}

fn badges(group: &AlertGroup) -> Vec<AnyView> {
    let is_open = group.resolved_at.is_none();
    let states = [
        ("resolved", !is_open),
        ("acknowledged", is_open && group.acknowledged_by.is_some()),
        ("escalated", is_open && group.escalation.is_some()),
        ("silenced", is_open && group.silenced_until.is_some()),
        ("flapping", group.flapping),
    ];
    [badge(&group.severity)]
        .into_iter()
        .chain(states.iter().filter(|(_, holds)| *holds).map(|(state, _)| badge(state)))
        .collect()
}

/// The Acknowledge and Resolve buttons, or `None` once the group is resolved.
fn buttons(group: &AlertGroup, variant: ButtonVariant) -> Option<AnyView> {
    let store = Store::get();
    let id = StoredValue::new(group.id.clone());
    let name = StoredValue::new(group.name.clone());
    let acknowledge = move || {
        mutate(
            store,
            Acknowledge::build(ById { id: id.get_value() }),
            format!("You are on {}. It will not be escalated.", name.get_value()),
        )
    };
    let resolve = move || {
        mutate(store, Resolve::build(ById { id: id.get_value() }), format!("Resolved {}.", name.get_value()))
    };
    let taken = group.acknowledged_by.as_ref().map(|who| format!("{who} is on it."));
    group.resolved_at.is_none().then(|| {
        view! {
            <Button variant disabled_reason=store.missing_role(Role::Operator).or(taken) on_press=acknowledge>"Acknowledge"</Button>
            <Button variant disabled_reason=store.missing_role(Role::Operator) on_press=resolve>"Resolve"</Button>
        }
        .into_any()
    })
}

fn row(group: AlertGroup) -> impl IntoView {
    let badges = badges(&group);
    let buttons = buttons(&group, ButtonVariant::Quiet);
    let repeats = (group.alert_count.0 > 1).then(|| format!("{} times, latest ", count(group.alert_count.0)));
    view! {
        <li>
            <div>
                <div class="title"><a class="name" href=alert_path(&group.id)>{group.name}</a>{badges}</div>
                <a class="plain" href=alert_path(&group.id)>{group.correlation_summary}</a>
                <small>{repeats} {ago(&group.last_alert_at)} {group.supervisor.map(|supervisor| format!(" · {}", supervisor.name))}</small>
            </div>
            <div class="actions">{buttons}</div>
        </li>
    }
}
