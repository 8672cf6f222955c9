//! Keeps what has been typed into a policy for as long as the tab is open, across links and reloads.

use leptos::prelude::*;

use crate::{api::types::EditVersion, store::Store};

/// The version that it was begun from, and its text.
type Draft = (EditVersion, String);

fn key(store: Store, policy: &str) -> String {
    format!("draft/{}/{policy}", store.name().unwrap_or_default())
}

pub fn kept(store: Store, policy: &str) -> Option<Draft> {
    let stored = window().session_storage().ok()??.get_item(&key(store, policy)).ok()??;
    let (version, text) = stored.split_once('\n')?;
    Some((EditVersion(version.to_owned()), text.to_owned()))
}

pub fn keep(store: Store, policy: &str, draft: Option<Draft>) {
    let Ok(Some(storage)) = window().session_storage() else { return };
    let stored = match draft {
        Some((EditVersion(version), text)) => {
            storage.set_item(&key(store, policy), &format!("{version}\n{text}"))
        }
        None => storage.remove_item(&key(store, policy)),
    };
    if stored.is_err() {
        store.tell("The browser has no room to keep this draft. Save it before you leave.".to_owned(), true);
    }
}
