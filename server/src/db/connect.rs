use std::{
    fs::{DirBuilder, OpenOptions},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use sea_orm::{
    DatabaseConnection,
    sqlx::{
        ConnectOptions, Connection,
        postgres::{PgConnectOptions, PgPoolOptions},
        sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
    },
};
use watchbill_migration::{Migrator, MigratorTrait};

use super::{Db, Lock, tx};

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
const POOL_SIZE: u32 = 8;

impl Db {
    /// Opens the database, creating and migrating it as needed.
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        let (reader, writer) = match url.split_once(':') {
            Some(("sqlite", path)) => {
                let path = path.strip_prefix("//").unwrap_or(path);
                open_sqlite(Path::new(path))
                    .await
                    .with_context(|| format!("cannot open the database at {path}"))?
            }
            Some(("postgres" | "postgresql", _)) => {
                open_postgres(url).await.context("cannot connect to PostgreSQL")?
            }
            // The URL may hold a password, so it is not repeated.
            _ => bail!("the database URL must start with sqlite:// or postgres://"),
        };
        let db = Self { reader, writer, wakers: Default::default() };
        db.migrate().await.context("cannot migrate the database")?;
        Ok(db)
    }

    /// All or nothing, and one node at a time.
    async fn migrate(&self) -> anyhow::Result<()> {
        let transaction = tx::start(self.writer.clone(), Lock::Exclusive).await?;
        Migrator::up(&transaction, None).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn close(&self) {
        // Readers go first, so that the last to leave can fold SQLite's log into the file.
        for pool in [&self.reader, &self.writer] {
            if let Err(error) = pool.close_by_ref().await {
                tracing::warn!(%error, "cannot close the database");
            }
        }
    }
}

async fn open_sqlite(path: &Path) -> anyhow::Result<(DatabaseConnection, DatabaseConnection)> {
    let name = path.to_string_lossy();
    ensure!(
        !name.is_empty() && !name.contains(":memory:"),
        "a file is needed: what is acknowledged must be on disk"
    );
    ensure!(!name.contains('?'), "a SQLite URL is sqlite://PATH, with no options");
    // It holds password hashes and whatever agents report, so it is its owner's alone.
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    if !path.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    }

    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .foreign_keys(true)
        .busy_timeout(ACQUIRE_TIMEOUT)
        .disable_statement_logging();
    let pool = |size| {
        SqlitePoolOptions::new()
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
    };
    let writer = pool(1).connect_with(options.clone()).await?;
    let reader = pool(POOL_SIZE).connect_with(options.pragma("query_only", "ON")).await?;
    Ok((reader.into(), writer.into()))
}

async fn open_postgres(url: &str) -> anyhow::Result<(DatabaseConnection, DatabaseConnection)> {
    let options = url
        .parse::<PgConnectOptions>()?
        // A node that freezes inside a transaction must not hold its locks for ever.
        .options([("idle_in_transaction_session_timeout", "30s"), ("client_min_messages", "warning")])
        .disable_statement_logging();
    // A pool would retry until its timeout and then hide the cause.
    options.connect().await?.close().await?;
    let pool = || {
        PgPoolOptions::new()
            .max_connections(POOL_SIZE)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .connect_lazy_with(options.clone())
    };
    // Two pools, so that writers waiting on a lock cannot starve readers.
    Ok((pool().into(), pool().into()))
}
