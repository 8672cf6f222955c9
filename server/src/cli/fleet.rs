//! `apply` and `export`.

use std::{io::Write, path::PathBuf};

use anyhow::Context;
use serde_json::json;

use super::{each, with_client};
use crate::encoding::read_text_file;

#[derive(clap::Args)]
pub struct Apply {
    /// YAML or JSON, as `export` writes it
    #[arg(short, long, value_name = "FILE")]
    file: PathBuf,
    /// Print the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print `changed`, `diff` and `warnings` as JSON
    #[arg(long)]
    json: bool,
}

pub fn apply(Apply { file, dry_run, json }: Apply) -> anyhow::Result<()> {
    const APPLY: &str = "mutation($source: String!, $dryRun: Boolean!) {
        applyFleet(source: $source, dryRun: $dryRun) { changed diff warnings }
    }";
    let variables = json!({"source": read_text_file(&file)?, "dryRun": dry_run});
    let answer = with_client(async |client| client.graphql(APPLY, variables).await);
    let applied = &answer.with_context(|| file.display().to_string())?["applyFleet"];
    let mut out = std::io::stdout();
    if json {
        return Ok(writeln!(out, "{applied}")?);
    }
    for warning in each(&applied["warnings"]) {
        writeln!(std::io::stderr(), "warning: {}", warning.as_str().unwrap_or_default())?;
    }
    let outcome = match (applied["changed"] == true, dry_run) {
        (false, _) => "No changes.",
        (true, true) => "This was a dry run. Nothing was changed.",
        (true, false) => "Applied.",
    };
    Ok(writeln!(out, "{}{outcome}", applied["diff"].as_str().unwrap_or_default())?)
}

pub fn export() -> anyhow::Result<()> {
    let answer = with_client(async |client| client.graphql("{ exportFleet }", json!({})).await)?;
    Ok(std::io::stdout().write_all(answer["exportFleet"].as_str().unwrap_or_default().as_bytes())?)
}
