//! The list of interventions, and the card of recent ones that other pages embed.

mod ask;
mod detail;

pub use ask::InterventionButtons;
use cynic::QueryBuilder;
pub use detail::Intervention;
use leptos::prelude::*;

use crate::{
    api::{
        interventions::{InterventionList, InterventionRow, Listing, TargetType},
        types::{Id, InterventionStatus},
    },
    format::{enum_name, intervention_verb},
    paths::{intervention_path, policy_path},
    query::Query,
    ui::{
        Callout, Card, Empty, PageHeader, Pager, Table, Tabs, ago, badge, export_link, oldest_first,
        url_parameter, when_loaded,
    },
};

const FILTERS: &[(&str, &str)] = &[
    ("", "All"),
    ("open", "Open"),
    ("completed", "Completed"),
    ("failed", "Failed"),
    ("rejected", "Rejected"),
];

fn statuses(filter: &str) -> Option<Vec<InterventionStatus>> {
    use InterventionStatus::{Approved, Completed, Executing, Failed, Pending, Rejected};
    match filter {
        "open" => Some(vec![Pending, Approved, Executing]),
        "completed" => Some(vec![Completed]),
        "failed" => Some(vec![Failed]),
        "rejected" => Some(vec![Rejected]),
        _ => None,
    }
}

#[component]
pub fn Interventions() -> impl IntoView {
    let show = url_parameter("show");
    let after = url_parameter("after");
    let oldest_first = oldest_first();
    let query = Query::new(move || {
        InterventionList::build(Listing {
            target_id: None,
            status: show.get().as_deref().and_then(statuses),
            oldest_first: oldest_first.get(),
            first: 25,
            after: after.get(),
        })
    });
    let list = when_loaded(query, move |InterventionList { interventions }| {
        if interventions.nodes.is_empty() && show.get().is_some() {
            return view! { <Empty title="None of this kind">"Choose All to see the others."</Empty> }
                .into_any();
        }
        view! { {table(interventions.nodes, Some("-time"))} <Pager page=interventions.page_info /> }
            .into_any()
    });
    let export = move || {
        let status = show
            .get()
            .as_deref()
            .and_then(statuses)
            .map(|wanted| Vec::from_iter(wanted.iter().map(enum_name)).join(","));
        serde_json::json!({"status": status, "oldest_first": oldest_first.get()})
    };
    view! {
        <PageHeader title="Interventions" about="What has been done to agents, teams, tasks and policies, by a policy or by hand.">
            <Tabs parameter="show" choices=FILTERS />
            {export_link("interventions", export)}
        </PageHeader>
        <div class="card">{list}</div>
    }
}

/// The latest five interventions on `target`, or on any target if it is `None`.
#[component]
pub fn RecentInterventions(target: Option<Id>) -> impl IntoView {
    let query = Query::new(move || {
        InterventionList::build(Listing {
            target_id: target.clone(),
            status: None,
            oldest_first: None,
            first: 5,
            after: None,
        })
    });
    view! {
        <Card title="Recent interventions" tools=|| view! { <a href="/interventions">"See all"</a> }>
            {when_loaded(query, |list| table(list.interventions.nodes, None))}
        </Card>
    }
}

fn table(rows: Vec<InterventionRow>, sorted_by: Option<&'static str>) -> AnyView {
    if rows.is_empty() {
        return view! { <Empty title="No interventions yet">"A policy starts one, or you can from an agent’s, team’s or task’s page."</Empty> }.into_any();
    }
    let row = |row: InterventionRow| {
        view! {
            <tr>
                <td>
                    <a class="name" href=intervention_path(&row.id)>{headline(&row)}</a>
                    <small>{row.error_message.clone().unwrap_or_else(|| row.reason.clone())}</small>
                </td>
                <td>{badge(&row.status)}</td>
                <td>{requester(&row)}</td>
                <td class="number muted">{ago(&row.created_at)}</td>
            </tr>
        }
    };
    view! { <Table headings=&["Action", "Status", "Asked by", "When#^time"] sorted_by>{rows.into_iter().map(row).collect_view()}</Table> }.into_any()
}

/// Warns of the other open interventions on the same target, so that nobody approves the same restart twice.
pub fn others_callout(others: Vec<InterventionRow>) -> Option<AnyView> {
    let item = |row: InterventionRow| view! { <li><a href=intervention_path(&row.id)>{headline(&row)}</a> ", asked by " {requester(&row)} " " {ago(&row.created_at)} " " {badge(&row.status)}</li> };
    (!others.is_empty()).then(|| view! { <Callout tone="warn">"Also open for the same target:"<ul>{others.into_iter().map(item).collect_view()}</ul></Callout> }.into_any())
}

pub fn headline(row: &InterventionRow) -> String {
    let noun = (row.target_type != TargetType::Agent)
        .then(|| format!("the {} ", enum_name(&row.target_type).to_lowercase()));
    format!("{} {}{}", intervention_verb(row.intervention_type), noun.unwrap_or_default(), row.target_name)
}

/// Who requested the intervention: a link to the policy, or else the requester's name.
pub fn requester(row: &InterventionRow) -> AnyView {
    match &row.policy {
        Some(policy) => view! { <a href=policy_path(&policy.id)>{policy.name.clone()}</a> }.into_any(),
        None => row.requested_by.clone().into_any(),
    }
}
