//! The digest's "Needs a decision" section: approvals, the ranked set, escalations and work awaiting review.

use std::collections::HashSet;

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::json;

use super::parts::{group, rows};
use crate::{
    api::{
        self,
        approvals::{Answer, Approve, ByIds, Reject, Yes},
        digest::{Digest, DigestGate, EscalatedAlert, RankedItem},
        overview::SomeRequests,
        roadmaps::WorkItem,
        tasks::TaskStatus,
        types::{Id, Role},
    },
    format::pluralize,
    pages::{
        approvals::brief_arguments,
        roadmaps::work::{RulingControls, background, heading, lines},
    },
    paths::{alert_path, approval_path},
    query::{Query, Submission},
    store::Store,
    ui::{Button, ButtonVariant, Card, Empty, FormError, badge, time_left},
};

/// Which ranked tasks the operator has unticked or expanded. It is kept outside the list so that it survives
/// re-rendering.
#[derive(Clone, Copy, Default)]
pub struct RankedSetSelection {
    excluded: RwSignal<HashSet<Id>>,
    expanded: StoredValue<HashSet<Id>>,
    submission: Submission,
}

pub fn part(
    digest: &Digest,
    selection: RankedSetSelection,
    rulings: RulingControls,
    run_button: impl Fn() -> AnyView,
) -> AnyView {
    let waiting = &digest.needs_decision;
    let (own, others): (Vec<_>, Vec<_>) =
        waiting.gates.iter().partition(|gate| Some(&gate.approval_id) == digest.approval_id.as_ref());
    let ids = Vec::from_iter(others.iter().map(|gate| gate.approval_id.clone()));
    let requests = Query::new(move || SomeRequests::build(ByIds { ids: Some(ids.clone()) }));
    let open: Vec<&RankedItem> = digest.ranked.iter().filter(|item| item.is_open).collect();
    let has_unasked = digest.unasked > 0;
    let unasked = has_unasked.then(|| view! { <div class="padded unasked"><span>{format!("Not up for approval until a cycle asks: {}.", pluralize(digest.unasked, "task"))}</span>{run_button()}</div> });
    let set = digest
        .approval_id
        .clone()
        .filter(|_| !open.is_empty())
        .map(|id| ranked_set(id, own.first().copied(), &open, selection, rulings));
    let is_empty = others.is_empty()
        && set.is_none()
        && !has_unasked
        && waiting.escalations.is_empty()
        && waiting.awaiting_review.is_empty();
    let more = (waiting.more_gates > 0).then(|| view! { <p class="footnote">{waiting.more_gates} " more wait under " <a href="/approvals">"Approvals"</a> "."</p> });
    let content = (
        is_empty.then(|| view! { <Empty title="Nothing needs you">"Approvals, escalations and finished work appear here as they come."</Empty> }),
        rows(others.into_iter().map(|each| gate(each, requests))),
        more,
        set,
        unasked,
        group("Escalations", waiting.escalations.iter().map(escalation)),
        group("Awaiting review", waiting.awaiting_review.iter().map(|item| in_review(item, rulings))),
    );
    view! { <Card title="Needs a decision">{content}</Card> }.into_any()
}

fn deadline_note(gate: &DigestGate) -> AnyView {
    let escalated = gate.escalated_to.as_ref().map(|name| format!(" Escalated to {name}."));
    view! { <small>{time_left(&gate.deadline)} {format!(" · By default: {}", gate.default_outcome)} {escalated}</small> }.into_any()
}

fn gate(gate: &DigestGate, requests: Query<SomeRequests>) -> AnyView {
    let id = gate.approval_id.clone();
    let arguments = move || {
        let call = requests.data.get()?.approvals.nodes.into_iter().find(|request| request.id == id)?.call?;
        brief_arguments(call.args.as_ref(), call.edited_args.as_ref())
    };
    let path = approval_path(&gate.approval_id);
    view! {
        <div class="work"><a class="name" href=path.clone()>{gate.subject.clone()}</a>{arguments}{deadline_note(gate)}</div>
        {badge(&gate.gate)}
        <a class="button quiet" href=path>"Decide"</a>
    }
    .into_any()
}

fn escalation(alert: &EscalatedAlert) -> AnyView {
    view! {
        <div class="work"><a class="name" href=alert_path(&alert.id)>{alert.summary.clone()}</a><small>{alert.escalation.clone()}</small></div>
        {badge(&alert.severity)}
    }
    .into_any()
}

fn in_review(item: &WorkItem, rulings: RulingControls) -> AnyView {
    let said = match item.status {
        TaskStatus::Completed => {
            lines(item.planning.acceptance.iter().map(|outcome| format!("Check: {outcome}")))
        }
        _ => lines(item.error.clone()),
    };
    (heading(item, said), badge(&item.status), rulings.buttons(item)).into_any()
}

fn ranked_set(
    id: Id,
    gate: Option<&DigestGate>,
    open: &[&RankedItem],
    selection: RankedSetSelection,
    rulings: RulingControls,
) -> AnyView {
    let store = Store::get();
    let submission = selection.submission;
    let id = StoredValue::new(id);
    let all = StoredValue::new(open.iter().map(|it| it.item.id.clone()).collect::<Vec<_>>());
    // Send the ids on screen even when all are ticked, so that nobody approves a task they have not seen.
    let ticked = Memo::new(move |_| {
        all.get_value().into_iter().filter(|id| !selection.excluded.read().contains(id)).collect::<Vec<_>>()
    });
    let approve = move || {
        let tasks: Vec<String> = ticked.get_untracked().into_iter().map(|id| id.0).collect();
        let done = format!("Queued {}.", pluralize(tasks.len(), "task"));
        let yes = Yes {
            id: id.get_value(),
            comment: String::new(),
            args: Some(json!({"tasks": tasks})),
            reshape: false,
            based_on: None,
        };
        submission.send(store, api::run(store, Approve::build(yes)), move |_| {
            selection.excluded.set(HashSet::new());
            store.show_notice(done, false);
        });
    };
    let decline = move || {
        submission.send(
            store,
            api::run(store, Reject::build(Answer { id: id.get_value(), comment: String::new() })),
            drop,
        )
    };
    let tick_all = move |is_ticked: bool| {
        selection.excluded.set(if is_ticked { HashSet::new() } else { all.get_value().into_iter().collect() })
    };
    view! {
        <div class="ranked" role="group" aria-label="The ranked set">
            <div class="padded ranked-head">
                <input type="checkbox" aria-label="All" prop:checked=move || ticked.read().len() == all.read_value().len() on:change:target=move |input| tick_all(input.target().checked()) />
                <div class="work"><strong>"The ranked set"</strong>{gate.map(deadline_note)}</div>
                <div class="actions">
                    <Button disabled_reason=store.missing_role(Role::Operator) busy=submission.busy on_press=decline>"Not now"</Button>
                    <Button variant=ButtonVariant::Primary disabled_reason=store.missing_role(Role::Operator) busy=Signal::derive(move || submission.busy.get() || ticked.read().is_empty()) on_press=approve>
                        {move || format!("Approve {}", pluralize(ticked.read().len(), "task"))}
                    </Button>
                </div>
            </div>
            <FormError submission />
            {rows(open.iter().map(|item| ranked(item, selection, rulings)))}
        </div>
    }
    .into_any()
}

fn ranked(ranked: &RankedItem, selection: RankedSetSelection, rulings: RulingControls) -> AnyView {
    let item = &ranked.item;
    let id = StoredValue::new(ranked.item.id.clone());
    let set = move |ids: &mut HashSet<Id>, is_in: bool| {
        _ = if is_in { ids.insert(id.get_value()) } else { ids.remove(&id.get_value()) }
    };
    let is_ticked = move || !selection.excluded.read().contains(&id.get_value());
    let earlier: Vec<(Id, String)> = item
        .depends_on
        .iter()
        .filter(|it| it.status.is_unapproved())
        .map(|it| (it.id.clone(), it.title.clone()))
        .collect();
    let stranded = move || {
        let (_, title) =
            earlier.iter().find(|(id, _)| is_ticked() && selection.excluded.read().contains(id))?;
        Some(
            view! { <small class="warn">{format!("It will wait for “{title}”, which is left out.")}</small> },
        )
    };
    let reasons: Vec<String> =
        ranked.reasons.iter().map(|it| format!("{} +{}", it.text, it.points)).collect();
    let payload =
        item.payload.as_object().filter(|it| !it.is_empty()).map(|_| format!("Payload: {}", item.payload));
    let told = item.description.clone().into_iter().chain(payload).collect::<Vec<_>>();
    let background = background(&item.planning);
    let particulars = (!told.is_empty() || background.is_some()).then(|| view! {
        <details open=selection.expanded.read_value().contains(&id.get_value())>
            <summary on:click=move |_| selection.expanded.update_value(|ids| set(ids, !ids.contains(&id.get_value())))>"What it says"</summary>
            {lines(told)}
            {background}
        </details>
    });
    let more = (
        view! { <small>{format!("{} points: {}", ranked.points, reasons.join(" · "))}</small> },
        stranded,
        particulars,
    );
    view! {
        <input type="checkbox" aria-label=item.title.clone() prop:checked=is_ticked on:change:target=move |input| selection.excluded.update(|ids| set(ids, !input.target().checked())) />
        <span class="rank">{ranked.rank}</span>
        {heading(item, more)}
        {ranked.is_new.then(|| badge(&"new"))}
        {rulings.buttons(item)}
    }
    .into_any()
}
