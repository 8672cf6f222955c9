use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use crate::{
    api::{
        fleet::{self, AlertGroup, ResolveAlertGroup},
        types::{ById, Role},
    },
    format::{agent_path, count},
    query::{Query, act},
    store::Store,
    ui::{Button, Card, Empty, Look, ago, badge, loaded},
};

#[component]
pub fn OpenAlerts() -> impl IntoView {
    let list = loaded(Query::new(|| fleet::OpenAlerts::build(())), |fleet::OpenAlerts { alert_groups }| {
        if alert_groups.nodes.is_empty() {
            return view! { <Empty title="No open alerts">"Agents and policies raise them."</Empty> }
                .into_any();
        }
        view! {
            <ul class="rows">{alert_groups.nodes.into_iter().map(row).collect_view()}</ul>
            {alert_groups.page_info.has_next_page.then(|| view! { <p class="footnote">"Older alerts appear as these are resolved."</p> })}
        }
        .into_any()
    });
    view! { <Card title="Open alerts" attr:id="alerts">{list}</Card> }
}

fn row(group: AlertGroup) -> impl IntoView {
    let store = Store::get();
    let done = format!("Resolved {}.", group.name);
    let resolve = move || act(store, ResolveAlertGroup::build(ById { id: group.id.clone() }), done.clone());
    let repeats = (group.alert_count.0 > 1).then(|| format!("{} times, last ", count(group.alert_count.0)));
    view! {
        <li>
            <div>
                <div class="title"><span class="name">{group.name}</span>{badge(&group.severity)}</div>
                <a class="plain" href=group.agents.first().map(|agent| agent_path(&agent.name))>{group.correlation_summary}</a>
                <small>{repeats} {ago(&group.last_alert_at)}</small>
            </div>
            <Button look=Look::Quiet unavailable=store.lacks(Role::Operator) on_press=resolve>"Resolve"</Button>
        </li>
    }
}
