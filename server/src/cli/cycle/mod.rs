//! `watchbill cycle`: runs a planning cycle, prints its digest, and keeps the local mirror in step with the server.

mod mirror;

use std::{io::Write, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use watchbill_client::{Client, ClientError};
use watchbill_entity::cycle::Degraded;
use watchbill_planning::cycle::{digest::Digest, record::Restoration, render};

use self::mirror::Mirror;
use super::{plans::SupervisorArg, printable, with_client};

/// Deliberately long, because the cycle's sensors have their own timeouts.
const CYCLE_TIMEOUT: Duration = Duration::from_hours(6);
/// The exit code when the server was unreachable and the digest shown is the mirror's, which may be stale.
const EXIT_FROM_MIRROR: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    supervisor_arg: SupervisorArg,
    /// Sense even if nothing has changed
    #[arg(long)]
    force: bool,
    /// Write nothing, and run no sensor that writes
    #[arg(long)]
    dry_run: bool,
    /// Print the latest digest, and run no cycle
    #[arg(long, conflicts_with_all = ["force", "dry_run"])]
    show: bool,
    /// The file to restore the supervisor's record from and to keep it in [default: one in your data folder]
    #[arg(long, value_name = "FILE", env = "WATCHBILL_MIRROR")]
    mirror: Option<PathBuf>,
    /// Print the digest as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print the digest as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (digest, code) = match with_client(async |client| from_server(&client, &arguments).await) {
        Ok(digest) => (digest, ExitCode::SUCCESS),
        Err(error) if matches!(error.downcast_ref(), Some(ClientError::Unreachable(_))) => {
            (from_mirror(&arguments, &error)?.ok_or(error)?, ExitCode::from(EXIT_FROM_MIRROR))
        }
        Err(error) => return Err(error),
    };
    let mut out = std::io::stdout();
    if arguments.json {
        writeln!(out, "{}", json!(digest))?;
    } else if arguments.markdown {
        write!(out, "{}", render::markdown(&digest))?;
    } else {
        render::lines(&digest).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    Ok(code)
}

async fn from_server(client: &Client, arguments: &Arguments) -> anyhow::Result<Digest> {
    let id = arguments.supervisor_arg.id(client).await?;
    let route = |method, last| {
        client.request(method, &["api", "v1", "supervisors", &id, last]).timeout(CYCLE_TIMEOUT)
    };
    if arguments.show {
        return Ok(watchbill_client::send(route(Method::GET, "digest")).await?);
    }
    let cycle =
        route(Method::POST, "cycle").json(&json!({"force": arguments.force, "dry_run": arguments.dry_run}));
    if arguments.dry_run {
        return Ok(watchbill_client::send(cycle).await?);
    }

    // Restore first, so that overwriting the mirror afterwards loses nothing that only the mirror had.
    let mirror = Mirror::at(arguments.mirror.clone(), &id)?;
    let is_merged = match mirror.read()? {
        Some(record) => {
            restore(route, &mirror, &record).await.with_context(|| format!("{mirror} was not restored"))?
        }
        None => true,
    };
    let digest = watchbill_client::send(cycle).await?;
    if is_merged {
        let record: Value = watchbill_client::send(route(Method::GET, "record")).await?;
        // Only warn: the cycle has run, and its digest is worth showing even if the mirror cannot be written.
        if let Err(error) = mirror.write(&record) {
            writeln!(std::io::stderr(), "warning: {error:#}")?;
        }
    }
    Ok(digest)
}

/// Sends the server what it lacks from the mirror. Returns whether everything was restored, so that the mirror is
/// safe to overwrite.
async fn restore(
    route: impl Fn(Method, &'static str) -> RequestBuilder,
    mirror: &Mirror,
    record: &Value,
) -> anyhow::Result<bool> {
    let mut notes = std::io::stderr();
    let mut restored = 0;
    let mut is_whole = true;
    for part in
        mirror::records_to_restore(record, &watchbill_client::send(route(Method::GET, "record")).await?)?
    {
        let outcome: Restoration = watchbill_client::send(route(Method::POST, "record").json(&part)).await?;
        outcome.warnings.iter().try_for_each(|warning| writeln!(notes, "warning: {}", printable(warning)))?;
        for skipped in &outcome.skipped {
            writeln!(
                notes,
                "warning: {mirror} is left as it is, since this was not restored: {}",
                printable(skipped)
            )?;
        }
        restored += outcome.restored as usize;
        is_whole = is_whole && outcome.skipped.is_empty();
    }
    if restored > 0 {
        writeln!(notes, "Restored {} from {mirror}.", render::count(restored, "task"))?;
    }
    Ok(is_whole)
}

fn from_mirror(arguments: &Arguments, cause: &anyhow::Error) -> anyhow::Result<Option<Digest>> {
    let Some((mirror, mut record)) =
        Mirror::find(arguments.mirror.clone(), arguments.supervisor_arg.supervisor.as_deref())?
    else {
        return Ok(None);
    };
    let mut digest: Digest = serde_json::from_value(record["digest"].take())
        .with_context(|| format!("{cause:#}, and {mirror} holds no digest"))?;
    let stale = format!(
        "{}. This is the mirror's digest of {}, and its decisions may have been made since.",
        cause.root_cause(),
        render::minute(digest.as_of)
    );
    writeln!(std::io::stderr(), "warning: {}", printable(&stale))?;
    digest.degraded.insert(0, Degraded { name: "server".to_owned(), cause: stale });
    Ok(Some(digest))
}
