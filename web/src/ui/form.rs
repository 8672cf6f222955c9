//! Form fields and error messages.

use js_sys::wasm_bindgen::JsCast;
use leptos::{context::Provider, html, prelude::*};

use crate::{api::ApiError, query::Submission};

/// What a form's fields share, so that an error is shown once: beside its field, or else at the end of the form.
#[derive(Clone, Copy)]
struct FormState {
    submission: Submission,
    /// The keys of the fields that are on screen.
    keys: RwSignal<Vec<String>>,
}

impl FormState {
    fn key_at_fault(self) -> Option<String> {
        key_at_fault(self.submission.error.read().as_ref()?, &self.keys.read())
    }
}

/// Gives `parent_id`, `parentId` and `Parent` the same key.
fn field_key(name: &str) -> String {
    let name = name.trim_end_matches("_id").trim_end_matches("Id");
    name.chars().filter(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// The key of the innermost part of the error's path that the form has a field for.
fn key_at_fault(error: &ApiError, keys: &[String]) -> Option<String> {
    error.field()?.rsplit('.').map(field_key).find(|key| keys.contains(key))
}

/// A form whose [`Field`]s show the errors that concern them. It needs a [`FormError`] for all other errors.
#[component]
pub fn Form(
    submission: Submission,
    #[prop(into)] on_submit: Callback<()>,
    #[prop(optional)] class: Option<&'static str>,
    children: Children,
) -> impl IntoView {
    let state = FormState { submission, keys: RwSignal::default() };
    view! {
        <form class=class on:submit=move |submit| {
            submit.prevent_default();
            on_submit.run(());
        }>
            <Provider value=state>{children()}</Provider>
        </form>
    }
}

/// A labelled control. In a [`Form`], an error in its value appears under it and calls it by its label.
#[component]
pub fn Field(
    label: &'static str,
    /// What the API calls it, if that is not its label.
    #[prop(optional)]
    name: Option<&'static str>,
    #[prop(optional)] hint: &'static str,
    children: Children,
) -> impl IntoView {
    let key = StoredValue::new(field_key(name.unwrap_or(label).rsplit('.').next().unwrap_or_default()));
    let form = use_context::<FormState>();
    if let Some(FormState { keys, .. }) = form {
        let own = key.get_value();
        keys.write().push(own.clone());
        on_cleanup(move || {
            keys.try_update(|keys| keys.iter().position(|key| *key == own).map(|place| keys.remove(place)));
        });
    }
    let error = Memo::new(move |_| {
        let form = form.filter(|form| form.key_at_fault() == Some(key.get_value()))?;
        form.submission.error.read().as_ref().map(|error| error.about(label))
    });
    let field = NodeRef::<html::Label>::new();
    Effect::new(move |_| point_out(field.get()?.children().item(1)?, error.read().is_some()));
    view! {
        <label node_ref=field class="field">
            <span>{label}</span>
            {children()}
            {move || error.get().map(|words| view! { <small class="field-error" role="alert">{words}</small> })}
            {(!hint.is_empty()).then(|| view! { <small>{hint}</small> })}
        </label>
    }
}

/// Marks a control as invalid or not. An invalid one is unfolded and focused, so that its error is in sight.
fn point_out(control: web_sys::Element, is_invalid: bool) -> Option<()> {
    if !is_invalid {
        return control.remove_attribute("aria-invalid").ok();
    }
    control.set_attribute("aria-invalid", "true").ok()?;
    control.closest("details").ok()?.map(|details| details.set_attribute("open", ""));
    control.dyn_ref::<web_sys::HtmlElement>()?.focus().ok()
}

/// Why the last request failed, unless a field shows it.
#[component]
pub fn FormError(submission: Submission) -> impl IntoView {
    let form = use_context::<FormState>();
    move || {
        let error = submission.error.get().filter(|_| form.and_then(FormState::key_at_fault).is_none())?;
        Some(view! { <p class="form-error" role="alert">{error.to_string()}</p> })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_finds_its_field_however_the_name_is_spelt() {
        let keys = ["parentId", "Time zone", "maxCost", "Labels"].map(field_key);
        let found = |field| key_at_fault(&ApiError::invalid(field, "is wrong"), &keys);
        assert_eq!(
            ["parent_id", "time_zone", "limits.max_cost", "labels.region"].map(found),
            keys.clone().map(Some)
        );
        assert_eq!(found("reason"), None);
    }
}
