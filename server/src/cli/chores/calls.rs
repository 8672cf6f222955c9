//! `watchbill calls`: searches the tool calls of the whole fleet, and exports them.

use std::io::Write;

use serde::Serialize;
use serde_json::Value;
use watchbill_entity::Timestamp;
use watchbill_policy::clip;

use crate::cli::{
    lookup,
    output::{self, Output, cell},
    time, with_client,
};

const ARGUMENT_CHARS_SHOWN: usize = 60;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    /// The most to list, newest first
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Export all that match as CSV, oldest first
    #[arg(long, conflicts_with_all = ["jsonl", "json", "limit"])]
    csv: bool,
    /// Export all that match as JSON Lines, oldest first
    #[arg(long, conflicts_with_all = ["json", "limit"])]
    jsonl: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args, Serialize)]
struct Filter {
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those of the agents under this supervisor
    #[arg(long = "supervisor", value_name = "NAME")]
    supervisor_id: Option<String>,
    /// Only those of this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only those in this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Only those with this verdict now. A held call that was rejected counts as denied
    #[arg(long, value_parser = ["allow", "deny", "pending"], ignore_case = true)]
    verdict: Option<String>,
    /// Only those that waited for a person
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    held: bool,
    /// Only those that this policy matched, or stopped because it could not decide
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Only those from this time on: a day in UTC, an RFC 3339 time, or how long ago, as in 30d
    #[arg(long, value_name = "TIME", value_parser = time::past)]
    from: Option<Timestamp>,
    /// Only those before this time
    #[arg(long, value_name = "TIME", value_parser = time::past)]
    to: Option<Timestamp>,
    #[arg(skip)]
    oldest_first: bool,
}

pub fn run(Arguments { mut filter, limit, csv, jsonl, output }: Arguments) -> anyhow::Result<()> {
    with_client(async |client| {
        filter.supervisor_id = lookup::optional_supervisor(&client, filter.supervisor_id.as_deref()).await?;
        filter.verdict.iter_mut().for_each(|verdict| verdict.make_ascii_lowercase());
        if csv || jsonl {
            filter.oldest_first = true;
            return output::download(&client, if csv { "calls.csv" } else { "calls.jsonl" }, &filter).await;
        }
        let limit = limit as usize;
        // One more is fetched, to learn whether the list is whole.
        let mut calls = lookup::items(&client, "calls", &filter, limit + 1).await?;
        let has_more = calls.len() > limit;
        calls.truncate(limit);
        output.print_list(
            &calls,
            "such calls",
            ["TIME", "AGENT", "TOOL", "VERDICT", "ARGUMENTS", "REASON"],
            row,
        )?;
        if has_more {
            writeln!(
                std::io::stderr(),
                "There are more. Raise --limit, or export them all with --csv or --jsonl."
            )?;
        }
        Ok(())
    })
}

fn row(call: &Value) -> [String; 6] {
    let tool = if call["tool"].is_null() {
        format!("(model {})", cell(&call["model"]))
    } else {
        cell(&call["tool"])
    };
    let verdict = call["verdict"].as_str().unwrap_or("unchecked").to_owned();
    let args = cell(if call["edited_args"].is_null() { &call["args"] } else { &call["edited_args"] });
    let args = clip(&args, ARGUMENT_CHARS_SHOWN).into_owned();
    [time::show(&call["at"]), cell(&call["agent"]), tool, verdict, args, cell(&call["reason"])]
}
