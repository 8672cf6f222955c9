use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::{Value, json};

use super::{Fresh, scopes, shown_once};
use crate::{
    api::{
        self,
        access::{
            self, CreateSignInLink, CreateUser, CreateUserInput, NewUser, UpdateUser, UpdateUserInput, User,
            UserChange,
        },
        types::{ById, Paging},
    },
    format::{title, word},
    query::{Query, act, act_then},
    store::Store,
    ui::{
        Button, Card,
        Control::*,
        Empty, Look, Pager, Setting, Table, ago, badge,
        editing::{chips, for_admins, form_dialog},
        loaded, url_parameter,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("username", "Username", Line, ""),
    Setting("password", "Password", Password, "12 characters or more. Changing a user ends their sessions."),
    Setting("role", "Role", Choice(&["VIEWER", "OPERATOR", "ADMIN"]), "Operators decide held calls. Admins also decide restarts, and set things up."),
    Setting("supervisorId", "Limited to", Supervisor("Everything that you can reach"), ""),
    Setting("groups", "Groups", Names, "One to a line. A policy can ask for approval by a group."),
];

#[component]
pub fn Users() -> impl IntoView {
    let (store, after, scope, fresh): (_, _, _, Fresh) =
        (Store::get(), url_parameter("after"), scopes(), RwSignal::new(None));
    let editing = RwSignal::new(None::<Option<User>>);
    let row = move |user: User| {
        let kept = StoredValue::new(user.clone());
        let own = (store.name().as_ref() == Some(&user.username))
            .then(|| "Another admin must change your account.".to_owned());
        let remote = user.is_from_provider.then(|| "Their identity provider sets this.".to_owned());
        let switch = move || {
            let User { id, username, disabled, .. } = kept.get_value();
            let done =
                format!("{username} is {}.", if disabled { "enabled" } else { "disabled, and signed out" });
            act(
                store,
                UpdateUser::build(UserChange {
                    id,
                    input: UpdateUserInput(json!({"disabled": !disabled})),
                    based_on: None,
                }),
                done,
            );
        };
        let link = move || {
            let User { id, username, .. } = kept.get_value();
            act_then(store, CreateSignInLink::build(ById { id }), move |made| {
                let address = window().location().origin().unwrap_or_default() + &made.create_sign_in_link;
                fresh.try_set(Some((format!("This link signs {username} in once, within a day."), address)));
            });
        };
        view! {
            <tr>
                <td><span class="name">{user.username}</span> " " {user.disabled.then(|| badge(&"disabled"))}<small>{user.is_from_provider.then_some("From the identity provider")}</small></td>
                <td>{title(&word(&user.role))}</td>
                <td>{scope(user.supervisor_id)}</td>
                <td>{chips(user.groups)}</td>
                <td class="number muted">{ago(&user.created_at)}</td>
                <td class="number">
                    <Button look=Look::Quiet unavailable=remote.clone().or(own.clone()) on_press=move || editing.set(Some(Some(kept.get_value())))>"Edit"</Button> " "
                    <Button look=Look::Quiet unavailable=remote on_press=link>"Sign-in link"</Button> " "
                    <Button look=Look::Quiet unavailable=own on_press=switch>{if user.disabled { "Enable" } else { "Disable" }}</Button>
                </td>
            </tr>
        }
    };
    let list = loaded(
        Query::new(move || access::Users::build(Paging { after: after.get() })),
        move |access::Users { users }| {
            if users.nodes.is_empty() {
                return view! { <Empty title="No users here">"Add one, and send them a sign-in link."</Empty> }.into_any();
            }
            view! {
            <Table headings=&["User", "Role", "Reaches", "Groups", "Added#", "Actions#"]>{users.nodes.into_iter().map(row).collect_view()}</Table>
            <Pager page=users.page_info />
        }
        .into_any()
        },
    );
    view! {
        {shown_once(fresh)}
        <Card title="Users" tools=move || for_admins("Add a user", move || editing.set(Some(None)))>{list}</Card>
        {move || editing.get().map(|known| edit(known, Callback::new(move |()| editing.set(None))))}
    }
}

fn edit(known: Option<User>, close: Callback<()>) -> AnyView {
    let Some(User { id, username, role, supervisor_id, groups, edit_version, .. }) = known else {
        let save =
            |store, input| api::run(store, CreateUser::build(NewUser { input: CreateUserInput(input) }));
        return form_dialog(("Add a user".to_owned(), "Add"), (SETTINGS, Value::Null), close, save, drop);
    };
    let initial = json!({"role": role, "supervisorId": supervisor_id, "groups": groups});
    let save = move |store, input| {
        api::run(
            store,
            UpdateUser::build(UserChange {
                id: id.clone(),
                input: UpdateUserInput(input),
                based_on: Some(edit_version.clone()),
            }),
        )
    };
    form_dialog((format!("Edit {username}"), "Save"), (&SETTINGS[1..], initial), close, save, drop)
}
