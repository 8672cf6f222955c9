//! The approval inbox, and the page of a single approval.

mod allowance;
mod bulk;
mod call;
mod card;
mod decide;
mod keys;
mod plan;
mod proposal;

pub use call::brief_arguments;
use card::{ApprovalCard, result, verdict};
use cynic::QueryBuilder;
use leptos::prelude::*;

use super::keyed_by_parameter;
use crate::{
    api::{
        approvals::{Approval, ByIds, Inbox, OneApproval, SomeApprovals},
        types::{ApprovalStatus, ById, Id},
    },
    paths::approval_path,
    query::Query,
    store::Store,
    ui::{Card, Empty, PageHeader, Table, ago, export_link, when_loaded},
};

#[component]
pub fn Approvals() -> impl IntoView {
    let inbox = Query::new(|| Inbox::build(()));
    let selection = bulk::Selection::default();
    // The inbox query returns only the latest decisions, so cards on screen that have dropped out of it are fetched
    // by id.
    let unlisted = RwSignal::new(Vec::new());
    let stragglers = Query::new(move || SomeApprovals::build(ByIds { ids: Some(unlisted.get()) }));
    // A card stays in its place once decided, so that the next one never slides under the pointer.
    let cards = Memo::new(move |before: Option<&Vec<Approval>>| {
        let Some(Inbox { pending, decided }) = inbox.data.get() else { return Vec::new() };
        let by_id = stragglers.data.get().map(|data| data.approvals.nodes).unwrap_or_default();
        let latest = |old: &Approval| {
            let mut fetched = decided.nodes.iter().chain(&pending.nodes).chain(&by_id);
            fetched.find(|new| new.id == old.id).unwrap_or(old).clone()
        };
        let mut cards: Vec<Approval> = before.into_iter().flatten().map(latest).collect();
        let arrivals: Vec<_> =
            pending.nodes.iter().filter(|new| cards.iter().all(|old| old.id != new.id)).cloned().collect();
        cards.extend(arrivals);
        cards
    });
    Effect::new(move || {
        let Some(Inbox { pending, decided }) = inbox.data.get() else { return };
        let is_listed =
            |card: &Approval| pending.nodes.iter().chain(&decided.nodes).any(|new| new.id == card.id);
        let cards = cards.read();
        let left = cards.iter().rev().filter(|card| may_change(card) && !is_listed(card));
        let ids: Vec<Id> = left.take(100).map(|card| card.id.clone()).collect();
        if ids != *unlisted.read_untracked() {
            unlisted.set(ids);
        }
    });
    let card = move |first: Approval| {
        let id = first.id.clone();
        let current = Memo::new(move |_| cards.read().iter().find(|card| card.id == id).cloned());
        view! { <ApprovalCard first current selection /> }
    };
    let earlier = move || {
        let decided = inbox.data.get()?.decided.nodes.into_iter();
        let earlier = Vec::from_iter(decided.filter(|old| cards.read().iter().all(|card| card.id != old.id)));
        (!earlier.is_empty()).then(|| history(earlier))
    };
    let rest = when_loaded(inbox, move |Inbox { pending, .. }| {
        view! {
        {cards.read().is_empty().then(|| view! {
            <div class="card"><Empty title="Nothing is waiting">"Requests appear here as they arrive. There is no need to reload."</Empty></div>
        })}
        {pending.page_info.has_next_page.then(|| view! { <p class="footnote">"More are waiting. They appear as these are decided."</p> })}
        }
    });
    view! {
        <PageHeader title="Approvals" about="Most urgent first. What nobody approves by its deadline is rejected.">
            {(!Store::get().is_auditor()).then(|| view! { <keys::Shortcuts /> })}
        </PageHeader>
        <div class="stack">
            <For each=move || cards.get() key=|card| card.id.clone() children=card />
            {rest}
            <allowance::AllowancesInForce cards />
            {earlier}
        </div>
        <bulk::SelectionBar selection cards />
    }
}

fn may_change(approval: &Approval) -> bool {
    let is_uncollected = approval.call.as_ref().is_some_and(|call| call.ending.is_none());
    approval.status == ApprovalStatus::Pending
        || approval.allowance.as_ref().is_some_and(|allowance| allowance.is_in_force)
        || (approval.status == ApprovalStatus::Approved && is_uncollected)
}

/// The page that a notification links to.
#[component]
pub fn ApprovalDetail() -> impl IntoView {
    keyed_by_parameter("id", |id| {
        let query = Query::new(move || OneApproval::build(ById { id: Id(id.clone()) }));
        let current = Memo::new(move |_| query.data.get().map(|data| data.approval));
        let is_loaded = Memo::new(move |_| current.read().is_some());
        let card = move || match is_loaded.get().then(|| current.get_untracked()).flatten() {
            Some(first) => untrack(|| view! { <ApprovalCard first current /> }.into_any()),
            None => when_loaded(query, |_| ()),
        };
        view! { <PageHeader title="Approval" parent=("/approvals", "Approvals") /> {card} }
    })
}

fn history(decided: Vec<Approval>) -> impl IntoView {
    let row = |approval: Approval| {
        let arguments = approval
            .call
            .as_ref()
            .and_then(|call| brief_arguments(call.args.as_ref(), call.edited_args.as_ref()));
        view! {
            <tr>
                <td><a class="name" href=approval_path(&approval.id)>{approval.summary.clone()}</a>{arguments}<small>{approval.reason.clone()}</small></td>
                <td>{verdict(&approval)}</td>
                <td>{result(&approval)}</td>
                <td class="number muted">{approval.decided_at.as_ref().map(ago)}</td>
            </tr>
        }
    };
    view! {
        <Card title="Recently decided" tools=|| export_link("approvals", || serde_json::Value::Null)>
            <Table headings=&["Request", "Decision", "Result", "When#"]>{decided.into_iter().map(row).collect_view()}</Table>
        </Card>
    }
}
