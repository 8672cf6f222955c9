//! The sidebar's footer: connection status, changing the password and signing out.

use cynic::MutationBuilder;
use gloo_net::http::Method;
use leptos::prelude::*;
use serde_json::Value;

use crate::{
    api::{
        self,
        access::{ChangePassword, Me, Passwords},
    },
    format::{enum_name, title},
    query::Submission,
    store::{Connection, Session, Store},
    ui::{Button, ButtonVariant, Control::Password, FormError, Setting, SettingsForm, editing::form_dialog},
};

const PASSWORDS: &[Setting] = &[
    Setting("currentPassword", "Current password", Password, ""),
    Setting("newPassword", "New password", Password, "12 characters or more. Your other sessions end."),
];

#[component]
pub fn Account(me: Me) -> impl IntoView {
    let store = Store::get();
    let leaving = Submission::default();
    let sign_out = move || {
        let request = api::rest(Method::DELETE, "/api/v1/session", Value::Null);
        leaving.send(store, request, move |()| store.session.set(Session::SignedOut));
    };
    let connection = move || match store.connection.get() {
        Connection::Connecting => ("connection", "Connecting"),
        Connection::Live => ("connection good", "Live"),
        Connection::Lost => ("connection bad", "Reconnecting"),
    };
    let is_changing = RwSignal::new(false);
    let change = move || {
        let save = |store, form: SettingsForm| {
            let [current, new] = ["currentPassword", "newPassword"].map(|path| form.typed(path));
            api::run(store, ChangePassword::build(Passwords { current, new }))
        };
        let close = Callback::new(move |()| is_changing.set(false));
        let done = move |_| store.show_notice("Your password is changed.".to_owned(), false);
        form_dialog(
            ("Change your password".to_owned(), "Change"),
            (PASSWORDS, Value::Null),
            close,
            save,
            done,
        )
    };
    view! {
        {move || is_changing.get().then(|| untrack(change))}
        <footer>
            <span class=move || connection().0>{move || connection().1}</span>
            <div class="account">
                <button class="who" type="button" title="Change your password" on:click=move |_| is_changing.set(true)>
                    <strong>{me.name}</strong><small>{title(&enum_name(&me.role))}</small>
                </button>
                <Button variant=ButtonVariant::Quiet on_press=sign_out>"Sign out"</Button>
            </div>
            <FormError submission=leaving />
        </footer>
    }
}
