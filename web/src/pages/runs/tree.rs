//! A run's steps, each under the dispatch that it is part of.

use leptos::prelude::*;
use serde_json::Value;

use crate::{
    api::{
        runs::{RunStep, StepKind, StepStatus},
        types::Id,
    },
    format::{duration, money, pluralize},
    paths::{agent_path, approval_path, task_path},
    store::Store,
    ui::badge,
};

/// A step, with the tokens and cost of itself and all its descendants.
#[derive(Clone, PartialEq)]
struct Row {
    step: RunStep,
    depth: usize,
    tokens: u64,
    cost: Option<f64>,
}

fn rows_under(steps: &[RunStep], parent: Option<&Id>, depth: usize) -> Vec<Row> {
    let with_descendants = |step: &RunStep| {
        let below = if step.kind == StepKind::Dispatch {
            rows_under(steps, Some(&step.id), depth + 1)
        } else {
            Vec::new()
        };
        let all = || below.iter().map(|row| &row.step).chain([step]);
        let tokens = all().map(|step| step.input_tokens.0 + step.output_tokens.0).sum();
        let cost = all().filter_map(|step| step.cost).reduce(|sum, cost| sum + cost);
        [Row { step: step.clone(), depth, tokens, cost }].into_iter().chain(below)
    };
    steps.iter().filter(|step| step.parent_id.as_ref() == parent).flat_map(with_descendants).collect()
}

#[component]
pub fn Tree(steps: Memo<Vec<RunStep>>) -> impl IntoView {
    let rows = Memo::new(move |_| rows_under(&steps.read(), None, 0));
    let now = Store::get().now;
    let end_of = move |step: &RunStep| {
        step.finished_at.as_ref().map_or_else(|| now.get().max(step.started_at.millis()), |end| end.millis())
    };
    let span = Memo::new(move |_| {
        let steps = steps.read();
        let start = steps.iter().map(|step| step.started_at.millis()).fold(f64::MAX, f64::min);
        (start, steps.iter().map(end_of).fold(start + 1.0, f64::max) - start)
    });
    // Rows are keyed by step id, so that an expanded row stays open as other steps arrive.
    let item = move |first: Row| {
        let id = first.step.id.clone();
        let row = Memo::new(move |_| rows.read().iter().find(|row| row.step.id == id).cloned());
        let line = move || row.get().map(|row| line(&row, end_of(&row.step), span.get()));
        view! {
            <li style=("--depth", first.depth.to_string())>
                <details><summary>{line}</summary>{move || row.get().map(|row| contents(row.step))}</details>
            </li>
        }
    };
    view! { <ul class="run-tree"><For each=move || rows.get() key=|row| row.step.id.clone() children=item /></ul> }
}

fn step_labels(step: &RunStep) -> (&'static str, String) {
    let doing = match step.name.as_str() {
        "plan" => "plans",
        "judge" => "judges a trigger",
        "score" => "scores the response",
        "review" => "scores the answer",
        _ => "thinks",
    };
    match step.kind {
        StepKind::Intake => ("Intake", format!("{} takes the request", step.name)),
        StepKind::Model => ("Model", format!("{} {doing}", step.agent.trim_start_matches("supervisor:"))),
        StepKind::Dispatch => ("Agent", step.name.clone()),
        StepKind::Tool => ("Tool", step.name.clone()),
        StepKind::Task => ("Task", format!("for {}", step.name)),
        StepKind::Question => ("Person", format!("reviews the {}", step.name)),
        StepKind::Answer => ("Answer", format!("of {}", step.name)),
    }
}

fn line(Row { step, tokens, cost, .. }: &Row, end: f64, (origin, length): (f64, f64)) -> AnyView {
    let (kind, label) = step_labels(step);
    let start = step.started_at.millis();
    let tone = match step.status {
        StepStatus::Running | StepStatus::Succeeded => "bar",
        StepStatus::Failed => "bar bad",
        StepStatus::Cancelled => "bar plain",
        _ => "bar warn",
    };
    let share = |millis: f64| format!("{:.2}%", millis / length * 100.0);
    let acts = step.enactments.iter().filter(|each| each.action != "allow");
    view! {
        <span class="what">
            <span class="kind">{kind}</span>
            <span class:name=step.kind == StepKind::Dispatch>{label}</span>
            {(step.status != StepStatus::Succeeded).then(|| badge(&step.status))}
            {step.score.map(|score| view! { <span class="chip">{format!("Score {score:.1}")}</span> })}
            {acts.map(|each| view! { <span class="chip" title=each.detail.clone()>{format!("{}: {}", each.policy, each.action.replace('_', " "))}</span> }).collect_view()}
        </span>
        <span class="lane" aria-hidden="true"><i class=tone style:left=share(start - origin) style:width=share(end - start)></i></span>
        <span class="number">{duration(end - start)}</span>
        <span class="number muted spent">{(*tokens > 0).then(|| pluralize(*tokens, "token"))}</span>
        <span class="number muted spent">{cost.map(money)}</span>
    }
    .into_any()
}

fn contents(step: RunStep) -> AnyView {
    let part = |label: &'static str, value: Option<Value>| {
        let text = value?;
        let text = text.as_str().map_or_else(|| format!("{text:#}"), str::to_owned);
        Some(view! { <small>{label}</small><pre class="code" tabindex="0">{text}</pre> })
    };
    let is_dispatch = step.kind == StepKind::Dispatch;
    let input = step.input.map(|input| if is_dispatch { input["args"].clone() } else { input });
    let link = |href: String, text: &'static str| view! { <a class="button quiet" href=href>{text}</a> };
    view! {
        <div class="contents">
            {part("Input", input)}
            {part("Output", step.output)}
            {part("Error", step.error.map(Value::from))}
            <div class="actions">
                {link(agent_path(&step.agent), "See the agent’s events")}
                {step.approval_id.map(|id| link(approval_path(&id), "See the approval"))}
                {step.task_id.map(|id| link(task_path(&id), "See the task"))}
            </div>
        </div>
    }
    .into_any()
}
