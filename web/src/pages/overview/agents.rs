use cynic::QueryBuilder;
use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};

use crate::{
    api::{
        fleet::{AgentList, AgentRow, AgentSearch},
        types::Within,
    },
    format::{agent_path, metric, metric_of},
    query::Query,
    ui::{Card, Empty, Pager, Table, ago, badge, loaded, url_parameter},
};

#[component]
pub fn Agents(within: Within) -> impl IntoView {
    let (search, after) = (url_parameter("search"), url_parameter("after"));
    let agents = Query::new(move || {
        let Within { supervisor_id, team_id, .. } = within.clone();
        AgentList::build(AgentSearch { search: search.get(), supervisor_id, team_id, after: after.get() })
    })
    .polled();
    let list =
        loaded(agents, move |AgentList { agents }| match (agents.nodes.is_empty(), search.get_untracked()) {
            (true, Some(_)) => {
                view! { <Empty title="No agent matches">"Try a shorter part of its name."</Empty> }.into_any()
            }
            (true, None) => view! {
                <Empty title="No agent has reported yet">
                    <a href="/connect">"Connect an agent"</a> ": it takes a setting, or a few lines."
                </Empty>
            }
            .into_any(),
            (false, _) => view! {
                <Table headings=&["Agent", "Status", "Memory#", "CPU#", "Anomaly#", "Last seen#"]>
                    {agents.nodes.into_iter().map(row).collect_view()}
                </Table>
                <Pager page=agents.page_info />
            }
            .into_any(),
        });
    view! { <Card title="Agents" tools=SearchBox attr:id="agents">{list}</Card> }
}

#[component]
fn SearchBox() -> impl IntoView {
    let (navigate, path) = (use_navigate(), use_location().pathname);
    let search = move |text: String| {
        let query = if text.is_empty() {
            String::new()
        } else {
            format!("?search={}", js_sys::encode_uri_component(&text))
        };
        navigate(
            &(path.get_untracked() + &query),
            NavigateOptions { replace: true, scroll: false, ..Default::default() },
        );
    };
    view! {
        <input
            type="search"
            placeholder="Find an agent"
            aria-label="Find an agent"
            value=url_parameter("search").get_untracked()
            on:input:target=move |input| search(input.target().value())
        />
    }
}

fn row(agent: AgentRow) -> impl IntoView {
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
            <td>{badge(&agent.status)}</td>
            <td class="number">{metric_of(&agent.metrics, "memory_mb")}</td>
            <td class="number">{metric_of(&agent.metrics, "cpu_percent")}</td>
            <td class="number">{metric("anomaly_score", agent.anomaly_score)}</td>
            <td class="number muted">{agent.last_seen_at.as_ref().map_or_else(|| "never".into_any(), ago)}</td>
        </tr>
    }
}
