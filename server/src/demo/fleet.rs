//! The demo's supervisors, teams, agents and policies.

use anyhow::Context;
use reqwest::Method;
use serde_json::{Value, json};

use super::Behaviour;
use crate::client::{self, Client};

pub const ADMIN: &str = "demo";

const POLICIES: [&str; 3] = [
    include_str!("../../../examples/policies/restart-on-memory-leak.yaml"),
    include_str!("../../../examples/policies/alert-on-high-cpu.yaml"),
    include_str!("../../../examples/policies/alert-on-crash.yaml"),
];

/// A supervisor under the root, its team, and that team's agents.
type Branch = (&'static str, &'static str, [(&'static str, Behaviour); 2]);

const BRANCHES: [Branch; 2] = [
    ("billing", "invoicing", [("invoice-parser", Behaviour::Leaky), ("refund-checker", Behaviour::Steady)]),
    ("support", "helpdesk", [("ticket-triage", Behaviour::Steady), ("search-indexer", Behaviour::Bursty)]),
];

pub struct Member {
    pub name: &'static str,
    pub behaviour: Behaviour,
    pub token: String,
}

fn text(value: &Value) -> anyhow::Result<&str> {
    value.as_str().context("the server's answer lacks a field")
}

pub async fn create(client: &Client) -> anyhow::Result<Vec<Member>> {
    let root = client
        .post(&["supervisors"], &json!({"name": "production", "description": "The example fleet."}))
        .await?;
    for source in POLICIES {
        let policy: Value =
            client::send(client.request(Method::POST, &["api", "v1", "policies"]).body(source)).await?;
        client
            .post(&["supervisors", text(&root["id"])?, "policies"], &json!({"policy_id": policy["id"]}))
            .await?;
    }

    let mut members = Vec::new();
    for (branch, team, agents) in BRANCHES {
        let supervisor =
            client.post(&["supervisors"], &json!({"name": branch, "parent_id": root["id"]})).await?;
        let mut agent_ids = Vec::new();
        for (name, behaviour) in agents {
            let agent = json!({"name": name, "supervisor_id": supervisor["id"], "labels": {"env": "demo"}});
            agent_ids.push(client.post(&["agents"], &agent).await?["id"].take());
            let token =
                client.post(&["tokens"], &json!({"name": name, "role": "AGENT", "agent": name})).await?;
            members.push(Member { name, behaviour, token: text(&token["token"])?.to_owned() });
        }
        client
            .post(
                &["supervisors", text(&supervisor["id"])?, "teams"],
                &json!({"name": team, "agent_ids": agent_ids}),
            )
            .await?;
    }
    Ok(members)
}

/// Gives the path that signs the new admin in.
pub async fn create_admin(client: &Client, password: &str) -> anyhow::Result<String> {
    let user =
        client.post(&["users"], &json!({"username": ADMIN, "password": password, "role": "ADMIN"})).await?;
    let id = json!({"id": user["id"]});
    let link = client.graphql("mutation($id: UUID!) { createSignInLink(userId: $id) }", id).await?;
    Ok(text(&link["createSignInLink"])?.to_owned())
}
