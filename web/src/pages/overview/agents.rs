//! The table of agents, with search, filter and sorting.

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        fleet::{AgentList, AgentRow, AgentSearch},
        types::ScopeFilter,
    },
    format::{metric, metric_of, parse_enum},
    paths::agent_path,
    query::Query,
    ui::{
        Card, Empty, FilterBox, FilterSelect, Pager, Table, ago, badge, export_link, url_parameter,
        when_loaded,
    },
};

const HEADINGS: &[&str] = &[
    "Agent^name",
    "Status^status",
    "Memory#^memory",
    "CPU#^cpu",
    "Anomaly#^anomaly",
    "Last seen#^last_seen",
];
const STATUSES: &str = "running idle degraded failed paused quarantined terminated spawning retired";

#[component]
pub fn Agents(within: ScopeFilter) -> impl IntoView {
    let [search, status, sort, after] = ["search", "status", "sort", "after"].map(url_parameter);
    let within = StoredValue::new(within);
    let wanted = move || {
        let ScopeFilter { supervisor_id, team_id, .. } = within.get_value();
        let sort = sort.get();
        let descending = sort.as_ref().is_some_and(|sort| sort.starts_with('-'));
        let sort = parse_enum(sort.map(|sort| sort.replace('-', "")));
        AgentSearch {
            search: search.get(),
            supervisor_id,
            team_id,
            status: parse_enum(status.get()),
            retired: (status.get().as_deref() == Some("retired")).then_some(true),
            sort,
            descending,
            after: after.get(),
        }
    };
    let list = when_loaded(
        Query::new(move || AgentList::build(wanted())).polled(),
        move |AgentList { agents }| {
            match (agents.nodes.is_empty(), search.get().or(status.get())) {
            (true, Some(_)) => view! { <Empty title="No agent matches">"Try a shorter part of its name, or any status."</Empty> }.into_any(),
            (true, None) => view! {
                <Empty title="No agent has reported yet">
                    <a href="/connect">"Connect an agent"</a> ": it takes a setting, or a few lines."
                </Empty>
            }
            .into_any(),
            (false, _) => view! {
                <Table headings=HEADINGS sorted_by=Some("name")>{agents.nodes.into_iter().map(row).collect_view()}</Table>
                <Pager page=agents.page_info />
            }
            .into_any(),
        }
        },
    );
    let export = move || {
        let AgentSearch { search, supervisor_id, team_id, status, retired, sort, descending, .. } = wanted();
        json!({"search": search, "supervisor_id": supervisor_id, "team_id": team_id, "status": status, "retired": retired, "sort": sort, "descending": descending})
    };
    let tools = move || {
        view! {
            <div class="actions">
                <FilterBox parameter="search" label="Find an agent" />
                <FilterSelect parameter="status" label="Status" any="Any status" words=STATUSES />
                {export_link("agents", export)}
            </div>
        }
    };
    view! { <Card title="Agents" tools attr:id="agents">{list}</Card> }
}

fn row(agent: AgentRow) -> impl IntoView {
    let standing = agent.ending().map_or_else(|| badge(&agent.status), |ending| badge(&ending));
    let place = agent
        .supervisor
        .map(|supervisor| supervisor.name)
        .into_iter()
        .chain(agent.team.map(|team| team.name));
    view! {
        <tr>
            <td>
                <a class="name" href=agent_path(&agent.name)>{agent.name.clone()}</a>
                <small>{place.collect::<Vec<_>>().join(" / ")}</small>
            </td>
            <td>{standing}</td>
            <td class="number">{metric_of(&agent.metrics, "memory_mb")}</td>
            <td class="number">{metric_of(&agent.metrics, "cpu_percent")}</td>
            <td class="number">{metric("anomaly_score", agent.anomaly_score)}</td>
            <td class="number muted">{agent.last_seen_at.as_ref().map_or_else(|| "never".into_any(), ago)}</td>
        </tr>
    }
}
