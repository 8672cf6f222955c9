//! `watchbill conversations`: imports, exports, lists, shows and marks the conversations that a server keeps.

mod import;
mod show;

use std::io::Write;

use anyhow::{Context, bail};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use watchbill_client::Client;
use watchbill_entity::{SupervisorId, Timestamp};

use super::{display_text, lookup, output, time, with_client};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store chat logs as history. Importing again changes nothing.
    Import(import::Arguments),
    /// Print conversations as the chat logs that `import` takes, oldest first.
    Export(Filter),
    /// List conversations, newest first.
    List {
        #[command(flatten)]
        filter: Filter,
        /// The most to list
        #[arg(long, default_value_t = 50)]
        limit: usize,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print one conversation's timeline.
    Show {
        #[command(flatten)]
        which: Which,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Say whether a conversation did what it was for.
    Mark {
        #[command(flatten)]
        which: Which,
        #[arg(value_parser = ["succeeded", "failed", "none"], ignore_case = true)]
        outcome: String,
    },
}

#[derive(clap::Args)]
pub struct Which {
    /// The conversation's id
    id: String,
    /// Its agent, where several have used the id
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub struct Filter {
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those of the agents under this supervisor
    #[arg(long = "supervisor", value_name = "ID")]
    supervisor_id: Option<SupervisorId>,
    /// Only those with this label
    #[arg(long, value_name = "KEY=VALUE")]
    label: Option<String>,
    /// Only those with this outcome
    #[arg(long, value_parser = ["succeeded", "failed"], ignore_case = true)]
    outcome: Option<String>,
    /// Only those with a call that was denied, with one that was held, or with neither
    #[arg(long, value_parser = ["deny", "pending", "allow"], ignore_case = true)]
    verdict: Option<String>,
    /// Only those that cost at least this much
    #[arg(long, value_name = "AMOUNT")]
    min_cost: Option<f64>,
    /// Only those that started at this time or later: a day, an RFC 3339 time, or how long ago, as in 7d
    #[arg(long, value_name = "TIME", value_parser = time::past)]
    from: Option<Timestamp>,
    /// Only those that started before this time
    #[arg(long, value_name = "TIME", value_parser = time::past)]
    to: Option<Timestamp>,
    /// Only those with a risk and no outcome, the riskiest first
    #[arg(long)]
    to_review: bool,
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let said = match command {
        Command::Import(arguments) => return import::run(arguments),
        Command::Export(filter) => {
            return with_client(async |client| {
                output::download(&client, "conversations.jsonl", &filter).await
            });
        }
        Command::List { filter, limit, json } => with_client(async |client| {
            let items = lookup::items(&client, "conversations", &filter, limit).await?;
            if json {
                return Ok(json!({"items": items}).to_string());
            }
            let mut lines = Vec::from_iter(items.iter().map(show::summary));
            lines.extend(items.is_empty().then(|| "There are no such conversations.".to_owned()));
            if filter.to_review || items.iter().any(|item| item["risk"].is_number()) {
                lines.push(show::accuracy(&client).await?);
            }
            Ok(lines.join("\n"))
        })?,
        Command::Show { which, json } => {
            with_client(async |client| show::run(&client, which.find(&client).await?, json).await)?
        }
        Command::Mark { which, outcome } => with_client(async |client| {
            let agent = match which.agent {
                Some(ref agent) => agent.clone(),
                None => which.find(&client).await?["agent"].as_str().unwrap_or_default().to_owned(),
            };
            let request = client.request(
                Method::PUT,
                &["api", "v1", "agents", &agent, "conversations", &which.id, "outcome"],
            );
            let outcome = Some(outcome).filter(|outcome| !outcome.eq_ignore_ascii_case("none"));
            Ok(show::summary(&watchbill_client::send(request.json(&json!({"outcome": outcome}))).await?))
        })?,
    };
    Ok(writeln!(std::io::stdout(), "{said}")?)
}

impl Which {
    async fn find(&self, client: &Client) -> anyhow::Result<Value> {
        let mut query = vec![("id", self.id.as_str())];
        query.extend(self.agent.as_deref().map(|agent| ("agent", agent)));
        let mut found = client.list(&["conversations"], &query).await?;
        if found.len() > 1 {
            let agents =
                Vec::from_iter(found.iter().map(|conversation| display_text(&conversation["agent"])));
            bail!(
                "several agents have a conversation with that id; choose one of {} with --agent",
                agents.join(", ")
            );
        }
        found.pop().with_context(|| format!("no conversation has the id `{}`", self.id))
    }
}
