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
