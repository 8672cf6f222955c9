//! The Ctrl+K search palette, which finds any page, agent, supervisor, team, policy or run by part of its name.

use cynic::QueryBuilder;
use futures_util::FutureExt;
use leptos::{ev, html, prelude::*};
use leptos_router::hooks::use_navigate;

use super::nav::{CONNECT_PAGE, MAIN_PAGES, OPTIONAL_PAGES};
use crate::{
    api::{
        self,
        search::{Search, SearchHit, SearchKind, Text},
    },
    format::{enum_name, title},
    pages::admin_sections,
    paths::{agent_path, policy_path, run_path, supervisor_path, team_path},
    query::Query,
    store::Store,
};

#[derive(Clone, PartialEq)]
struct PaletteItem {
    name: String,
    kind: String,
    href: String,
}

impl From<SearchHit> for PaletteItem {
    fn from(SearchHit { kind, id, name }: SearchHit) -> Self {
        let href = match kind {
            SearchKind::Agent => agent_path(&name),
            SearchKind::Supervisor => supervisor_path(&id),
            SearchKind::Team => team_path(&id),
            SearchKind::Policy => policy_path(&id),
            SearchKind::Run => run_path(&id),
        };
        Self { name, kind: title(&enum_name(&kind)), href }
    }
}

fn pages(store: Store) -> impl Iterator<Item = PaletteItem> {
    let choice = |href: String, name: &str, kind: &str| PaletteItem {
        name: name.to_owned(),
        kind: kind.to_owned(),
        href,
    };
    let main = MAIN_PAGES
        .into_iter()
        .chain(OPTIONAL_PAGES)
        .chain([CONNECT_PAGE])
        .map(move |(href, name, _)| choice(href.to_owned(), name, "Page"));
    let admin = admin_sections(store).into_iter().flat_map(|(_, sections)| sections);
    main.chain(admin.map(move |(section, name)| choice(format!("/admin?section={section}"), name, "Admin")))
}

#[component]
pub fn Palette(is_open: RwSignal<bool>) -> impl IntoView {
    let listener = window_event_listener(ev::keydown, move |key| {
        if (key.ctrl_key() || key.meta_key()) && key.key().eq_ignore_ascii_case("k") {
            key.prevent_default();
            is_open.set(true);
        }
    });
    on_cleanup(move || listener.remove());
    view! { <Show when=move || is_open.get()><SearchDialog is_open /></Show> }
}

#[component]
fn SearchDialog(is_open: RwSignal<bool>) -> impl IntoView {
    let store = Store::get();
    let dialog = NodeRef::<html::Dialog>::new();
    let text = RwSignal::new(String::new());
    let place = RwSignal::new(0);
    Effect::new(move |_| dialog.get().map(|dialog| dialog.show_modal().is_ok()));
    let found = Query::from_fetcher(move |store| {
        let text = text.get();
        async move { Ok((api::run(store, Search::build(Text { text: text.clone() })).await?.search, text)) }
            .boxed_local()
    });
    // Hide results that were fetched for earlier text, so that Enter never opens a stale one.
    let hits = move || found.data.get().filter(|(_, asked)| *asked == text.get()).map(|(hits, _)| hits);
    let choices = Memo::new(move |_| {
        let wanted = text.get().trim().to_lowercase();
        let pages = pages(store).filter(|page| page.name.to_lowercase().contains(&wanted));
        Vec::from_iter(pages.chain(hits().into_iter().flatten().map(PaletteItem::from)))
    });
    let navigate = use_navigate();
    let go = Callback::new(move |href: String| {
        dialog.get_untracked().iter().for_each(|dialog| dialog.close());
        navigate(&href, Default::default());
    });
    let on_key = move |key: ev::KeyboardEvent| {
        let count = choices.read_untracked().len().max(1);
        match key.key().as_str() {
            "ArrowDown" => place.update(|place| *place = (*place + 1) % count),
            "ArrowUp" => place.update(|place| *place = (*place + count - 1) % count),
            "Enter" if !key.is_composing() => choices
                .get_untracked()
                .into_iter()
                .skip(place.get_untracked())
                .take(1)
                .for_each(|choice| go.run(choice.href)),
            _ => return,
        }
        key.prevent_default();
        document()
            .get_element_by_id(&format!("choice-{}", place.get_untracked()))
            .inspect(|chosen| chosen.scroll_into_view_with_bool(false));
    };
    let option = move |(index, PaletteItem { name, kind, href }): (usize, PaletteItem)| {
        view! {
            <li id=format!("choice-{index}") role="option" aria-selected=move || (place.get() == index).to_string() on:click=move |_| go.run(href.clone())>
                <span>{name}</span><small>{kind}</small>
            </li>
        }
    };
    let remark = move || match (found.error.get(), hits(), choices.read().is_empty()) {
        (Some(error), ..) => Some(error.to_string()),
        (_, None, true) => Some("Looking…".to_owned()),
        (_, Some(_), true) => Some("Nothing has that in its name.".to_owned()),
        _ => None,
    };
    view! {
        <dialog class="palette" node_ref=dialog aria-label="Find anything" on:close=move |_| { is_open.try_set(false); }>
            <input
                role="combobox"
                aria-label="Name or id"
                aria-controls="choices"
                aria-expanded="true"
                aria-activedescendant=move || (!choices.read().is_empty()).then(|| format!("choice-{}", place.get()))
                placeholder="An agent, a policy, a run or a page"
                on:input:target=move |typed| {
                    place.set(0);
                    text.set(typed.target().value());
                }
                on:keydown=on_key
            />
            <ul id="choices" role="listbox" aria-label="Found">{move || choices.get().into_iter().enumerate().map(option).collect_view()}</ul>
            <p class="footnote" role="status">{remark}</p>
        </dialog>
    }
}
