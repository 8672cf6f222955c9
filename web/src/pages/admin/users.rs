//! Lists, adds, edits, disables and offboards users, and creates sign-in links.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::{Value, json};

use super::{NewSecret, offboard, scope_link_renderer, secret_callout};
use crate::{
    api::{
        self,
        access::{
            self, CreateSignInLink, CreateUser, CreateUserInput, NewUser, SetSlackUser, SlackUser,
            SwitchUser, UpdateUser, UpdateUserInput, User, UserChange, UserSwitch,
        },
        types::{ById, Paging, Role},
    },
    format::{enum_name, title},
    query::{Query, mutate, mutate_then},
    store::Store,
    ui::{
        Button, ButtonVariant, Card,
        Control::*,
        Empty, Pager, Setting, SettingsForm, Table, ago, badge,
        editing::{admin_button, chips, form_dialog},
        url_parameter, when_loaded,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("username", "Username", Required, ""),
    Setting("password", "Password", Password, "12 characters or more. Changing a user ends their sessions."),
    Setting("role", "Role", Choice(&["VIEWER", "AUDITOR", "OPERATOR", "ADMIN"]), "Auditors read everything and change nothing. Operators decide held calls. Admins also decide restarts, and set things up."),
    Setting("supervisorId", "Limited to", Supervisor("Everything that you can reach"), ""),
    Setting("groups", "Groups", Names, "One to a line. A policy can ask for approval by a group."),
];

const SLACK: &[Setting] = &[Setting(
    "slackUserId",
    "Slack member ID",
    Line,
    "From their Slack profile, such as U024BE7LH. It lets them decide approvals there. Blank removes it.",
)];

#[component]
pub fn Users() -> impl IntoView {
    let (store, after, scope, new_secret): (_, _, _, NewSecret) =
        (Store::get(), url_parameter("after"), scope_link_renderer(), RwSignal::new(None));
    let editing = RwSignal::new(None::<Option<User>>);
    let [linking, leaving] = [(); 2].map(|()| RwSignal::new(None::<User>));
    let report = RwSignal::new(None);
    let query = Query::new(move || access::Users::build(Paging { after: after.get() }));
    let offboard = move |user: User| {
        let is_other_admin = |other: &User| {
            other.role == Role::Admin
                && !other.disabled
                && other.id != user.id
                && store.name().as_ref() != Some(&other.username)
        };
        let admins = query
            .data
            .get_untracked()
            .into_iter()
            .flat_map(|data| data.users.nodes)
            .filter(is_other_admin)
            .collect();
        offboard::dialog(user, admins, report, Callback::new(move |()| leaving.set(None)))
    };
    let row = move |user: User| {
        let kept = StoredValue::new(user.clone());
        let own = (store.name().as_ref() == Some(&user.username))
            .then(|| "Another admin must change your account.".to_owned());
        let lacking = store.missing_role(Role::Admin);
        let own = lacking.clone().or(own);
        let remote = lacking
            .clone()
            .or(user.is_from_provider.then(|| "Their identity provider sets this.".to_owned()));
        let cannot_link = lacking
            .or(store.is_limited_to_subtree().then(|| "This needs an admin of the whole server.".to_owned()));
        let switch = move || {
            let User { id, username, disabled, .. } = kept.get_value();
            let done =
                format!("{username} is {}.", if disabled { "enabled" } else { "disabled, and signed out" });
            mutate(store, SwitchUser::build(UserSwitch { id, disabled: !disabled }), done);
        };
        let link = move || {
            let User { id, username, .. } = kept.get_value();
            mutate_then(store, CreateSignInLink::build(ById { id }), move |made| {
                let address = window().location().origin().unwrap_or_default() + &made.create_sign_in_link;
                new_secret
                    .try_set(Some((format!("This link signs {username} in once, within a day."), address)));
            });
        };
        view! {
            <tr>
                <td><span class="name">{user.username}</span> " " {user.disabled.then(|| badge(&"disabled"))}<small>{user.is_from_provider.then_some("From the identity provider")}</small><small>{user.slack_user_id.map(|id| format!("In Slack: {id}"))}</small></td>
                <td>{title(&enum_name(&user.role))}</td>
                <td>{scope(user.supervisor_id)}</td>
                <td>{chips(user.groups)}</td>
                <td class="number muted">{ago(&user.created_at)}</td>
                <td class="number">
                    <Button variant=ButtonVariant::Quiet disabled_reason=remote.clone().or(own.clone()) on_press=move || editing.set(Some(Some(kept.get_value())))>"Edit"</Button> " "
                    <Button variant=ButtonVariant::Quiet disabled_reason=remote.or(user.disabled.then(|| "A disabled user cannot sign in.".to_owned())) on_press=link>"Sign-in link"</Button> " "
                    <Button variant=ButtonVariant::Quiet disabled_reason=cannot_link on_press=move || linking.set(Some(kept.get_value()))>"Slack"</Button> " "
                    <Button variant=ButtonVariant::Quiet disabled_reason=own.clone() on_press=switch>{if user.disabled { "Enable" } else { "Disable" }}</Button> " "
                    <Button variant=ButtonVariant::Quiet disabled_reason=own on_press=move || leaving.set(Some(kept.get_value()))>"Offboard"</Button>
                </td>
            </tr>
        }
    };
    let list = when_loaded(query, move |access::Users { users }| {
        if users.nodes.is_empty() {
            return view! { <Empty title="No users here">"Add one, and send them a sign-in link."</Empty> }
                .into_any();
        }
        view! {
            <Table headings=&["User", "Role", "Reaches", "Groups", "Added#", "Actions#"]>{users.nodes.into_iter().map(row).collect_view()}</Table>
            <Pager page=users.page_info />
        }
        .into_any()
    });
    view! {
        {secret_callout(new_secret)}
        {move || offboard::callout(report)}
        <Card title="Users" tools=move || admin_button("Add a user", move || editing.set(Some(None)))>{list}</Card>
        {move || linking.get().map(|user| link_to_slack(user, Callback::new(move |()| linking.set(None))))}
        {move || leaving.get().map(offboard)}
        {move || editing.get().map(|known| edit(known, Callback::new(move |()| editing.set(None))))}
    }
}

fn edit(known: Option<User>, close: Callback<()>) -> AnyView {
    let Some(User { id, username, role, supervisor_id, groups, edit_version, .. }) = known else {
        let save = |store, form: SettingsForm| {
            let input = CreateUserInput {
                role: form.choice("role").unwrap_or(Role::Viewer),
                username: form.line("username"),
                password: form.typed("password"),
                supervisor_id: form.id("supervisorId"),
                groups: form.names("groups"),
            };
            api::run(store, CreateUser::build(NewUser { input }))
        };
        return form_dialog(("Add a user".to_owned(), "Add"), (SETTINGS, Value::Null), close, save, drop);
    };
    let initial = json!({"role": role, "supervisorId": supervisor_id, "groups": groups});
    let save = move |store, form: SettingsForm| {
        let input = UpdateUserInput {
            password: Some(form.typed("password")).filter(|password| !password.is_empty()),
            role: form.choice("role"),
            supervisor_id: form.id("supervisorId"),
            groups: form.names("groups"),
        };
        api::run(
            store,
            UpdateUser::build(UserChange { id: id.clone(), input, based_on: Some(edit_version.clone()) }),
        )
    };
    form_dialog((format!("Edit {username}"), "Save"), (&SETTINGS[1..], initial), close, save, drop)
}

fn link_to_slack(User { id, username, slack_user_id, .. }: User, close: Callback<()>) -> AnyView {
    let save = move |store, form: SettingsForm| {
        api::run(
            store,
            SetSlackUser::build(SlackUser { id: id.clone(), slack_user_id: form.given("slackUserId") }),
        )
    };
    form_dialog(
        (format!("{username} in Slack"), "Save"),
        (SLACK, json!({"slackUserId": slack_user_id})),
        close,
        save,
        drop,
    )
}
