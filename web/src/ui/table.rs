//! Tables, and the paging and sorting of them. Both live in the URL.

use leptos::prelude::*;
use leptos_router::hooks::use_location;

use super::{filters::address_with, url_parameter};
use crate::api::types::PageInfo;

/// A heading with `#` is set to the right, over numbers. One that ends in `^key` sorts by that key.
#[component]
pub fn Table(
    headings: &'static [&'static str],
    /// The order unless the address has another: a key, after a `-` if it descends. Without it, headings do not sort.
    #[prop(optional_no_strip)]
    sorted_by: Option<&'static str>,
    children: Children,
) -> impl IntoView {
    view! {
        <div class="table" tabindex="0">
            <table>
                <thead>
                    <tr>{headings.iter().map(|text| heading(text, sorted_by)).collect_view()}</tr>
                </thead>
                <tbody>{children()}</tbody>
            </table>
        </div>
    }
}

fn heading(text: &'static str, usual: Option<&'static str>) -> AnyView {
    let (text, key) = text.split_once('^').map_or((text, None), |(text, key)| (text, Some(key)));
    let (is_number, label) = (text.ends_with('#'), text.trim_end_matches('#'));
    let Some((key, usual)) = key.zip(usual) else {
        return view! { <th scope="col" class:number=is_number>{label}</th> }.into_any();
    };
    let (sort, search) = (url_parameter("sort"), use_location().search);
    let descends = move || {
        let sort = sort.get().unwrap_or_else(|| usual.to_owned());
        (sort.trim_start_matches('-') == key).then(|| sort.starts_with('-'))
    };
    let href = move || {
        search.track();
        let is_next_descending = descends().map_or(key != "name", |now| !now);
        address_with("sort", Some(format!("{}{key}", if is_next_descending { "-" } else { "" })))
    };
    let direction = move || descends().map(|descends| if descends { "descending" } else { "ascending" });
    view! { <th scope="col" class:number=is_number aria-sort=direction><a href=href data-noscroll="">{label}</a></th> }.into_any()
}

/// For a list whose one order is `time`.
pub fn oldest_first() -> Memo<Option<bool>> {
    let sort = url_parameter("sort");
    Memo::new(move |_| sort.get().map(|sort| sort == "time"))
}

/// Links to the next and the first page. It shows nothing for a list of one page.
#[component]
pub fn Pager(page: PageInfo) -> impl IntoView {
    let search = use_location().search;
    let link = |text, after: Option<String>| {
        let href = move || {
            search.track();
            address_with("after", after.clone())
        };
        view! { <a class="button quiet" href=href data-noscroll="">{text}</a> }
    };
    let first = url_parameter("after").get_untracked().map(|_| link("First page", None));
    let next = page.has_next_page.then(|| link("Next page", page.end_cursor));
    (first.is_some() || next.is_some())
        .then(|| view! { <nav class="pager" aria-label="Pages">{first} {next}</nav> })
}
