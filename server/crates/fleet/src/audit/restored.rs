//! Makes the feed's cursors skip ahead after a restore. A subscriber may hold a cursor of the lost history, and that
//! cursor must never name a different entry.

use sea_orm::{EntityTrait, sea_query::Expr};
use serde::Serialize;
use watchbill_base::{
    app::App,
    db::{self, Lock},
    error::Result,
    feed::{self, Actor, Audited},
};
use watchbill_entity::{AnyId, Id, SupervisorId, feed_entry::Topic, feed_head};

/// More entries than any server appends in a second. A cursor derived from the time therefore lies past every cursor
/// issued since an earlier restore.
const CURSORS_PER_SECOND: i64 = 100_000;

#[derive(Serialize)]
struct Restored {
    id: AnyId,
    /// The last cursor that the copy had.
    after: i64,
}

impl Audited for Restored {
    const TOPIC: Topic = Topic::Data;

    fn subject(&self) -> AnyId {
        self.id
    }

    fn owner(&self) -> Option<SupervisorId> {
        None
    }
}

/// Stores the database's storage id. If it differs from the previous one, skips the cursor ahead and records a
/// `restored` entry.
pub async fn record_if_restored(app: &App) -> Result<()> {
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    tx.lock_name("storage").await?;
    let storage = db::storage_id(&tx).await?;
    let head = feed::bounds(&tx).await?;
    if head.storage.as_ref() == Some(&storage) {
        return Ok(());
    }
    let mut change =
        feed_head::Entity::update_many().col_expr(feed_head::Column::Storage, Expr::value(storage));
    if head.storage.is_some() {
        let skipped_to =
            (tx.now.as_micros() / 1_000_000 * CURSORS_PER_SECOND).max(head.seq + CURSORS_PER_SECOND);
        change = change.col_expr(feed_head::Column::Seq, Expr::value(skipped_to));
        tx.record(feed::RESTORED, &Restored { id: Id::generate(), after: head.seq });
    }
    change.exec(&tx).await?;
    tx.commit().await
}
