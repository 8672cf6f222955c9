//! Connections, transactions, and the queries that every feature shares.

pub mod backup;
mod checkpoint;
mod connect;
mod group_commit;
mod maintenance;
mod pg_notify;
mod rows;
mod storage;
pub mod transfer;
mod tx;
mod uncancellable;
mod version;
mod wakers;

use std::{path::Path, sync::Arc, time::Duration};

pub use rows::{
    Record, contains_text, delete_in, find_in, find_in_as, get, in_time_range, insert, is_any_of, lock, put,
    update, update_if,
};
use sea_orm::DatabaseConnection;
pub use storage::storage_id;
use tokio::sync::{Semaphore, SemaphorePermit};
pub use tx::{Lock, Tx, revision};
pub use wakers::{Wake, Wakers, wait_for_wake};

use crate::error::{Error, Result};

/// How long to wait for the database. It is longer than a frozen node can hold its locks.
pub const RESPONSE_DEADLINE: Duration = Duration::from_secs(20);

/// Fails `work` as unavailable after `deadline`, because a database that is frozen or cut off gives no error of its
/// own.
pub async fn with_deadline<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(deadline, work).await.unwrap_or_else(|_| {
        tracing::warn!("the database has not answered in {deadline:?}");
        Err(Error::database_unavailable())
    })
}

/// The database. Queries on it read; writing takes a [`Tx`].
#[derive(Clone)]
pub struct Db {
    reader: DatabaseConnection,
    /// For credentials, probes and upkeep, which must not wait behind slow reads.
    reserved: DatabaseConnection,
    scans: Arc<Semaphore>,
    /// SQLite's file.
    path: Option<Arc<Path>>,
    /// On SQLite, a pool of one, so that writers queue here instead of failing as locked.
    writer: DatabaseConnection,
    /// The queue for group commits. `None` on PostgreSQL.
    commit_queue: Option<group_commit::CommitQueue>,
    pub wakers: Arc<Wakers>,
    /// The statements that have run outside transactions, other than on the reserved connections.
    pub reads: prometheus_client::metrics::counter::Counter,
}

impl Db {
    fn count_read(&self) {
        self.reads.inc();
    }
    /// Connections that other reads cannot take. Only for look-ups by a key.
    pub fn reserved(&self) -> &DatabaseConnection {
        &self.reserved
    }

    /// Waits for a turn at reading many rows, so that such reads cannot take every core and connection.
    pub async fn scan_turn(&self) -> Result<SemaphorePermit<'_>> {
        self.scans.acquire().await.map_err(Error::internal)
    }
}

/// Lets sea-orm run queries on a type by way of one of its fields.
macro_rules! queries_run_on {
    ($type:ty, $field:ident $(, $count:ident)?) => {
        #[sea_orm::prelude::async_trait::async_trait]
        impl sea_orm::ConnectionTrait for $type {
            fn get_database_backend(&self) -> sea_orm::DbBackend {
                self.$field.get_database_backend()
            }

            async fn execute_raw(
                &self,
                statement: sea_orm::Statement,
            ) -> Result<sea_orm::ExecResult, sea_orm::DbErr> {
                $(self.$count();)?
                self.$field.execute_raw(statement).await
            }

            async fn execute_unprepared(&self, sql: &str) -> Result<sea_orm::ExecResult, sea_orm::DbErr> {
                self.$field.execute_unprepared(sql).await
            }

            async fn query_one_raw(
                &self,
                statement: sea_orm::Statement,
            ) -> Result<Option<sea_orm::QueryResult>, sea_orm::DbErr> {
                $(self.$count();)?
                self.$field.query_one_raw(statement).await
            }

            async fn query_all_raw(
                &self,
                statement: sea_orm::Statement,
            ) -> Result<Vec<sea_orm::QueryResult>, sea_orm::DbErr> {
                $(self.$count();)?
                self.$field.query_all_raw(statement).await
            }
        }
    };
}
use queries_run_on;

queries_run_on!(Db, reader, count_read);
