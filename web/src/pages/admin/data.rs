use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::Value;

use crate::{
    api::{
        self,
        audit::{Before, Conversation, Erase, Prune},
        types::DateTime,
    },
    format::count,
    store::Store,
    ui::{
        Card,
        Control::*,
        Look, Setting,
        editing::{Dialogs, Opener, for_admins, form_dialog_as},
    },
};

const ERASURE: &[Setting] = &[
    Setting(
        "conversation",
        "Conversation",
        Line,
        "As its events name it, or the id of its first run. This cannot be undone.",
    ),
    Setting("agent", "Only of the agent", Line, "Blank is every agent that has used this id."),
];
const PRUNING: &[Setting] =
    &[Setting("before", "All before", Time, "No later than the oldest kept events. This cannot be undone.")];

fn text(input: &Value, key: &str) -> String {
    input[key].as_str().unwrap_or_default().to_owned()
}

fn erase(store: Store, close: Callback<()>) -> AnyView {
    let save = |store, input: Value| {
        let agent = Some(text(&input, "agent")).filter(|agent| !agent.is_empty());
        api::run(store, Erase::build(Conversation { conversation: text(&input, "conversation"), agent }))
    };
    let tell = move |Erase { erase_conversation: found }| {
        store.tell(
            format!("Erased. Events: {}. Runs: {}.", count(found.events.0), count(found.runs.0)),
            false,
        );
    };
    form_dialog_as(
        Look::Danger,
        ("Erase a conversation".to_owned(), "Erase for good"),
        (ERASURE, Value::Null),
        close,
        save,
        tell,
    )
}

fn prune(store: Store, close: Callback<()>) -> AnyView {
    let save = |store, input: Value| {
        api::run(store, Prune::build(Before { before: DateTime(text(&input, "before")) }))
    };
    let tell = move |done: Prune| {
        store.tell(format!("Pruned. Entries: {}.", count(done.prune_history.audit_entries.0)), false)
    };
    form_dialog_as(
        Look::Danger,
        ("Prune history".to_owned(), "Prune for good"),
        (PRUNING, Value::Null),
        close,
        save,
        tell,
    )
}

#[component]
pub fn Data() -> impl IntoView {
    let (store, open) = (Store::get(), Dialogs::default());
    let row = move |name: &'static str, about: &'static str, verb: &'static str, form: Opener<Store>| {
        view! { <li><div><span class="name">{name}</span><small>{about}</small></div>{for_admins(verb, open.opens(form))}</li> }
    };
    view! {
        <Card title="Data">
            <ul class="rows">
                {row("A conversation", "What was said goes, wherever it was copied to. Who did what, and when, stays.", "Erase", erase)}
                {row("Old history", "The audit log, and the interventions, approvals and runs that had ended. Events go by themselves.", "Prune", prune)}
            </ul>
        </Card>
        {open.show(move || Some(store))}
    }
}
