//! The frame around every page that needs a signed-in user.

use cynic::QueryBuilder;
use gloo_net::http::Method;
use leptos::{prelude::*, task::spawn_local};
use leptos_router::{
    NavigateOptions,
    components::{A, Outlet},
    hooks::use_navigate,
};

use crate::{
    api::{
        self,
        access::{Me, WhoAmI},
        fleet::Health,
    },
    format::{title, word},
    halts::HaltBar,
    live,
    query::{Query, spawn_while_mounted},
    store::{Connection, Session, Store},
    ui::{Button, Callout, Icon, Look, Symbol, loaded},
};

#[component]
pub fn Shell() -> impl IntoView {
    let store = Store::get();
    let who = Query::new(|| WhoAmI::build(()));
    let navigate = use_navigate();
    Effect::new(move || {
        if store.session.get() == Session::SignedOut {
            let here = window().location();
            let next = here.pathname().unwrap_or_default() + &here.search().unwrap_or_default();
            let query = if next == "/" {
                String::new()
            } else {
                format!("?next={}", js_sys::encode_uri_component(&next))
            };
            navigate(&format!("/sign-in{query}"), NavigateOptions { replace: true, ..Default::default() });
        }
    });
    loaded(who, move |WhoAmI { me }| {
        store.session.set(Session::SignedIn(me.clone()));
        view! { <Frame me /> }
    })
}

#[component]
fn Frame(me: Me) -> impl IntoView {
    let store = Store::get();
    spawn_while_mounted(live::stay_connected(store));
    let health = Query::new(|| Health::build(()));
    provide_context(health);
    let waiting =
        move || health.data.get().map(|data| data.health.pending_approvals).filter(|count| *count > 0);
    let alerts = move || health.data.get().map(|data| data.health.open_alerts).filter(|count| *count > 0);
    let lost = Memo::new(move |_| store.connection.get() == Connection::Lost);
    view! {
        <div class="frame">
            <aside class="sidebar">
                <a class="brand" href="/"><Icon symbol=Symbol::Pulse />"Watchbill"</a>
                <nav aria-label="Main">
                    <A href="/" exact=true><Icon symbol=Symbol::Grid />"Overview"</A>
                    <A href="/digest"><Icon symbol=Symbol::Sunrise />"Digest"</A>
                    <A href="/approvals">
                        <Icon symbol=Symbol::Inbox />
                        "Approvals"
                        {move || waiting().map(|count| view! { <span class="count" aria-label=format!("{count} waiting")>{count}</span> })}
                    </A>
                    <A href="/alerts">
                        <Icon symbol=Symbol::Bell />
                        "Alerts"
                        {move || alerts().map(|count| view! { <span class="count quiet" aria-label=format!("{count} open")>{count}</span> })}
                    </A>
                    <A href="/fleet"><Icon symbol=Symbol::Tree />"Fleet"</A>
                    <A href="/runs"><Icon symbol=Symbol::Play />"Runs"</A>
                    <A href="/roadmaps"><Icon symbol=Symbol::Route />"Roadmaps"</A>
                    <A href="/tasks"><Icon symbol=Symbol::List />"Tasks"</A>
                    <A href="/interventions"><Icon symbol=Symbol::Bolt />"Interventions"</A>
                    <A href="/policies"><Icon symbol=Symbol::Shield />"Policies"</A>
                    <A href="/budgets"><Icon symbol=Symbol::Gauge />"Budgets"</A>
                    <A href="/connect"><Icon symbol=Symbol::Plug />"Connect an agent"</A>
                    <a href="/graphiql" target="_blank"><Icon symbol=Symbol::Code />"API explorer"</a>
                </nav>
                <Account me />
            </aside>
            <main>
                <HaltBar />
                <Show when=move || lost.get()>
                    <Callout tone="bad">
                        <span><strong>"Disconnected. "</strong>"What you see may be out of date. This page will catch up by itself."</span>
                    </Callout>
                </Show>
                <Outlet />
            </main>
            <NoticeBar />
        </div>
    }
}

#[component]
fn Account(me: Me) -> impl IntoView {
    let store = Store::get();
    let sign_out = move || {
        spawn_local(async move {
            match api::rest(Method::DELETE, "/api/v1/session", Default::default()).await {
                Ok(()) => store.session.set(Session::SignedOut),
                Err(error) => store.tell(error.to_string(), true),
            }
        });
    };
    let connection = move || match store.connection.get() {
        Connection::Connecting => ("connection", "Connecting"),
        Connection::Live => ("connection good", "Live"),
        Connection::Lost => ("connection bad", "Reconnecting"),
    };
    view! {
        <footer>
            <span class=move || connection().0>{move || connection().1}</span>
            <div class="account">
                <span><strong>{me.name}</strong><small>{title(&word(&me.role))}</small></span>
                <Button look=Look::Quiet on_press=sign_out>"Sign out"</Button>
            </div>
        </footer>
    }
}

#[component]
fn NoticeBar() -> impl IntoView {
    let notice = Store::get().notice;
    let shown = move || {
        notice.get().map(|shown| {
            view! {
                <div class="notice" class:failed=shown.failed>
                    {shown.text}
                    <Button look=Look::Quiet on_press=move || notice.set(None)>"Dismiss"</Button>
                </div>
            }
        })
    };
    view! { <div aria-live="polite">{shown}</div> }
}
