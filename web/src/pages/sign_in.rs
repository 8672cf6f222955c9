//! The sign-in page, and the setup page that creates the first admin.

use gloo_net::http::Method;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api,
    query::{Submission, spawn_while_mounted},
    store::Store,
    ui::{Button, ButtonVariant, Field, Form, FormError, Icon, Symbol, url_parameter},
};

/// The secret of a one-time link, taken from the URL's fragment.
fn link_secret() -> Option<String> {
    window().location().hash().ok()?.strip_prefix('#').map(str::to_owned).filter(|secret| !secret.is_empty())
}

/// Sends credentials. On success it reloads the whole dashboard, so that no state of an earlier user remains.
fn submit_credentials(
    store: Store,
    submission: Submission,
    path: &'static str,
    body: Value,
    next: Option<String>,
) {
    // Redirect only to a path on this site. `//host` and `/\host` lead to another site, even with a tab or newline
    // between the slashes.
    let is_ours = |next: &String| {
        next.starts_with('/')
            && !next.starts_with("//")
            && !next.contains(|c: char| c == '\\' || c.is_control())
    };
    let next = next.filter(is_ours).unwrap_or_else(|| "/".to_owned());
    submission
        .send(store, api::rest(Method::POST, path, body), move |()| drop(window().location().replace(&next)));
}

#[component]
pub fn SignIn() -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let next = url_parameter("next");
    let send =
        move |body| submit_credentials(store, submission, "/api/v1/session", body, next.get_untracked());
    let follow_link = move || link_secret().into_iter().for_each(|link| send(json!({"link": link})));
    follow_link();
    // Opening a link in a tab that is already on this page changes only the fragment, and loads nothing.
    let listener = window_event_listener(leptos::ev::hashchange, move |_| follow_link());
    on_cleanup(move || listener.remove());
    let on_submit =
        move |username: String, password: String| send(json!({"username": username, "password": password}));
    view! { <CredentialsForm title="Sign in" confirm="Sign in" new_account=false submission on_submit><OidcSignIn next /></CredentialsForm> }
}

/// The link to the identity provider, if one is configured, and the reason that the last attempt was refused.
#[component]
fn OidcSignIn(next: Memo<Option<String>>) -> impl IntoView {
    let label = RwSignal::new(None);
    let refused = url_parameter("refused");
    spawn_while_mounted(async move {
        label.set(api::get("/api/v1/oidc").await.and_then(|oidc| Some(oidc["label"].as_str()?.to_owned())))
    });
    let why = |code: String| match code.as_str() {
        "stale" => "That sign-in took too long, or began in another browser. Try again.",
        "declined" => "Your identity provider did not sign you in.",
        "misconfigured" => {
            "Your identity provider refused Watchbill’s settings. The server’s log has its reason."
        }
        "no_role" => "Neither your groups nor your address has a role in Watchbill. Ask an admin.",
        "too_many_groups" => {
            "You are in too many groups for your identity provider to send them. Ask an admin."
        }
        "no_username" => "Your identity provider gave no verified name for you. Ask an admin.",
        "taken" => "Another account here has your name. Ask an admin.",
        "disabled" => "Your account has been disabled. Ask an admin.",
        _ => "Signing in failed. The server’s log has the cause.",
    };
    let href = move || {
        format!("/api/v1/oidc/start?next={}", js_sys::encode_uri_component(&next.get().unwrap_or_default()))
    };
    view! {
        {move || refused.get().map(|code| view! { <p class="form-error" role="alert">{why(code)}</p> })}
        {move || label.get().map(|label| view! { <a class="button primary" rel="external" href=href>"Continue with " {label}</a><p class="or">"or"</p> })}
    }
}

#[component]
pub fn Setup() -> impl IntoView {
    let store = Store::get();
    let submission = Submission::default();
    let on_submit = move |username: String, password: String| {
        let body =
            json!({"username": username, "password": password, "link": link_secret().unwrap_or_default()});
        submit_credentials(store, submission, "/api/v1/setup", body, None);
    };
    view! { <CredentialsForm title="Create the first admin" confirm="Create and sign in" new_account=true submission on_submit /> }
}

#[component]
fn CredentialsForm(
    title: &'static str,
    confirm: &'static str,
    new_account: bool,
    submission: Submission,
    #[prop(into)] on_submit: Callback<(String, String)>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    document().set_title(&format!("{title} · Watchbill"));
    let username = RwSignal::new(String::new());
    let password = RwSignal::new(String::new());
    let (hint, autocomplete) =
        if new_account { ("12 characters or more.", "new-password") } else { ("", "current-password") };
    view! {
        <main class="gate">
            <span class="brand"><Icon symbol=Symbol::Pulse />"Watchbill"</span>
            <Form class="card" submission on_submit=move || on_submit.run((username.get_untracked(), password.get_untracked()))>
                <h1>{title}</h1>
                {children.map(|children| children())}
                <Field label="Username">
                    <input bind:value=username autocomplete="username" autocapitalize="none" required autofocus />
                </Field>
                <Field label="Password" hint>
                    <input bind:value=password type="password" autocomplete=autocomplete required />
                </Field>
                <FormError submission />
                <Button variant=ButtonVariant::Primary busy=submission.busy>{confirm}</Button>
            </Form>
        </main>
    }
}
