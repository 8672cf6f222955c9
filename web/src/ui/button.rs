use leptos::prelude::*;

#[derive(Clone, Copy, Default)]
pub enum Look {
    #[default]
    Plain,
    Primary,
    Danger,
    /// For an action inside a row.
    Quiet,
}

/// Without `on_press` it submits its form.
#[component]
pub fn Button(
    #[prop(optional)] look: Look,
    /// Why it cannot be used. It stays visible and focusable, so that the reason can be read.
    #[prop(optional_no_strip)]
    unavailable: Option<String>,
    #[prop(optional, into)] busy: Signal<bool>,
    #[prop(optional, into)] on_press: Option<Callback<()>>,
    children: Children,
) -> impl IntoView {
    let class = match look {
        Look::Plain => "button",
        Look::Primary => "button primary",
        Look::Danger => "button danger",
        Look::Quiet => "button quiet",
    };
    let never = unavailable.is_some();
    let blocked = move || never || busy.get();
    view! {
        <button
            class=class
            type=if on_press.is_some() { "button" } else { "submit" }
            title=unavailable
            aria-disabled=move || blocked().then_some("true")
            on:click=move |click| match on_press {
                // The second click of a double click is no second wish.
                _ if blocked() || click.detail() > 1 => click.prevent_default(),
                Some(on_press) => on_press.run(()),
                None => {}
            }
        >
            {children()}
        </button>
    }
}
