//! Deletes what the model proxy keeps beside events.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use watchbill_base::{app::App, db, error::Result};
use watchbill_entity::{Timestamp, provider_hour, proxied_call, proxied_conversation};

use super::{BATCH_SIZE, begin_batch};

/// `horizon` is that of events.
pub(super) async fn prune(app: &App, horizon: Timestamp) -> Result<()> {
    use proxied_call::Column::{AllowedAt, Id};
    // Ids are in the order of their making.
    oldest::<proxied_call::Entity>(app, horizon, [Id, AllowedAt], Id).await?;
    use proxied_conversation::Column::{self, LastAt};
    oldest::<proxied_conversation::Entity>(app, horizon, [Column::Id, LastAt], LastAt).await?;
    let is_old = provider_hour::Column::Hour.lt(horizon.as_micros());
    if provider_hour::Entity::find().filter(is_old.clone()).one(&app.db).await?.is_some() {
        let (tx, _) = begin_batch(app).await?;
        provider_hour::Entity::delete_many().filter(is_old).exec(&tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn oldest<E: EntityTrait>(
    app: &App,
    horizon: Timestamp,
    [id, time]: [E::Column; 2],
    order: E::Column,
) -> Result<()> {
    loop {
        let rows = E::find().select_only().columns([id, time]).order_by_asc(order).limit(BATCH_SIZE);
        let rows: Vec<(String, Timestamp)> = rows.into_tuple().all(&app.db).await?;
        let due = Vec::from_iter(rows.into_iter().filter(|(_, at)| *at < horizon).map(|(id, _)| id));
        if due.is_empty() {
            return Ok(());
        }
        let (tx, _) = begin_batch(app).await?;
        db::delete_in(&tx, E::delete_many().filter(time.lt(horizon)), id, &due).await?;
        tx.commit().await?;
    }
}
