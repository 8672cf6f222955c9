//! The button component.

use leptos::prelude::*;

use crate::store::Store;

#[derive(Clone, Copy, Default)]
pub enum ButtonVariant {
    #[default]
    Plain,
    Primary,
    Danger,
    /// For an action inside a row.
    Quiet,
}

/// A button. Without `on_press` it submits its form.
#[component]
pub fn Button(
    #[prop(optional)] variant: ButtonVariant,
    /// Disables the button and says why in a tooltip. The button stays visible and focusable, so that the reason can
    /// be read. An auditor may change nothing, and so is not shown it at all.
    #[prop(optional_no_strip)]
    disabled_reason: Option<String>,
    #[prop(optional, into)] busy: Signal<bool>,
    #[prop(optional, into)] on_press: Option<Callback<()>>,
    children: Children,
) -> impl IntoView {
    let class = match variant {
        ButtonVariant::Plain => "button",
        ButtonVariant::Primary => "button primary",
        ButtonVariant::Danger => "button danger",
        ButtonVariant::Quiet => "button quiet",
    };
    let never = disabled_reason.is_some();
    let blocked = move || never || busy.get();
    let is_shown = !(never && Store::get().is_auditor());
    is_shown.then(|| {
        view! {
            <button
                class=class
                type=if on_press.is_some() { "button" } else { "submit" }
                title=disabled_reason
                aria-disabled=move || blocked().then_some("true")
                on:click=move |click| match on_press {
                    // Ignore the second click of a double click, so that the action runs once.
                    _ if blocked() || click.detail() > 1 => click.prevent_default(),
                    Some(on_press) => on_press.run(()),
                    None => {}
                }
            >
                {children()}
            </button>
        }
    })
}
