//! Identifies the physical storage of a database, so that a restored copy can be told from the original.

use std::os::unix::fs::MetadataExt;

use sea_orm::{ConnectionTrait, DbBackend};

use super::{Tx, version::query_strings};
use crate::error::{Error, Result};

/// The storage id that `watchbill backup` writes into its copy. It reveals a restore even when the copy is put back
/// into the original file.
pub(super) const BACKUP: &str = "backup";

/// Returns an id that stays the same across restarts, and changes when the data is restored or moved.
pub async fn storage_id(tx: &Tx) -> Result<String> {
    if tx.get_database_backend() == DbBackend::Postgres {
        // A dump is restored into new tables, and recovery to a point in time starts a new timeline.
        let sql = "SELECT oid || ':' || 'feed_head'::regclass::oid || ':' || left(pg_walfile_name(pg_current_wal_lsn()), 8) \
                   FROM pg_database WHERE datname = current_database()";
        let fallback = "SELECT oid || ':' || 'feed_head'::regclass::oid FROM pg_database WHERE datname = current_database()";
        // A hosted PostgreSQL may not expose its write-ahead log. The savepoint keeps the transaction usable if the
        // query fails.
        tx.execute_unprepared("SAVEPOINT timeline").await?;
        return Ok(match query_strings(tx, sql).await {
            Ok(found) => found.concat(),
            Err(_) => {
                tx.execute_unprepared("ROLLBACK TO timeline").await?;
                query_strings(tx, fallback).await?.concat()
            }
        });
    }
    let path = query_strings(tx, "SELECT file FROM pragma_database_list WHERE name = 'main'").await?.concat();
    let file = std::fs::metadata(path).map_err(Error::internal)?;
    let born = file.created().ok().and_then(|born| born.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(format!("{}:{}", file.ino(), born.unwrap_or_default().as_nanos()))
}
