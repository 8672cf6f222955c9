//! The commands that look after a running fleet: its tokens, users, agents, policies, supervisors and spending.

pub mod agents;
pub mod budgets;
pub mod calls;
pub mod costs;
pub mod policies;
pub mod supervisors;
pub mod tokens;
pub mod users;

use serde_json::{Value, json};
use watchbill_client::Client;

use super::{display_text, output::Output};

/// A name in quotes, for a sentence.
pub fn quoted(name: &Value) -> String {
    format!("`{}`", display_text(name))
}

/// A record that is about to be renamed, retired, restored or deleted. Each method says what it did.
pub struct Subject<'a> {
    pub client: &'a Client,
    /// Such as "agent".
    pub kind: &'static str,
    /// Its `id` and `name`.
    pub record: Value,
    pub output: Output,
}

impl Subject<'_> {
    /// `field` is a mutation that takes `$id` and `$name`.
    pub async fn rename(&self, field: &str, new_name: &str) -> anyhow::Result<()> {
        let Self { client, kind, record, output } = self;
        let mutation = format!("mutation($id: UUID!, $name: String!) {{ renamed: {field} {{ id name }} }}");
        let answer = client.graphql(&mutation, json!({"id": record["id"], "name": new_name})).await?;
        let (old, new) = (&record["name"], &answer["renamed"]["name"]);
        let result = json!({"id": record["id"], "name": new, "renamed_from": old});
        output.print(&result, &format!("Renamed the {kind} {} to {}.", quoted(old), quoted(new)))
    }

    /// `field` is a mutation that takes `$id`. `verb` is in the past tense, and `effect` is a sentence.
    pub async fn change(&self, field: &str, verb: &str, effect: &str) -> anyhow::Result<()> {
        let Self { client, kind, record, output } = self;
        client.graphql(&format!("mutation($id: UUID!) {{ {field} }}"), json!({"id": record["id"]})).await?;
        let result = json!({"id": record["id"], "name": record["name"], verb.to_lowercase(): true});
        output.print(&result, &format!("{verb} the {kind} {}. {effect}", quoted(&record["name"])))
    }
}
