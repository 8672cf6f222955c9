//! Teams, tasks, alerts and channels.

use serde_json::{Value, json};

use super::{Api, Receiver, Reply, each, text};

pub fn alert(agent: &str, name: &str, severity: &str) -> Value {
    json!({"agent": agent, "kind": "alert", "alert": {"name": name, "severity": severity, "summary": format!("{severity} level")}})
}

/// A model call by the agent `worker`.
pub fn model_call(usage: Value) -> Value {
    json!({"agent": "worker", "kind": "model_call", "usage": usage})
}

pub fn heartbeat(agent: &str) -> Value {
    json!({"agent": agent, "kind": "heartbeat"})
}

pub fn policy(name: &str, policy_type: &str, condition: &str, actions: Value) -> Value {
    json!({"name": name, "policy_type": policy_type, "definition": {"condition": condition, "actions": actions}})
}

impl Api {
    /// A team of new agents. Gives its id.
    pub async fn team(&self, name: &str, supervisor: &str, members: &[impl AsRef<str>]) -> String {
        let mut ids = Vec::new();
        for member in members {
            ids.push(self.agent(member.as_ref(), supervisor).await);
        }
        self.create(&format!("supervisors/{supervisor}/teams"), json!({"name": name, "agent_ids": ids})).await
    }

    /// Sets a budget on an agent, a team or a supervisor, or changes its limit.
    pub async fn budget(&self, (kind, id): (&str, &str), measure: &str, period: &str, limit: f64) -> Value {
        let budget = json!({"target_type": kind, "target_id": id, "measure": measure, "period": period, "limit": limit});
        self.post("budgets", budget).await.is(201)
    }

    pub async fn first_budget(&self) -> Value {
        self.get("budgets").await.is(200)["items"][0].clone()
    }

    pub async fn set_price(&self, input: Value) {
        let set = "mutation($input: PriceInput!) { setPrice(input: $input) { id } }";
        self.graphql_with(set, json!({"input": input})).await;
    }

    /// The names of the unresolved alert groups in a subtree, oldest first.
    pub async fn open_alerts(&self, supervisor: &str) -> Value {
        let open = self.get(&format!("supervisors/{supervisor}/alerts?resolved=false")).await.is(200);
        each(&open["items"], "name").as_array().unwrap().iter().rev().cloned().collect()
    }

    /// A new receiver, and the id of the supervisor's channel to it.
    pub async fn listen(&self, supervisor: &str, changes: Value) -> (Receiver, String) {
        let receiver = Receiver::start().await;
        let channel =
            self.create(&format!("supervisors/{supervisor}/channels"), receiver.channel(changes)).await;
        (receiver, channel)
    }

    /// The alert groups in a subtree, newest first.
    pub async fn alert_groups(&self, supervisor: &str) -> Value {
        self.get(&format!("supervisors/{supervisor}/alerts")).await.is(200)["items"].take()
    }

    /// Posts to one of the routes of the subtree's newest alert group.
    pub async fn on_alert(&self, supervisor: &str, verb: &str) -> Reply {
        self.post(
            &format!("alerts/{}/{verb}", text(&self.alert_groups(supervisor).await[0]["id"])),
            json!({}),
        )
        .await
    }

    pub async fn recover(&self, agent: &str, name: &str) {
        self.report(json!({"agent": agent, "kind": "alert", "alert": {"name": name, "resolved": true}}))
            .await;
    }

    pub async fn claim(&self, agent: &str) -> Value {
        self.post(&format!("agents/{agent}/tasks/claim"), json!({})).await.is(200)["task"].take()
    }

    /// Reports on a claimed task: `renew`, `complete` or `fail`.
    pub async fn on_task(&self, task: &Value, verb: &str) -> Reply {
        self.post(&format!("tasks/{}/{verb}", text(&task["id"])), json!({"lease_id": task["lease_id"]})).await
    }

    pub async fn task(&self, id: &str) -> Value {
        self.get(&format!("tasks/{id}")).await.is(200)
    }

    pub async fn try_on(&self, kind: &str, target: &str, details: Value) -> Reply {
        let request = json!({"intervention_type": kind, "target_id": target, "reason": "testing", "action_details": details});
        self.post("interventions", request).await
    }

    /// Asks for an intervention of any type, and approves it if it waits. Gives its id.
    pub async fn act_on(&self, kind: &str, target: &str, details: Value) -> String {
        let intervention = self.try_on(kind, target, details).await.is(201);
        let id = text(&intervention["id"]);
        if intervention["status"] == "PENDING" {
            self.put(&format!("interventions/{id}/approve"), json!({})).await.is(200);
        }
        id
    }

    /// An agent's events, oldest first.
    pub async fn events(&self, agent: &str) -> Vec<Value> {
        let query = "query($agent: String!) { events(agent: $agent) { nodes { body } } }";
        let events =
            each(&self.graphql_with(query, json!({"agent": agent})).await["events"]["nodes"], "body");
        events.as_array().unwrap().iter().rev().cloned().collect()
    }

    pub async fn vitals(&self, agent: &str, fields: &str) -> Value {
        self.graphql(&format!(r#"{{ agent(name: "{agent}") {{ vitals {{ {fields} }} }} }}"#)).await["agent"]["vitals"].take()
    }
}
