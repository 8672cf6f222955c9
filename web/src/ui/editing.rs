//! Shared helpers for the dialogs and buttons that add, edit and remove records.

use leptos::prelude::*;
use serde_json::Value;

use super::{Button, ButtonVariant, Dialog, Setting, SettingsForm};
use crate::{
    api::{
        ApiError,
        types::{Id, NewName, Role},
    },
    query::{BoxedRequest, Submission, request},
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

pub fn admin_button(label: &'static str, on_press: impl Fn() + Send + Sync + 'static) -> AnyView {
    quiet_button(label, Store::get().missing_role(Role::Admin), on_press)
}

/// For what concerns the whole server, and so is closed to a subtree's admin.
pub fn server_admin_button(label: &'static str, on_press: impl Fn() + Send + Sync + 'static) -> AnyView {
    quiet_button(label, Store::get().missing_server_admin(), on_press)
}

fn quiet_button(
    label: &'static str,
    disabled_reason: Option<String>,
    on_press: impl Fn() + Send + Sync + 'static,
) -> AnyView {
    view! { <Button variant=ButtonVariant::Quiet disabled_reason on_press>{label}</Button> }.into_any()
}

pub fn row_actions<T: Clone + Send + Sync + 'static>(
    editor: Editor<T>,
    item: &T,
    removal: &'static str,
) -> AnyView {
    edit_and_remove(editor, item, removal, Store::get().missing_role(Role::Admin))
}

pub fn server_row_actions<T: Clone + Send + Sync + 'static>(editor: Editor<T>, item: &T) -> AnyView {
    edit_and_remove(editor, item, "Delete", Store::get().missing_server_admin())
}

fn edit_and_remove<T: Clone + Send + Sync + 'static>(
    editor: Editor<T>,
    item: &T,
    removal: &'static str,
    disabled_reason: Option<String>,
) -> AnyView {
    let button = |label, editing: Editing<T>| {
        quiet_button(label, disabled_reason.clone(), move || editor.set(Some(editing.clone())))
    };
    view! { {button("Edit", Editing::Change(item.clone()))} " " {button(removal, Editing::Remove(item.clone()))} }.into_any()
}

pub fn chips(names: Vec<String>) -> AnyView {
    names.into_iter().map(|name| view! { <span class="chip">{name}</span> }).collect_view().into_any()
}

/// A dialog that asks for confirmation before calling `remove`. The first word of `title` labels the confirm button.
pub fn confirm_removal<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    title: String,
    consequence: &'static str,
    close: Callback<()>,
    remove: impl Fn(Store) -> F + Send + Sync + 'static,
) -> AnyView {
    fn dialog(
        title: String,
        consequence: &'static str,
        close: Callback<()>,
        remove: Callback<Store, BoxedRequest>,
    ) -> AnyView {
        let store = Store::get();
        let submission = Submission::default();
        let send = move || submission.spawn_request(store, remove.run(store));
        let confirm = title.split(' ').next().unwrap_or_default().to_owned();
        view! { <Dialog title confirm variant=ButtonVariant::Danger submission on_submit=send on_close=close><p>{consequence}</p></Dialog> }.into_any()
    }
    dialog(
        title,
        consequence,
        close,
        Callback::new(move |store| request(remove(store), move |_| close.run(()))),
    )
}

pub fn operator_button(label: &'static str, on_press: impl Fn() + Send + Sync + 'static) -> AnyView {
    view! { <Button disabled_reason=Store::get().missing_role(Role::Operator) on_press>{label}</Button> }
        .into_any()
}

/// A dialog built from a list of settings. `save` reads the form and sends it, and `then` receives the response.
pub fn form_dialog<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    words: (String, &str),
    fields: (&'static [Setting], Value),
    close: Callback<()>,
    save: impl Fn(Store, SettingsForm) -> F + Send + Sync + 'static,
    then: impl Fn(T) + Copy + Send + Sync + 'static,
) -> AnyView {
    form_dialog_with_variant(ButtonVariant::Primary, words, fields, close, save, then)
}

/// Like [`form_dialog`], with a choice of variant for the submit button.
pub fn form_dialog_with_variant<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    variant: ButtonVariant,
    words: (String, &str),
    fields: (&'static [Setting], Value),
    close: Callback<()>,
    save: impl Fn(Store, SettingsForm) -> F + Send + Sync + 'static,
    then: impl Fn(T) + Copy + Send + Sync + 'static,
) -> AnyView {
    let save = move |(store, form)| {
        request(save(store, form), move |answer| {
            close.run(());
            then(answer);
        })
    };
    settings_dialog(variant, words, fields, close, Callback::new(save))
}

/// The part of a form dialog that is not generic, so that the bundle holds one copy of it.
fn settings_dialog(
    variant: ButtonVariant,
    (title, confirm): (String, &str),
    (settings, initial): (&'static [Setting], Value),
    close: Callback<()>,
    save: Callback<(Store, SettingsForm), BoxedRequest>,
) -> AnyView {
    let store = Store::get();
    let submission = Submission::default();
    let form = SettingsForm::new(settings, &initial);
    let send = move || match form.check() {
        Ok(()) => submission.spawn_request(store, save.run((store, form))),
        Err(error) => submission.error.set(Some(error)),
    };
    view! { <Dialog title confirm=confirm.to_owned() variant submission on_submit=send on_close=close>{form.controls(|_| true)}</Dialog> }.into_any()
}

/// A dialog that asks for a record's new name. `settings` holds its one field, whose hint says what follows from it.
pub fn rename_dialog<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    (id, name): (Id, String),
    settings: &'static [Setting],
    close: Callback<()>,
    rename: impl Fn(Store, NewName) -> F + Send + Sync + 'static,
    then: impl Fn(T) + Copy + Send + Sync + 'static,
) -> AnyView {
    let save =
        move |store, form: SettingsForm| rename(store, NewName { id: id.clone(), name: form.line("name") });
    form_dialog(
        (format!("Rename {name}"), "Rename"),
        (settings, serde_json::json!({"name": name})),
        close,
        save,
        then,
    )
}

/// A callback that navigates to `path`, for leaving a page after its record has been deleted.
pub fn navigate_to(path: &'static str) -> Callback<()> {
    let navigate = leptos_router::hooks::use_navigate();
    Callback::new(move |()| navigate(path, Default::default()))
}

/// Tracks which dialog is open on a record's page, by holding the function that builds it.
pub struct Dialogs<T: 'static>(RwSignal<Option<DialogBuilder<T>>>);

pub type DialogBuilder<T> = fn(T, Callback<()>) -> AnyView;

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
    pub fn open_handler(self, dialog: DialogBuilder<T>) -> impl Fn() + Copy + Send + Sync {
        move || self.0.set(Some(dialog))
    }

    /// Renders the open dialog. The record is read once, when the dialog opens, so that a refetch does not discard
    /// what the user typed.
    pub fn show(self, record: impl Fn() -> Option<T> + Send + 'static) -> impl IntoView {
        move || {
            let dialog = self.0.get()?;
            untrack(|| Some(dialog(record()?, Callback::new(move |()| self.0.set(None)))))
        }
    }
}
