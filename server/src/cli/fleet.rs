//! `watchbill apply` and `watchbill export`: load and print the fleet as files.

use std::{io::Write, path::PathBuf};

use anyhow::ensure;
use serde_json::{Value, json};
use watchbill_base::encoding::to_yaml;
use watchbill_client::{Client, GraphqlError};

use super::{
    each,
    files::{self, TextFile},
    policy::find::{self, is_policy},
    with_client,
};

#[derive(clap::Args)]
pub struct Apply {
    /// A fleet file, a policy, a folder of them, or - for standard input. All that are given make one change
    #[arg(short, long = "file", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Print the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove what the server has beyond the files
    #[arg(long)]
    prune: bool,
    /// Print `changed`, `diff`, `warnings` and `extras` as JSON
    #[arg(long)]
    json: bool,
}

/// One file's share of a change.
struct Part {
    file: TextFile,
    document_count: usize,
    /// The YAML that is sent for it.
    source: String,
}

impl Part {
    fn of(file: TextFile) -> anyhow::Result<Self> {
        let documents = file.documents()?;
        // An empty file may be the output of a command that failed, and with --prune it would remove things.
        ensure!(!documents.is_empty(), "{}: the file is empty", file.name);
        let source = match documents.as_slice() {
            // Sent as text, so that the saved policy keeps its comments.
            [only] if is_policy(only) => as_document(&json!({"policies": [{"source": file.text}]}))?,
            all => all.iter().map(as_document).collect::<anyhow::Result<_>>()?,
        };
        Ok(Self { file, document_count: documents.len(), source })
    }
}

fn as_document(value: &Value) -> anyhow::Result<String> {
    Ok(format!("---\n{}", to_yaml(value)?))
}

async fn send(client: &Client, source: &str, dry_run: bool, prune: bool) -> anyhow::Result<Value> {
    const APPLY: &str = "mutation($source: String!, $dryRun: Boolean!, $prune: Boolean!) {
        applyFleet(source: $source, dryRun: $dryRun, prune: $prune) { changed diff warnings extras }
    }";
    let variables = json!({"source": source, "dryRun": dry_run, "prune": prune});
    Ok(client.graphql(APPLY, variables).await?["applyFleet"].take())
}

/// The server sees all the files as one text, and gives the numbers of the documents at fault in it.
fn name_the_files(parts: &[Part], error: anyhow::Error) -> anyhow::Error {
    let Some(refusal) = error.downcast_ref::<GraphqlError>() else { return error };
    let numbers = Vec::from_iter(each(&refusal.extensions["documents"]).filter_map(Value::as_u64));
    let mut last = 0;
    let at_fault = Vec::from_iter(parts.iter().filter(|part| {
        let first = last + 1;
        last += part.document_count as u64;
        numbers.iter().any(|number| (first..=last).contains(number))
    }));
    // A policy that cannot be read is read again here, where its own lines are known.
    if refusal.extensions["field"] == "document"
        && let Err(faults) = files::gather(at_fault.iter().map(|part| find::policies(&part.file)))
    {
        return faults;
    }
    let names = Vec::from_iter(at_fault.iter().map(|part| part.file.name.as_str()));
    if names.is_empty() { error } else { error.context(names.join(" and ")) }
}

pub fn apply(Apply { files, dry_run, prune, json }: Apply) -> anyhow::Result<()> {
    let parts = files::gather(files::read_all(&files)?.into_iter().map(Part::of))?;
    let source: String = parts.iter().map(|part| part.source.as_str()).collect();
    let applied = with_client(async |client| send(&client, &source, dry_run, prune).await)
        .map_err(|error| name_the_files(&parts, error))?;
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
