//! Stores unsaved policy text in session storage, so that it survives navigation and reloads until the tab is
//! closed.

use leptos::prelude::*;

use crate::{api::types::EditVersion, store::Store};

/// The policy version that the draft started from, and the draft's text.
type Draft = (EditVersion, String);

fn key(store: Store, policy: &str) -> String {
    format!("draft/{}/{policy}", store.name().unwrap_or_default())
}

pub fn load(store: Store, policy: &str) -> Option<Draft> {
    let stored = window().session_storage().ok()??.get_item(&key(store, policy)).ok()??;
    let (version, text) = stored.split_once('\n')?;
    Some((EditVersion(version.to_owned()), text.to_owned()))
}

pub fn persist(store: Store, policy: &str, draft: Option<Draft>) {
    let Ok(Some(storage)) = window().session_storage() else { return };
    let stored = match draft {
        Some((EditVersion(version), text)) => {
            storage.set_item(&key(store, policy), &format!("{version}\n{text}"))
        }
        None => storage.remove_item(&key(store, policy)),
    };
    if stored.is_err() {
        store.show_notice(
            "The browser has no room to keep this draft. Save it before you leave.".to_owned(),
            true,
        );
    }
}
