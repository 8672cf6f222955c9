//! Tables with sorting and paging. The sort order and the page are kept in the URL.

use leptos::{html, prelude::*};
use leptos_router::hooks::use_location;

use super::{filters::url_with_parameter, url_parameter};
use crate::api::types::PageInfo;

/// A table. A heading marked with `#` is right-aligned, for numbers. A heading that ends in `^key` sorts by that
/// key.
#[component]
pub fn Table(
    headings: &'static [&'static str],
    /// The default sort key, prefixed with `-` if descending; the URL's `sort` overrides it. With `None`, the
    /// headings do not sort.
    #[prop(optional_no_strip)]
    sorted_by: Option<&'static str>,
    children: Children,
) -> impl IntoView {
    let table = NodeRef::<html::Table>::new();
    // On a phone a row is stacked, and the style sheet labels each cell with its heading, from these variables.
    Effect::new(move |_| {
        let style = web_sys::HtmlElement::style(table.get()?.as_ref());
        for (place, text) in headings.iter().enumerate() {
            let label = text.split(['#', '^']).next().filter(|label| *label != "Actions");
            let content = label.map_or_else(|| "none".to_owned(), |label| format!("\"{label}\" / \"\""));
            style.set_property(&format!("--heading-{}", place + 1), &content).ok()?;
        }
        Some(())
    });
    view! {
        <div class="table" tabindex="0">
            <table node_ref=table>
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
    let is_number = text.ends_with('#');
    let label = text.trim_end_matches('#');
    let Some((key, usual)) = key.zip(usual) else {
        return view! { <th scope="col" class:number=is_number>{label}</th> }.into_any();
    };
    let sort = url_parameter("sort");
    let search = use_location().search;
    let descends = move || {
        let sort = sort.get().unwrap_or_else(|| usual.to_owned());
        (sort.trim_start_matches('-') == key).then(|| sort.starts_with('-'))
    };
    let href = move || {
        search.track();
        let is_next_descending = descends().map_or(key != "name", |now| !now);
        url_with_parameter("sort", Some(format!("{}{key}", if is_next_descending { "-" } else { "" })))
    };
    let direction = move || descends().map(|descends| if descends { "descending" } else { "ascending" });
    view! { <th scope="col" class:number=is_number aria-sort=direction><a href=href data-noscroll="">{label}</a></th> }.into_any()
}

/// Whether the URL asks for oldest first, for lists that sort only by `time`. `None` if the URL sets no order.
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
            url_with_parameter("after", after.clone())
        };
        view! { <a class="button quiet" href=href data-noscroll="">{text}</a> }
    };
    let first = url_parameter("after").get_untracked().map(|_| link("First page", None));
    let next = page.has_next_page.then(|| link("Next page", page.end_cursor));
    (first.is_some() || next.is_some())
        .then(|| view! { <nav class="pager" aria-label="Pages">{first} {next}</nav> })
}
