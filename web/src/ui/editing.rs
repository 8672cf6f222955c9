//! What lists with dialogs to add, change and remove their rows share.

use leptos::prelude::*;
use serde_json::Value;

use super::{Button, Dialog, Look, Setting, SettingsForm};
use crate::{
    api::{ApiError, types::Role},
    query::Submission,
    store::Store,
};

/// Which dialog a list has open.
#[derive(Clone)]
pub enum Editing<T> {
    New,
    Change(T),
    Remove(T),
}

pub type Editor<T> = RwSignal<Option<Editing<T>>>;

pub fn for_admins(label: &'static str, on_press: impl Fn() + Send + Sync + 'static) -> AnyView {
    view! { <Button look=Look::Quiet unavailable=Store::get().lacks(Role::Admin) on_press>{label}</Button> }
        .into_any()
}

pub fn row_actions<T: Clone + Send + Sync + 'static>(
    editor: Editor<T>,
    item: &T,
    removal: &'static str,
) -> AnyView {
    let open = |editing: Editing<T>| move || editor.set(Some(editing.clone()));
    view! { {for_admins("Edit", open(Editing::Change(item.clone())))} " " {for_admins(removal, open(Editing::Remove(item.clone())))} }.into_any()
}

pub fn chips(names: Vec<String>) -> AnyView {
    names.into_iter().map(|name| view! { <span class="chip">{name}</span> }).collect_view().into_any()
}

/// Asks before `remove` is sent. The first word of `title` is also on the button.
pub fn confirm_removal<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    title: String,
    consequence: &'static str,
    close: Callback<()>,
    remove: impl Fn(Store) -> F + Send + Sync + 'static,
) -> AnyView {
    let (store, submission) = (Store::get(), Submission::default());
    let send = move || submission.send(store, remove(store), move |_| close.run(()));
    let confirm = title.split(' ').next().unwrap_or_default().to_owned();
    view! { <Dialog title confirm look=Look::Danger submission on_submit=send on_close=close><p>{consequence}</p></Dialog> }.into_any()
}

pub fn for_operators(label: &'static str, on_press: impl Fn() + Send + Sync + 'static) -> AnyView {
    view! { <Button unavailable=Store::get().lacks(Role::Operator) on_press>{label}</Button> }.into_any()
}

/// A dialog made from a table of settings. `save` gets them all, the blank ones too, and `then` its answer.
pub fn form_dialog<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    words: (String, &str),
    fields: (&'static [Setting], Value),
    close: Callback<()>,
    save: impl Fn(Store, Value) -> F + Send + Sync + 'static,
    then: impl Fn(T) + Copy + Send + Sync + 'static,
) -> AnyView {
    form_dialog_as(Look::Primary, words, fields, close, save, then)
}

/// As [`form_dialog`], with the look of its confirming button.
pub fn form_dialog_as<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    look: Look,
    (title, confirm): (String, &str),
    (settings, initial): (&'static [Setting], Value),
    close: Callback<()>,
    save: impl Fn(Store, Value) -> F + Send + Sync + 'static,
    then: impl Fn(T) + Copy + Send + Sync + 'static,
) -> AnyView {
    let (store, submission, form) =
        (Store::get(), Submission::default(), SettingsForm::new(settings, &initial));
    let send = move || match form.value_with_blanks() {
        Ok(value) => submission.send(store, save(store, value), move |answer| {
            close.run(());
            then(answer);
        }),
        Err(error) => submission.error.set(Some(error)),
    };
    view! { <Dialog title confirm=confirm.to_owned() look submission on_submit=send on_close=close>{form.controls(|_| true)}</Dialog> }.into_any()
}

/// For when the page's own record has been deleted.
pub fn leaving_to(path: &'static str) -> Callback<()> {
    let navigate = leptos_router::hooks::use_navigate();
    Callback::new(move |()| navigate(path, Default::default()))
}

/// The dialog that a record's page has open, as the function that builds it.
pub struct Dialogs<T: 'static>(RwSignal<Option<Opener<T>>>);

pub type Opener<T> = fn(T, Callback<()>) -> AnyView;

impl<T> Clone for Dialogs<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Dialogs<T> {}

impl<T> Default for Dialogs<T> {
    fn default() -> Self {
        Self(RwSignal::new(None))
    }
}

impl<T> Dialogs<T> {
    pub fn opens(self, dialog: Opener<T>) -> impl Fn() + Copy + Send + Sync {
        move || self.0.set(Some(dialog))
    }

    /// A dialog keeps the record as it was when it opened, so that a refresh undoes no typing.
    pub fn show(self, record: impl Fn() -> Option<T> + Send + 'static) -> impl IntoView {
        move || {
            let dialog = self.0.get()?;
            untrack(|| Some(dialog(record()?, Callback::new(move |()| self.0.set(None)))))
        }
    }
}
