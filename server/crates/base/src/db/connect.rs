//! Opens, migrates and closes the connection pools of SQLite and PostgreSQL.

use std::{
    fs::{DirBuilder, OpenOptions},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use sea_orm::{
    DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, IsolationLevel, TransactionTrait,
    sqlx::{
        AssertSqlSafe, ConnectOptions, Connection, Executor,
        postgres::{PgConnectOptions, PgPoolOptions},
        sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
    },
};
use watchbill_migration::{Migrator, MigratorTrait};
use watchbill_sqlite as _;

use super::{
    Db, Lock, tx,
    version::{self, MIGRATIONS_TABLE, Version},
};

pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
const POOL_SIZE: u32 = 8;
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
    /// Opens the database, creating and migrating it as needed.
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        let db = Self::connect(url).await?;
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
        let (reader, writer) = match sqlite_path(url)? {
            Some(path) => open_sqlite(path)
                .await
                .with_context(|| format!("cannot open the database at {}", path.display()))?,
            None => open_postgres(url).await.context("cannot connect to PostgreSQL")?,
        };
        let commit_queue = (writer.get_database_backend() == DbBackend::Sqlite).then(Default::default);
        Ok(Self { reader, writer, commit_queue, wakers: Default::default() })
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
        // Every request waits while the writer checkpoints the write-ahead log, so under full load that must be
        // rare.
        .pragma("wal_autocheckpoint", "40000")
        .pragma("journal_size_limit", "200000000")
        // Erased or pruned data must not linger in the file's free pages.
        .pragma("secure_delete", "ON");
    let writer = pool(1).connect_with(writing).await?;
    let reader = pool(POOL_SIZE).connect_with(options.pragma("query_only", "ON")).await?;
    Ok((reader.into(), writer.into()))
}

async fn open_postgres(url: &str) -> anyhow::Result<(DatabaseConnection, DatabaseConnection)> {
    let options = url.parse::<PgConnectOptions>()?;
    let own = options.get_options().unwrap_or_default().to_owned();
    let usual = SESSION_SETTINGS.into_iter().filter(|(name, _)| !own.contains(name));
    let settings: String = usual.map(|(name, value)| format!("SET {name} = '{value}';")).collect();
    // PgBouncer refuses settings in the startup message. Floats are exact without this one since PostgreSQL 12.
    let options = options.extra_float_digits(None).disable_statement_logging();
    // Connect once directly: a pool would retry until its timeout and then hide the cause of a failure.
    options.connect().await?.close().await?;
    let pool = || {
        let settings = settings.clone();
        PgPoolOptions::new()
            .after_connect(move |connection, _| {
                let settings = AssertSqlSafe(settings.clone());
                Box::pin(async move { connection.execute(settings).await.map(drop) })
            })
            .max_connections(POOL_SIZE)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .connect_lazy_with(options.clone())
    };
    // Two pools, so that writers waiting on a lock cannot starve readers.
    Ok((pool().into(), pool().into()))
}
