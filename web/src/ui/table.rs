//! Tables, and the paging and filtering of them. Both live in the URL.

use leptos::prelude::*;
use leptos_router::hooks::{use_location, use_query_map};

use crate::api::types::PageInfo;

/// A heading that ends in `#` is set to the right, over numbers.
#[component]
pub fn Table(headings: &'static [&'static str], children: Children) -> impl IntoView {
    let heading = |text: &&'static str| view! { <th scope="col" class:number=text.ends_with('#')>{text.trim_end_matches('#')}</th> };
    view! {
        <div class="table">
            <table>
                <thead>
                    <tr>{headings.iter().map(heading).collect_view()}</tr>
                </thead>
                <tbody>{children()}</tbody>
            </table>
        </div>
    }
}

pub fn url_parameter(name: &'static str) -> Memo<Option<String>> {
    let query = use_query_map();
    Memo::new(move |_| query.read().get(name).filter(|value| !value.is_empty()))
}

/// This page's address on its first page, with `name` set to `value`.
fn address_with(name: &'static str, value: Option<String>) -> String {
    let location = use_location();
    let mut query = location.query.get_untracked();
    query.remove("after");
    query.remove(name);
    value.into_iter().for_each(|value| query.insert(name, value));
    location.pathname.get_untracked() + &query.to_query_string()
}

/// Links to the next and the first page. It shows nothing for a list of one page.
#[component]
pub fn Pager(page: PageInfo) -> impl IntoView {
    let link = |text, after| view! { <a class="button quiet" href=address_with("after", after) data-noscroll="">{text}</a> };
    let first = url_parameter("after").get_untracked().map(|_| link("First page", None));
    let next = page.has_next_page.then(|| link("Next page", page.end_cursor));
    (first.is_some() || next.is_some())
        .then(|| view! { <nav class="pager" aria-label="Pages">{first} {next}</nav> })
}

/// A choice of filters, as `(value, label)`. The empty value is the default.
#[component]
pub fn Tabs(parameter: &'static str, choices: &'static [(&'static str, &'static str)]) -> impl IntoView {
    let (chosen, search) = (url_parameter(parameter), use_location().search);
    let tab = move |&(value, label): &(&'static str, &'static str)| {
        // It follows the address, so that it keeps whatever else has been chosen since.
        let href = move || {
            search.track();
            address_with(parameter, (!value.is_empty()).then(|| value.to_owned()))
        };
        let current = move || (chosen.get().unwrap_or_default() == value).then_some("true");
        view! { <a href=href aria-current=current data-noscroll="">{label}</a> }
    };
    view! { <nav class="tabs" aria-label="Filter">{choices.iter().map(tab).collect_view()}</nav> }
}
