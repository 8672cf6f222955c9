use std::{
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use nix::unistd::{User, geteuid};
use sea_orm::{ConnectionTrait, DatabaseConnection};
use tempfile::TempDir;

use super::{eventually, free_port};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

/// An empty database of one test's own.
pub struct Database {
    pub url: String,
    _folder: Option<TempDir>,
}

impl Database {
    pub async fn create(engine: Engine) -> Self {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        if engine == Engine::Sqlite {
            let folder = TempDir::new().unwrap();
            return Self {
                url: format!("sqlite://{}/test.db", folder.path().display()),
                _folder: Some(folder),
            };
        }
        let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        let url = |name: &str| format!("postgres://postgres@127.0.0.1:{}/{name}", CLUSTER.port);
        let cluster =
            eventually("PostgreSQL is up", async || sea_orm::Database::connect(url("postgres")).await.ok())
                .await;
        cluster.execute_unprepared(&format!("CREATE DATABASE {name}")).await.unwrap();
        cluster.close().await.unwrap();
        Self { url: url(&name), _folder: None }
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
        sea_orm::Database::connect(&self.url).await.unwrap()
    }
}

struct Cluster {
    port: u16,
    _keeper: Child,
}

/// One throwaway cluster for the whole run. A static is never dropped, so a shell waits for our end
/// of a pipe to close, however we exit, and then clears up.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let (folder, port) = (TempDir::with_prefix("watchbill-postgres-").unwrap().keep(), free_port());
    // PostgreSQL refuses to run as root.
    let owner =
        geteuid().is_root().then(|| User::from_name("postgres").unwrap().expect("there is no postgres user"));
    if let Some(owner) = &owner {
        chown(&folder, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())).unwrap();
    }
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script])
            .env("BIN", programs())
            .env("PORT", port.to_string())
            .current_dir(&folder)
            .process_group(0);
        if let Some(owner) = &owner {
            shell.uid(owner.uid.as_raw()).gid(owner.gid.as_raw());
        }
        shell
    };
    let made = shell(r#""$BIN/initdb" -D data -U postgres -A trust -E UTF8 --no-locale --no-sync"#)
        .output()
        .unwrap();
    assert!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));
    let keep = r#""$BIN/postgres" -D data -p "$PORT" -h 127.0.0.1 -k '' -F -N 500 & read _; kill -QUIT $!; wait; rm -rf "$PWD""#;
    let _keeper =
        shell(keep).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    Cluster { port, _keeper }
});

fn programs() -> PathBuf {
    let configured = Command::new("pg_config").arg("--bindir").output().ok();
    let configured = configured.map(|output| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = configured.into_iter().chain(std::env::split_paths(&path));
    folders
        .find(|folder| folder.join("initdb").exists())
        .expect("PostgreSQL is not installed; `make test` installs it")
}
