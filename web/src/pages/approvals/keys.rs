//! Keyboard shortcuts for the inbox. A letter activates the control with that `data-key` in the focused card.

use std::cell::Cell;

use js_sys::wasm_bindgen::JsCast;
use leptos::{ev, prelude::*};
use web_sys::{Element, HtmlElement};

const PENDING: &str = ".approval.pending";
/// How long to ignore the approve, reject and select keys after focus moves automatically. A key pressed that soon
/// was meant for the previous card.
const TIME_TO_READ_MS: f64 = 700.0;

thread_local! {
    static FOCUS_MOVED_AT: Cell<f64> = const { Cell::new(0.0) };
}

fn focus(element: Option<Element>) {
    element
        .and_then(|element| element.dyn_into::<HtmlElement>().ok())
        .into_iter()
        .for_each(|element| drop(element.focus()));
}

fn pending_sibling(card: &Element, step: fn(&Element) -> Option<Element>) -> Option<Element> {
    std::iter::successors(step(card), step).find(|other| other.matches(PENDING).unwrap_or(false))
}

/// Moves focus to the next pending card, unless the user has already moved it out of `card`.
pub fn focus_next_after(card: &Element) {
    if card.matches(":focus-within").unwrap_or(false)
        || document().active_element().is_none_or(|active| active.tag_name() == "BODY")
    {
        let next = pending_sibling(card, Element::next_element_sibling).unwrap_or_else(|| card.clone());
        // Do not scroll while the pointer is over a button, or a second click could land on another card.
        FOCUS_MOVED_AT.set(js_sys::Date::now());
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
        FOCUS_MOVED_AT.set(0.0);
    }
    let is_meant = !key.repeat() && js_sys::Date::now() - FOCUS_MOVED_AT.get() > TIME_TO_READ_MS;
    match (key.key().as_str(), card) {
        ("j" | "k", None) => focus(document().query_selector(PENDING).ok()?),
        ("j", Some(card)) => focus(pending_sibling(&card, Element::next_element_sibling)),
        ("k", Some(card)) => focus(pending_sibling(&card, Element::previous_element_sibling)),
        ("c", Some(card)) => focus(card.query_selector("[data-key=c]").ok()?),
        (letter @ ("a" | "r" | "x"), Some(card)) if is_meant => {
            card.query_selector(&format!("[data-key={letter}]")).ok()??.dyn_ref::<HtmlElement>()?.click();
        }
        _ => return None,
    }
    Some(())
}

/// Shows the shortcut legend, and handles the shortcuts while it is mounted.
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
