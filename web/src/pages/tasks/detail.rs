//! A task's page.

use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::Value;

use super::{OPEN, table};
use crate::{
    api::{
        tasks::{self, OneTask},
        types::{ById, Id, InterventionType::*},
    },
    format::enum_name,
    pages::{
        interventions::{InterventionButtons, RecentInterventions},
        keyed_by_parameter,
        roadmaps::work::background,
    },
    paths::{roadmap_path, run_path},
    query::Query,
    ui::{
        Callout, Card, PageHeader, agent_link, ago, badge, fact, supervisor_link, team_link, time_left,
        when_loaded,
    },
};

#[component]
pub fn Task() -> impl IntoView {
    keyed_by_parameter("id", |id| {
        let id = StoredValue::new(Id(id));
        // Polled, because the change feed does not report lease renewals.
        let query = Query::new(move || OneTask::build(ById { id: id.get_value() })).polled();
        let task = move || query.data.get().map(|data| data.task);
        let name = Memo::new(move |_| task().map(|task| task.row.title).unwrap_or_default());
        let offered = Memo::new(move |_| {
            let is_open = task().is_some_and(|task| OPEN.contains(&task.row.status));
            if is_open {
                let is_runs = task().is_some_and(|task| task.run_id.is_some());
                let bound = is_runs.then_some("Its run chose this agent. Cancel the task instead.");
                vec![(TaskReassign, bound), (TaskReprioritize, None), (TaskCancel, None)]
            } else {
                Vec::new()
            }
        });
        view! {
            <PageHeader title=name parent=("/tasks", "Tasks") title_suffix=move || move || task().map(|task| badge(&task.row.status)) about=Signal::derive(move || task()?.description)>
                <InterventionButtons target=id.get_value().0 name offered priority=Signal::derive(move || task().map_or(0, |task| task.row.priority)) />
            </PageHeader>
            {when_loaded(query, |data| task_details(data.task))}
            <RecentInterventions target=Some(id.get_value()) />
        }
    })
}

fn task_details(task: tasks::Task) -> impl IntoView {
    let json = |title, value: Value| view! { <Card title><pre class="code inside">{format!("{value:#}")}</pre></Card> };
    let row = task.row;
    let has_payload = task.payload.as_object().is_some_and(|payload| !payload.is_empty());
    let holder = if task.leased_until.is_some() { "Held by" } else { "Last held by" };
    view! {
        {row.error.map(|error| view! { <Callout tone="warn">{error}</Callout> })}
        <dl class="card facts">
            {task.supervisor.map(|supervisor| fact("Supervisor", supervisor_link(supervisor)))}
            {task.team.map(|team| fact("Team", team_link(team)))}
            {row.agent.map(|agent| fact(holder, agent_link(agent)))}
            {task.leased_until.filter(|_| task.carried_by.is_none()).map(|end| fact("Lease", time_left(&end)))}
            {task.carried_by.map(|id| fact("Carried by", view! { <a href=run_path(&id)>"A run"</a> }))}
            {task.roadmap_id.map(|id| fact("Planned in", view! { <a href=roadmap_path(&id)>"A roadmap"</a> }))}
            {task.planning.as_ref().map(|planning| fact("Effort", enum_name(&planning.effort)))}
            {task.planning.as_ref().and_then(|planning| planning.approved_by.clone()).map(|who| fact("Approved by", who))}
            {task.run_id.map(|id| fact("Part of", view! { <a href=run_path(&id)>"A run"</a> }))}
            {fact("Attempts", format!("{} of {}", task.attempts, task.max_attempts))}
            {fact("Priority", row.priority)}
            {row.deadline.filter(|_| OPEN.contains(&row.status)).map(|deadline| fact("Deadline", time_left(&deadline)))}
            {task.required_capability.map(|needed| fact("Needs", view! { <span class="chip">{needed}</span> }))}
            {fact("Added", (ago(&row.created_at), format!(" by {}", task.created_by)))}
        </dl>
        {task.planning.as_ref().and_then(background).map(|background| view! { <Card title="Background"><div class="padded">{background}</div></Card> })}
        {(!task.dependencies.is_empty()).then(|| view! { <Card title="Depends on">{table(task.dependencies, None)}</Card> })}
        {has_payload.then(|| json("Payload", task.payload))}
        {match task.answer {
            Some(answer) => view! { <Card title="Result"><p class="prose">{answer}</p></Card> }.into_any(),
            None => task.result.map(|result| json("Result", result)).into_any(),
        }}
    }
}
