//! Folds SQLite's write-ahead log into the database, with writers held up only for the last few pages.

use std::{convert::Infallible, fs::File, path::Path, time::Duration};

use sea_orm::sqlx::{self, SqliteExecutor};

use super::Db;

const INTERVAL: Duration = Duration::from_millis(250);
/// The log is started afresh once it has this many pages.
const LONG_LOG: i64 = 8_000;
/// Writers wait while about this many pages are copied and synced.
const SHORT_REST: i64 = 400;
const CATCH_UP_ROUNDS: usize = 8;

/// Copies what it can without waiting for anybody. Returns how many pages the log has, and how many are copied.
pub(super) async fn passive(connection: impl SqliteExecutor<'_>) -> sqlx::Result<(i64, i64)> {
    let (_, logged, copied): (i64, i64, i64) =
        sqlx::query_as("PRAGMA wal_checkpoint(PASSIVE)").fetch_one(connection).await?;
    Ok((logged, copied))
}

impl Db {
    pub(super) async fn run_checkpoints(&self, path: &Path) -> Infallible {
        let mut file = None;
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Err(error) = self.checkpoint(path, &mut file).await {
                tracing::debug!(%error, "cannot fold the log into the database");
            }
        }
    }

    /// SQLite starts the log afresh only at a write that finds all of it copied, which under steady load never
    /// happens by itself.
    async fn checkpoint(&self, path: &Path, file: &mut Option<&'static File>) -> anyhow::Result<()> {
        let pool = self.reserved.get_sqlite_connection_pool();
        let (logged, mut copied) = passive(pool).await?;
        if logged < LONG_LOG {
            return Ok(());
        }
        // Never closed, because closing any descriptor of a file drops the locks that SQLite holds on it.
        let file = match *file {
            Some(file) => file,
            None => *file.insert(Box::leak(Box::new(File::open(path)?))),
        };
        for round in 1..=CATCH_UP_ROUNDS {
            // SQLite syncs the file only at the checkpoint that completes, which is the one that writers wait for.
            tokio::task::spawn_blocking(|| file.sync_data()).await??;
            let before = copied;
            let logged;
            (logged, copied) = passive(pool).await?;
            let is_held_by_reader = copied < logged;
            if is_held_by_reader && copied == before {
                break;
            }
            if !is_held_by_reader && (copied - before <= SHORT_REST || round == CATCH_UP_ROUNDS) {
                let mut writer = self.writer.get_sqlite_connection_pool().acquire().await?;
                passive(&mut *writer).await?;
                break;
            }
        }
        Ok(())
    }
}
