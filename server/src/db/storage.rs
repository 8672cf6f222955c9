//! Tells a database from a restored copy of it.

use std::os::unix::fs::MetadataExt;

use sea_orm::{ConnectionTrait, DbBackend};

use super::{Tx, version::texts};
use crate::error::{Error, Result};

/// What `watchbill backup` stores in its copy, which may be put back into the very same file.
pub(super) const BACKUP: &str = "backup";

/// It stays the same from start to start, and changes when the data is restored or moved.
pub async fn storage_id(tx: &Tx) -> Result<String> {
    if tx.get_database_backend() == DbBackend::Postgres {
        // A dump is restored into new tables, and recovery to a point in time starts a new timeline.
        let sql = "SELECT oid || ':' || 'feed_head'::regclass::oid || ':' || left(pg_walfile_name(pg_current_wal_lsn()), 8) \
                   FROM pg_database WHERE datname = current_database()";
        let fallback = "SELECT oid || ':' || 'feed_head'::regclass::oid FROM pg_database WHERE datname = current_database()";
        // A hosted PostgreSQL may have no write-ahead log to ask about.
        tx.execute_unprepared("SAVEPOINT timeline").await?;
        return Ok(match texts(tx, sql).await {
            Ok(found) => found.concat(),
            Err(_) => {
                tx.execute_unprepared("ROLLBACK TO timeline").await?;
                texts(tx, fallback).await?.concat()
            }
        });
    }
    let path = texts(tx, "SELECT file FROM pragma_database_list WHERE name = 'main'").await?.concat();
    let file = std::fs::metadata(path).map_err(Error::internal)?;
    let born = file.created().ok().and_then(|born| born.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(format!("{}:{}", file.ino(), born.unwrap_or_default().as_nanos()))
}
