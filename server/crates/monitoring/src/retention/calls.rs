//! Deletes the denied and held calls that have outlasted their events.

use watchbill_base::{app::App, error::Result};
use watchbill_entity::Timestamp;
use watchbill_pipeline::event_store::{Events, kept_calls};

use super::{BATCH_SIZE, begin_batch};

pub(super) async fn prune(app: &App, before: Timestamp) -> Result<()> {
    loop {
        let oldest = Events::kept_calls().oldest_first().limit(BATCH_SIZE).receipts(&app.db).await?;
        let due = Vec::from_iter(oldest.iter().filter(|call| call.received_at < before).map(|call| call.seq));
        if due.is_empty() {
            return Ok(());
        }
        let (tx, _) = begin_batch(app).await?;
        kept_calls::delete(&tx, &due, before).await?;
        tx.commit().await?;
    }
}
