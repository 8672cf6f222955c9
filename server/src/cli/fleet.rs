//! `watchbill apply` and `watchbill export`: load and print the fleet as a file.

use std::{io::Write, path::PathBuf};

use anyhow::Context;
use serde_json::json;
use watchbill_base::encoding::read_text_file;

use super::{each, with_client};

#[derive(clap::Args)]
pub struct Apply {
    /// YAML or JSON, as `export` writes it
    #[arg(short, long, value_name = "FILE")]
    file: PathBuf,
    /// Print the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove what the server has beyond the file
    #[arg(long)]
    prune: bool,
    /// Print `changed`, `diff`, `warnings` and `extras` as JSON
    #[arg(long)]
    json: bool,
}

pub fn apply(Apply { file, dry_run, prune, json }: Apply) -> anyhow::Result<()> {
    const APPLY: &str = "mutation($source: String!, $dryRun: Boolean!, $prune: Boolean!) {
        applyFleet(source: $source, dryRun: $dryRun, prune: $prune) { changed diff warnings extras }
    }";
    let variables = json!({"source": read_text_file(&file)?, "dryRun": dry_run, "prune": prune});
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
    write!(out, "{}", applied["diff"].as_str().unwrap_or_default())?;
    if each(&applied["extras"]).next().is_some() {
        let heading =
            if prune { "Pruning removes:" } else { "The server also has these, which --prune removes:" };
        writeln!(out, "{heading}")?;
    }
    for extra in each(&applied["extras"]) {
        writeln!(out, "  {}", super::display_text(extra))?;
    }
    Ok(writeln!(out, "{outcome}")?)
}

pub fn export() -> anyhow::Result<()> {
    let answer = with_client(async |client| client.graphql("{ exportFleet }", json!({})).await)?;
    Ok(std::io::stdout().write_all(answer["exportFleet"].as_str().unwrap_or_default().as_bytes())?)
}
