//! What each engine needs done in the background.

use std::{convert::Infallible, time::Duration};

use sea_orm::{ConnectionTrait, DbBackend, DbErr};

use super::{Db, hints};

const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);

impl Db {
    pub async fn keep_up(self) -> Infallible {
        if self.get_database_backend() == DbBackend::Postgres {
            return hints::listen(self.reader.get_postgres_connection_pool(), &self.wakers).await;
        }
        // The writer folds the log into the file too, but everyone waits while it does. This leaves it little to do.
        loop {
            tokio::time::sleep(CHECKPOINT_EVERY).await;
            if let Err(error) = self.reader.execute_unprepared("PRAGMA wal_checkpoint(PASSIVE)").await {
                tracing::debug!(%error, "cannot fold the log into the database");
            }
        }
    }

    /// Empties SQLite's log, which still holds what has been overwritten. A long read can prevent it.
    pub async fn drop_old_pages(&self) -> Result<(), DbErr> {
        if self.get_database_backend() == DbBackend::Sqlite {
            self.writer.execute_unprepared("PRAGMA wal_checkpoint(TRUNCATE)").await?;
        }
        Ok(())
    }
}
