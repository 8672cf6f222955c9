//! `watchbill conversations import`: sends files of chat logs to the server, a megabyte at a time.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Context;
use reqwest::Method;
use serde_json::{Value, json};
use watchbill_client::{Client, ClientError};
use watchbill_entity::SupervisorId;
use watchbill_policy::conversation::Step;

use crate::cli::{chat_logs, display_text, each, printable, single_thread_runtime};

const BYTES_PER_REQUEST: usize = 1 << 20;
const LOGS_PER_REQUEST: usize = 500;
const TIMEOUT: Duration = Duration::from_secs(120);
const REPORT_EVERY: Duration = Duration::from_secs(2);
const REPORT_EVERY_LOGS: u64 = 2_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON Lines, plain or gzipped, a conversation a line, in OpenAI's form or Anthropic's
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to register agents that the server does not know
    #[arg(long, value_name = "ID")]
    supervisor: Option<SupervisorId>,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

struct Import {
    runtime: tokio::runtime::Runtime,
    client: Client,
    supervisor: Option<SupervisorId>,
    /// The next request, and the line of the file that each of its own lines is from.
    body: String,
    lines: Vec<usize>,
    imported: u64,
    duplicates: u64,
    bad_lines: usize,
    /// When progress was last shown, and how many were done by then.
    reported: (Instant, u64),
}

pub fn run(Arguments { files, supervisor, json }: Arguments) -> anyhow::Result<()> {
    let mut import = Import {
        runtime: single_thread_runtime()?,
        client: Client::from_environment()?,
        supervisor,
        body: String::new(),
        lines: Vec::new(),
        imported: 0,
        duplicates: 0,
        bad_lines: 0,
        reported: (Instant::now(), 0),
    };
    let outcome = files.iter().try_for_each(|file| import.file(file));
    let Import { imported, duplicates, bad_lines, .. } = import;
    let said = match json {
        true => json!({"imported": imported, "duplicates": duplicates, "rejected": bad_lines}).to_string(),
        false => format!("Conversations imported: {imported}. Already there: {duplicates}."),
    };
    writeln!(std::io::stdout(), "{said}")?;
    outcome.and(chat_logs::require_all_read(bad_lines))
}

impl Import {
    fn file(&mut self, path: &Path) -> anyhow::Result<()> {
        let read = chat_logs::read_numbered(path, |mut log, line| {
            log.steps = log.steps.into_iter().map(Step::limited).collect();
            let log = log.to_json().to_string();
            if self.body.len() + log.len() > BYTES_PER_REQUEST || self.lines.len() == LOGS_PER_REQUEST {
                self.send(path)?;
            }
            self.body.extend([&log, "\n"]);
            self.lines.push(line);
            Ok(())
        });
        // What was read before a file broke off is good.
        self.send(path)?;
        self.bad_lines += read?;
        Ok(())
    }

    fn send(&mut self, path: &Path) -> anyhow::Result<()> {
        let (body, lines) = (std::mem::take(&mut self.body), std::mem::take(&mut self.lines));
        if lines.is_empty() {
            return Ok(());
        }
        let is_oversize = body.len() > BYTES_PER_REQUEST;
        let request = self.client.request(Method::POST, &["api", "v1", "conversations"]).timeout(TIMEOUT);
        let request = request.query(&[("supervisor_id", self.supervisor)]).body(body);
        let receipt: Value = match self.runtime.block_on(async { watchbill_client::send(request).await }) {
            // A conversation this large is sent alone, so it is what the server has no room for.
            Err(ClientError::Refused(message)) if is_oversize => {
                json!({"rejected": [{"index": 0, "message": message}]})
            }
            receipt => receipt.context("the import stopped; it is safe to run it again")?,
        };
        for rejected in each(&receipt["rejected"]) {
            let line = rejected["index"].as_u64().and_then(|index| lines.get(index as usize)).unwrap_or(&0);
            let place = printable(&path.display().to_string());
            writeln!(std::io::stderr(), "{place}:{line}: {}", display_text(&rejected["message"]))?;
            self.bad_lines += 1;
        }
        self.imported += receipt["imported"].as_u64().unwrap_or_default();
        self.duplicates += receipt["duplicates"].as_u64().unwrap_or_default();
        let done = self.imported + self.duplicates;
        if self.reported.0.elapsed() >= REPORT_EVERY || done - self.reported.1 >= REPORT_EVERY_LOGS {
            self.reported = (Instant::now(), done);
            writeln!(std::io::stderr(), "{done} conversations so far")?;
        }
        Ok(())
    }
}
