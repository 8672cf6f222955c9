//! The runs page, with tabs for the supervisors, agents, tools and models that runs use.

mod agents;
mod detail;
pub mod models;
mod start;
mod supervisors;
mod tools;
mod tree;

use cynic::QueryBuilder;
pub use detail::Run;
use leptos::prelude::*;

use crate::{
    api::{
        run_setup::Models,
        runs::{RunList, RunListing, RunRow, RunStatus},
        types::Role,
    },
    format::{cost, count},
    paths::run_path,
    query::Query,
    store::Store,
    ui::{
        Button, ButtonVariant, Callout, Card, Empty, PageHeader, Pager, Table, Tabs, ago, badge,
        oldest_first, supervisor_link, url_parameter, when_loaded,
    },
};

const SECTIONS: &[(&str, &str)] =
    &[("", "Runs"), ("agents", "Agents"), ("tools", "Tools"), ("models", "Models")];
const FILTERS: &[(&str, &str)] = &[("", "All"), ("open", "Under way"), ("stopped", "Blocked or failed")];

#[component]
pub fn Runs() -> impl IntoView {
    let store = Store::get();
    let starting = RwSignal::new(false);
    let section = url_parameter("section");
    let models = Query::new(|| Models::build(()));
    let has_no_model = move || {
        section.get().as_deref() != Some("models")
            && models.data.get().is_some_and(|data| data.models.is_empty())
    };
    let body = move || match section.get().as_deref() {
        Some("agents") => view! { <supervisors::Supervisors /> <agents::Agents /> }.into_any(),
        Some("tools") => view! { <tools::Tools /> }.into_any(),
        Some("models") => view! { <models::Models query=models /> }.into_any(),
        _ => view! { <List /> }.into_any(),
    };
    view! {
        <PageHeader title="Runs" about="Requests that a supervisor carries out with its agents, under policy.">
            <Tabs parameter="section" choices=SECTIONS />
            <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Operator) on_press=move || starting.set(true)>"New run"</Button>
        </PageHeader>
        <Show when=has_no_model>
            <Callout tone="warn">
                <span><strong>"No model is set up. "</strong>"Supervisors and hosted agents need one."</span>
                <a class="button quiet" href="/runs?section=models">"Add a model"</a>
            </Callout>
        </Show>
        {body}
        {move || starting.get().then(|| view! { <start::Start starting /> })}
    }
}

#[component]
fn List() -> impl IntoView {
    let show = url_parameter("show");
    let after = url_parameter("after");
    let oldest_first = oldest_first();
    let query = Query::new(move || {
        let status = match show.get().as_deref() {
            Some("open") => Some(vec![RunStatus::Running, RunStatus::Waiting]),
            Some("stopped") => Some(vec![RunStatus::Blocked, RunStatus::Failed]),
            _ => None,
        };
        RunList::build(RunListing { status, oldest_first: oldest_first.get(), after: after.get() })
    });
    let row = |run: RunRow| {
        view! {
            <tr>
                <td>
                    <a class="name" href=run_path(&run.id)>{run.request.unwrap_or_else(|| "A request".to_owned())}</a>
                    <small>{(run.status != RunStatus::Completed).then_some(run.notice)}</small>
                </td>
                <td>{badge(&run.status)}</td>
                <td>{run.supervisor.map(supervisor_link)}</td>
                <td class="number">{run.step_count}</td>
                <td class="number">{count(run.input_tokens.0 + run.output_tokens.0)}</td>
                <td class="number">{run.cost.map(|amount| cost(amount, run.estimated_cost))}</td>
                <td class="number muted">{ago(&run.created_at)}<small>{run.started_by}</small></td>
            </tr>
        }
    };
    let list = when_loaded(query, move |RunList { runs }| {
        if runs.nodes.is_empty() {
            return view! { <Empty title="No such runs">"Start one here, with " <code>"watchbill run"</code> ", or through the API."</Empty> }.into_any();
        }
        view! {
            <Table headings=&["Request", "Status", "Supervisor", "Steps#", "Tokens#", "Cost#", "Started#^time"] sorted_by=Some("-time")>{runs.nodes.into_iter().map(row).collect_view()}</Table>
            <Pager page=runs.page_info />
        }
        .into_any()
    });
    view! { <Card title="Latest" tools=|| view! { <Tabs parameter="show" choices=FILTERS /> }>{list}</Card> }
}
