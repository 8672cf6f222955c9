//! A throwaway PostgreSQL cluster.

use std::{
    io::Write,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use nix::unistd::{User, geteuid};
use sea_orm::{ConnectionTrait, DatabaseConnection};
use tempfile::TempDir;

use super::{eventually, free_port};

/// A static is never dropped, so a shell waits for our end of a pipe to close, however we exit, and then clears up.
/// SIGQUIT ends PostgreSQL at once, and its next start is a recovery from a crash.
const KEEPER: &str = r#"
    start() { "$BIN/postgres" -D data -p "$PORT" -h 127.0.0.1 -k '' -F -N 500 --max_wal_size=128MB & }
    crash() { kill -QUIT $!; wait; }
    start; while read -r order; do $order; done; crash; rm -rf "$PWD"
"#;

pub struct Cluster {
    port: u16,
    keeper: Child,
    /// The databases of tests that have ended. Each takes over 10 MB, and a run makes hundreds.
    unused: Arc<Mutex<Vec<String>>>,
}

/// Once it is dropped, its database is deleted when the cluster next makes one.
pub struct InUse {
    name: String,
    unused: Arc<Mutex<Vec<String>>>,
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.unused.lock().unwrap().push(std::mem::take(&mut self.name));
    }
}

impl Cluster {
    pub fn start() -> Self {
        let (folder, port) = (TempDir::with_prefix("watchbill-postgres-").unwrap().keep(), free_port());
        // PostgreSQL refuses to run as root.
        let owner = geteuid()
            .is_root()
            .then(|| User::from_name("postgres").unwrap().expect("there is no postgres user"));
        if let Some(owner) = &owner {
            chown(&folder, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())).unwrap();
        }
        let shell = |script: &str| {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", script])
                .env("BIN", postgres_programs())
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
        let keeper =
            shell(KEEPER).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self { port, keeper, unused: Arc::default() }
    }

    pub async fn create_database(&self, name: &str, template: &str) -> InUse {
        let connection = self.connect().await;
        let unused = std::mem::take(&mut *self.unused.lock().unwrap());
        for name in unused {
            connection.execute_unprepared(&format!("DROP DATABASE {name} WITH (FORCE)")).await.unwrap();
        }
        connection.execute_unprepared(&format!("CREATE DATABASE {name} TEMPLATE {template}")).await.unwrap();
        connection.close().await.unwrap();
        InUse { name: name.to_owned(), unused: self.unused.clone() }
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    pub async fn connect(&self) -> DatabaseConnection {
        eventually("PostgreSQL is up", async || sea_orm::Database::connect(self.url("postgres")).await.ok())
            .await
    }

    pub async fn crash(&self) {
        writeln!(self.keeper.stdin.as_ref().unwrap(), "crash").unwrap();
        let is_down = async || tokio::net::TcpStream::connect(("127.0.0.1", self.port)).await.err();
        eventually("PostgreSQL is down", is_down).await;
    }

    pub async fn start_again(&self) {
        writeln!(self.keeper.stdin.as_ref().unwrap(), "start").unwrap();
        self.connect().await.close().await.unwrap();
    }
}

pub fn postgres_programs() -> PathBuf {
    let configured = Command::new("pg_config").arg("--bindir").output().ok();
    let configured = configured.map(|output| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = configured.into_iter().chain(std::env::split_paths(&path));
    folders
        .find(|folder| folder.join("initdb").exists())
        .expect("PostgreSQL is not installed; `make test` installs it")
}
