use std::{
    io::Write,
    os::unix::fs::OpenOptionsExt,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use futures_util::FutureExt;
use sea_orm::{ConnectionTrait, DatabaseConnection, DatabaseTransaction, TransactionTrait};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{Cluster, cluster::InUse, eventually, watchbill};

/// One for the whole run.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

/// An empty database of one test's own.
pub struct Database {
    pub url: String,
    _folder: Option<TempDir>,
    in_use: Option<InUse>,
}

impl Database {
    pub async fn create(engine: Engine) -> Self {
        if engine == Engine::Postgres {
            return Self::in_cluster(&CLUSTER, "60s").await;
        }
        let folder = TempDir::new().unwrap();
        Self {
            url: format!("sqlite://{}/test.db", folder.path().display()),
            _folder: Some(folder),
            in_use: None,
        }
    }

    /// One with the tables and no data. It is a copy, since migrating takes longer than most tests do.
    pub async fn migrated(engine: Engine) -> Self {
        static TEMPLATES: [OnceCell<Vec<u8>>; 2] = [OnceCell::const_new(), OnceCell::const_new()];
        let template = TEMPLATES[engine as usize].get_or_init(|| Self::template(engine).boxed_local()).await;
        if engine == Engine::Postgres {
            return Self::copy_in_cluster(&CLUSTER, str::from_utf8(template).unwrap(), "60s").await;
        }
        let database = Self::create(engine).await;
        let mut options = std::fs::OpenOptions::new();
        options
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(database.file())
            .unwrap()
            .write_all(template)
            .unwrap();
        database
    }

    /// Migrates a database, and gives its name on PostgreSQL or its bytes on SQLite.
    async fn template(engine: Engine) -> Vec<u8> {
        let mut database = Self::create(engine).await;
        // It is copied until the run ends.
        std::mem::forget(database.in_use.take());
        let migrated = watchbill().args(["migrate", "--database", &database.url]).output().unwrap();
        assert!(migrated.status.success(), "{migrated:?}");
        match engine {
            Engine::Sqlite => {
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
                std::fs::read(database.file()).unwrap()
            }
            Engine::Postgres => database.texts("SELECT current_database()::text").await.concat().into(),
        }
    }

    fn file(&self) -> &str {
        self.url.trim_start_matches("sqlite://")
    }

    /// A server that stands still in a transaction loses it after `patience`.
    pub async fn in_cluster(cluster: &Cluster, patience: &str) -> Self {
        Self::copy_in_cluster(cluster, "template1", patience).await
    }

    async fn copy_in_cluster(cluster: &Cluster, template: &str, patience: &str) -> Self {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        let in_use = Some(cluster.create_database(&name, template).await);
        let url =
            format!("{}?options=-cidle_in_transaction_session_timeout%3D{patience}", cluster.url(&name));
        Self { url, _folder: None, in_use }
    }

    /// One that another `Database` owns.
    pub fn at(url: &str) -> Self {
        Self { url: url.to_owned(), _folder: None, in_use: None }
    }

    pub async fn execute(&self, statements: &str) {
        let connection = self.connect().await;
        connection.execute_unprepared(statements).await.unwrap();
        connection.close().await.unwrap();
    }

    /// What `watchbill audit verify` says.
    pub fn verified(&self, arguments: &[&str]) -> serde_json::Value {
        let output = watchbill()
            .args(["audit", "verify", "--json", "--database", &self.url])
            .args(arguments)
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    pub async fn count(&self, from: &str) -> usize {
        self.texts(&format!("SELECT CAST(COUNT(*) AS TEXT) FROM {from}")).await[0].parse().unwrap()
    }

    /// Holds up whoever writes this agent, until the transaction is dropped.
    pub async fn lock_agent(&self, name: &str) -> DatabaseTransaction {
        let holding = self.connect().await.begin().await.unwrap();
        let lock = format!(
            "SET LOCAL idle_in_transaction_session_timeout = 0; SELECT FROM agents WHERE name = '{name}' FOR UPDATE"
        );
        holding.execute_unprepared(&lock).await.unwrap();
        holding
    }

    pub async fn has_a_waiter(&self) {
        let waiters = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        eventually("a transaction waits", async || (self.count(waiters).await > 0).then_some(())).await;
    }

    /// Every row of every table.
    pub async fn dump(&self) -> Vec<String> {
        let listing = if self.url.starts_with("sqlite") {
            "SELECT t.name || ' ' || (SELECT group_concat('quote(\"' || c.name || '\")', ' || ') FROM pragma_table_info(t.name) c)
             FROM sqlite_master t WHERE type = 'table'"
        } else {
            "SELECT tablename || ' t::text' FROM pg_tables WHERE schemaname = 'public'"
        };
        let select = |(table, row): (&str, &str)| format!("SELECT '{table} ' || {row} FROM {table} t");
        let selects: Vec<_> =
            self.texts(listing).await.iter().map(|line| select(line.split_once(' ').unwrap())).collect();
        assert!(selects.len() > 40, "{selects:?}");
        self.texts(&format!("{} ORDER BY 1", selects.join(" UNION ALL "))).await
    }

    /// The one text column of a query's rows.
    pub async fn texts(&self, sql: &str) -> Vec<String> {
        let connection = self.connect().await;
        let rows = connection
            .query_all_raw(sea_orm::Statement::from_string(connection.get_database_backend(), sql))
            .await
            .unwrap();
        connection.close().await.unwrap();
        rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect()
    }

    /// A connection that bypasses the server, to see what is really stored.
    pub async fn connect(&self) -> DatabaseConnection {
        sea_orm::Database::connect(&self.url).boxed().await.unwrap()
    }
}
