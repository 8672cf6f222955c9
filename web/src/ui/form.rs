//! Form fields and error messages.

use leptos::prelude::*;

use crate::query::Submission;

/// A labelled control.
#[component]
pub fn Field(
    label: &'static str,
    #[prop(optional)] hint: Option<&'static str>,
    children: Children,
) -> impl IntoView {
    view! {
        <label class="field">
            <span>{label}</span>
            {children()}
            {hint.map(|hint| view! { <small>{hint}</small> })}
        </label>
    }
}

/// Why the form's last request failed.
#[component]
pub fn FormError(submission: Submission) -> impl IntoView {
    move || {
        submission
            .error
            .get()
            .map(|error| view! { <p class="form-error" role="alert">{error.to_string()}</p> })
    }
}

/// A required number input. The signal is never written back to the input, because that would turn a typed `2.5`
/// into `52`.
#[component]
pub fn NumberInput(
    value: RwSignal<String>,
    #[prop(default = "0")] min: &'static str,
    #[prop(optional)] max: Option<&'static str>,
    #[prop(default = "any")] step: &'static str,
) -> impl IntoView {
    view! {
        <input type="number" min=min max=max step=step required value=value.get_untracked() on:input:target=move |input| value.set(input.target().value()) />
    }
}

/// The value of a [`NumberInput`]. The browser refuses to submit the form unless it is a number.
pub fn parse_number(value: RwSignal<String>) -> f64 {
    value.get_untracked().parse().unwrap_or_default()
}
