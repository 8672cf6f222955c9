//! `watchbill tokens`: lists, creates, rotates and revokes API tokens.

use std::time::Duration;

use serde_json::{Value, json};
use watchbill_base::clock::Clock;
use watchbill_client::Client;
use watchbill_entity::Timestamp;

use super::quoted;
use crate::cli::{
    each, lookup,
    output::{Output, cell, count, words},
    time, with_client,
};

const FIELDS: &str = "id name role agent fleet owner supervisor_id: supervisorId can_approve: canApprove
    created_at: createdAt expires_at: expiresAt revoked_at: revokedAt rotated_at: rotatedAt last_used_at: lastUsedAt
    older_secrets: olderSecrets { expires_at: expiresAt last_used_at: lastUsedAt }";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tokens that work, and when each was last used. This is the default.
    List {
        /// Also list those that have expired or been revoked
        #[arg(long)]
        all: bool,
    },
    /// Make a token, and print its secret.
    Create(Create),
    /// Give a token a new secret, and print it. The old one goes on working for a while.
    Rotate {
        /// Its name or id
        token: String,
        /// How long the old secret goes on working. With 0s, every older secret stops at once
        #[arg(long, value_name = "LENGTH", default_value = "1d", value_parser = time::length)]
        overlap: Duration,
    },
    /// End a token at once, with all its secrets.
    Revoke {
        /// Its name or id
        token: String,
    },
    /// Make an admin the owner of a token that agents use.
    HandOver {
        /// Its name or id
        token: String,
        /// The admin's username
        user: String,
    },
    /// Give the agents that one fleet token registered to another.
    PassAgents {
        /// The name or id of the token that has them
        from: String,
        /// The name or id of the token that is to have them
        to: String,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("purpose").required(true))]
struct Create {
    name: String,
    /// For a script or a person, with this role
    #[arg(long, group = "purpose", value_parser = super::users::ROLES, ignore_case = true)]
    role: Option<String>,
    /// For this one agent
    #[arg(long, group = "purpose", value_name = "NAME")]
    agent: Option<String>,
    /// For any number of agents, which register themselves
    #[arg(long, group = "purpose")]
    fleet: bool,
    /// Limit it to this supervisor and those under it. New agents register there
    #[arg(long, value_name = "NAME")]
    supervisor: Option<String>,
    /// Let it approve and reject
    #[arg(long)]
    can_approve: bool,
    /// When it stops working: a day, an RFC 3339 time, or how long from now, as in 90d
    #[arg(long, value_name = "TIME", value_parser = time::future)]
    expires: Option<Timestamp>,
}

pub fn run(Arguments { command, output }: Arguments) -> anyhow::Result<()> {
    with_client(async |client| match command.unwrap_or(Command::List { all: false }) {
        Command::List { all } => list(&client, all, output).await,
        Command::Create(wanted) => create(&client, wanted, output).await,
        Command::Rotate { token, overlap } => {
            let id = cell(&find(&client, &token).await?["id"]);
            let seconds = overlap.as_secs();
            let rotated =
                client.post(&["tokens", &id, "rotate"], &json!({"overlap_seconds": seconds})).await?;
            let old = match seconds {
                0 => "Every older secret has stopped working.".to_owned(),
                _ => {
                    format!("The old one works until {}.", time::show(&json!(Clock::System.now() + overlap)))
                }
            };
            let said = format!(
                "The token {} has a new secret, which is shown only now. {old}",
                quoted(&rotated["name"])
            );
            output.print_secret(&rotated, &rotated["token"], &said)
        }
        Command::Revoke { token } => {
            let mutation = format!("mutation($id: UUID!) {{ revokeToken(id: $id) {{ {FIELDS} }} }}");
            let answer = client.graphql(&mutation, json!({"id": find(&client, &token).await?["id"]})).await?;
            let revoked = &answer["revokeToken"];
            output.print(
                revoked,
                &format!("Revoked the token {}. It no longer works.", quoted(&revoked["name"])),
            )
        }
        Command::PassAgents { from, to } => {
            let (from, to) = (find(&client, &from).await?, find(&client, &to).await?);
            let mutation = "mutation($from: UUID!, $to: UUID!) { agents: passAgents(fromTokenId: $from, toTokenId: $to) }";
            let passed = client.graphql(mutation, json!({"from": from["id"], "to": to["id"]})).await?;
            let agents = count(each(&passed["agents"]).count(), "agent");
            output.print(
                &passed,
                &format!(
                    "Passed {agents} from the token {} to {}.",
                    quoted(&from["name"]),
                    quoted(&to["name"])
                ),
            )
        }
        Command::HandOver { token, user } => {
            let mutation = format!(
                "mutation($id: UUID!, $user: UUID) {{ handOverToken(id: $id, userId: $user) {{ {FIELDS} }} }}"
            );
            let (token, user) = (find(&client, &token).await?, super::users::find(&client, &user).await?);
            let answer = client.graphql(&mutation, json!({"id": token["id"], "user": user["id"]})).await?;
            let said =
                format!("The token {} now belongs to {}.", quoted(&token["name"]), quoted(&user["username"]));
            output.print(&answer["handOverToken"], &said)
        }
    })
}

fn has_ended(token: &Value) -> bool {
    let expiry = token["expires_at"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    !token["revoked_at"].is_null() || expiry.is_some_and(|expiry| expiry <= Clock::System.now())
}

/// A name may have been used before, so it means the token that still works, if there is one.
async fn find(client: &Client, wanted: &str) -> anyhow::Result<Value> {
    let mut tokens = lookup::all(client, "tokens", FIELDS).await?;
    if tokens.iter().any(|token| token["name"] == wanted && !has_ended(token)) {
        tokens.retain(|token| !has_ended(token));
    }
    lookup::pick(tokens, "token", "name", wanted)
}

async fn list(client: &Client, all: bool, output: Output) -> anyhow::Result<()> {
    let mut tokens = lookup::all(client, "tokens", FIELDS).await?;
    tokens.retain(|token| all || !has_ended(token));
    let last_use = |of: &Value| {
        if of["last_used_at"].is_null() { "never".to_owned() } else { time::show(&of["last_used_at"]) }
    };
    output.print_list(&tokens, "tokens", ["NAME", "FOR", "OWNER", "LAST USED", "NOTES"], |it| {
        let purpose = match &it["agent"] {
            Value::Null if it["fleet"] == true => "a fleet".to_owned(),
            Value::Null => words(&it["role"]),
            agent => format!("agent {}", cell(agent)),
        };
        let ending =
            [("revoked", "revoked_at"), (if has_ended(it) { "expired" } else { "expires" }, "expires_at")]
                .into_iter()
                .find(|(_, key)| !it[*key].is_null())
                .map(|(word, key)| format!("{word} {}", time::show(&it[key])));
        let older = each(&it["older_secrets"]).map(|old| {
            format!("old secret works until {}, last used {}", time::show(&old["expires_at"]), last_use(old))
        });
        let notes = Vec::from_iter(ending.into_iter().chain(older)).join("; ");
        [cell(&it["name"]), purpose, cell(&it["owner"]), last_use(it), notes]
    })
}

async fn create(client: &Client, wanted: Create, output: Output) -> anyhow::Result<()> {
    let Create { name, role, agent, fleet, supervisor, can_approve, expires } = wanted;
    let input = json!({
        "name": name, "role": role.as_deref().unwrap_or("agent").to_uppercase(), "agent": agent, "fleet": fleet,
        "supervisor_id": lookup::optional_supervisor(client, supervisor.as_deref()).await?,
        "can_approve": can_approve, "expires_at": expires,
    });
    let issued = client.post(&["tokens"], &input).await?;
    let said = format!("Created the token {}. Its secret is shown only now.", quoted(&issued["name"]));
    output.print_secret(&issued, &issued["token"], &said)
}
