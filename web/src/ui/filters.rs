//! Filter controls for lists. Their state is kept in the URL's query string.

use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate, use_query_map},
};

use crate::format::{title, value_text};

pub fn url_parameter(name: &'static str) -> Memo<Option<String>> {
    let query = use_query_map();
    Memo::new(move |_| query.read().get(name).filter(|value| !value.is_empty()))
}

/// The current URL with the parameter `name` set to `value`. The paging cursor is dropped, so the list returns to
/// its first page.
pub fn url_with_parameter(name: &'static str, value: Option<String>) -> String {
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

fn parameter_setter(parameter: &'static str) -> impl Fn(String) + Clone {
    let navigate = use_navigate();
    move |text| {
        let in_place = NavigateOptions { replace: true, scroll: false, ..Default::default() };
        navigate(&url_with_parameter(parameter, Some(text).filter(|text| !text.is_empty())), in_place);
    }
}

#[component]
pub fn FilterBox(
    parameter: &'static str,
    label: &'static str,
    #[prop(default = "search")] kind: &'static str,
) -> impl IntoView {
    let set = parameter_setter(parameter);
    let value = url_parameter(parameter);
    let input = NodeRef::<leptos::html::Input>::new();
    // The URL lags behind typing, so it is copied into the input only while the input is not focused.
    Effect::new(move || {
        let value = value.get().unwrap_or_default();
        input
            .get()
            .filter(|input| !input.matches(":focus").unwrap_or(false))
            .inspect(|input| input.set_value(&value));
    });
    view! { <input node_ref=input class="filter" type=kind step=(kind == "number").then_some("any") placeholder=label aria-label=label title=label on:input:target=move |typed| set(typed.target().value()) /> }
}

/// A drop-down filter. `words` lists an enum's values in lower case, separated by spaces, as they appear in the URL.
#[component]
pub fn FilterSelect(
    parameter: &'static str,
    label: &'static str,
    any: &'static str,
    words: &'static str,
) -> impl IntoView {
    let set = parameter_setter(parameter);
    let chosen = url_parameter(parameter);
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

/// A link that downloads a whole list as CSV. `filter` gives the export route's query parameters as a JSON object.
pub fn export_link(list: &'static str, filter: impl Fn() -> serde_json::Value + Send + 'static) -> AnyView {
    download_link("Export CSV", format!("{list}.csv"), filter)
}

/// Like [`export_link`], for any of the server's exports.
pub fn download_link(
    label: &'static str,
    file: String,
    filter: impl Fn() -> serde_json::Value + Send + 'static,
) -> AnyView {
    let href = move || {
        let filter = filter();
        let given = filter.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        format!(
            "/api/v1/exports/{file}{}",
            query_string(given.map(|(key, value)| (key.clone(), value_text(value))))
        )
    };
    view! { <a class="button quiet" href=href download="">{label}</a> }.into_any()
}

/// Tabs that set a URL parameter, given as `(value, label)`. The empty value is the default.
#[component]
pub fn Tabs(parameter: &'static str, choices: &'static [(&'static str, &'static str)]) -> impl IntoView {
    let chosen = url_parameter(parameter);
    let search = use_location().search;
    let tab = move |&(value, label): &(&'static str, &'static str)| {
        // Recompute the link when the URL changes, so that it keeps the other parameters' current values.
        let href = move || {
            search.track();
            url_with_parameter(parameter, (!value.is_empty()).then(|| value.to_owned()))
        };
        let current = move || (chosen.get().unwrap_or_default() == value).then_some("true");
        view! { <a href=href aria-current=current data-noscroll="">{label}</a> }
    };
    view! { <nav class="tabs" aria-label=format!("Choice of {parameter}")>{choices.iter().map(tab).collect_view()}</nav> }
}
