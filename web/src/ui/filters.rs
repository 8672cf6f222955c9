//! What narrows a list. It all lives in the URL.

use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate, use_query_map},
};

use crate::format::{plain, title};

pub fn url_parameter(name: &'static str) -> Memo<Option<String>> {
    let query = use_query_map();
    Memo::new(move |_| query.read().get(name).filter(|value| !value.is_empty()))
}

/// This page's address on its first page, with `name` set to `value`.
pub(super) fn address_with(name: &'static str, value: Option<String>) -> String {
    let location = use_location();
    let query = location.query.get_untracked().into_iter().filter(|(key, _)| key != "after" && key != name);
    let pairs = query
        .map(|(key, value)| (key.into_owned(), value))
        .chain(value.map(|value| (name.to_owned(), value)));
    location.pathname.get_untracked() + &query_string(pairs)
}

fn query_string(pairs: impl Iterator<Item = (String, String)>) -> String {
    let encode = js_sys::encode_uri_component;
    let pair = |(place, (key, value)): (usize, (String, String))| {
        format!("{}{}={}", if place == 0 { '?' } else { '&' }, encode(&key), encode(&value))
    };
    pairs.enumerate().map(pair).collect()
}

fn setter(parameter: &'static str) -> impl Fn(String) + Clone {
    let navigate = use_navigate();
    move |text| {
        let in_place = NavigateOptions { replace: true, scroll: false, ..Default::default() };
        navigate(&address_with(parameter, Some(text).filter(|text| !text.is_empty())), in_place);
    }
}

#[component]
pub fn FilterBox(
    parameter: &'static str,
    label: &'static str,
    #[prop(default = "search")] kind: &'static str,
) -> impl IntoView {
    let (set, value, input) =
        (setter(parameter), url_parameter(parameter), NodeRef::<leptos::html::Input>::new());
    // The address trails the typing, so it is written back only while nobody types.
    Effect::new(move || {
        let value = value.get().unwrap_or_default();
        input
            .get()
            .filter(|input| !input.matches(":focus").unwrap_or(false))
            .inspect(|input| input.set_value(&value));
    });
    view! { <input node_ref=input class="filter" type=kind placeholder=label aria-label=label title=label on:input:target=move |typed| set(typed.target().value()) /> }
}

/// `words` are an enum's values, which the address has in lower case.
#[component]
pub fn FilterSelect(
    parameter: &'static str,
    label: &'static str,
    any: &'static str,
    words: &'static str,
) -> impl IntoView {
    let (set, chosen) = (setter(parameter), url_parameter(parameter));
    let option = move |value: &'static str, label: String| {
        view! { <option value=value prop:selected=move || chosen.get().unwrap_or_default() == value>{label}</option> }
    };
    view! {
        <select class="filter" aria-label=label on:change:target=move |change| set(change.target().value())>
            {option("", any.to_owned())}
            {words.split_whitespace().map(|word| option(word, title(word))).collect_view()}
        </select>
    }
}

/// Downloads the whole of a list. `filter` gives the route's query as JSON.
pub fn export_link(list: &'static str, filter: impl Fn() -> serde_json::Value + Send + 'static) -> AnyView {
    let href = move || {
        let filter = filter();
        let given = filter.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        format!(
            "/api/v1/exports/{list}.csv{}",
            query_string(given.map(|(key, value)| (key.clone(), plain(value))))
        )
    };
    view! { <a class="button quiet" href=href download="">"Export CSV"</a> }.into_any()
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
    view! { <nav class="tabs" aria-label=format!("Choice of {parameter}")>{choices.iter().map(tab).collect_view()}</nav> }
}
