//! The feed: who changed what, and when. Each entry's hash covers the one before it.

mod change;
mod fanout;
mod tail;
pub mod verify;

pub use change::{Actor, Audited, Change, WithExtra};
pub use fanout::Fanout;
use sea_orm::{
    ActiveModelTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, IntoActiveModel, QuerySelect,
};
use sha2::{Digest, Sha256};
pub use tail::{Tail, TailEntry};
use watchbill_entity::{feed_entry, feed_head};

use crate::error::{Error, Result};

/// The action of the entry that says how far the feed is being pruned.
pub const PRUNED: &str = "pruned";
/// The action of the first entry appended after a restore. No other entry may skip cursors.
pub const RESTORED: &str = "restored";

/// Appends `changes`. The head stays locked until commit, so cursors become visible in order.
pub async fn append(transaction: &DatabaseTransaction, changes: &[Change]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let mut head =
        feed_head::Entity::find().lock_exclusive().one(transaction).await?.ok_or_else(missing_head_row)?;
    let mut entries = Vec::with_capacity(changes.len());
    for change in changes {
        let mut entry = feed_entry::Model {
            seq: head.seq + 1,
            at: change.at,
            topic: change.topic,
            action: change.action.to_owned(),
            subject_id: change.subject_id,
            supervisor_id: change.supervisor_id,
            actor: change.actor.label.clone(),
            actor_id: change.actor.id,
            payload_digest: sha256(&change.payload),
            payload: Some(change.payload.clone()),
            hash: String::new(),
        };
        entry.hash = chain(&head.hash, &entry);
        head.seq = entry.seq;
        head.hash = entry.hash.clone();
        entries.push(entry.into_active_model());
    }
    crate::bulk::insert_all(transaction, entries).await?;
    let moved = feed_head::Entity::update_many().set(head.into_active_model().reset_all());
    moved.exec(transaction).await?;
    Ok(())
}

/// The cursor of the last entry committed.
pub async fn head(db: &impl ConnectionTrait) -> Result<i64> {
    Ok(bounds(db).await?.seq)
}

/// Reads the head row, which holds the feed's last cursor and the cursor up to which it has been pruned.
pub async fn bounds(db: &impl ConnectionTrait) -> Result<feed_head::Model> {
    feed_head::Entity::find().one(db).await?.ok_or_else(missing_head_row)
}

fn missing_head_row() -> Error {
    Error::internal("the feed's head row is missing")
}

/// Computes an entry's hash, in a stored format that docs/architecture.md documents. The hash covers the payload's
/// digest rather than the payload, so that the chain still verifies once a payload is erased.
fn chain(previous: &str, entry: &feed_entry::Model) -> String {
    let fields = serde_json::json!([
        previous,
        entry.seq,
        entry.at.as_micros(),
        entry.topic,
        entry.action,
        entry.subject_id,
        entry.supervisor_id,
        entry.actor,
        entry.actor_id,
        entry.payload_digest,
    ]);
    sha256(&fields.to_string())
}

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
