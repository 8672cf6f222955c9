//! The modal form dialog.

use leptos::{html, prelude::*};

use super::{Button, ButtonVariant, Form, FormError};
use crate::query::Submission;

/// A modal form, open for as long as it is mounted. The browser traps focus and handles Escape.
#[component]
pub fn Dialog(
    title: String,
    /// The label of the submit button.
    confirm: String,
    #[prop(default = ButtonVariant::Primary)] variant: ButtonVariant,
    /// Why the user may read the form but not submit it.
    #[prop(optional_no_strip)]
    disabled_reason: Option<String>,
    submission: Submission,
    #[prop(into)] on_submit: Callback<()>,
    #[prop(into)] on_close: Callback<()>,
    children: Children,
) -> impl IntoView {
    let dialog = NodeRef::<html::Dialog>::new();
    Effect::new(move |_| dialog.get().map(|dialog| dialog.show_modal().is_ok()));
    let close = move || dialog.get().iter().for_each(|dialog| dialog.close());
    view! {
        <dialog node_ref=dialog aria-labelledby="dialog-title" on:close=move |_| on_close.try_run(()).unwrap_or_default()>
            <Form submission on_submit>
                <h2 id="dialog-title">{title}</h2>
                {children()}
                <FormError submission />
                <div class="actions end">
                    <Button on_press=close>"Cancel"</Button>
                    <Button variant disabled_reason busy=submission.busy>{confirm}</Button>
                </div>
            </Form>
        </dialog>
    }
}
