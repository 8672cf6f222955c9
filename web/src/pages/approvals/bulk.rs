//! Deciding several requests at once.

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
    ui::{Button, Dialog, Field, Look},
};

#[derive(Clone, Copy, Default)]
pub struct Selection {
    offered: RwSignal<HashSet<Id>>,
    ticked: RwSignal<HashSet<Id>>,
}

fn put(set: RwSignal<HashSet<Id>>, id: Id, is_in: bool) {
    let mut set = set.write();
    if is_in {
        set.insert(id)
    } else {
        set.remove(&id)
    };
}

impl Selection {
    pub fn tick_box(self, approval: &Approval, is_offered: Signal<bool>) -> AnyView {
        let id = StoredValue::new(approval.id.clone());
        Effect::new(move || put(self.offered, id.get_value(), is_offered.get()));
        view! {
            <input
                type="checkbox"
                data-key="x"
                aria-label=format!("Select {}", approval.summary)
                disabled=move || !is_offered.get()
                prop:checked=move || self.holds(&id.read_value())
                on:change:target=move |change| put(self.ticked, id.get_value(), change.target().checked())
            />
        }
        .into_any()
    }

    fn holds(self, id: &Id) -> bool {
        self.ticked.read().contains(id) && self.offered.read().contains(id)
    }
}

#[component]
pub fn Bar(selection: Selection, cards: Memo<Vec<Approval>>) -> impl IntoView {
    let chosen =
        Memo::new(move |_| Vec::from_iter(cards.get().into_iter().filter(|card| selection.holds(&card.id))));
    let asking = RwSignal::new(None::<bool>);
    let confirm = move |is_yes| view! { <Confirm is_yes chosen=chosen.get_untracked() on_close=move || asking.set(None) /> };
    view! {
        <Show when=move || !chosen.read().is_empty()>
            <div class="card bulk" role="group" aria-label="Selection">
                <strong>{move || format!("{} selected", chosen.read().len())}</strong>
                <Button look=Look::Quiet on_press=move || selection.ticked.set(selection.offered.get_untracked())>"Select all"</Button>
                <Button look=Look::Quiet on_press=move || selection.ticked.set(HashSet::new())>"Clear"</Button>
                <Button on_press=move || asking.set(Some(false))>"Reject selected"</Button>
                <Button look=Look::Primary on_press=move || asking.set(Some(true))>"Approve selected"</Button>
            </div>
        </Show>
        {move || asking.get().map(confirm)}
    }
}

/// Each is decided by itself. Gives those that could not be, with why.
async fn decide(
    store: Store,
    is_yes: bool,
    chosen: Vec<Approval>,
    comment: String,
) -> Result<Vec<String>, ApiError> {
    let mut failures = Vec::new();
    for approval in chosen {
        let (id, comment) = (approval.id.clone(), comment.clone());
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

/// It decides `chosen` as they were when it opened.
#[component]
fn Confirm(is_yes: bool, chosen: Vec<Approval>, #[prop(into)] on_close: Callback<()>) -> impl IntoView {
    let (store, submission, comment, count) =
        (Store::get(), Submission::default(), RwSignal::new(String::new()), chosen.len());
    let (verb, done, look) =
        if is_yes { ("Approve", "Said yes to", Look::Primary) } else { ("Reject", "Rejected", Look::Danger) };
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
                store.tell(
                    format!("{done} {} of {count}. {}", count - failures.len(), failures.join(" ")),
                    !failures.is_empty(),
                );
                on_close.run(());
            },
        );
    };
    view! {
        <Dialog title=format!("{verb} these?") confirm=format!("{verb} {count}") look submission on_submit=send on_close>
            <Field label="Comment for all"><input bind:value=comment /></Field>
            <ul class="rows listed" tabindex="0" aria-label="Selected">{rows}</ul>
        </Dialog>
    }
}
