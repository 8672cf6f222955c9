#![expect(clippy::disallowed_types, reason = "it is the baseline that the event store is measured against")]

use std::time::Instant;

use sea_orm::{ColumnTrait, ConnectOptions, Database, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde_json::{Value, json};
use watchbill_entity::{
    JsonText, Timestamp,
    event::{self, Column},
};
use watchbill_policy::{Event, Facts};
use watchbill_sqlite as _;

/// The columns that a backtest reads, as many at a time.
type Row = (i64, Timestamp, JsonText<Event>, JsonText<Facts>, String);
const ROWS_PER_READ: u64 = 500;

pub async fn measure(database: &str) -> anyhow::Result<Value> {
    let mut options = ConnectOptions::new(database);
    options.sqlx_logging(false).map_sqlx_sqlite_opts(|options| options.row_buffer_size(1024));
    let db = Database::connect(options).await?;
    let (started, mut after, mut count) = (Instant::now(), 0, 0);
    let columns = [Column::Seq, Column::ReceivedAt, Column::Body, Column::Facts, Column::Surroundings];
    loop {
        let next = event::Entity::find().select_only().columns(columns).filter(Column::Seq.gt(after));
        let rows: Vec<Row> =
            next.order_by_asc(Column::Seq).limit(ROWS_PER_READ).into_tuple().all(&db).await?;
        let Some(last) = rows.last() else { break };
        (after, count) = (last.0, count + rows.len());
    }
    Ok(json!({"seconds": started.elapsed().as_secs_f64(), "events": count}))
}
