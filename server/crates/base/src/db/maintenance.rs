//! Database maintenance: checkpoints on SQLite, and notifications and vacuuming on PostgreSQL.

use std::{convert::Infallible, time::Duration};

use sea_orm::{ConnectionTrait, DbBackend, DbErr, Statement, sqlx};

use super::{Db, pg_notify};

const ATTEMPTS: u32 = 50;
const PAUSE: Duration = Duration::from_millis(100);
const HAS_OLDER_SNAPSHOT: &str = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() \
    AND backend_type = 'client backend' AND age(backend_xmin) > age($1::text::xid))";
/// `TRUNCATE` is off because truncating would lock the tables.
const VACUUM: &str = "VACUUM (TRUNCATE false) agents, alert_groups, alerts, approvals, commands, deliveries, events, \
    feed_entries, firings, interventions, notes, notices, run_steps, runs, snapshots, spans, tasks, window_slices";

impl Db {
    /// The background task: listens for other nodes on PostgreSQL, and checkpoints the write-ahead log on SQLite.
    pub async fn run_maintenance(self) -> Infallible {
        match &self.path {
            Some(path) => self.run_checkpoints(path).await,
            None => pg_notify::listen(self.reserved.get_postgres_connection_pool(), &self.wakers).await,
        }
    }

    /// Removes the old versions of overwritten rows from storage. Returns `false` if a long read still needs them.
    pub async fn purge_old_row_versions(&self) -> Result<bool, DbErr> {
        let backend = self.get_database_backend();
        if backend == DbBackend::Postgres {
            return self.vacuum().await;
        }
        // A read that began before the change still needs the old pages. A truncating checkpoint blocks all writes,
        // so it is tried only after a passive one has shown that no such read is left.
        for _ in 0..ATTEMPTS {
            if is_checkpointed(&self.reader, "PASSIVE").await?
                && is_checkpointed(&self.writer, "TRUNCATE").await?
            {
                return Ok(true);
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(false)
    }

    /// Waits for older snapshots to end and then vacuums, because a vacuum skips the rows that a snapshot can still
    /// see.
    async fn vacuum(&self) -> Result<bool, DbErr> {
        // The writers' connections have no deadline.
        let pool = self.writer.get_postgres_connection_pool();
        let vacuum = async {
            let now: String =
                sqlx::query_scalar("SELECT pg_current_xact_id()::xid::text").fetch_one(pool).await?;
            for _ in 0..ATTEMPTS {
                if !sqlx::query_scalar::<_, bool>(HAS_OLDER_SNAPSHOT).bind(&now).fetch_one(pool).await? {
                    return sqlx::raw_sql(VACUUM).execute(pool).await.map(|_| true);
                }
                tokio::time::sleep(PAUSE).await;
            }
            Ok::<_, sqlx::Error>(false)
        };
        vacuum.await.map_err(|error| DbErr::Exec(sea_orm::RuntimeErr::SqlxError(error.into())))
    }
}

async fn is_checkpointed(connection: &impl ConnectionTrait, mode: &str) -> Result<bool, DbErr> {
    let checkpoint = Statement::from_string(DbBackend::Sqlite, format!("PRAGMA wal_checkpoint({mode})"));
    let Some(row) = connection.query_one_raw(checkpoint).await? else { return Ok(false) };
    let number = |index: usize| row.try_get_by_index::<i64>(index);
    Ok(number(0)? == 0 && number(1)? == number(2)?)
}
