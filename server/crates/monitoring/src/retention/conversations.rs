//! Deletes what conversations keep beside their events.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use watchbill_base::{app::App, db, error::Result};
use watchbill_entity::{AgentId, Timestamp, chat_log, conversation, conversation_part};

use super::{BATCH_SIZE, begin_batch};

/// A log may be megabytes.
const LOGS_AT_ONCE: u64 = 25;

/// `horizon` is that of events. A conversation's row stays longer, so that one which is taken up again is known to have
/// lost its start.
pub(super) async fn prune(app: &App, horizon: Timestamp) -> Result<()> {
    parts(app, horizon).await?;
    logs(app, horizon).await?;
    rows(app, horizon - app.config.retention.ended).await
}

async fn parts(app: &App, horizon: Timestamp) -> Result<()> {
    use conversation_part::{Column, Entity};
    let oldest = Entity::find()
        .select_only()
        .columns([Column::Id, Column::LastAt])
        .order_by_asc(Column::Id)
        .limit(BATCH_SIZE);
    loop {
        let oldest: Vec<(i64, Timestamp)> = oldest.clone().into_tuple().all(&app.db).await?;
        let due = Vec::from_iter(oldest.into_iter().filter(|(_, at)| *at < horizon).map(|(id, _)| id));
        if due.is_empty() {
            return Ok(());
        }
        let (tx, _) = begin_batch(app).await?;
        db::delete_in(&tx, Entity::delete_many(), Column::Id, &due).await?;
        tx.commit().await?;
    }
}

async fn logs(app: &App, horizon: Timestamp) -> Result<()> {
    use chat_log::{Column, Entity};
    let due = Entity::find()
        .select_only()
        .columns([Column::Name, Column::AgentId])
        .filter(Column::ImportedAt.lt(horizon));
    loop {
        let keys: Vec<(String, AgentId)> = due.clone().limit(LOGS_AT_ONCE).into_tuple().all(&app.db).await?;
        if keys.is_empty() {
            return Ok(());
        }
        let (tx, _) = begin_batch(app).await?;
        for key in keys {
            Entity::delete_by_id(key).exec(&tx).await?;
        }
        tx.commit().await?;
    }
}

async fn rows(app: &App, before: Timestamp) -> Result<()> {
    use conversation::{Column, Entity};
    let due = Entity::find().select_only().columns([Column::Name, Column::AgentId]);
    let due = due.filter(Column::StartedAt.lt(before)).filter(Column::LastAt.lt(before));
    loop {
        let mut keys: Vec<(String, AgentId)> =
            due.clone().limit(BATCH_SIZE).into_tuple().all(&app.db).await?;
        if keys.is_empty() {
            return Ok(());
        }
        keys.sort();
        let (tx, _) = begin_batch(app).await?;
        for key in keys {
            // It may have been taken up again since it was read.
            Entity::delete_by_id(key).filter(Column::LastAt.lt(before)).exec(&tx).await?;
        }
        tx.commit().await?;
    }
}
