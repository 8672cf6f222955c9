use gloo_net::http::Method;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    api,
    query::{Submission, spawn_while_mounted},
    store::Store,
    ui::{Button, Field, FormError, Icon, Look, Symbol, url_parameter},
};

/// The secret of a one-time link, which stands after the `#`.
fn link_secret() -> Option<String> {
    window().location().hash().ok()?.strip_prefix('#').map(str::to_owned).filter(|secret| !secret.is_empty())
}

/// Sends credentials, and on success loads the dashboard afresh so that nothing of an earlier user remains.
fn enter(store: Store, submission: Submission, path: &'static str, body: Value, next: Option<String>) {
    // Only a path of our own: `//host` and `/\host` lead elsewhere, also with a tab or newline between.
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
    let (store, submission, next) = (Store::get(), Submission::default(), url_parameter("next"));
    let send = move |body| enter(store, submission, "/api/v1/session", body, next.get_untracked());
    if let Some(link) = link_secret() {
        send(json!({"link": link}));
    }
    let on_submit =
        move |username: String, password: String| send(json!({"username": username, "password": password}));
    view! { <Gate title="Sign in" confirm="Sign in" new_account=false submission on_submit><Provider next /></Gate> }
}

/// The way to the identity provider, if there is one, and why it last led back here.
#[component]
fn Provider(next: Memo<Option<String>>) -> impl IntoView {
    let (label, refused) = (RwSignal::new(None), url_parameter("refused"));
    spawn_while_mounted(async move {
        label.set(api::get("/api/v1/oidc").await.and_then(|oidc| Some(oidc["label"].as_str()?.to_owned())))
    });
    let why = |code: String| match code.as_str() {
        "stale" => "That sign-in took too long, or began in another browser. Try again.",
        "declined" => "Your identity provider did not sign you in.",
        "no_role" => "None of your groups has a role in Watchbill. Ask an admin.",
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
    let (store, submission) = (Store::get(), Submission::default());
    let on_submit = move |username: String, password: String| {
        let body =
            json!({"username": username, "password": password, "link": link_secret().unwrap_or_default()});
        enter(store, submission, "/api/v1/setup", body, None);
    };
    view! { <Gate title="Create the first admin" confirm="Create and sign in" new_account=true submission on_submit /> }
}

#[component]
fn Gate(
    title: &'static str,
    confirm: &'static str,
    new_account: bool,
    submission: Submission,
    #[prop(into)] on_submit: Callback<(String, String)>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    document().set_title(&format!("{title} · Watchbill"));
    let (username, password) = (RwSignal::new(String::new()), RwSignal::new(String::new()));
    let (label, autocomplete) = if new_account {
        ("Password (12 characters or more)", "new-password")
    } else {
        ("Password", "current-password")
    };
    view! {
        <main class="gate">
            <span class="brand"><Icon symbol=Symbol::Pulse />"Watchbill"</span>
            <form class="card" on:submit=move |submit| {
                submit.prevent_default();
                on_submit.run((username.get(), password.get()));
            }>
                <h1>{title}</h1>
                {children.map(|children| children())}
                <Field label="Username">
                    <input bind:value=username autocomplete="username" autocapitalize="none" required autofocus />
                </Field>
                <Field label>
                    <input bind:value=password type="password" autocomplete=autocomplete required />
                </Field>
                <FormError submission />
                <Button look=Look::Primary busy=submission.busy>{confirm}</Button>
            </form>
        </main>
    }
}
