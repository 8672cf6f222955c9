//! Opens, migrates and closes the connection pools of SQLite and PostgreSQL.

use std::{
    fs::{DirBuilder, OpenOptions},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use sea_orm::{
    DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, IsolationLevel, TransactionTrait,
    sqlx::{
        AssertSqlSafe, ConnectOptions, Connection, Executor,
        postgres::{PgConnectOptions, PgPoolOptions},
        sqlite::{
            SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous,
        },
    },
};
use tokio::sync::Semaphore;
use watchbill_migration::{Migrator, MigratorTrait};
use watchbill_sqlite as _;

use super::{
    Db, Lock, tx,
    version::{self, MIGRATIONS_TABLE, Version},
};
use crate::error::Result;

pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
const POOL_SIZE: u32 = 8;
const RESERVED_POOL_SIZE: u32 = 3;
const SCANS_AT_ONCE: usize = 2;
/// SQLite looks at a read's deadline after this many steps of its virtual machine.
const STEPS_PER_LOOK: i32 = 10_000;
/// Set on each PostgreSQL connection, unless the URL sets them. A node that freezes inside a transaction must not hold
/// its locks for ever.
const SESSION_SETTINGS: [(&str, &str); 2] =
    [("idle_in_transaction_session_timeout", "10s"), ("client_min_messages", "warning")];

/// The file of a SQLite URL, or `None` for PostgreSQL.
pub(super) fn sqlite_path(url: &str) -> anyhow::Result<Option<&Path>> {
    match url.split_once(':') {
        Some(("sqlite", path)) => Ok(Some(Path::new(path.strip_prefix("//").unwrap_or(path)))),
        Some(("postgres" | "postgresql", _)) => Ok(None),
        // The URL may hold a password, so it is not repeated.
        _ => bail!("the database URL must start with sqlite:// or postgres://"),
    }
}

pub(super) fn require_file(path: &Path) -> anyhow::Result<()> {
    ensure!(path.is_file(), "there is no database at {}", path.display());
    Ok(())
}

impl Db {
    /// Opens the database, creating and migrating it as needed. Each read is stopped after `read_timeout`, if given.
    pub async fn open(url: &str, read_timeout: Option<Duration>) -> anyhow::Result<Self> {
        let db = Self::connect_with(url, read_timeout).await?;
        db.migrate().await?;
        Ok(db)
    }

    /// Opens an existing Watchbill database without creating or migrating it.
    pub async fn open_existing(url: &str) -> anyhow::Result<Self> {
        sqlite_path(url)?.map(require_file).transpose()?;
        let db = Self::connect(url).await?;
        version::of(&db).await.context("cannot use the database")?;
        ensure!(
            version::tables(&db).await?.iter().any(|table| table == MIGRATIONS_TABLE),
            "that is no database of Watchbill's"
        );
        Ok(db)
    }

    pub async fn connect(url: &str) -> anyhow::Result<Self> {
        Self::connect_with(url, None).await
    }

    async fn connect_with(url: &str, read_timeout: Option<Duration>) -> anyhow::Result<Self> {
        let path = sqlite_path(url)?;
        let [reader, reserved, writer] = match path {
            Some(path) => open_sqlite(path, read_timeout)
                .await
                .with_context(|| format!("cannot open the database at {}", path.display()))?,
            None => open_postgres(url, read_timeout).await.context("cannot connect to PostgreSQL")?,
        };
        Ok(Self {
            reader,
            reserved,
            scans: Arc::new(Semaphore::new(SCANS_AT_ONCE)),
            path: path.map(Into::into),
            writer,
            commit_queue: path.map(|_| Default::default()),
            wakers: Default::default(),
            reads: Default::default(),
        })
    }

    /// Applies the missing migrations in one exclusive transaction, so only one node migrates at a time. Returns the
    /// names of those applied.
    pub async fn migrate(&self) -> anyhow::Result<Vec<String>> {
        let migrate = async {
            let transaction = tx::start(self.writer.clone(), Lock::Exclusive).await?;
            let Version::Behind(lacking) = version::of(&transaction).await? else {
                return Ok(transaction.rollback().await.map(|()| Vec::new())?);
            };
            Migrator::up(&transaction, None).await?;
            anyhow::Ok(transaction.commit().await.map(|()| lacking)?)
        };
        migrate.await.context("cannot migrate the database")
    }

    /// Starts a read transaction that sees one consistent state, whatever is committed meanwhile.
    pub async fn snapshot(&self) -> Result<DatabaseTransaction, DbErr> {
        let is_postgres = self.reader.get_database_backend() == DbBackend::Postgres;
        self.reader.begin_with_config(is_postgres.then_some(IsolationLevel::RepeatableRead), None).await
    }

    pub async fn close(&self) {
        // Close the readers first, so that the writer is the last connection and can checkpoint SQLite's write-ahead
        // log.
        for pool in [&self.reader, &self.reserved, &self.writer] {
            if let Err(error) = pool.close_by_ref().await {
                tracing::warn!(%error, "cannot close the database");
            }
        }
    }
}

/// The pools for reads, for reserved reads, and for writes.
type Pools = [DatabaseConnection; 3];

async fn set_deadline(connection: &mut SqliteConnection, timeout: Duration) -> sea_orm::sqlx::Result<()> {
    let deadline = Instant::now() + timeout;
    connection.lock_handle().await?.set_progress_handler(STEPS_PER_LOOK, move || Instant::now() < deadline);
    Ok(())
}

async fn open_sqlite(path: &Path, read_timeout: Option<Duration>) -> anyhow::Result<Pools> {
    let name = path.to_string_lossy();
    ensure!(
        !name.is_empty() && !name.contains(":memory:"),
        "a file is needed: what is acknowledged must be on disk"
    );
    ensure!(!name.contains('?'), "a SQLite URL is sqlite://PATH, with no options");
    // The database holds password hashes and whatever agents report, so only its owner may read it.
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
        .row_buffer_size(1024)
        .disable_statement_logging();
    let pool = |size| {
        SqlitePoolOptions::new()
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
    };
    let writing = (options.clone().statement_cache_capacity(500))
        .pragma("cache_size", "-16000")
        .pragma("temp_store", "MEMORY")
        // Every request would wait while the writer checkpointed, so a task of its own does that.
        .pragma("wal_autocheckpoint", "0")
        .pragma("journal_size_limit", "200000000")
        // Erased or pruned data must not linger in the file's free pages.
        .pragma("secure_delete", "ON");
    let writer = pool(1).connect_with(writing).await?;
    let reading = options.pragma("query_only", "ON");
    let readers = match read_timeout {
        Some(timeout) => pool(POOL_SIZE)
            .after_connect(move |connection, _| Box::pin(set_deadline(connection, timeout)))
            .before_acquire(move |connection, _| {
                Box::pin(async move { set_deadline(connection, timeout).await.map(|()| true) })
            }),
        None => pool(POOL_SIZE),
    };
    let reserved = pool(RESERVED_POOL_SIZE).connect_lazy_with(reading.clone());
    Ok([readers.connect_with(reading).await?, reserved, writer].map(Into::into))
}

async fn open_postgres(url: &str, read_timeout: Option<Duration>) -> anyhow::Result<Pools> {
    let options = url.parse::<PgConnectOptions>()?;
    let own = options.get_options().unwrap_or_default().to_owned();
    let usual = SESSION_SETTINGS.into_iter().filter(|(name, _)| !own.contains(name));
    let settings: String = usual.map(|(name, value)| format!("SET {name} = '{value}';")).collect();
    // PgBouncer refuses settings in the startup message. Floats are exact without this one since PostgreSQL 12.
    let options = options.extra_float_digits(None).disable_statement_logging();
    // Connect once directly: a pool would retry until its timeout and then hide the cause of a failure.
    options.connect().await?.close().await?;
    let pool = |size, timeout: Option<Duration>| {
        let deadline = timeout.map(|timeout| format!("SET statement_timeout = {};", timeout.as_millis()));
        let settings = settings.clone() + &deadline.unwrap_or_default();
        PgPoolOptions::new()
            .after_connect(move |connection, _| {
                let settings = AssertSqlSafe(settings.clone());
                Box::pin(async move { connection.execute(settings).await.map(drop) })
            })
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .connect_lazy_with(options.clone())
    };
    // Writers have their own, so that those waiting on a lock cannot starve readers.
    Ok([pool(POOL_SIZE, read_timeout), pool(RESERVED_POOL_SIZE, read_timeout), pool(POOL_SIZE, None)]
        .map(Into::into))
}
