//! `watchbill halt`: imposes, lists and lifts halts.

use std::io::Write;

use reqwest::Method;
use serde_json::{Value, json};
use watchbill_entity::HaltId;

use super::{display_text, lookup, with_client};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Arguments {
    /// Halt every agent that the token has scope over
    #[arg(long, group = "what", conflicts_with = "supervisor")]
    all: bool,
    /// Halt this supervisor's subtree
    #[arg(long, group = "what", value_name = "NAME")]
    supervisor: Option<String>,
    /// Halt only this tool
    #[arg(long, group = "what", value_name = "NAME")]
    tool: Option<String>,
    /// Why. Agents are told it
    #[arg(long)]
    reason: Option<String>,
    /// List the halts that stand
    #[arg(long, group = "what", conflicts_with_all = ["all", "supervisor", "tool", "reason", "lift"])]
    list: bool,
    /// Lift a halt
    #[arg(long, group = "what", value_name = "ID", conflicts_with_all = ["all", "supervisor", "tool", "reason"])]
    lift: Option<HaltId>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { supervisor, tool, reason, list, lift, json, .. }: Arguments) -> anyhow::Result<()> {
    let (answer, words) = with_client(async |client| {
        if let Some(id) = lift {
            watchbill_client::send_ignoring_body(
                client.request(Method::DELETE, &["api", "v1", "halts", &id.to_string()]),
            )
            .await?;
            return Ok((json!({"lifted": id}), "Lifted.".to_owned()));
        }
        if list {
            let halts = client.list(&["halts"], &[]).await?;
            let mut lines = Vec::new();
            for halt in &halts {
                lines.push(format_halt(&client, halt).await);
            }
            let words = if lines.is_empty() { "Nothing is halted.".to_owned() } else { lines.join("\n") };
            return Ok((json!({"items": halts}), words));
        }
        let supervisor = lookup::optional_supervisor(&client, supervisor.as_deref()).await?;
        let halt = client
            .post(&["halts"], &json!({"supervisor_id": supervisor, "tool": tool, "reason": reason}))
            .await?;
        let words = format!(
            "{}\nTo lift it: watchbill halt --lift {}",
            format_halt(&client, &halt).await,
            display_text(&halt["id"])
        );
        Ok((halt, words))
    })?;
    Ok(writeln!(std::io::stdout(), "{}", if json { answer.to_string() } else { words })?)
}

async fn format_halt(client: &watchbill_client::Client, halt: &Value) -> String {
    let place = match halt["supervisor_id"].as_str() {
        None => "everywhere".to_owned(),
        Some(id) => match watchbill_client::send::<Value>(
            client.request(Method::GET, &["api", "v1", "supervisors", id]),
        )
        .await
        {
            Ok(supervisor) => format!("under {}", display_text(&supervisor["name"])),
            // A halt from above the caller's subtree is on a supervisor that they cannot read.
            Err(_) => format!("under {id}"),
        },
    };
    let part = |before: &str, key: &str| {
        (!halt[key].is_null()).then(|| format!("{before}{}", display_text(&halt[key])))
    };
    format!(
        "{}  {} halted {} {}{}",
        display_text(&halt["id"]),
        display_text(&halt["created_by"]),
        part("", "tool").unwrap_or_else(|| "every tool".to_owned()),
        place,
        part(": ", "reason").unwrap_or_default(),
    )
}
