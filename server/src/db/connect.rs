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
        ConnectOptions, Connection,
        postgres::{PgConnectOptions, PgPoolOptions},
        sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
    },
};
use watchbill_migration::{Migrator, MigratorTrait};

use super::{
    Db, Lock, tx,
    version::{self, MIGRATIONS_TABLE, Version},
};

pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
const POOL_SIZE: u32 = 8;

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

    /// Opens one that is there already, and leaves its schema alone.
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
        let line = (writer.get_database_backend() == DbBackend::Sqlite).then(Default::default);
        Ok(Self { reader, writer, line, wakers: Default::default() })
    }

    /// All or nothing, and one node at a time. Gives the migrations that it has applied.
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

    /// For reading one state throughout, whatever is committed meanwhile.
    pub async fn snapshot(&self) -> Result<DatabaseTransaction, DbErr> {
        let is_postgres = self.reader.get_database_backend() == DbBackend::Postgres;
        self.reader.begin_with_config(is_postgres.then_some(IsolationLevel::RepeatableRead), None).await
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
        // Every request waits while the writer starts the log afresh, so under full load that must be rare.
        .pragma("wal_autocheckpoint", "40000")
        .pragma("journal_size_limit", "200000000")
        // What is erased or pruned must not linger in the file.
        .pragma("secure_delete", "ON");
    let writer = pool(1).connect_with(writing).await?;
    let reader = pool(POOL_SIZE).connect_with(options.pragma("query_only", "ON")).await?;
    Ok((reader.into(), writer.into()))
}

async fn open_postgres(url: &str) -> anyhow::Result<(DatabaseConnection, DatabaseConnection)> {
    let options = url.parse::<PgConnectOptions>()?;
    // A node that freezes inside a transaction must not hold its locks for ever.
    let usual = [("idle_in_transaction_session_timeout", "10s"), ("client_min_messages", "warning")];
    let own = options.get_options().unwrap_or_default().to_owned();
    let options = options
        .options(usual.into_iter().filter(|(name, _)| !own.contains(name)))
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
