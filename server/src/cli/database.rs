//! `watchbill audit verify`, `backup` and `migrate`. These open the database directly, and need no token.

use std::{io::Write, path::PathBuf, process::ExitCode};

use serde_json::{Value, json};
use watchbill_base::{
    config::Config,
    db::{Db, backup, transfer},
    feed::verify::{self, Head},
};

use super::single_thread_runtime;

#[derive(clap::Args)]
struct DatabaseArgs {
    /// sqlite://PATH or postgres://… [default: SQLite in your data folder]
    #[arg(long, env = "WATCHBILL_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// The server's config file, for its database
    #[arg(long, env = "WATCHBILL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl DatabaseArgs {
    fn url(&self) -> anyhow::Result<String> {
        let file = self.config.as_deref().map(Config::from_file).transpose()?.unwrap_or_default();
        Config { database: self.database.clone().or(file.database), ..file }.database_url()
    }

    fn print(&self, result: Value, in_words: String) -> anyhow::Result<()> {
        Ok(writeln!(std::io::stdout(), "{}", if self.json { result.to_string() } else { in_words })?)
    }
}

#[derive(clap::Args)]
pub struct Verify {
    /// A head that was printed earlier, which the chain must still pass through
    #[arg(long, value_name = "CURSOR:HASH")]
    head: Option<Head>,
    #[command(flatten)]
    common: DatabaseArgs,
}

pub fn verify_audit_log(Verify { head, common }: Verify) -> anyhow::Result<ExitCode> {
    let verdict = single_thread_runtime()?.block_on(async {
        let db = Db::open_existing(&common.url()?).await?;
        let snapshot = db.snapshot().await?;
        let verdict = verify::verify(&snapshot, head.as_ref()).await?;
        snapshot.rollback().await?;
        db.close().await;
        anyhow::Ok(verdict)
    })?;
    let in_words = match (&verdict.fault, &verdict.head) {
        (Some(fault), _) => format!("The audit log is not intact: {fault}."),
        (None, head) => format!(
            "The audit log is intact. Entries: {}. Erased payloads: {}. Pruned before them: {}.\nKeep its head elsewhere, for --head: {}",
            verdict.entries,
            verdict.erased,
            verdict.pruned,
            head.as_deref().unwrap_or_default()
        ),
    };
    common.print(json!(verdict), in_words)?;
    Ok(if verdict.fault.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(clap::Args)]
pub struct Backup {
    /// Where to write the copy. It must not exist
    file: PathBuf,
    #[command(flatten)]
    common: DatabaseArgs,
}

pub fn backup(Backup { file, common }: Backup) -> anyhow::Result<()> {
    let bytes = single_thread_runtime()?.block_on(backup::back_up(&common.url()?, &file))?;
    common.print(
        json!({"file": file.to_string_lossy(), "bytes": bytes}),
        format!("Wrote {} ({bytes} bytes).", file.display()),
    )
}

#[derive(clap::Args)]
pub struct Migrate {
    /// Copy a SQLite database into this empty PostgreSQL one. Its server must be stopped
    #[arg(long, env = "WATCHBILL_MIGRATE_TO", value_name = "URL", hide_env_values = true)]
    to: Option<String>,
    #[command(flatten)]
    common: DatabaseArgs,
}

pub fn migrate(Migrate { to, common }: Migrate) -> anyhow::Result<()> {
    let url = common.url()?;
    let runtime = single_thread_runtime()?;
    if let Some(to) = to {
        let rows = runtime.block_on(transfer::to_postgres(&url, &to))?;
        let in_words = format!(
            "Copied {} rows of {} tables. Start the server on PostgreSQL.",
            rows.values().sum::<usize>(),
            rows.len()
        );
        return common.print(json!({"rows": rows}), in_words);
    }
    // A large database takes minutes, and its migration logs how far it has come.
    watchbill_base::logging::start(Default::default(), "error,watchbill_migration=info")?;
    let applied = runtime.block_on(async {
        let db = Db::connect(&url).await?;
        let applied = db.migrate().await;
        db.close().await;
        applied
    })?;
    let in_words = if applied.is_empty() {
        "It is up to date.".to_owned()
    } else {
        format!("Applied {}.", applied.join(", "))
    };
    common.print(json!({"applied": applied}), in_words)
}
