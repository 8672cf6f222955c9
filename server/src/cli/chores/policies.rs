//! The commands of `watchbill policy` that list and change a server's policies.

use super::Subject;
use crate::cli::{
    lookup,
    output::{Output, cell, words},
    time, with_client,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the server's policies.
    List(Output),
    /// Give a policy on the server another name. It keeps its versions and assignments.
    Rename {
        #[command(flatten)]
        which: Which,
        new_name: String,
    },
    /// Switch off a policy on the server, wherever it is assigned.
    Retire(Which),
    /// Switch a retired policy on again.
    Restore(Which),
    /// Delete a policy from the server. Its past decisions are kept.
    Delete(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// Its name or id
    policy: String,
    #[command(flatten)]
    output: Output,
}

pub fn run(command: Command) -> anyhow::Result<()> {
    with_client(async |client| {
        let find = async |Which { policy, output }| {
            let record = lookup::named(&client, "policy", &policy).await?;
            anyhow::Ok(Subject { client: &client, kind: "policy", record, output })
        };
        match command {
            Command::List(output) => {
                let fields =
                    "id name version policy_type: policyType is_active: isActive updated_at: updatedAt";
                let policies = lookup::all(&client, "policies", fields).await?;
                output.print_list(
                    &policies,
                    "policies",
                    ["NAME", "TYPE", "VERSION", "STATE", "CHANGED"],
                    |it| {
                        let state = if it["is_active"] == true { "active" } else { "retired" }.to_owned();
                        [
                            cell(&it["name"]),
                            words(&it["policy_type"]),
                            cell(&it["version"]),
                            state,
                            time::show(&it["updated_at"]),
                        ]
                    },
                )
            }
            Command::Rename { which, new_name } => {
                find(which).await?.rename("renamePolicy(id: $id, name: $name)", &new_name).await
            }
            Command::Retire(which) => {
                let effect = "It judges nothing until it is restored.";
                find(which)
                    .await?
                    .change("setPolicyActive(id: $id, active: false) { id }", "Retired", effect)
                    .await
            }
            Command::Restore(which) => {
                let effect = "Its assignments apply again.";
                find(which)
                    .await?
                    .change("setPolicyActive(id: $id, active: true) { id }", "Restored", effect)
                    .await
            }
            Command::Delete(which) => {
                let effect = "Its assignments have ended, its name is free, and its past decisions are kept.";
                find(which).await?.change("deletePolicy(id: $id)", "Deleted", effect).await
            }
        }
    })
}
