//! Page headers, cards, callouts and other layout components.

use leptos::prelude::*;

use crate::store::Store;

/// A page's heading, which also sets the browser tab's title. Its children are shown on the right.
#[component]
pub fn PageHeader(
    #[prop(into)] title: Signal<String>,
    /// The page above this one: its path and its name.
    #[prop(optional)]
    parent: Option<(&'static str, &'static str)>,
    /// Shown after the title, such as a status badge.
    #[prop(optional, into)]
    title_suffix: ViewFn,
    #[prop(optional, into)] about: MaybeProp<String>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    Effect::new(move || document().set_title(&format!("{} · Watchbill", title.get())));
    view! {
        <header class="page-header">
            <div>
                {parent.map(|(href, name)| view! { <a class="parent" href=href>{name}</a> })}
                <div class="title">
                    <h1 id="heading">{title}</h1>
                    {title_suffix.run()}
                </div>
                {move || about.get().map(|about| view! { <p>{about}</p> })}
            </div>
            <div class="actions">{children.map(|children| children())}</div>
        </header>
    }
}

#[component]
pub fn Card(title: &'static str, #[prop(optional, into)] tools: ViewFn, children: Children) -> impl IntoView {
    view! {
        <section class="card" aria-label=title>
            <header>
                <h2>{title}</h2>
                {tools.run()}
            </header>
            {children()}
        </section>
    }
}

/// Something that the user should know before reading on. `tone` is `good`, `warn`, `bad` or `info`.
#[component]
pub fn Callout(tone: &'static str, children: Children) -> impl IntoView {
    view! { <div class=format!("callout {tone}") role="status">{children()}</div> }
}

/// A term and its value, for a `<dl class="facts">`.
pub fn fact(term: &'static str, value: impl IntoView + 'static) -> AnyView {
    view! {
        <div>
            <dt>{term}</dt>
            <dd>{value}</dd>
        </div>
    }
    .into_any()
}

/// A figure from 0 to 1 with its bar, for a `<ul class="rows">`.
pub fn meter(label: &str, value: f64, tone: &'static str, note: String) -> AnyView {
    view! {
        <li class=format!("meter {tone}")>
            <span>{label.to_owned()}</span>
            <strong>{format!("{value:.2}")}</strong>
            <progress max="1" value=value aria-label=label.to_owned()></progress>
            {(!note.is_empty()).then(|| view! { <small>{note}</small> })}
        </li>
    }
    .into_any()
}

/// Text that a click copies.
pub fn copyable(text: String) -> AnyView {
    let store = Store::get();
    let kept = text.clone();
    let copy = move |_| {
        // Over plain HTTP a browser has no clipboard, and the text can still be selected.
        let clipboard = window().navigator().clipboard();
        if !clipboard.is_undefined() {
            drop(clipboard.write_text(&kept));
            store.show_notice("Copied.".to_owned(), false);
        }
    };
    view! { <button class="copyable" type="button" title="Copy" on:click=copy><code>{text}</code></button> }
        .into_any()
}
