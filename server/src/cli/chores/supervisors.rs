//! `watchbill supervisors`: lists, renames, retires and deletes supervisors.

use super::Subject;
use crate::cli::{
    lookup,
    output::{Output, cell, words},
    with_client,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the supervisors, each followed by those under it. This is the default.
    List,
    /// Give a supervisor another name.
    Rename { supervisor: String, new_name: String },
    /// Stop a supervisor for good. It keeps its history.
    Retire { supervisor: String },
    /// Delete a supervisor whose agents have all been retired or moved.
    Delete { supervisor: String },
}

pub fn run(Arguments { command, output }: Arguments) -> anyhow::Result<()> {
    with_client(async |client| {
        let find = async |name: &str| {
            let record = lookup::supervisor(&client, Some(name)).await?;
            anyhow::Ok(Subject { client: &client, kind: "supervisor", record, output })
        };
        match command.unwrap_or(Command::List) {
            Command::List => {
                let all = lookup::all(&client, "supervisors", "id name status parent { id name }").await?;
                output.print_list(&all, "supervisors", ["NAME", "STATUS", "UNDER", "ID"], |it| {
                    [cell(&it["name"]), words(&it["status"]), cell(&it["parent"]["name"]), cell(&it["id"])]
                })
            }
            Command::Rename { supervisor, new_name } => {
                find(&supervisor)
                    .await?
                    .rename("updateSupervisor(id: $id, input: {name: $name})", &new_name)
                    .await
            }
            Command::Retire { supervisor } => {
                let effect = "It is stopped, and its history is kept.";
                find(&supervisor).await?.change("stopSupervisor(id: $id) { id }", "Retired", effect).await
            }
            Command::Delete { supervisor } => {
                let effect = "The audit log keeps its history.";
                find(&supervisor).await?.change("deleteSupervisor(id: $id)", "Deleted", effect).await
            }
        }
    })
}
