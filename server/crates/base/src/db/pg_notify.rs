//! Passes wake-ups between the nodes that share a PostgreSQL database, using `NOTIFY` and `LISTEN`. A lost wake-up
//! only delays a reader until its next poll.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use sea_orm::{
    ConnectionTrait, DatabaseTransaction, DbBackend, DbErr, Statement,
    sqlx::{self, PgPool, postgres::PgListener},
};
use watchbill_entity::NodeId;

use super::{Wake, Wakers};

const CHANNEL: &str = "watchbill";
/// How many wake-ups fit in the 8,000 bytes of one notification.
const WAKES_PER_NOTIFICATION: usize = 100;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Queues `wakes` for the other nodes. PostgreSQL delivers them when the transaction commits; on SQLite this does
/// nothing.
pub(super) async fn send(
    transaction: &DatabaseTransaction,
    own: &Wakers,
    wakes: &HashSet<Wake>,
) -> Result<(), DbErr> {
    if transaction.get_database_backend() != DbBackend::Postgres {
        return Ok(());
    }
    for some in Vec::from_iter(wakes).chunks(WAKES_PER_NOTIFICATION) {
        let values = [CHANNEL.into(), serde_json::json!([own.node, some]).to_string().into()];
        transaction
            .execute_raw(Statement::from_sql_and_values(
                DbBackend::Postgres,
                "SELECT pg_notify($1, $2)",
                values,
            ))
            .await?;
    }
    Ok(())
}

/// Forwards other nodes' wake-ups to this node's `wakers`, and reconnects after a failure.
pub(super) async fn listen(pool: &PgPool, wakers: &Wakers) -> Infallible {
    loop {
        let Err(error) = forward_notifications(pool, wakers).await;
        tracing::warn!(%error, "cannot hear other nodes; polling meanwhile");
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

async fn forward_notifications(pool: &PgPool, wakers: &Wakers) -> Result<Infallible, sqlx::Error> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.listen(CHANNEL).await?;
    loop {
        [Wake::Feed, Wake::Jobs, Wake::Credentials].into_iter().for_each(|missed| wakers.send(missed));
        // `None` means that the listener reconnected, so the outer loop wakes readers that may have missed a
        // notification.
        while let Some(heard) = listener.try_recv().await? {
            // A later release may send kinds that this one does not know.
            let heard = serde_json::from_str::<(NodeId, Vec<serde_json::Value>)>(heard.payload());
            let others =
                heard.into_iter().filter(|(node, _)| *node != wakers.node).flat_map(|(_, wakes)| wakes);
            others.filter_map(|wake| serde_json::from_value(wake).ok()).for_each(|wake| wakers.send(wake));
        }
    }
}
