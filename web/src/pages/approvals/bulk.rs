//! Selecting several approvals and deciding them together.

use std::collections::HashSet;

use cynic::MutationBuilder;
use leptos::prelude::*;

use super::decide::{arguments_shown, version_shown};
use crate::{
    api::{
        self, ApiError,
        approvals::{Answer, Approval, Approve, Reject, Yes},
        types::Id,
    },
    query::Submission,
    store::Store,
    ui::{Button, ButtonVariant, Dialog, Field},
};

#[derive(Clone, Copy, Default)]
pub struct Selection {
    selectable: RwSignal<HashSet<Id>>,
    ticked: RwSignal<HashSet<Id>>,
}

fn set_membership(set: RwSignal<HashSet<Id>>, id: Id, is_in: bool) {
    let mut set = set.write();
    if is_in {
        set.insert(id)
    } else {
        set.remove(&id)
    };
}

impl Selection {
    pub fn checkbox(self, approval: &Approval, is_offered: Signal<bool>) -> AnyView {
        let id = StoredValue::new(approval.id.clone());
        Effect::new(move || set_membership(self.selectable, id.get_value(), is_offered.get()));
        view! {
            <input
                type="checkbox"
                data-key="x"
                aria-label=format!("Select {}", approval.summary)
                disabled=move || !is_offered.get()
                prop:checked=move || self.is_selected(&id.read_value())
                on:change:target=move |change| set_membership(self.ticked, id.get_value(), change.target().checked())
            />
        }
        .into_any()
    }

    fn is_selected(self, id: &Id) -> bool {
        self.ticked.read().contains(id) && self.selectable.read().contains(id)
    }
}

#[component]
pub fn SelectionBar(selection: Selection, cards: Memo<Vec<Approval>>) -> impl IntoView {
    let chosen = Memo::new(move |_| {
        Vec::from_iter(cards.get().into_iter().filter(|card| selection.is_selected(&card.id)))
    });
    let asking = RwSignal::new(None::<bool>);
    let confirm = move |is_yes| view! { <Confirm is_yes chosen=chosen.get_untracked() on_close=move || asking.set(None) /> };
    view! {
        <Show when=move || !chosen.read().is_empty()>
            <div class="card bulk" role="group" aria-label="Selection">
                <strong>{move || format!("{} selected", chosen.read().len())}</strong>
                <Button variant=ButtonVariant::Quiet on_press=move || selection.ticked.set(selection.selectable.get_untracked())>"Select all"</Button>
                <Button variant=ButtonVariant::Quiet on_press=move || selection.ticked.set(HashSet::new())>"Clear"</Button>
                <Button on_press=move || asking.set(Some(false))>"Reject selected"</Button>
                <Button variant=ButtonVariant::Primary on_press=move || asking.set(Some(true))>"Approve selected"</Button>
            </div>
        </Show>
        {move || asking.get().map(confirm)}
    }
}

/// Approves or rejects each approval in a request of its own. Returns a message for each one that failed.
async fn decide(
    store: Store,
    is_yes: bool,
    chosen: Vec<Approval>,
    comment: String,
) -> Result<Vec<String>, ApiError> {
    let mut failures = Vec::new();
    for approval in chosen {
        let id = approval.id.clone();
        let comment = comment.clone();
        let failure = match is_yes {
            true => api::run(
                store,
                Approve::build(Yes {
                    id,
                    comment,
                    args: None,
                    reshape: false,
                    based_on: version_shown(&approval),
                }),
            )
            .await
            .err(),
            false => api::run(store, Reject::build(Answer { id, comment })).await.err(),
        };
        failures.extend(failure.map(|error| format!("{}: {error}", approval.summary)));
    }
    Ok(failures)
}

/// Confirms a bulk decision. `chosen` is a snapshot from when the dialog opened, so later changes do not alter what
/// is decided.
#[component]
fn Confirm(is_yes: bool, chosen: Vec<Approval>, #[prop(into)] on_close: Callback<()>) -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let comment = RwSignal::new(String::new());
    let count = chosen.len();
    let (verb, done, variant) = if is_yes {
        ("Approve", "Said yes to", ButtonVariant::Primary)
    } else {
        ("Reject", "Rejected", ButtonVariant::Danger)
    };
    let row = |approval: &Approval| {
        let detail =
            arguments_shown(approval).map_or_else(|| approval.reason.clone(), |args| args.to_string());
        view! { <li><div><span class="name">{approval.summary.clone()}</span><small>{detail}</small></div></li> }
    };
    let rows = chosen.iter().map(row).collect_view();
    let send = move || {
        submission.send(
            store,
            decide(store, is_yes, chosen.clone(), comment.get_untracked()),
            move |failures| {
                store.show_notice(
                    format!("{done} {} of {count}. {}", count - failures.len(), failures.join(" ")),
                    !failures.is_empty(),
                );
                on_close.run(());
            },
        );
    };
    view! {
        <Dialog title=format!("{verb} these?") confirm=format!("{verb} {count}") variant submission on_submit=send on_close>
            <Field label="Comment for all"><input bind:value=comment /></Field>
            <ul class="rows listed" tabindex="0" aria-label="Selected">{rows}</ul>
        </Dialog>
    }
}
