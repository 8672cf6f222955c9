//! One request, with its evidence beside its buttons.

use cynic::MutationBuilder;
use leptos::{html, prelude::*};

use super::{bulk::Selection, call, decide::Decide, keys, plan, proposal};
use crate::{
    api::{
        approvals::{Acknowledge, Approval, ApprovalKind, CallOutcome, Escalate},
        types::{ApprovalStatus, ById, FromLevel, Role},
    },
    format::{at_the_top, escalated},
    pages::interventions::requester,
    paths::{agent_path, digest_path, event_path, intervention_path, policy_path, run_path},
    query::{Submission, act, act_then},
    store::Store,
    ui::{Button, FormError, Look, ago, badge, time_left},
};

/// Who has it, and the ways to change that.
fn attention(approval: Approval) -> AnyView {
    let (store, id) = (Store::get(), StoredValue::new(approval.id));
    let acknowledge = move || {
        act(
            store,
            Acknowledge::build(ById { id: id.get_value() }),
            "It will not be escalated. It still expires.".to_owned(),
        )
    };
    let so_far = approval.escalation.clone();
    let escalate = move || {
        act_then(store, Escalate::build(FromLevel::of(id.get_value(), so_far.as_ref())), move |answer| {
            store.tell_escalated(answer.escalate_approval.escalation)
        });
    };
    let at_top = at_the_top(approval.escalation.as_ref());
    let taken = approval.acknowledged_by.map(|who| format!("{who} is on it."));
    view! {
        <div class="attention">
            <small class="warn">{taken.clone().or(approval.escalation.as_ref().map(escalated))}</small>
            <Button look=Look::Quiet unavailable=store.lacks(Role::Operator).or(taken) on_press=acknowledge>"Acknowledge"</Button>
            <Button look=Look::Quiet unavailable=store.lacks(Role::Operator).or(at_top) on_press=escalate>"Escalate"</Button>
        </div>
    }
    .into_any()
}

/// `first` has what never changes; `current` has the answer, once there is one.
#[component]
pub fn ApprovalCard(
    first: Approval,
    current: Memo<Option<Approval>>,
    #[prop(optional)] selection: Option<Selection>,
) -> impl IntoView {
    let submission = Submission::default();
    let pending =
        Memo::new(move |_| current.read().as_ref().is_some_and(|now| now.status == ApprovalStatus::Pending));
    let (id, can_decide, expires_at) = (first.id.clone(), first.can_decide, first.expires_at.clone());
    let edit = RwSignal::new(None::<String>);
    let held =
        first.call.is_some().then(|| view! { <call::HeldCall first=first.clone() current pending edit /> });
    let proposed =
        first.proposal.is_some().then(|| view! { <proposal::Proposal approval_id=first.id.clone() /> });
    let planned = first
        .plan
        .clone()
        .map(|review| view! { <plan::PlanUnderReview review can_decide current pending edit /> });
    let (kind, card) = (first.kind, NodeRef::<html::Article>::new());
    let on_decided =
        Callback::new(move |()| card.get_untracked().iter().for_each(|card| keys::move_on_from(card)));
    // In bulk it would be approved without the edit.
    let is_selectable = Signal::derive(move || can_decide && pending.get() && edit.read().is_none());
    let tick_box = selection.map(|selection| selection.tick_box(&first, is_selectable));
    let event = first
        .agent
        .as_ref()
        .zip(first.call.as_ref())
        .filter(|_| kind == ApprovalKind::Call)
        .map(|(agent, call)| event_path(&agent.name, call.event_number.0));
    let causes =
        event.or(first.intervention.as_ref().map(|intervention| intervention_path(&intervention.id)));
    let footer = move || {
        if pending.get() {
            view! { <Decide id=id.clone() kind can_decide current edit submission on_decided /> }.into_any()
        } else {
            (move || {
                current.get().map(
                    |decided| view! { <div class="outcome">{verdict(&decided)} {result(&decided)}</div> },
                )
            })
            .into_any()
        }
    };
    view! {
        <article node_ref=card class="card approval" class:pending=pending tabindex="-1" aria-label=first.summary.clone()>
            <header>
                {tick_box}
                <h2>{first.summary.clone()}</h2>
                {move || current.get().filter(|now| now.status == ApprovalStatus::Pending).map(attention)}
                <span class="deadline">{move || pending.get().then(|| time_left(&expires_at))}</span>
            </header>
            <div class="body">
                <p class="reason">{first.reason}</p>
                {held}
                {proposed}
                {(!first.evidence.is_empty()).then(|| view! {
                    <ul class="evidence" aria-label="Evidence">
                        {first.evidence.into_iter().map(|line| view! { <li>{line}</li> }).collect_view()}
                    </ul>
                })}
                {planned}
                <p class="muted">
                    "Asked by " {first.intervention.as_ref().map_or_else(|| first.requested_by.into_any(), requester)} " " {ago(&first.created_at)}
                    {causes.map(|href| view! { " · " <a href=href>"See why"</a> })}
                    {first.agent.map(|agent| view! { " · " <a href=agent_path(&agent.name)>"See the agent"</a> })}
                    {first.supervisor_id.filter(|_| kind == ApprovalKind::Work).map(|id| view! { " · " <a href=digest_path(&id)>"See the digest, or approve a part"</a> })}
                    {first.run_id.map(|id| view! { " · " {first.agent_path.join(" → ")} " · " <a href=run_path(&id)>"See the run"</a> })}
                </p>
                <FormError submission />
            </div>
            <footer>{footer}</footer>
        </article>
    }
}

pub fn verdict(approval: &Approval) -> AnyView {
    let who = approval.decided_by.clone().unwrap_or_default();
    let words = match approval.status {
        _ if approval.expired => "Nobody decided in time".to_owned(),
        _ if approval.withdrawn => "Withdrawn".to_owned(),
        ApprovalStatus::Approved => format!("Approved by {who}"),
        _ => format!("Rejected by {who}"),
    };
    view! { <span>{words} {approval.comment.as_ref().map(|comment| format!(": “{comment}”"))}</span> }
        .into_any()
}

/// What has come of it.
pub fn result(approval: &Approval) -> Option<AnyView> {
    if let Some(id) = approval.proposal.as_ref().and_then(|proposal| proposal.policy_id.as_ref()) {
        return Some(view! { <a href=policy_path(id)>"See the policy"</a> }.into_any());
    }
    let is_approved_call = approval.kind == ApprovalKind::Call && approval.status == ApprovalStatus::Approved;
    if let Some(call) = approval.call.as_ref().filter(|_| is_approved_call) {
        let reason = call.ending.as_ref().and_then(|ending| ending.reason.clone());
        let (tone, words) = match call.ending.as_ref().map(|ending| ending.outcome) {
            None => ("muted", "The agent has not come for its answer yet."),
            Some(CallOutcome::Allowed) => ("muted", "The call was let through."),
            Some(CallOutcome::Denied) => ("warn", "The call was denied all the same. "),
            Some(CallOutcome::HeldAgain) => ("warn", "A stricter rule has held the call again."),
            Some(CallOutcome::Withdrawn) => ("warn", "The agent took the call back."),
        };
        return Some(view! { <span class=tone>{words}{reason}</span> }.into_any());
    }
    let intervention = approval.intervention.as_ref()?;
    Some(view! { <a href=intervention_path(&intervention.id) title="See the intervention">{badge(&intervention.status)}</a> }.into_any())
}
