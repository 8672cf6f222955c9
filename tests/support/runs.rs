//! A supervisor that takes runs, with a scripted model and tools.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{Api, Engine, FromEngine, Model, Receiver, TestServer, eventually, text};

/// `desk` delegates to `order` (lookup), `refund` (lookup, refund, send_mail) and `shipping` (no tools).
pub fn desk_file(tools_url: &str) -> Value {
    let tool = |name: &str| json!({"url": format!("{tools_url}/{name}"), "read_only": name == "lookup", "parameters": {"properties": {"order": {"type": "integer"}}}});
    let agent = |name: &str, tools: &[&str]| json!({"name": name, "description": format!("Sees to {name}."), "hosted": {"tools": tools}});
    json!({
        "name": "desk",
        "runs": {},
        "tools": {"lookup": tool("lookup"), "refund": tool("refund"), "send_mail": tool("send_mail")},
        "agents": [agent("order", &["lookup"]), agent("refund", &["lookup", "refund", "send_mail"]), agent("shipping", &[])],
    })
}

pub fn run_policy(name: &str, kind: &str, definition: Value) -> Value {
    json!({"name": name, "policy_type": kind, "definition": definition})
}

/// What policies did in a run, each as `policy PHASE action`.
pub fn enacted(run: &Value) -> Vec<String> {
    let in_words = |each: &Value| {
        let shadow = if each["shadow"] == true { " (shadow)" } else { "" };
        format!("{} {} {}{shadow}", text(&each["policy"]), text(&each["phase"]), text(&each["action"]))
    };
    run["enactments"].as_array().unwrap().iter().map(in_words).collect()
}

/// A run's steps of one kind, each as `name STATUS`.
pub fn steps(run: &Value, kind: &str) -> Vec<String> {
    let of_kind = run["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == kind);
    of_kind.map(|step| format!("{} {}", text(&step["name"]), text(&step["status"]))).collect()
}

#[track_caller]
pub fn assert_ended(run: &Value, reason: &str) {
    assert_eq!(run["reason"], reason, "{run:#}");
}

#[track_caller]
pub fn assert_says(said: &impl ToString, words: &str) {
    assert!(said.to_string().contains(words), "expected `{words}` in {}", said.to_string());
}

impl Api {
    /// Adds or replaces the model `scripted`.
    pub async fn add_model(&self, url: &str, mut settings: Value) {
        (settings["model"], settings["baseUrl"], settings["retries"]) = (json!("m"), json!(url), json!(0));
        let save = r#"mutation($settings: ModelSettingsInput!) { saveModel(name: "scripted", settings: $settings) { id } }"#;
        self.graphql_with(save, json!({"settings": settings})).await;
    }

    /// Applies a file with this one root, and gives its id.
    pub async fn apply_root(&self, root: &Value) -> String {
        self.apply(&json!({"supervisors": [root]}).to_string()).await;
        self.supervisor_id(root["name"].as_str().unwrap()).await
    }

    pub async fn supervisor_id(&self, name: &str) -> String {
        let all = self.get("supervisors").await.is(200);
        text(&all["items"].as_array().unwrap().iter().find(|each| each["name"] == name).unwrap()["id"])
    }

    pub async fn run_now(&self, run: &Value) -> Value {
        self.get(&format!("runs/{}", text(&run["id"]))).await.is(200)
    }

    /// The one approval that is pending, once there is any.
    pub async fn question(&self) -> Value {
        let any = async || Some(self.pending_approvals().await).filter(|pending| *pending != json!([]));
        let pending = eventually("an approval is pending", any).await;
        assert_eq!(pending.as_array().unwrap().len(), 1, "{pending}");
        pending[0].clone()
    }

    pub async fn settle(&self, approval: &Value, verb: &str, remarks: Value) -> super::Reply {
        self.decide(&json!({"approval_id": approval["id"]}), verb, remarks).await
    }
}

pub struct Desk {
    pub app: TestServer,
    pub model: Model,
    pub tools: Receiver,
    pub id: String,
}

impl Desk {
    pub async fn on(app: TestServer) -> Self {
        let (model, tools) = (Model::start().await, Receiver::start().await);
        tools.otherwise(|request| super::Script::body(json!({"did": request.path, "with": request.body})));
        app.add_model(&model.receiver.url, json!({})).await;
        Self { id: app.apply_root(&desk_file(&tools.url)).await, app, model, tools }
    }

    /// Applies its file again, changed.
    pub async fn change(&self, change: impl FnOnce(&mut Value)) {
        let mut file = desk_file(&self.tools.url);
        change(&mut file);
        self.apply_root(&file).await;
    }

    pub async fn set(&self, settings: Value) {
        self.change(|file| file["runs"] = settings).await;
    }

    /// Gives it the child supervisor `billing`, whose agent `cashier` has the tool `refund`.
    pub async fn add_billing(&self, mut settings: Value, billings: Value) -> String {
        settings.as_object_mut().unwrap().entry("delegates").or_insert(json!(["order", "billing"]));
        let billing = json!({"name": "billing", "runs": billings, "agents": [{"name": "cashier", "hosted": {"tools": ["refund"]}}]});
        self.change(|file| (file["runs"], file["supervisors"]) = (settings, json!([billing]))).await;
        self.supervisor_id("billing").await
    }

    pub async fn rule(&self, name: &str, kind: &str, definition: Value) -> String {
        self.enforce(&self.id, run_policy(name, kind, definition)).await
    }

    /// Has a guard hold every call of a tool.
    pub async fn hold(&self, tool: &str) {
        self.enforce(
            &self.id,
            super::guard(
                &format!("hold-{tool}"),
                format!("tool.name == '{tool}'"),
                json!({"type": "require_approval"}),
            ),
        )
        .await;
    }

    pub async fn start(&self, request: &str) -> Value {
        self.post("runs", json!({"supervisor_id": self.id, "request": request})).await.is(201)
    }

    /// The run, once it has gone as far as it can.
    pub async fn advance(&self, run: &Value) -> Value {
        self.app.run_jobs().await;
        self.run_now(run).await
    }

    pub async fn run(&self, request: &str) -> Value {
        self.advance(&self.start(request).await).await
    }

    pub async fn run_with(&self, mut input: Value) -> Value {
        input["supervisor_id"] = json!(self.id);
        self.advance(&self.post("runs", input).await.is(201)).await
    }

    /// Answers the one pending approval, and advances the run.
    pub async fn reply(&self, run: &Value, verb: &str, remarks: Value) -> Value {
        self.settle(&self.question().await, verb, remarks).await.is(200);
        self.advance(run).await
    }

    /// The paths that tools were called at since this was last asked.
    pub fn called(&self) -> Vec<String> {
        self.tools.take().into_iter().map(|request| request.path).collect()
    }

    pub async fn restart(self) -> Self {
        Self { app: self.app.restart().await, ..self }
    }
}

impl FromEngine for Desk {
    async fn from_engine(engine: Engine) -> Self {
        Self::on(TestServer::from_engine(engine).await).await
    }
}

impl Deref for Desk {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.app
    }
}
