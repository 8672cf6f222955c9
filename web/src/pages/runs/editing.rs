//! What the lists of supervisors, agents, tools and models share.

use leptos::prelude::*;

use crate::{
    api::{ApiError, types::Role},
    query::Submission,
    store::Store,
    ui::{Button, Dialog, Look},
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

/// Asks before `remove` is sent.
pub fn confirm_removal<T: 'static, F: Future<Output = Result<T, ApiError>> + 'static>(
    title: String,
    consequence: &'static str,
    close: Callback<()>,
    remove: impl Fn(Store) -> F + Send + Sync + 'static,
) -> AnyView {
    let (store, submission) = (Store::get(), Submission::default());
    let send = move || submission.send(store, remove(store), move |_| close.run(()));
    view! { <Dialog title confirm="Yes".to_owned() look=Look::Danger submission on_submit=send on_close=close><p>{consequence}</p></Dialog> }.into_any()
}
