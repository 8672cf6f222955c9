//! `watchbill run`. Progress goes to standard error, and the answer alone to standard output.

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail};
use reqwest::Method;
use serde_json::{Value, json};
use watchbill_base::encoding::read_text_file;
use watchbill_client::{Client, ClientError};
use watchbill_entity::{RunId, SupervisorId};

use super::{display_text, each, printable, shutdown_signal, with_client};

const POLL_SECONDS: &str = "5";
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How many consecutive polls may find the server unreachable before the command gives up.
const RETRIES: u32 = 60;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to ask for
    #[arg(required_unless_present_any = ["follow", "cancel"])]
    request: Option<String>,
    /// The supervisor's name or id [default: the only one that takes runs]
    #[arg(short, long, value_name = "NAME")]
    supervisor: Option<String>,
    /// A text file to attach. It may be given more than once
    #[arg(long = "document", value_name = "FILE")]
    documents: Vec<PathBuf>,
    /// Text that the request refers to
    #[arg(long, value_name = "TEXT")]
    selected_text: Option<String>,
    /// Your name for the person who asks
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Continue the conversation of this run
    #[arg(long = "continue", value_name = "ID")]
    continues: Option<RunId>,
    /// Starting again with the same key gives the same run
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Print the run's id, and do not wait for it
    #[arg(long)]
    detach: bool,
    /// Follow a run that has been started
    #[arg(long, value_name = "ID", conflicts_with_all = ["request", "cancel", "detach"])]
    follow: Option<RunId>,
    /// Cancel a run
    #[arg(long, value_name = "ID", conflicts_with_all = ["request", "detach"])]
    cancel: Option<RunId>,
    /// Print the whole run as JSON
    #[arg(long)]
    json: bool,
}

/// Exits with 0 only if the run completed, or was detached or cancelled as asked.
pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let run = with_client(async |client| {
        if let Some(id) = arguments.cancel {
            return Ok(client.post(&["runs", &id.to_string(), "cancel"], &json!({})).await?);
        }
        let id = match arguments.follow {
            Some(id) => id.to_string(),
            None => display_text(&start(&client, &arguments).await?["id"]),
        };
        if !arguments.detach {
            tokio::select! {
                followed = follow(&client, &id) => followed?,
                () = shutdown_signal()? => bail!("the run goes on. To see it: watchbill run --follow {id}. To stop it: watchbill run --cancel {id}"),
            }
        }
        Ok(watchbill_client::send::<Value>(client.request(Method::GET, &["api", "v1", "runs", &id])).await?)
    })?;
    let is_side_task = arguments.detach || arguments.cancel.is_some();
    match (arguments.json, is_side_task) {
        (true, _) => writeln!(std::io::stdout(), "{run}")?,
        (false, true) => writeln!(
            std::io::stdout(),
            "{}",
            display_text(&run[if arguments.detach { "id" } else { "status" }])
        )?,
        (false, false) => print_outcome(&run)?,
    }
    Ok(if is_side_task || run["status"] == "COMPLETED" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn start(client: &Client, arguments: &Arguments) -> anyhow::Result<Value> {
    let document = |path: &PathBuf| {
        Ok(
            json!({"name": path.file_name().unwrap_or_default().to_string_lossy(), "text": read_text_file(path)?}),
        )
    };
    let documents = arguments.documents.iter().map(document).collect::<anyhow::Result<Vec<_>>>()?;
    let supervisor_id = match (&arguments.supervisor, arguments.continues) {
        (None, Some(_)) => None,
        (wanted, _) => Some(supervisor(client, wanted.as_deref()).await?),
    };
    let input = json!({
        "supervisor_id": supervisor_id, "request": arguments.request, "user": arguments.user, "continues": arguments.continues,
        "context": {"documents": documents, "selected_text": arguments.selected_text}, "idempotency_key": arguments.idempotency_key,
    });
    Ok(client.post(&["runs"], &input).await?)
}

async fn supervisor(client: &Client, wanted: Option<&str>) -> anyhow::Result<String> {
    if let Some(id) = wanted.filter(|wanted| wanted.parse::<SupervisorId>().is_ok()) {
        return Ok(id.to_owned());
    }
    let answer =
        client.graphql("{ runSetups(first: 500) { nodes { supervisor { id name } } } }", json!({})).await?;
    let all: Vec<&Value> = each(&answer["runSetups"]["nodes"]).map(|setup| &setup["supervisor"]).collect();
    let fitting: Vec<&&Value> =
        all.iter().filter(|each| wanted.is_none_or(|wanted| each["name"] == wanted)).collect();
    let choices: String = all
        .iter()
        .map(|each| format!("\n  {}  {}", display_text(&each["id"]), display_text(&each["name"])))
        .collect();
    match fitting.as_slice() {
        [only] => Ok(display_text(&only["id"])),
        _ if all.is_empty() => bail!(
            "no supervisor takes runs. Give one `runs:` in a file for `watchbill apply`; examples/support-desk has one"
        ),
        _ => bail!("give --supervisor one of these:{choices}"),
    }
}

async fn follow(client: &Client, id: &str) -> anyhow::Result<()> {
    let mut after = "0".to_owned();
    let mut notice = Value::Null;
    let mut failures = 0;
    let mut progress = std::io::stderr();
    writeln!(progress, "Run {id}")?;
    loop {
        let poll = client
            .request(Method::GET, &["api", "v1", "runs", id, "updates"])
            .query(&[("after", &*after), ("wait", POLL_SECONDS)]);
        let page: Value = match watchbill_client::send(poll).await {
            // A run survives a server restart, so keep following it through one.
            Err(ClientError::Unreachable(_)) if failures < RETRIES => {
                failures += 1;
                tokio::time::sleep(RETRY_PAUSE).await;
                continue;
            }
            page => {
                page.with_context(|| format!("the run may go on; see it with `watchbill run --follow {id}`"))?
            }
        };
        failures = 0;
        for update in each(&page["items"]) {
            after = display_text(&update["cursor"]);
            if std::mem::replace(&mut notice, update["notice"].clone()) != notice {
                writeln!(progress, "  {}", display_text(&notice))?;
            }
            if let Some(approval) =
                update["step"]["approval_id"].as_str().filter(|_| update["step"]["status"] == "WAITING")
            {
                writeln!(
                    progress,
                    "    Decide it in the dashboard, or: watchbill approvals approve {}",
                    printable(approval)
                )?;
            }
            if update["action"] == "ended" {
                return Ok(());
            }
        }
    }
}

fn print_outcome(run: &Value) -> std::io::Result<()> {
    let mut out = std::io::stdout();
    let mut notes = std::io::stderr();
    let list = |key: &str| each(&run[key]);
    for each in list("enactments").filter(|each| each["action"] != "allow") {
        let shadow = if each["shadow"] == true { ", in shadow" } else { "" };
        writeln!(
            notes,
            "policy {} ({}{shadow}): {}",
            display_text(&each["policy"]),
            display_text(&each["phase"]).to_lowercase(),
            display_text(&each["detail"])
        )?;
    }
    list("warnings").try_for_each(|warning| writeln!(notes, "warning: {}", display_text(warning)))?;
    list("partial_results").try_for_each(|each| {
        writeln!(notes, "so far, {}: {}", display_text(&each["agent"]), display_text(&each["text"]))
    })?;
    if run["status"] != "COMPLETED" {
        writeln!(
            notes,
            "{} ({}): {}",
            display_text(&run["status"]),
            display_text(&run["reason"]),
            display_text(&run["message"])
        )?;
    }
    match run["answer"].as_str() {
        Some(answer) if out.is_terminal() => {
            answer.lines().try_for_each(|line| writeln!(out, "{}", printable(&line.replace('\t', "    "))))
        }
        Some(answer) => writeln!(out, "{answer}"),
        None => Ok(()),
    }
}
