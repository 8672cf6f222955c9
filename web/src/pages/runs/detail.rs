//! A run's page: its status, answer, steps and policy actions.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use super::{start::Start, tree::Tree};
use crate::{
    api::{
        self,
        runs::{
            self, CancelRun, Enactment, OneRun, PartialResult, RunPattern, RunResult, RunStatus, StepStatus,
        },
        types::{ById, Id, Role},
    },
    format::{cost, count, duration, enum_name, percent, shortened, title},
    pages::keyed_by_parameter,
    paths::{approval_path, run_path},
    query::Query,
    store::Store,
    ui::{
        Button, ButtonVariant, Callout, Card, PageHeader, ago, badge, editing::confirm_removal, fact,
        supervisor_link, when_loaded,
    },
};

const TITLE_CHARS: usize = 80;

#[component]
pub fn Run() -> impl IntoView {
    keyed_by_parameter("id", |id| {
        let store = Store::get();
        let id = StoredValue::new(Id(id));
        let continuing = RwSignal::new(false);
        let cancelling = RwSignal::new(false);
        let query = Query::new(move || OneRun::build(ById { id: id.get_value() }));
        let run = move || query.data.get().map(|data| data.run);
        let name = Memo::new(move |_| {
            run()
                .and_then(|run| run.row.request)
                .map_or_else(|| "Run".to_owned(), |request| shortened(&request, TITLE_CHARS))
        });
        let has_ended = Memo::new(move |_| run().map(|run| run.finished_at.is_some()));
        let is_own = move || untrack(run).is_some_and(|run| store.name() == Some(run.row.started_by));
        let action = move || {
            let cancel = move || cancelling.set(true);
            let lacking = store.missing_role(Role::Operator);
            has_ended.get().map(|has_ended| match has_ended {
                false => view! { <Button variant=ButtonVariant::Danger disabled_reason=lacking on_press=cancel>"Cancel the run"</Button> }.into_any(),
                true => {
                    let disabled_reason = lacking.or((!is_own()).then(|| "Only whoever started a conversation can continue it.".to_owned()));
                    view! { <Button disabled_reason on_press=move || continuing.set(true)>"Continue"</Button> }.into_any()
                }
            })
        };
        let steps = Memo::new(move |_| run().map(|run| run.steps).unwrap_or_default());
        let is_sealed =
            move || run().is_some_and(|run| run.sealed) && store.missing_role(Role::Admin).is_some();
        view! {
            <PageHeader title=name parent=("/runs", "Runs") title_suffix=move || move || run().map(|run| badge(&run.row.status))>{action}</PageHeader>
            {when_loaded(query, |data| summary(data.run))}
            <Show when=move || !steps.read().is_empty()>
                <Card title="Steps">
                    <Tree steps />
                    <Show when=is_sealed><p class="footnote">"An output policy governs this run, so only admins see what its steps hold."</p></Show>
                </Card>
            </Show>
            {move || policies(steps.get().into_iter().flat_map(|step| step.enactments).collect())}
            {move || cancelling.get().then(|| cancel_dialog(id.get_value(), Callback::new(move |()| cancelling.set(false))))}
            {move || continuing.get().then(|| view! { <Start starting=continuing continues=(id.get_value(), untrack(run).and_then(|run| run.user)) /> })}
        }
    })
}

fn cancel_dialog(id: Id, close: Callback<()>) -> AnyView {
    confirm_removal(
        "Stop this run?".to_owned(),
        "It is cancelled and gives no answer. What its tools have already done is not undone.",
        close,
        move |store| api::run(store, CancelRun::build(ById { id: id.clone() })),
    )
}

fn prose(title: &'static str, text: String) -> AnyView {
    view! { <Card title><p class="prose">{text}</p></Card> }.into_any()
}

fn status_callout(run: &runs::Run) -> Option<AnyView> {
    if let Some(reason) = &run.reason {
        let tone = if run.row.status == RunStatus::Failed { "bad" } else { "warn" };
        let reason = format!("{}. ", title(&enum_name(reason)));
        let message = run.message.clone();
        return (run.row.status != RunStatus::Completed)
            .then(|| view! { <Callout tone><strong>{reason}</strong>{message}</Callout> }.into_any());
    }
    let question = run
        .steps
        .iter()
        .filter(|step| step.status == StepStatus::Waiting)
        .find_map(|step| step.approval_id.clone());
    let tone = if question.is_some() { "warn" } else { "info" };
    let notice = run.row.notice.clone();
    let review = question.map(|id| view! { <a class="button primary" href=approval_path(&id)>"Review"</a> });
    Some(view! { <Callout tone><span>{notice}</span>{review}</Callout> }.into_any())
}

fn summary(run: runs::Run) -> impl IntoView {
    let status_callout = status_callout(&run);
    let mut models: Vec<String> = run.steps.iter().filter_map(|step| step.model.clone()).collect();
    models.sort();
    models.dedup();
    let row = run.row;
    let scored = run.result.filter(|_| run.pattern == RunPattern::Iterative);
    let partial = |PartialResult { agent, tool, text }| {
        view! { <li><div><span class="name">{agent}{tool.map(|tool| format!(", from {tool}"))}</span><p class="excerpt" tabindex="0">{text}</p></div></li> }
    };
    let partials =
        (run.finished_at.is_some() && !run.partial_results.is_empty()).then_some(run.partial_results);
    view! {
        {status_callout}
        {run.warnings.into_iter().map(|warning| view! { <Callout tone="warn">{warning}</Callout> }).collect_view()}
        {row.request.filter(|request| shortened(request, TITLE_CHARS) != *request).map(|request| prose("Request", request))}
        {run.answer.map(|answer| prose("Answer", answer))}
        {partials.map(|partials| view! { <Card title="What it got before it stopped"><ul class="rows">{partials.into_iter().map(partial).collect_view()}</ul></Card> })}
        <dl class="card facts">
            {row.supervisor.map(|supervisor| fact("Supervisor", supervisor_link(supervisor)))}
            {run.continues_id.map(|id| fact("Continues", view! { <a href=run_path(&id)>"The run before it"</a> }))}
            {fact("Pattern", title(&enum_name(&run.pattern)))}
            {(!models.is_empty()).then(|| fact("Model", models.join(", ")))}
            {fact("Working time", duration(run.working_ms.0 as f64))}
            {fact("Tokens", format!("{} in, {} out", count(row.input_tokens.0), count(row.output_tokens.0)))}
            {fact("Cost", row.cost.map_or_else(|| "None".to_owned(), |amount| cost(amount, row.estimated_cost)))}
            {fact("Started", (ago(&row.created_at), format!(" by {}", row.started_by), run.user.map(|user| format!(" for {user}"))))}
        </dl>
        {scored.map(quality)}
    }
}

fn quality(RunResult { confidence, satisfaction, iterations, metadata }: RunResult) -> AnyView {
    let list = |term, lines: Vec<String>| {
        (!lines.is_empty()).then(|| {
            fact(
                term,
                view! { <ul>{lines.into_iter().map(|line| view! { <li>{line}</li> }).collect_view()}</ul> },
            )
        })
    };
    let has_tags = !metadata.tags.is_empty();
    view! {
        <Card title="Quality">
            <dl class="facts">
                {fact("Score", satisfaction.map_or_else(|| "Not scored".to_owned(), |score| format!("{score:.1} of 10")))}
                {fact("Iterations", iterations)}
                {confidence.map(|confidence| fact("Confidence", percent(confidence)))}
                {metadata.emotional_context.map(|mood| fact("Emotional context", mood))}
                {has_tags.then(|| fact("Tags", metadata.tags.into_iter().map(|tag| view! { <span class="chip">{tag}</span> }).collect_view()))}
                {list("Key insights", metadata.key_insights)}
                {list("Recommendations", metadata.recommendations)}
            </dl>
        </Card>
    }
    .into_any()
}

fn policies(enactments: Vec<Enactment>) -> Option<AnyView> {
    let row = |Enactment { policy, phase, detail, shadow, .. }| {
        view! {
            <li>
                <div><span class="name">{policy}</span><small>{detail}</small></div>
                <span class="number">{shadow.then(|| badge(&"shadow"))} " " {badge(&phase)}</span>
            </li>
        }
    };
    (!enactments.is_empty()).then(|| view! { <Card title="What policies did"><ul class="rows">{enactments.into_iter().map(row).collect_view()}</ul></Card> }.into_any())
}
