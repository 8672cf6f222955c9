//! The demo's supervisors, teams, agents and policies.

use anyhow::Context;
use serde_json::{Value, json};
use watchbill_client::Client;

use super::Behaviour;

pub const ADMIN: &str = "demo";

const POLICIES: [&str; 8] = [
    include_str!("../../../examples/conversations/look-up-before-changing.yaml"),
    include_str!("../../../examples/conversations/confirm-before-paying.yaml"),
    include_str!("../../../examples/conversations/ask-when-risky.yaml"),
    include_str!("../../../examples/policies/steer-out-of-loop.yaml"),
    include_str!("../../../examples/policies/duplicated-work.yaml"),
    include_str!("../../../examples/policies/restart-on-memory-leak.yaml"),
    include_str!("../../../examples/policies/alert-on-high-cpu.yaml"),
    include_str!("../../../examples/policies/large-refund.yaml"),
];

const PROCESSES: [(&str, Behaviour); 4] = [
    ("invoice-parser", Behaviour::Leaky),
    ("refund-checker", Behaviour::Steady),
    ("ticket-triage", Behaviour::Steady),
    ("search-indexer", Behaviour::Bursty),
];

pub struct WrappedAgent {
    pub name: &'static str,
    pub behaviour: Behaviour,
    pub token: String,
}

fn text(value: &Value) -> anyhow::Result<&str> {
    value.as_str().context("the server's answer lacks a field")
}

pub async fn create(client: &Client) -> anyhow::Result<Vec<WrappedAgent>> {
    for source in POLICIES.into_iter().chain([include_str!("fleet.yaml")]) {
        let apply = "mutation($source: String!) { applyFleet(source: $source) { changed } }";
        client.graphql(apply, json!({"source": source})).await?;
    }
    let mut members = Vec::new();
    for (name, behaviour) in PROCESSES {
        members.push(WrappedAgent { name, behaviour, token: token_for(client, name).await? });
    }
    Ok(members)
}

pub async fn token_for(client: &Client, agent: &str) -> anyhow::Result<String> {
    let token = client.post(&["tokens"], &json!({"name": agent, "role": "AGENT", "agent": agent})).await?;
    Ok(text(&token["token"])?.to_owned())
}

/// Creates the demo's admin user, and returns the path of a link that signs that user in.
pub async fn create_admin(client: &Client, password: &str) -> anyhow::Result<String> {
    let user =
        client.post(&["users"], &json!({"username": ADMIN, "password": password, "role": "ADMIN"})).await?;
    let id = json!({"id": user["id"]});
    let link = client.graphql("mutation($id: UUID!) { createSignInLink(userId: $id) }", id).await?;
    Ok(text(&link["createSignInLink"])?.to_owned())
}
