use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::support::{Api, TestServer, guard, overload_policy, text};

/// One of everything that an operation can be aimed at, under a supervisor of its own.
pub struct Fixture(Vec<(&'static str, String)>);

impl Fixture {
    /// `admin` makes it under `parent`. `fleet` registers its agent, and `executor` holds its command.
    pub async fn new(app: &TestServer, parent: &str, admin: &Api, fleet: &Api, executor: &Api) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("inside-{}", MADE.fetch_add(1, Ordering::Relaxed));
        let supervisor = admin.supervisor(&name, Some(parent)).await;
        let empty = admin.supervisor("empty", Some(&supervisor)).await;
        admin.post(&format!("supervisors/{empty}/pause"), json!({})).await.is(200);

        let alert = |instance| json!({"agent": name, "kind": "alert", "instance": instance, "supervisor": supervisor, "alert": {"name": "a"}});
        fleet.report(json!([alert("first"), alert("second")])).await;
        let agent = text(&admin.get(&format!("agents/{name}")).await.is(200)["id"]);
        let group =
            text(&admin.get(&format!("supervisors/{supervisor}/alerts")).await.is(200)["items"][0]["id"]);
        let team = admin
            .create(&format!("supervisors/{supervisor}/teams"), json!({"name": "team", "agent_ids": [agent]}))
            .await;

        let document = overload_policy(&name, json!([{"type": "alert"}]));
        let policy = admin.create("policies", document.clone()).await;
        let assignment =
            admin.create(&format!("supervisors/{supervisor}/policies"), json!({"policy_id": policy})).await;
        let waiting = admin.try_intervention("RESTART", &name).await.is(201);
        admin.intervene("STEER", &name).await;
        app.run_jobs().await;
        let command = text(&executor.commands(&name, "first").await[0]["id"]);

        admin.create("policies", document.clone()).await;
        let holder = guard(&format!("{name}-guard"), "true", json!({"type": "require_approval"}));
        let holder = admin.enforce(&supervisor, holder).await;
        let held = fleet
            .check(&json!({"agent": name, "id": "held", "conversation": "talk", "tool": {"name": "t"}}))
            .await;
        let halt = admin.create("halts", json!({"supervisor_id": empty})).await;
        let budget = json!({"target_type": "AGENT", "target_id": agent, "measure": "CALLS", "period": "DAY", "limit": 9});
        let budget = admin.create("budgets", budget).await;
        let price =
            r#"mutation { setPrice(input: {model: "m", inputPerMillion: 1, outputPerMillion: 1}) { id } }"#;
        let price = text(&app.graphql(price).await["setPrice"]["id"]);

        let token = admin.create("tokens", json!({"name": "spare", "role": "VIEWER"})).await;
        Self(vec![
            ("$user", admin.user(&name, "VIEWER").await),
            ("$intervention", text(&waiting["id"])),
            ("$approval", text(&waiting["approval_id"])),
            ("$document", document.to_string()),
            ("$holder", holder),
            ("$held", text(&held["approval_id"])),
            ("$halt", halt),
            ("$budget", budget),
            ("$price", price),
            ("$name", name),
            ("$supervisor", supervisor),
            ("$empty", empty),
            ("$agent", agent),
            ("$group", group),
            ("$team", team),
            ("$policy", policy),
            ("$assignment", assignment),
            ("$command", command),
            ("$token", token),
        ])
    }

    /// Adds the parts that `request` names and that are too slow to make for every row.
    pub async fn with_parts(mut self, request: &str, admin: &Api, executor: &Api) -> Self {
        let [supervisor, name] = ["$supervisor", "$name"].map(|part| self.fill(part));
        if request.contains("$task") || request.contains("$revertible") {
            let task = admin.create("tasks", json!({"supervisor_id": supervisor, "title": "t"})).await;
            let revertible = admin.act_on("TASK_REPRIORITIZE", &task, json!({"priority": 1})).await;
            let lease = text(&executor.claim(&name).await["lease_id"]);
            self.0.extend([("$task", task), ("$lease", lease), ("$revertible", revertible)]);
        }
        if request.contains("$roadmap") || request.contains("$planned") {
            let made = admin.intake(&supervisor, json!({"request": "Plan something"})).await;
            self.0.extend([
                ("$roadmap", text(&made["tasks"][0]["roadmap_id"])),
                ("$planned", text(&made["tasks"][0]["id"])),
            ]);
        }
        if request.contains("$orphan") {
            let token = json!({"name": "orphan", "role": "AGENT", "fleet": true});
            self.0.push(("$orphan", admin.create("tokens", token).await));
            self.0.push(("$heir", admin.user(&format!("{name}-heir"), "ADMIN").await));
        }
        if request.contains("$idle") {
            let idle = format!("{name}-idle");
            self.0.push(("$idle_id", admin.agent(&idle, &supervisor).await));
            self.0.push(("$idle", idle));
        }
        if request.contains("$fleet") {
            let token = json!({"name": "fleet", "role": "AGENT", "fleet": true});
            self.0.push(("$fleet_a", admin.create("tokens", token.clone()).await));
            self.0.push(("$fleet_b", admin.create("tokens", token).await));
        }
        if request.contains("$allowing") {
            let held =
                executor.check(&json!({"agent": name, "conversation": "other", "tool": {"name": "t"}})).await;
            admin.decide(&held, "approve", json!({"allow_similar": {}})).await.is(200);
            self.0.push(("$allowing", text(&held["approval_id"])));
        }
        if request.contains("$finished") {
            let create = format!(
                r#"mutation {{ createRoadmap(supervisorId: "{supervisor}", name: "finished") {{ id }} }}"#
            );
            self.0.push(("$finished", text(&admin.graphql(&create).await["createRoadmap"]["id"])));
        }
        if request.contains("$hash") {
            self.0.push(("$hash", format!("{:064x}", fastrand::u128(..))));
        }
        if request.contains("$server") {
            self.0.push(("$server", admin.url.clone()));
        }
        if request.contains("$channel") {
            let channel = json!({"name": "c", "channel_type": "SLACK", "url": format!("{}/healthz", admin.url), "kinds": ["POLICY"]});
            self.0.push((
                "$channel",
                admin.create(&format!("supervisors/{supervisor}/channels"), channel).await,
            ));
        }
        if request.contains("$tool") || request.contains("$endpoint") {
            let save = format!(
                r#"mutation {{ saveTool(name: "{name}-tool", settings: {{url: "{}/healthz"}}) {{ id }} }}"#,
                admin.url
            );
            self.0.extend([
                ("$tool", text(&admin.graphql(&save).await["saveTool"]["id"])),
                ("$endpoint", format!("{name}-tool")),
            ]);
        }
        if request.contains("$run") || request.contains("$desk") {
            let desk = admin.supervisor(&format!("{name}-desk"), Some(&supervisor)).await;
            let (worker, hosted) =
                (format!("{name}-worker"), admin.agent(&format!("{name}-hosted"), &desk).await);
            admin.agent(&worker, &desk).await;
            let set_up = format!(
                r#"mutation {{ setRunSettings(supervisorId: "{desk}", settings: {{pattern: SEQUENTIAL, delegates: ["{worker}"]}}) {{ id }}
                              hostAgent(agentId: "{hosted}", hosting: {{}}) {{ id }} }}"#
            );
            admin.graphql(&set_up).await;
            self.0.extend([
                ("$run", admin.create("runs", json!({"supervisor_id": desk, "request": "r"})).await),
                ("$desk", desk),
            ]);
        }
        if request.contains("$silence") {
            let silence = json!({"supervisor_id": self.fill("$empty"), "reason": "r", "expires_at": "2026-04-01T00:00:00Z"});
            self.0.push(("$silence", admin.create("silences", silence).await));
        }
        if request.contains("$abortable") {
            let crew = admin.team("crew", &supervisor, &[format!("{name}-crew")]).await;
            self.0.push(("$abortable", admin.act_on("TEAM_RESTART", &crew, json!({})).await));
        }
        self
    }

    pub fn fill(&self, request: &str) -> String {
        self.0.iter().fold(request.to_owned(), |request, (name, value)| request.replace(name, value))
    }

    /// Prices are the whole server's, so anyone may see them.
    pub fn shows_in(&self, answer: &str) -> bool {
        self.0.iter().any(|(name, value)| *name != "$price" && answer.contains(value))
    }
}
