//! The inbox by keyboard. A letter works the control that has it as `data-key`, in the card that has the focus.

use std::cell::Cell;

use js_sys::wasm_bindgen::JsCast;
use leptos::{ev, prelude::*};
use web_sys::{Element, HtmlElement};

const PENDING: &str = ".approval.pending";
/// A key that comes sooner after the focus has moved by itself was meant for the request before.
const TIME_TO_READ_MS: f64 = 700.0;

thread_local! {
    static MOVED_AT: Cell<f64> = const { Cell::new(0.0) };
}

fn focus(element: Option<Element>) {
    element
        .and_then(|element| element.dyn_into::<HtmlElement>().ok())
        .into_iter()
        .for_each(|element| drop(element.focus()));
}

fn pending_beside(card: &Element, step: fn(&Element) -> Option<Element>) -> Option<Element> {
    std::iter::successors(step(card), step).find(|other| other.matches(PENDING).unwrap_or(false))
}

/// Takes the focus to the next request, unless the user has taken it elsewhere meanwhile.
pub fn move_on_from(card: &Element) {
    if card.matches(":focus-within").unwrap_or(false)
        || document().active_element().is_none_or(|active| active.tag_name() == "BODY")
    {
        let next = pending_beside(card, Element::next_element_sibling).unwrap_or_else(|| card.clone());
        // Under a pointer the page holds still, or a second click could land on another request.
        MOVED_AT.set(js_sys::Date::now());
        let options = web_sys::FocusOptions::new();
        options.set_prevent_scroll(card.matches(":has(button:hover)").unwrap_or(false));
        next.dyn_ref::<HtmlElement>().into_iter().for_each(|next| drop(next.focus_with_options(&options)));
    }
}

fn handle(key: &ev::KeyboardEvent) -> Option<()> {
    let active = document().active_element()?;
    let card = active.closest(".approval").ok()?;
    if key.ctrl_key() || key.meta_key() || key.alt_key() || active.closest("dialog").ok()?.is_some() {
        return None;
    }
    if active.matches("input:not([type=checkbox]), textarea, select").ok()? {
        return (key.key() == "Escape").then(|| focus(card));
    }
    if matches!(key.key().as_str(), "j" | "k") {
        MOVED_AT.set(0.0);
    }
    let is_meant = !key.repeat() && js_sys::Date::now() - MOVED_AT.get() > TIME_TO_READ_MS;
    match (key.key().as_str(), card) {
        ("j" | "k", None) => focus(document().query_selector(PENDING).ok()?),
        ("j", Some(card)) => focus(pending_beside(&card, Element::next_element_sibling)),
        ("k", Some(card)) => focus(pending_beside(&card, Element::previous_element_sibling)),
        ("c", Some(card)) => focus(card.query_selector("[data-key=c]").ok()?),
        (letter @ ("a" | "r" | "x"), Some(card)) if is_meant => {
            card.query_selector(&format!("[data-key={letter}]")).ok()??.dyn_ref::<HtmlElement>()?.click();
        }
        _ => return None,
    }
    Some(())
}

/// Listens for as long as it is shown.
#[component]
pub fn Shortcuts() -> impl IntoView {
    let listener = window_event_listener(ev::keydown, |key| {
        handle(&key).into_iter().for_each(|()| key.prevent_default())
    });
    on_cleanup(move || listener.remove());
    let keys =
        [("J", "next"), ("K", "back"), ("C", "comment"), ("A", "approve"), ("R", "reject"), ("X", "select")];
    view! { <p class="shortcuts">{keys.map(|(key, does)| view! { <span><kbd>{key}</kbd>" "{does}</span> })}</p> }
}
