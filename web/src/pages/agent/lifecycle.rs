//! The buttons and dialogs that edit, rename, retire, restore and delete an agent.

use cynic::MutationBuilder;
use leptos::prelude::*;
use leptos_router::{NavigateOptions, hooks::use_navigate};

use super::edit;
use crate::{
    api::{
        self,
        fleet::{Agent, DeleteAgent, RenameAgent, RestoreAgent, RetireAgent},
        types::{ById, Id, Role},
    },
    paths::agent_path,
    query::mutate,
    store::Store,
    ui::{
        Button,
        Control::Required,
        Setting,
        editing::{Dialogs, confirm_removal, navigate_to, operator_button, rename_dialog},
    },
};

const NAME: &[Setting] = &[Setting(
    "name",
    "New name",
    Required,
    "It keeps its history and its tokens. Its program must report under the new name, and grants in the config file must use it.",
)];

/// `ending` says whether the agent is `retired` or `deleted`.
pub fn buttons(id: Id, ending: Option<&str>, dialogs: Dialogs<Agent>) -> AnyView {
    let store = Store::get();
    let for_admins = |label: &'static str, dialog| {
        view! { <Button disabled_reason=store.missing_role(Role::Admin) on_press=dialogs.open_handler(dialog)>{label}</Button> }.into_any()
    };
    let restore = move || {
        mutate(store, RestoreAgent::build(ById { id: id.clone() }), "It is back in service.".to_owned())
    };
    match ending {
        None => vec![
            operator_button("Edit", dialogs.open_handler(edit::change)),
            for_admins("Rename", rename),
            operator_button("Retire", dialogs.open_handler(retire)),
        ],
        Some("retired") => vec![operator_button("Restore", restore), for_admins("Delete", delete)],
        Some(_) => Vec::new(),
    }
    .into_any()
}

fn rename(Agent { id, row, .. }: Agent, close: Callback<()>) -> AnyView {
    let navigate = use_navigate();
    let store = Store::get();
    let follow = Callback::new(move |name: String| {
        navigate(&agent_path(&name), NavigateOptions { replace: true, ..Default::default() });
        store.show_notice(format!("It is now called {name}."), false);
    });
    let save = move |store, name| {
        let request = api::run(store, RenameAgent::build(name));
        async move { request.await.map(|answer| follow.try_run(answer.rename_agent.name)) }
    };
    rename_dialog((id, row.name), NAME, close, save, drop)
}

fn retire(Agent { id, row, .. }: Agent, close: Callback<()>) -> AnyView {
    confirm_removal(
        format!("Retire {}?", row.name),
        "Its calls are denied, and it leaves its team, the lists and monitoring. Its history stays. It can then be restored or deleted.",
        close,
        move |store| api::run(store, RetireAgent::build(ById { id: id.clone() })),
    )
}

fn delete(Agent { id, row, .. }: Agent, close: Callback<()>) -> AnyView {
    let leave = navigate_to("/");
    confirm_removal(
        format!("Delete {}?", row.name),
        "Its own tokens are revoked, and its name is free for another agent. Its history stays. This cannot be undone.",
        close,
        move |store| {
            let request = api::run(store, DeleteAgent::build(ById { id: id.clone() }));
            async move { request.await.map(|_| leave.try_run(())) }
        },
    )
}
