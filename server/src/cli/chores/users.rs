//! `watchbill users`: lists, creates and offboards the people who sign in.

use std::path::Path;

use serde_json::{Value, json};
use watchbill_base::secrets::random_hex;
use watchbill_client::Client;

use super::quoted;
use crate::cli::{
    each, input, lookup,
    output::{Output, cell, count, words},
    with_client,
};

pub const ROLES: [&str; 4] = ["viewer", "auditor", "operator", "admin"];
const FIELDS: &str =
    "id username role groups disabled supervisor_id: supervisorId slack_user_id: slackUserId";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the users. This is the default.
    List,
    /// Make a user, and print the password that is made for them.
    Create(Create),
    /// Shut a person out: end their sessions, revoke their tokens, and hand over those that their agents use.
    Offboard {
        /// Their username or id
        user: String,
        /// The admin who takes over their agents' tokens [default: you]
        #[arg(long, value_name = "USER")]
        hand_over_to: Option<String>,
    },
    /// Say which Slack member a user is, so that they can approve from Slack.
    SetSlackId {
        /// Their username or id
        user: String,
        /// Their member id, such as U012AB3CD, or `none` to remove it
        slack_id: String,
    },
}

#[derive(clap::Args)]
struct Create {
    username: String,
    #[arg(long, value_parser = ROLES, ignore_case = true)]
    role: String,
    /// Limit them to this supervisor and those under it
    #[arg(long, value_name = "NAME")]
    supervisor: Option<String>,
    /// A group that policies can ask for approval. It may be given more than once
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// Read their password from standard input
    #[arg(long)]
    password_stdin: bool,
}

pub fn run(Arguments { command, output }: Arguments) -> anyhow::Result<()> {
    with_client(async |client| match command.unwrap_or(Command::List) {
        Command::List => {
            let users = lookup::all(&client, "users", FIELDS).await?;
            output.print_list(&users, "users", ["USERNAME", "ROLE", "STATE", "GROUPS", "SLACK ID"], |it| {
                let state = if it["disabled"] == true { "disabled" } else { "active" }.to_owned();
                [
                    cell(&it["username"]),
                    words(&it["role"]),
                    state,
                    cell(&it["groups"]),
                    cell(&it["slack_user_id"]),
                ]
            })
        }
        Command::Create(wanted) => create(&client, wanted, output).await,
        Command::Offboard { user, hand_over_to } => {
            offboard(&client, &user, hand_over_to.as_deref(), output).await
        }
        Command::SetSlackId { user, slack_id } => {
            let mutation = format!(
                "mutation($id: UUID!, $slack: String) {{ setSlackUser(id: $id, slackUserId: $slack) {{ {FIELDS} }} }}"
            );
            let slack_id = Some(slack_id).filter(|id| !id.eq_ignore_ascii_case("none"));
            let variables = json!({"id": find(&client, &user).await?["id"], "slack": slack_id});
            let user = client.graphql(&mutation, variables).await?["setSlackUser"].take();
            let said = match &user["slack_user_id"] {
                Value::Null => format!("The user {} has no Slack id.", quoted(&user["username"])),
                id => format!("The user {} is {} in Slack.", quoted(&user["username"]), cell(id)),
            };
            output.print(&user, &said)
        }
    })
}

pub(super) async fn find(client: &Client, wanted: &str) -> anyhow::Result<Value> {
    lookup::pick(
        lookup::all(client, "users", FIELDS).await?,
        "user",
        "username",
        &wanted.trim().to_lowercase(),
    )
}

async fn create(client: &Client, wanted: Create, output: Output) -> anyhow::Result<()> {
    let Create { username, role, supervisor, groups, password_stdin } = wanted;
    let password = match password_stdin {
        true => input::text(Path::new("-"))?.trim_end_matches(['\r', '\n']).to_owned(),
        false => random_hex::<12>()?,
    };
    let input = json!({
        "username": username, "password": password, "role": role.to_uppercase(), "groups": groups,
        "supervisor_id": lookup::optional_supervisor(client, supervisor.as_deref()).await?,
    });
    let mut user = client.post(&["users"], &input).await?;
    let said = format!("Created the user {}.", quoted(&user["username"]));
    if password_stdin {
        return output.print(&user, &said);
    }
    user["password"] = password.into();
    output.print_secret(&user, &user["password"], &format!("{said} Their password is shown only now."))
}

async fn offboard(client: &Client, user: &str, heir: Option<&str>, output: Output) -> anyhow::Result<()> {
    let user = find(client, user).await?;
    let heir = match heir {
        Some(heir) => find(client, heir).await?,
        None => Value::Null,
    };
    let done =
        client.post(&["users", &cell(&user["id"]), "offboard"], &json!({"hand_over_to": heir["id"]})).await?;
    let mut lines = vec![format!(
        "Offboarded {}. They are signed out, and cannot sign in again.",
        quoted(&user["username"])
    )];
    let names = |key: &str| Vec::from_iter(each(&done[key]).map(|token| quoted(&token["name"])));
    let (revoked, handed_over) = (names("revoked"), names("handed_over"));
    if !revoked.is_empty() {
        lines.push(format!("Revoked {}: {}.", count(revoked.len(), "token"), revoked.join(", ")));
    }
    for (key, verb, noun) in
        [("votes_dropped", "Withdrew", "vote"), ("allowances_ended", "Ended", "allowance")]
    {
        let number = done[key].as_u64().filter(|number| *number > 0);
        lines.extend(number.map(|number| format!("{verb} {}.", count(number as usize, noun))));
    }
    if !handed_over.is_empty() {
        lines.push(format!(
            "Handed over {}: {}.",
            count(handed_over.len(), "agent token"),
            handed_over.join(", ")
        ));
        lines.push("Those still work. Give each a new secret with `watchbill tokens rotate`.".to_owned());
    }
    output.print(&done, &lines.join("\n"))
}
