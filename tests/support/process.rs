//! The real binary, as real processes.

use std::{
    fs::{self, File},
    net::TcpListener,
    ops::Deref,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU16, Ordering},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
use tempfile::TempDir;

use super::{ADMIN_TOKEN, Api, Database, Engine, FromEngine, eventually};

/// The debug build, unless `WATCHBILL_BINARY` names another.
fn binary() -> std::ffi::OsString {
    std::env::var_os("WATCHBILL_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_watchbill").into())
}

/// The binary, shielded from any settings in the environment of whoever runs the tests.
pub fn watchbill() -> Command {
    shielded(Command::new(binary()))
}

/// As [`watchbill`], with no signal ignored. `nohup`, and a shell's `&`, leave some ignored in all that they start.
fn watchbill_with_default_signals() -> Command {
    let mut command = Command::new("env");
    command.arg("--default-signal").arg(binary());
    shielded(command)
}

fn shielded(mut command: Command) -> Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("WATCHBILL_"))
    {
        command.env_remove(name);
    }
    // `wrap` keeps holds there, under the server's address, which a later run may have again.
    static RUN: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| fastrand::u64(..));
    command.env("XDG_STATE_HOME", format!("{}/state/{}", env!("CARGO_TARGET_TMPDIR"), *RUN));
    command
}

/// A folder that `scripts/install-test-tools` has filled.
pub fn cached(folder: &str) -> std::path::PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cache"), Into::into);
    cache.join("watchbill").join(folder)
}

pub fn in_checkout(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// From below the range that the kernel hands out, so that it stays free while a server is down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 100) as u16 * 200;
    std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub fn process_state(pid: u32) -> Option<ProcessStatus> {
    let (pid, mut system) = (sysinfo::Pid::from_u32(pid), System::new().unwrap());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    system.process(pid).map(sysinfo::Process::status).filter(|status| *status != ProcessStatus::Zombie)
}

pub fn is_running(pid: u32) -> bool {
    process_state(pid).is_some_and(|status| status != ProcessStatus::Stop)
}

/// A process with a folder of its own, where its output goes. Its group is killed when this is dropped.
pub struct Program {
    child: Child,
    pub folder: TempDir,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        let file = |name| File::create(folder.path().join(name)).unwrap();
        command
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(file("stdout"))
            .stderr(file("stderr"))
            .process_group(0);
        Self {
            child: command.spawn().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}")),
            folder,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had at one time.
    pub fn peak_mib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn stdin(&mut self) -> &mut std::process::ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    /// A file in its folder, such as `stdout`; empty if it is not there yet.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    /// Waits until the file holds `words`, and gives all of it.
    pub async fn wrote(&self, name: &str, words: &str) -> String {
        eventually(&format!("{name} holds `{words}`"), async || {
            Some(self.read(name)).filter(|text| text.contains(words))
        })
        .await
    }

    /// Waits for line `nth` of its output, from 1, which is JSON.
    pub async fn line(&self, nth: usize) -> serde_json::Value {
        let look = async || serde_json::from_str(self.read("stdout").lines().nth(nth - 1)?).ok();
        eventually(&format!("it prints line {nth}"), look).await
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the process exits", async || self.child.try_wait().unwrap()).await
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- stderr of process {} ---\n{}", self.pid(), self.read("stderr"));
        }
        if self.child.try_wait().unwrap().is_none() {
            let _ = killpg(Pid::from_raw(self.pid() as i32), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// `watchbill serve`, on a port that it keeps across restarts. It derefs to an admin's client.
pub struct ServerProcess {
    pub program: Program,
    pub database: Database,
    admin: Api,
    config: tempfile::NamedTempFile,
}

impl ServerProcess {
    /// For tests in which the database plays no part.
    pub async fn on_sqlite() -> Self {
        Self::from_engine(Engine::Sqlite).await
    }

    pub async fn on(database: Database) -> Self {
        Self::configured(database, "").await
    }

    /// With this as its config file.
    pub async fn configured(database: Database, text: &str) -> Self {
        let (url, config) =
            (format!("http://127.0.0.1:{}", free_port()), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&config, text).unwrap();
        Self {
            program: Self::launch(&url, &database, config.path()).await,
            config,
            database,
            admin: Api::new(&url).with_token(ADMIN_TOKEN),
        }
    }

    async fn launch(url: &str, database: &Database, config: &std::path::Path) -> Program {
        let arguments = [
            "serve",
            "--listen",
            url.trim_start_matches("http://"),
            "--database",
            &database.url,
            "--config",
            config.to_str().unwrap(),
            "--log-format",
            "json",
        ];
        let program = Program::start(
            watchbill()
                .args(arguments)
                .env("WATCHBILL_ADMIN_TOKEN", ADMIN_TOKEN)
                .env("WATCHBILL_SECRET_SIGNING", super::SIGNING_SECRET),
        );
        program.wrote("stdout", "Watchbill is running").await;
        program
    }

    pub async fn kill(&mut self) {
        self.program.signal(Signal::SIGKILL);
        self.program.exit().await;
    }

    pub async fn start_again(&mut self) {
        self.program = Self::launch(&self.admin.url, &self.database, self.config.path()).await;
        // Its pooled connections were to the old process.
        self.admin = Api::new(&self.admin.url).with_token(ADMIN_TOKEN);
    }

    /// Waits for an intervention to reach `status`.
    pub async fn reaches(&self, intervention: &str, status: &str) -> serde_json::Value {
        let look = async || Some(self.intervention(intervention).await).filter(|now| now["status"] == status);
        eventually(&format!("the intervention is {status}"), look).await
    }
}

impl FromEngine for ServerProcess {
    async fn from_engine(engine: Engine) -> Self {
        Self::on(Database::migrated(engine).await).await
    }
}

impl Deref for ServerProcess {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.admin
    }
}

/// `watchbill wrap` around a shell script. Each start of the script adds its process id to a file.
pub struct Wrap(pub Program);

impl Wrap {
    /// A script that waits for as long as the test holds its standard input.
    pub const IDLE: &str = "cat >/dev/null";

    /// `api` gives the server's address and the token.
    pub fn start(api: &Api, name: &str, script: &str) -> Self {
        let mut command = watchbill_with_default_signals();
        command.args([
            "wrap",
            "--name",
            name,
            "--interval",
            "200ms",
            "--",
            "sh",
            "-c",
            &format!("echo $$ >>starts; {script}"),
        ]);
        Self(Program::start(
            command.env("WATCHBILL_URL", &api.url).env("WATCHBILL_TOKEN", api.token.as_ref().unwrap()),
        ))
    }

    /// Starts it with a token of its own, and waits until it takes commands.
    pub async fn connected(admin: &Api, name: &str, script: &str) -> Self {
        let wrap = Self::start(
            &admin.issue(serde_json::json!({"role": "AGENT", "agent": name})).await,
            name,
            script,
        );
        wrap.started(1).await;
        let query = format!(r#"{{ agent(name: "{name}") {{ instances {{ connected }} }} }}"#);
        eventually("wrap takes commands", async || {
            (admin.graphql(&query).await["agent"]["instances"][0]["connected"] == true).then_some(())
        })
        .await;
        wrap
    }

    pub fn starts(&self) -> Vec<u32> {
        self.read("starts").lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Waits for the script's `nth` start, and gives its process id.
    pub async fn started(&self, nth: usize) -> u32 {
        eventually("the script starts", async || self.starts().get(nth - 1).copied()).await
    }
}

impl Deref for Wrap {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}

impl Drop for Wrap {
    /// The script has a group of its own, which killing wrap would leave behind.
    fn drop(&mut self) {
        if let Some(pid) = self.starts().pop().filter(|pid| process_state(*pid).is_some()) {
            let _ = killpg(Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
    }
}
