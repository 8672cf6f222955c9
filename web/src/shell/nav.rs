//! The sidebar's navigation. Pages of features that are not in use are listed under More.

use cynic::QueryBuilder;
use leptos::prelude::*;
use leptos_router::{components::A, hooks::use_location};

use crate::{
    api::{fleet::Health, overview::InUse},
    pages::admin_sections,
    query::Query,
    store::Store,
    ui::{Icon, Symbol},
};

pub type Page = (&'static str, &'static str, Symbol);

pub const MAIN_PAGES: [Page; 9] = [
    ("/", "Overview", Symbol::Grid),
    ("/approvals", "Approvals", Symbol::Inbox),
    ("/conversations", "Conversations", Symbol::Speech),
    ("/calls", "Calls", Symbol::Exchange),
    ("/alerts", "Alerts", Symbol::Bell),
    ("/interventions", "Interventions", Symbol::Bolt),
    ("/fleet", "Fleet", Symbol::Tree),
    ("/policies", "Policies", Symbol::Shield),
    ("/costs", "Costs", Symbol::Bars),
];
pub const OPTIONAL_PAGES: [Page; 5] = [
    ("/runs", "Runs", Symbol::Play),
    ("/digest", "Digest", Symbol::Sunrise),
    ("/roadmaps", "Roadmaps", Symbol::Route),
    ("/tasks", "Tasks", Symbol::List),
    ("/budgets", "Budgets", Symbol::Gauge),
];
pub const CONNECT_PAGE: Page = ("/connect", "Connect an agent", Symbol::Plug);

#[component]
pub fn Nav(health: Query<Health>) -> impl IntoView {
    let link = move |(href, name, symbol): Page| {
        let count = move || {
            let health = health.data.get()?.health;
            let (class, count, what) = match href {
                "/approvals" => ("count", health.pending_approvals, "waiting"),
                "/alerts" => ("count quiet", health.open_alerts, "open"),
                _ => return None,
            };
            (count > 0).then(|| view! { <span class=class title=format!("{count} {what}")>{count}</span> })
        };
        view! { <A href exact={href == "/"}><Icon symbol />{name}{count}</A> }
    };
    let store = Store::get();
    let in_use = Query::new(|| InUse::build(()));
    let path = use_location().pathname;
    let shown = Memo::new(move |_| {
        let used = in_use.data.get().map(|InUse { run_setups, roadmaps, tasks, budgets }| {
            [
                run_setups.page_info,
                roadmaps.page_info.clone(),
                roadmaps.page_info,
                tasks.page_info,
                budgets.page_info,
            ]
            .map(|first| first.start_cursor.is_some())
        });
        Vec::from_iter(
            OPTIONAL_PAGES
                .iter()
                .zip(used.unwrap_or_default())
                .map(|((href, ..), is_used)| is_used || path.read().starts_with(href)),
        )
    });
    let optional = move |wanted: bool| {
        let pages = move || {
            Vec::from_iter(
                OPTIONAL_PAGES
                    .into_iter()
                    .zip(shown.get())
                    .filter(|(_, is_shown)| *is_shown == wanted)
                    .map(|(page, _)| page),
            )
        };
        view! { <For each=pages key=|page| page.0 children=link /> }
    };
    view! {
        <nav aria-label="Main">
            {MAIN_PAGES.map(link)}
            {optional(true)}
            <details hidden=move || !shown.read().contains(&false)><summary>"More"</summary>{optional(false)}</details>
            <hr />
            {(!store.is_auditor()).then(|| link(CONNECT_PAGE))}
            {admin_sections(store).map(|(name, _)| link(("/admin", name, Symbol::Sliders)))}
            <a href="/graphiql" target="_blank"><Icon symbol=Symbol::Code />"API explorer"</a>
        </nav>
    }
}
