//! Guards, checks and their approvals.

use serde_json::{Value, json};

use super::{Api, Reply, each, text};

pub fn guard(name: &str, condition: impl Into<Value>, action: Value) -> Value {
    json!({"name": name, "policy_type": "GUARD", "definition": {"condition": condition.into(), "actions": [action]}})
}

/// A guard that holds refunds of 100 or more, on these terms.
pub fn held_refunds(mut terms: Value) -> Value {
    terms["type"] = json!("require_approval");
    guard("large-refund", "tool.name == 'refund' && tool.args.amount >= 100", terms)
}

/// A guard that denies a second refund in a conversation within an hour.
pub fn one_refund_per_conversation() -> Value {
    let refunds = json!({"type": "window", "aggregate": "count", "where": "tool.name == 'refund'", "per": "conversation", "within": "1h", "operator": ">", "value": 1});
    guard("one-refund", refunds, json!({"type": "deny"}))
}

/// A check by the agent `worker`.
pub fn call(id: &str, tool: &str, args: Value) -> Value {
    json!({"agent": "worker", "id": id, "tool": {"name": tool, "args": args}})
}

impl Api {
    pub async fn check(&self, call: &Value) -> Value {
        self.post("check", call.clone()).await.is(200)
    }

    pub async fn refund(&self, id: &str, amount: impl Into<Value>) -> Value {
        self.check(&call(id, "refund", json!({"amount": amount.into()}))).await
    }

    /// Answers the approval that a check's `answer` names.
    pub async fn decide(&self, answer: &Value, verb: &str, remarks: Value) -> Reply {
        self.put(&format!("approvals/{}/{verb}", text(&answer["approval_id"])), remarks).await
    }

    pub async fn approval(&self, answer: &Value) -> Value {
        self.get(&format!("approvals/{}", text(&answer["approval_id"]))).await.is(200)
    }

    pub async fn pending_approvals(&self) -> Value {
        self.get("approvals?status=PENDING").await.is(200)["items"].take()
    }

    /// The names of the alert groups in a subtree, oldest first.
    pub async fn alert_names(&self, supervisor: &str) -> Value {
        let groups = self.alert_groups(supervisor).await;
        each(&groups, "name").as_array().unwrap().iter().rev().cloned().collect()
    }

    pub async fn backtest(&self, policy: &Value) -> Value {
        self.post("backtests", json!({"source": policy.to_string()})).await.is(200)
    }

    /// Applies a fleet file, and gives `changed` and `diff`.
    pub async fn apply(&self, source: &str) -> Value {
        let apply = "mutation($source: String!) { applyFleet(source: $source) { changed diff } }";
        self.graphql_with(apply, json!({"source": source})).await["applyFleet"].take()
    }
}
