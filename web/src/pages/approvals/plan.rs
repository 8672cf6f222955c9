//! A run's plan, whose dispatches can be edited.

use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api::approvals::{Approval, Plan, PlanReview, PlannedAgent},
    ui::{Button, ButtonVariant, fact},
};

/// An editable dispatch, as `(list key, agent, input)`.
type Draft = (usize, ArcRwSignal<String>, ArcRwSignal<String>);

/// Shows a plan and lets the approver edit it. While editing, the dispatches are written to `edit` as JSON.
#[component]
pub fn PlanUnderReview(
    review: PlanReview,
    can_decide: bool,
    current: Memo<Option<Approval>>,
    pending: Memo<bool>,
    edit: RwSignal<Option<String>>,
) -> impl IntoView {
    let drafts = RwSignal::new(None::<Vec<Draft>>);
    let keys = StoredValue::new(0);
    let eligible = StoredValue::new(review.eligible);
    let proposed = StoredValue::new(review.proposed);
    let draft = move |PlannedAgent { agent, input }| {
        keys.update_value(|key| *key += 1);
        (keys.get_value(), ArcRwSignal::new(agent), ArcRwSignal::new(input))
    };
    Effect::new(move || {
        let as_json = |(_, agent, input): &Draft| json!({"agent": agent.get(), "input": input.get()});
        edit.set(
            drafts
                .read()
                .as_ref()
                .map(|drafts| json!({"agents": drafts.iter().map(as_json).collect::<Value>()}).to_string()),
        );
    });
    let editing = Memo::new(move |_| pending.get() && drafts.read().is_some());
    let edited = Memo::new(move |_| current.get()?.plan?.edited);
    let toggle = move || {
        drafts.set(
            (!editing.get_untracked()).then(|| proposed.get_value().agents.into_iter().map(draft).collect()),
        )
    };
    let add = move || {
        let new = draft(PlannedAgent {
            agent: eligible.get_value().into_iter().next().unwrap_or_default(),
            input: String::new(),
        });
        drafts.update(|drafts| drafts.get_or_insert_default().push(new));
    };
    let draft_row = move |(key, agent, input): Draft| {
        let chosen = agent.get_untracked();
        let text = input.get_untracked();
        let option = |name: String| view! { <option selected=name == chosen value=name.clone()>{name.clone()}</option> };
        let remove = move || {
            drafts.update(|drafts| drafts.iter_mut().for_each(|drafts| drafts.retain(|each| each.0 != key)))
        };
        view! {
            <li>
                <select aria-label="Agent" on:change:target=move |change| agent.set(change.target().value())>{eligible.get_value().into_iter().map(option).collect_view()}</select>
                <textarea aria-label="Input" rows="2" prop:value=text on:input:target=move |typed| input.set(typed.target().value())></textarea>
                <Button variant=ButtonVariant::Quiet on_press=remove>"Remove"</Button>
            </li>
        }
    };
    let dispatches = move || {
        if editing.get() {
            return view! { <For each=move || drafts.get().unwrap_or_default() key=|draft| draft.0 children=draft_row /> }.into_any();
        }
        let row = |PlannedAgent { agent, input }| view! { <li><span class="name">{agent}</span><span>{input}</span></li> };
        edited
            .get()
            .unwrap_or_else(|| proposed.get_value())
            .agents
            .into_iter()
            .map(row)
            .collect_view()
            .into_any()
    };
    view! {
        {move || outline(edited.get().unwrap_or_else(|| proposed.get_value()))}
        <ol class="plan inset" aria-label="Dispatches">{dispatches}</ol>
        <small>{move || if edited.read().is_some() { "Its approver changed the plan to this." } else { "Each agent gets exactly this input, once. Anything more needs another approval." }}</small>
        <Show when=move || can_decide && pending.get()>
            <div class="actions">
                <Button variant=ButtonVariant::Quiet on_press=toggle>{move || if editing.get() { "Keep the plan" } else { "Edit the plan" }}</Button>
                <Show when=move || editing.get()><Button variant=ButtonVariant::Quiet on_press=add>"Add an agent"</Button></Show>
            </div>
        </Show>
    }
}

fn outline(plan: Plan) -> AnyView {
    let facts = [
        ("Request type", plan.request_type),
        ("Complexity", plan.complexity),
        ("Quality target", plan.quality_target.map(|target| target.to_string()).unwrap_or_default()),
        ("Expected iterations", plan.expected_iterations.map(|count| count.to_string()).unwrap_or_default()),
        ("Approach", plan.approach),
        ("Objectives", plan.objectives.join("\n")),
        ("Success criteria", plan.success_criteria.join("\n")),
    ];
    view! { <dl class="facts outline">{facts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(term, text)| fact(term, text)).collect_view()}</dl> }.into_any()
}
