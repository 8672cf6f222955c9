//! The layout around every page that needs a signed-in user: the sidebar, banners and notices.

mod account;
mod halts;
mod nav;
mod palette;

use cynic::QueryBuilder;
use leptos::{ev, html, prelude::*};
use leptos_router::{
    NavigateOptions,
    components::Outlet,
    hooks::{use_location, use_navigate},
};

use crate::{
    api::{
        access::{Me, WhoAmI},
        fleet::Health,
    },
    live,
    query::Query,
    store::{Connection, Session, Store},
    ui::{Button, ButtonVariant, Callout, Icon, Symbol, when_loaded},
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
    when_loaded(who, move |WhoAmI { me }| {
        store.session.set(Session::SignedIn(me.clone()));
        view! { <Frame me /> }
    })
}

#[component]
fn Frame(me: Me) -> impl IntoView {
    let store = Store::get();
    let main = NodeRef::<html::Main>::new();
    let path = use_location().pathname;
    live::follow_changes(store);
    let health = Query::new(|| Health::build(())).polled_every(std::time::Duration::from_secs(10));
    provide_context(health);
    let navigate = use_navigate();
    let is_menu_open = RwSignal::new(false);
    let is_searching = RwSignal::new(false);
    // Focus the main region after navigation, so that a screen reader announces the new page.
    let enter_page = move || main.get_untracked().iter().for_each(|main| drop(main.focus()));
    Effect::watch(move || path.get(), move |_, _, _| (is_menu_open.set(false), enter_page()), false);
    let trouble = Memo::new(move |_| match (store.connection.get(), health.error.get()) {
        (Connection::Lost, _) => Some(("Disconnected. ", String::new())),
        (_, error) => error.map(|error| ("Not up to date. ", format!("{error} "))),
    });
    view! {
        <div class="frame" on:click=move |click| { follow_link_with_percent(&click, &navigate); }>
            <aside class="sidebar" class:open=is_menu_open>
                <button class="button skip" type="button" on:click=move |_| enter_page()>"Skip to the page"</button>
                <a class="brand" href="/"><Icon symbol=Symbol::Pulse />"Watchbill"</a>
                <button class="finder" type="button" aria-keyshortcuts="Control+K Meta+K" on:click=move |_| is_searching.set(true)>
                    <Icon symbol=Symbol::Search /><span>"Find anything"</span><kbd>"Ctrl K"</kbd>
                </button>
                <button class="button menu" type="button" aria-label="Menu" aria-expanded=move || is_menu_open.get().to_string() on:click=move |_| is_menu_open.update(|open| *open = !*open)>
                    <Icon symbol=Symbol::Menu />
                </button>
                <nav::Nav health />
                <account::Account me />
            </aside>
            <main node_ref=main tabindex="-1" aria-labelledby="heading">
                <halts::HaltBar />
                {move || trouble.get().map(|(what, why)| view! {
                    <Callout tone="bad"><span><strong>{what}</strong>{why}"What you see may be out of date. This page will catch up by itself."</span></Callout>
                })}
                <Outlet />
            </main>
            <palette::Palette is_open=is_searching />
            <NoticeBar />
        </div>
    }
}

/// The router decodes `%25` in a link's path, which leaves an address that no longer loads. Its `navigate` does not.
fn follow_link_with_percent(click: &ev::MouseEvent, navigate: &impl Fn(&str, NavigateOptions)) -> Option<()> {
    let link = event_target::<web_sys::Element>(click)
        .closest("a[href^='/'][href*='%25']:not([download])")
        .ok()??;
    if !(click.ctrl_key() || click.meta_key() || click.shift_key() || click.alt_key()) {
        click.prevent_default();
        let scroll = !link.has_attribute("data-noscroll");
        navigate(&link.get_attribute("href")?, NavigateOptions { scroll, ..Default::default() });
    }
    Some(())
}

#[component]
fn NoticeBar() -> impl IntoView {
    let notice = Store::get().notice;
    let shown = move || {
        notice.get().map(|shown| {
            view! {
                <div class="notice" class:failed=shown.failed>
                    {shown.text}
                    <Button variant=ButtonVariant::Quiet on_press=move || notice.set(None)>"Dismiss"</Button>
                </div>
            }
        })
    };
    view! { <div aria-live="polite">{shown}</div> }
}
