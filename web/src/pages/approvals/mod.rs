mod call;
mod decide;
mod plan;
mod proposal;

use cynic::{MutationBuilder, QueryBuilder};
use decide::Decide;
use leptos::prelude::*;

use super::{for_parameter, interventions::requester};
use crate::{
    api::{
        approvals::{Acknowledge, Approval, ApprovalKind, Escalate, Inbox, OneApproval},
        types::{ApprovalStatus, ById, Id, Role},
    },
    format::{agent_path, at_the_top, digest_path, escalated, intervention_path, policy_path, run_path},
    query::{Query, Submission, act},
    store::Store,
    ui::{Button, Card, Empty, FormError, Look, PageHeader, Table, ago, badge, loaded, time_left},
};

#[component]
pub fn Approvals() -> impl IntoView {
    let inbox = Query::new(|| Inbox::build(()));
    // A card stays in its place once decided, so that the next one never slides under the pointer.
    let cards = Memo::new(move |before: Option<&Vec<Approval>>| {
        let Some(Inbox { pending, decided }) = inbox.data.get() else { return Vec::new() };
        let latest = |old: &Approval| {
            let listed = decided.nodes.iter().chain(&pending.nodes).find(|new| new.id == old.id);
            // Only the latest decisions are listed, and a card must outstay them.
            listed.or((old.status != ApprovalStatus::Pending).then_some(old)).cloned()
        };
        let mut cards: Vec<Approval> = before.into_iter().flatten().filter_map(latest).collect();
        let arrivals: Vec<_> =
            pending.nodes.iter().filter(|new| cards.iter().all(|old| old.id != new.id)).cloned().collect();
        cards.extend(arrivals);
        cards
    });
    let card = move |first: Approval| {
        let id = first.id.clone();
        let current = Memo::new(move |_| cards.read().iter().find(|card| card.id == id).cloned());
        view! { <ApprovalCard first current /> }
    };
    let rest = loaded(inbox, move |Inbox { pending, decided }| {
        let earlier: Vec<_> = decided
            .nodes
            .into_iter()
            .filter(|old| cards.read().iter().all(|card| card.id != old.id))
            .collect();
        view! {
            {cards.read().is_empty().then(|| view! {
                <div class="card"><Empty title="Nothing is waiting">"Requests appear here as they arrive. There is no need to reload."</Empty></div>
            })}
            {pending.page_info.has_next_page.then(|| view! { <p class="footnote">"More are waiting. They appear as these are decided."</p> })}
            {(!earlier.is_empty()).then(|| history(earlier))}
        }
    });
    view! {
        <PageHeader title="Approvals" about="Most urgent first. What nobody approves by its deadline is rejected." />
        <div class="stack">
            <For each=move || cards.get() key=|card| card.id.clone() children=card />
            {rest}
        </div>
    }
}

/// The page that a notification links to.
#[component]
pub fn OneRequest() -> impl IntoView {
    for_parameter("id", |id| {
        let query = Query::new(move || OneApproval::build(ById { id: Id(id.clone()) }));
        let current = Memo::new(move |_| query.data.get().map(|data| data.approval));
        let is_loaded = Memo::new(move |_| current.read().is_some());
        let card = move || match is_loaded.get().then(|| current.get_untracked()).flatten() {
            Some(first) => untrack(|| view! { <ApprovalCard first current /> }.into_any()),
            None => loaded(query, |_| ()),
        };
        view! { <PageHeader title="Approval" parent=("/approvals", "Approvals") /> {card} }
    })
}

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
    let escalate = move || act(store, Escalate::build(ById { id: id.get_value() }), "Escalated.".to_owned());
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
fn ApprovalCard(first: Approval, current: Memo<Option<Approval>>) -> impl IntoView {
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
    let kind = first.kind;
    let footer = move || {
        if pending.get() {
            view! { <Decide id=id.clone() kind can_decide current edit submission /> }.into_any()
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
        <article class="card approval" class:pending=pending aria-label=first.summary.clone()>
            <header>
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

fn verdict(approval: &Approval) -> AnyView {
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
fn result(approval: &Approval) -> Option<AnyView> {
    if let Some(id) = approval.proposal.as_ref().and_then(|proposal| proposal.policy_id.as_ref()) {
        return Some(view! { <a href=policy_path(id)>"See the policy"</a> }.into_any());
    }
    let intervention = approval.intervention.as_ref()?;
    Some(view! { <a href=intervention_path(&intervention.id) title="See the intervention">{badge(&intervention.status)}</a> }.into_any())
}

fn history(decided: Vec<Approval>) -> impl IntoView {
    let row = |approval: Approval| {
        view! {
            <tr>
                <td><span class="name">{approval.summary.clone()}</span><small>{approval.reason.clone()}</small></td>
                <td>{verdict(&approval)}</td>
                <td>{result(&approval)}</td>
                <td class="number muted">{approval.decided_at.as_ref().map(ago)}</td>
            </tr>
        }
    };
    view! {
        <Card title="Recently decided">
            <Table headings=&["Request", "Decision", "Result", "When#"]>{decided.into_iter().map(row).collect_view()}</Table>
        </Card>
    }
}
