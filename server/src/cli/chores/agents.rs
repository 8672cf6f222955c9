//! `watchbill agents`: lists, renames, retires, restores and deletes agents.

use serde_json::json;
use watchbill_client::Client;

use super::Subject;
use crate::cli::{
    lookup,
    output::{Output, cell, words},
    time, with_client,
};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct Filter {
    /// Only those under this supervisor
    #[arg(long, value_name = "NAME")]
    supervisor: Option<String>,
    /// List the retired and deleted agents in place of the others
    #[arg(long)]
    retired: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the agents. This is the default.
    List(Filter),
    /// Give an agent another name. Its history and its tokens follow it.
    Rename { agent: String, new_name: String },
    /// Take an agent out of service. Its calls are denied, and its history is kept.
    Retire { agent: String },
    /// Bring back a retired agent.
    Restore { agent: String },
    /// Delete an agent, revoke its tokens and free its name. Its history is kept.
    Delete { agent: String },
}

pub fn run(Arguments { command, filter, output }: Arguments) -> anyhow::Result<()> {
    with_client(async |client| {
        let find = async |agent: &str| {
            let record = lookup::named(&client, "agent", agent).await?;
            anyhow::Ok(Subject { client: &client, kind: "agent", record, output })
        };
        match command.unwrap_or(Command::List(filter)) {
            Command::List(filter) => list(&client, filter, output).await,
            Command::Rename { agent, new_name } => {
                find(&agent).await?.rename("renameAgent(id: $id, name: $name)", &new_name).await
            }
            Command::Retire { agent } => {
                let effect = "Its calls are denied, and its history is kept.";
                find(&agent).await?.change("retireAgent(id: $id) { id }", "Retired", effect).await
            }
            Command::Restore { agent } => {
                find(&agent)
                    .await?
                    .change("restoreAgent(id: $id) { id }", "Restored", "It can work again.")
                    .await
            }
            Command::Delete { agent } => {
                let effect = "Its own tokens are revoked, its name is free, and its history is kept.";
                find(&agent).await?.change("deleteAgent(id: $id)", "Deleted", effect).await
            }
        }
    })
}

async fn list(client: &Client, Filter { supervisor, retired }: Filter, output: Output) -> anyhow::Result<()> {
    let fields = "id name status labels supervisor { id name } team { id name } last_seen_at: lastSeenAt retired_at: retiredAt deleted_at: deletedAt";
    let supervisor_id = lookup::optional_supervisor(client, supervisor.as_deref()).await?;
    let filter = json!({"filter": {"supervisorId": supervisor_id, "retired": retired}});
    let connection = ("$filter: AgentFilter", "agents(filter: $filter, after: $after)");
    let agents = lookup::nodes(client, connection, fields, filter).await?;
    let plural = if retired { "retired agents" } else { "agents" };
    output.print_list(&agents, plural, ["NAME", "STATUS", "SUPERVISOR", "TEAM", "LAST SEEN"], |it| {
        let status = match (it["deleted_at"].is_null(), it["retired_at"].is_null()) {
            (false, _) => "deleted".to_owned(),
            (_, false) => "retired".to_owned(),
            _ => words(&it["status"]),
        };
        [
            cell(&it["name"]),
            status,
            cell(&it["supervisor"]["name"]),
            cell(&it["team"]["name"]),
            time::show(&it["last_seen_at"]),
        ]
    })
}
