//! `watchbill serve`: builds the config from flags, variables and a file, and runs the server.

use std::{
    collections::BTreeMap,
    io::Write,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal,
};
use tokio::signal::unix::{SignalKind, signal};
use url::Url;
use watchbill_base::{
    clock::Clock,
    config::{Config, SECRET_PREFIX},
    logging,
};

use crate::server::Server;

const OPEN_FILES: u64 = 65_536;

#[derive(clap::Args)]
#[command(
    after_help = "WATCHBILL_ADMIN_TOKEN presets a token that may do everything. Without it, the first start \
                        prints a link that creates the first admin."
)]
pub struct Arguments {
    /// The address to listen on [default: 127.0.0.1:7420]
    #[arg(long, env = "WATCHBILL_LISTEN", value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// sqlite://PATH or postgres://… [default: SQLite in your data folder]
    #[arg(long, env = "WATCHBILL_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// A TOML file of settings. Flags and variables override it
    #[arg(long, env = "WATCHBILL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where browsers reach the server, if it stands behind a proxy
    #[arg(long, env = "WATCHBILL_PUBLIC_URL", value_name = "URL")]
    public_url: Option<Url>,
    /// What to log: error, warn, info or debug
    #[arg(long, env = "WATCHBILL_LOG", value_name = "LEVEL", default_value = "info")]
    log: String,
    /// How to write the log
    #[arg(long, env = "WATCHBILL_LOG_FORMAT", value_name = "FORMAT", value_enum, default_value_t)]
    log_format: logging::Format,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next())
        .ok_or("expected HOST:PORT, such as 127.0.0.1:7420")
}

fn secrets() -> BTreeMap<String, String> {
    let named = std::env::vars_os().filter_map(|(variable, value)| {
        let name = variable.to_str()?.strip_prefix(SECRET_PREFIX)?.to_ascii_uppercase();
        Some((name, value.to_str()?.trim().to_owned()))
    });
    named.filter(|(_, value)| !value.is_empty()).collect()
}

/// Raises the open-file limit, since the usual 1,024 is too few for a fleet. Also handles SIGXFSZ, so that a write
/// past the file size limit fails instead of killing the process.
fn adjust_process_limits() -> anyhow::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    if let Err(error) = setrlimit(Resource::RLIMIT_NOFILE, hard.min(OPEN_FILES).max(soft), hard) {
        tracing::warn!(%error, "cannot raise the limit of {soft} open files");
    }
    Ok(signal(SignalKind::from_raw(Signal::SIGXFSZ as i32)).map(drop)?)
}

pub async fn run(arguments: Arguments, shutdown_signal: impl Future<Output = ()>) -> anyhow::Result<()> {
    logging::start(arguments.log_format, &arguments.log)?;
    let file = arguments.config.as_deref().map(Config::from_file).transpose()?.unwrap_or_default();
    let admin_token = std::env::var("WATCHBILL_ADMIN_TOKEN").ok().map(|token| token.trim().to_owned());
    let config = Config {
        listen: arguments.listen.unwrap_or(file.listen),
        database: arguments.database.or(file.database),
        public_url: arguments.public_url.or(file.public_url),
        admin_token: admin_token.filter(|token| !token.is_empty()),
        secrets: secrets(),
        ..file
    };

    adjust_process_limits()?;
    let server = Server::start(config, Clock::System).await?;
    server.run_jobs_in_background();
    tracing::info!(address = %server.address(), version = env!("CARGO_PKG_VERSION"), "listening");
    let setup = server
        .setup_link()
        .await?
        .map(|link| format!("Create the first admin (this link works once): {link}\n"));
    // Print to standard output, not the log, so that the setup link stays out of collected logs.
    write!(std::io::stdout(), "Watchbill is running at {}\n{}", server.url(), setup.unwrap_or_default())?;

    shutdown_signal.await;
    tracing::info!("stopping");
    server.stop().await;
    Ok(())
}
