//! Dialogs for erasing a conversation and pruning old history.

use cynic::MutationBuilder;
use leptos::prelude::*;
use serde_json::Value;

use crate::{
    api::{
        self, ApiError,
        audit::{Before, Conversation, Erase, Prune},
    },
    format::count,
    store::Store,
    ui::{
        ButtonVariant, Card,
        Control::*,
        Setting, SettingsForm,
        editing::{DialogBuilder, Dialogs, admin_button, form_dialog_with_variant, server_admin_button},
    },
};

const ERASURE: &[Setting] = &[
    Setting(
        "conversation",
        "Conversation",
        Required,
        "As its events name it, or the id of its first run. This cannot be undone.",
    ),
    Setting("agent", "Only of the agent", Line, "Blank is every agent that has used this id."),
];
const PRUNING: &[Setting] =
    &[Setting("before", "All before", Time, "No later than the oldest kept events. This cannot be undone.")];

fn erase(store: Store, close: Callback<()>) -> AnyView {
    let save = |store, form: SettingsForm| {
        api::run(
            store,
            Erase::build(Conversation {
                conversation: form.line("conversation"),
                agent: form.given("agent"),
            }),
        )
    };
    let show_notice = move |Erase { erase_conversation: found }| {
        store.show_notice(
            format!("Erased. Events: {}. Runs: {}.", count(found.events.0), count(found.runs.0)),
            false,
        );
    };
    form_dialog_with_variant(
        ButtonVariant::Danger,
        ("Erase a conversation".to_owned(), "Erase for good"),
        (ERASURE, Value::Null),
        close,
        save,
        show_notice,
    )
}

fn prune(store: Store, close: Callback<()>) -> AnyView {
    let save = |store, form: SettingsForm| async move {
        let before =
            form.time("before").ok_or_else(|| ApiError::invalid("before", "needs a date and time"))?;
        api::run(store, Prune::build(Before { before })).await
    };
    let show_notice = move |done: Prune| {
        store.show_notice(format!("Pruned. Entries: {}.", count(done.prune_history.audit_entries.0)), false)
    };
    form_dialog_with_variant(
        ButtonVariant::Danger,
        ("Prune history".to_owned(), "Prune for good"),
        (PRUNING, Value::Null),
        close,
        save,
        show_notice,
    )
}

#[component]
pub fn Data() -> impl IntoView {
    let store = Store::get();
    let open = Dialogs::default();
    let row = move |name: &'static str,
                    about: &'static str,
                    verb: &'static str,
                    form: DialogBuilder<Store>,
                    is_server_wide: bool| {
        let on_press = open.open_handler(form);
        let button =
            if is_server_wide { server_admin_button(verb, on_press) } else { admin_button(verb, on_press) };
        view! { <li><div><span class="name">{name}</span><small>{about}</small></div>{button}</li> }
    };
    view! {
        <Card title="Data">
            <ul class="rows">
                {row("A conversation", "What was said goes, wherever it was copied to. Who did what, and when, stays.", "Erase", erase, false)}
                {row("Old history", "The audit log, and the interventions, approvals and runs that had ended. Events go by themselves.", "Prune", prune, true)}
            </ul>
        </Card>
        {open.show(move || Some(store))}
    }
}
