//! Roadmaps, candidates and cycles.

use serde_json::{Value, json};

use super::{Api, Reply, text};

/// `Sails/cut` → `Sails/sew` → `Rigging/hoist`.
pub const TWO_ROADMAPS: &str = "
roadmaps:
  - name: Rigging
    tasks:
      - {id: hoist, title: Hoist the mainsail, priority: 90, depends_on: [Sails/sew], acceptance: [It draws]}
  - name: Sails
    description: Canvas work.
    tasks:
      - {id: sew, title: Sew the seams, effort: l, depends_on: [cut]}
      - {id: cut, title: Cut the canvas, effort: XS}
";

pub fn candidate(finding: &str) -> Value {
    json!({
        "title": format!("Fix {finding}"), "description": "It is broken.", "rationale": "It matters.", "effort": "S", "priority": 50,
        "provenance": {"source": "survey", "finding_ids": [finding], "generator": "test"},
    })
}

/// The titles in a list of work items, or of ranked ones.
pub fn titles(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|each| text(&each.get("item").unwrap_or(each)["title"])).collect()
}

impl Api {
    /// A supervisor named `root`, with one agent.
    pub async fn root_over(&self, agent: &str) -> String {
        let root = self.supervisor("root", None).await;
        self.agent(agent, &root).await;
        root
    }

    pub async fn try_import(&self, supervisor: &str, source: &str) -> Reply {
        self.post_raw(&format!("supervisors/{supervisor}/roadmaps"), source.to_owned()).await
    }

    pub async fn import(&self, supervisor: &str, source: &str) -> Value {
        self.try_import(supervisor, source).await.is(200)
    }

    pub async fn intake(&self, supervisor: &str, input: Value) -> Value {
        let reply = self.post(&format!("supervisors/{supervisor}/intake"), input).await;
        assert!(reply.status < 300, "{}", reply.body);
        reply.body
    }

    pub async fn submit(&self, supervisor: &str, candidates: Value) -> Reply {
        self.post(&format!("supervisors/{supervisor}/candidates"), json!({"candidates": candidates})).await
    }

    pub async fn try_cycle(&self, supervisor: &str, options: Value) -> Reply {
        self.post(&format!("supervisors/{supervisor}/cycle"), options).await
    }

    pub async fn cycle(&self, supervisor: &str) -> Value {
        self.try_cycle(supervisor, json!({})).await.is(200)
    }

    pub async fn forced_cycle(&self, supervisor: &str) -> Value {
        self.try_cycle(supervisor, json!({"force": true})).await.is(200)
    }

    pub async fn digest(&self, supervisor: &str) -> Value {
        self.get(&format!("supervisors/{supervisor}/digest")).await.is(200)
    }

    /// Runs a cycle, and approves all that it has ranked.
    pub async fn approve_all(&self, supervisor: &str) {
        self.decide(&self.cycle(supervisor).await, "approve", json!({})).await.is(200);
    }

    /// The task with this key or title.
    pub async fn planned(&self, name: &str) -> Value {
        let all = self.get("tasks?first=500").await.is(200);
        let found =
            all["items"].as_array().unwrap().iter().find(|task| task["key"] == name || task["title"] == name);
        found.unwrap_or_else(|| panic!("no task is `{name}`")).clone()
    }

    pub async fn rule_on(&self, name: &str, ruling: Value) -> Reply {
        self.post(&format!("tasks/{}/ruling", text(&self.planned(name).await["id"])), ruling).await
    }

    /// Has the agent claim the next task and complete it, and gives its title.
    pub async fn work_once(&self, agent: &str) -> Value {
        let task = self.claim(agent).await;
        self.on_task(&task, "complete").await.is(200);
        task["title"].clone()
    }
}
