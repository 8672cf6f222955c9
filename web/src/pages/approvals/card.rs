//! The card that shows one approval, with its evidence and decision buttons.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::{html, prelude::*};

use super::{allowance, bulk::Selection, call, decide::DecisionForm, keys, plan, proposal};
use crate::{
    api::{
        approvals::{Acknowledge, Approval, ApprovalKind, CallOutcome, Escalate},
        interventions::OtherInterventions,
        types::{ApprovalStatus, ById, FromLevel, Role},
    },
    format::{cannot_escalate_reason, describe_escalation},
    pages::{
        conversations::last_turns,
        interventions::{others_callout, requester},
    },
    paths::{agent_path, digest_path, event_path, intervention_path, policy_path, run_path},
    query::{Query, Submission, mutate, mutate_then},
    store::Store,
    ui::{Button, ButtonVariant, FormError, ago, badge, time_left},
};

/// Shows who acknowledged the approval or where it was escalated, with the Acknowledge and Escalate buttons.
fn escalation_controls(approval: Approval) -> AnyView {
    let store = Store::get();
    let id = StoredValue::new(approval.id);
    let acknowledge = move || {
        mutate(
            store,
            Acknowledge::build(ById { id: id.get_value() }),
            "It will not be escalated. It still expires.".to_owned(),
        )
    };
    let so_far = approval.escalation.clone();
    let escalate = move || {
        mutate_then(store, Escalate::build(FromLevel::of(id.get_value(), so_far.as_ref())), move |answer| {
            store.show_escalation_notice(answer.escalate_approval.escalation)
        });
    };
    let at_top = cannot_escalate_reason(approval.escalation.as_ref());
    let taken = approval.acknowledged_by.map(|who| format!("{who} is on it."));
    view! {
        <div class="attention">
            <small class="warn">{taken.clone().or(approval.escalation.as_ref().map(describe_escalation))}</small>
            <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator).or(taken) on_press=acknowledge>"Acknowledge"</Button>
            <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator).or(at_top) on_press=escalate>"Escalate"</Button>
        </div>
    }
    .into_any()
}

/// `first` is the approval as first fetched, used for the fields that never change. `current` tracks its status and
/// decision.
#[component]
pub fn ApprovalCard(
    first: Approval,
    current: Memo<Option<Approval>>,
    #[prop(optional)] selection: Option<Selection>,
) -> impl IntoView {
    let submission = Submission::default();
    let pending =
        Memo::new(move |_| current.read().as_ref().is_some_and(|now| now.status == ApprovalStatus::Pending));
    let id = first.id.clone();
    let can_decide = first.can_decide;
    let expires_at = first.expires_at.clone();
    let edit = RwSignal::new(None::<String>);
    let held =
        first.call.is_some().then(|| view! { <call::HeldCall first=first.clone() current pending edit /> });
    let is_in_conversation = first.kind == ApprovalKind::Call
        && first.call.as_ref().is_some_and(|call| call.conversation.is_some());
    let reads_risk = first.evidence.iter().any(|line| line.contains("conversation.risk"));
    let turns = is_in_conversation.then(|| last_turns(first.id.clone(), reads_risk));
    let proposed =
        first.proposal.is_some().then(|| view! { <proposal::Proposal approval_id=first.id.clone() /> });
    let planned = first
        .plan
        .clone()
        .map(|review| view! { <plan::PlanUnderReview review can_decide current pending edit /> });
    let kind = first.kind;
    let card = NodeRef::<html::Article>::new();
    let on_decided =
        Callback::new(move |()| card.get_untracked().iter().for_each(|card| keys::focus_next_after(card)));
    // A card that is being edited cannot be selected, because a bulk approval would drop the edit.
    let is_selectable = Signal::derive(move || can_decide && pending.get() && edit.read().is_none());
    let is_auditor = Store::get().is_auditor();
    let checkbox =
        selection.filter(|_| !is_auditor).map(|selection| selection.checkbox(&first, is_selectable));
    let event = first
        .agent
        .as_ref()
        .zip(first.call.as_ref())
        .filter(|_| kind == ApprovalKind::Call)
        .map(|(agent, call)| event_path(&agent.name, call.event_number.0));
    let causes =
        event.or(first.intervention.as_ref().map(|intervention| intervention_path(&intervention.id)));
    let arguments = move || {
        let call = current.get()?.call.filter(|_| kind == ApprovalKind::Call)?;
        call::brief_arguments(call.args.as_ref(), call.edited_args.as_ref())
    };
    let intervention_id = first.intervention.as_ref().map(|intervention| intervention.id.clone());
    let others = move || {
        let id = intervention_id.clone().filter(|_| pending.get())?;
        let query = Query::new(move || OtherInterventions::build(ById { id: id.clone() }));
        Some(move || others_callout(query.data.get()?.intervention.others))
    };
    let allowed = move || {
        let now = current.get()?;
        let summary = allowance::summary(now.id, now.allowance?, None);
        Some(view! { <ul class="rows groups inset" aria-label="Allowance">{summary}</ul> })
    };
    let footer = move || {
        if pending.get() && is_auditor {
            view! { <span class="muted">"It is waiting for a decision."</span> }.into_any()
        } else if pending.get() {
            view! { <DecisionForm id=id.clone() kind can_decide current edit submission on_decided /> }
                .into_any()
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
                {checkbox}
                <div class="subject"><h2>{first.summary.clone()}</h2>{arguments}</div>
                {move || current.get().filter(|now| now.status == ApprovalStatus::Pending).map(escalation_controls)}
                <span class="deadline">{move || pending.get().then(|| time_left(&expires_at))}</span>
            </header>
            // On a phone the footer sticks within this element, so it never covers the header that says what is decided.
            <div>
                <div class="body">
                    <p class="reason">{first.reason}</p>
                    {others}
                    {turns}
                    {held}
                    {allowed}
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
                </div>
                <footer><FormError submission />{footer}</footer>
            </div>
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

/// The effect of the decision: a link to the policy, how the call ended, or the intervention's status.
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
