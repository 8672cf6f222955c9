//! Conversations of the agent `worker`, live and as chat logs.

use serde_json::{Value, json};

use super::{Api, Reply, each, seeded, text};

pub fn said(conversation: &str, role: &str, words: &str) -> Value {
    json!({"agent": "worker", "kind": "message", "conversation": conversation, "role": role, "text": words})
}

/// A call that has been made, with its result.
pub fn made(conversation: &str, tool: &str, args: Value, result: Value) -> Value {
    let tool = json!({"name": tool, "args": args});
    json!({"agent": "worker", "kind": "tool_call", "conversation": conversation, "tool": tool, "ok": true, "result": result})
}

pub fn chat_log(id: usize, outcome: &str, tools: &[&str]) -> Value {
    let mut messages = vec![json!({"role": "user", "content": format!("Où est la commande {id}?")})];
    for tool in tools {
        let call =
            json!({"id": "1", "function": {"name": tool, "arguments": json!({"order": id}).to_string()}});
        messages.push(json!({"role": "assistant", "tool_calls": [call]}));
        messages.push(json!({"role": "tool", "tool_call_id": "1", "content": "Done"}));
    }
    json!({"id": format!("c{id}"), "agent": "worker", "outcome": outcome, "messages": messages})
}

pub fn json_lines(logs: &[Value]) -> String {
    logs.iter().map(|log| format!("{log}\n")).collect()
}

/// The first, fourth and fifth change an order that they have not looked up.
pub fn five_logs() -> [Value; 5] {
    [
        chat_log(1, "FAILED", &["refund", "cancel_order"]),
        chat_log(2, "FAILED", &["get_order"]),
        chat_log(3, "SUCCEEDED", &["get_order", "refund"]),
        chat_log(4, "SUCCEEDED", &["refund", "get_order"]),
        chat_log(5, "", &["refund"]),
    ]
}

/// A conversation fails if it refunds without a lookup. With `is_noise`, its outcome is drawn at random.
pub fn training(count: usize, is_noise: bool) -> String {
    let mut dice = seeded();
    let one = |id| {
        let is_careless = dice.bool();
        let has_failed = if is_noise { dice.bool() } else { is_careless };
        let tools = ["search", if is_careless { "refund" } else { "get_order" }, "refund"];
        chat_log(id, if has_failed { "FAILED" } else { "SUCCEEDED" }, &tools[dice.usize(..2)..])
    };
    json_lines(&Vec::from_iter((0..count).map(one)))
}

impl Api {
    /// A root that captures content, with one agent under it. Gives the root's id.
    pub async fn capturing(&self, agent: &str) -> String {
        let root = self.create("supervisors", json!({"name": "root", "capture": "content"})).await;
        self.agent(agent, &root).await;
        root
    }

    pub async fn capture(&self, supervisor: &str, capture: &str) -> Reply {
        self.put(&format!("supervisors/{supervisor}"), json!({"capture": capture})).await
    }

    /// Enforces a file of `examples/conversations`.
    pub async fn enforce_example(&self, supervisor: &str, name: &str) -> String {
        self.enforce(supervisor, example_policy(name)).await
    }

    /// A check with a new id.
    pub async fn check_in(&self, conversation: &str, tool: &str, args: Value) -> Value {
        let tool = json!({"name": tool, "args": args});
        self.check(&json!({"agent": "worker", "conversation": conversation, "tool": tool})).await
    }

    pub async fn report_result(&self, answer: &Value, result: Value) {
        let check = &answer["id"];
        self.report(
            json!({"agent": "worker", "kind": "tool_call", "check": check, "ok": true, "result": result}),
        )
        .await;
    }

    pub async fn conversation(&self, name: &str) -> Value {
        self.get(&format!("agents/worker/conversations/{name}")).await.is(200)
    }

    /// The names of the conversations that a query string lists.
    pub async fn conversation_names(&self, query: &str) -> Value {
        each(&self.get(&format!("conversations?{query}")).await.is(200)["items"], "id")
    }

    pub async fn timeline(&self, agent: &str, name: &str) -> Value {
        self.get(&format!("agents/{agent}/conversations/{name}/timeline")).await.is(200)["items"].take()
    }

    /// A line for each message, call and result.
    pub async fn transcript(&self, agent: &str, name: &str) -> Vec<String> {
        let line = |entry: &Value| {
            let parts = ["kind", "name", "args", "text", "result"].map(|key| &entry[key]);
            let parts = parts.into_iter().filter(|part| !part.is_null());
            Vec::from_iter(parts.map(|part| if part.is_string() { text(part) } else { part.to_string() }))
                .join(" ")
        };
        let entries = self.timeline(agent, name).await;
        entries.as_array().unwrap().iter().filter(|entry| entry["kind"] != "MODEL_CALL").map(line).collect()
    }

    pub async fn mark(&self, name: &str, outcome: impl Into<Value>) -> Reply {
        self.put(&format!("agents/worker/conversations/{name}/outcome"), json!({"outcome": outcome.into()}))
            .await
    }

    pub async fn import_logs(&self, lines: impl Into<String>) -> Value {
        self.post_raw("conversations", lines.into()).await.is(200)
    }
}

pub fn example_policy(name: &str) -> Value {
    let file = super::in_checkout("examples/conversations").join(format!("{name}.yaml"));
    watchbill_policy::read_value(&std::fs::read_to_string(file).unwrap()).unwrap()
}
