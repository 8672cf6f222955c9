//! Clients that keep at it whatever becomes of the servers, and note what they are told.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::support::*;

const GIVES_UP_AFTER: Duration = Duration::from_secs(2);
pub const PROVIDER_PATH: &str = "/provider/chat/completions";
const UPLOAD_EVENTS: usize = 20;
const BREATH: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Told {
    pub acknowledged: BTreeSet<String>,
    pub uploaded: BTreeSet<String>,
    /// The spender's checks that were allowed.
    pub allowed: BTreeSet<String>,
    /// By approval, each status that a request was told it had set.
    pub decisions: BTreeMap<String, Vec<String>>,
    pub runs: BTreeSet<String>,
    pub restarts: BTreeSet<String>,
}

pub struct Traffic {
    pub budget: usize,
    pub far_end: Receiver,
    pub wrap: Wrap,
    told: Arc<Mutex<Told>>,
    stop: CancellationToken,
    clients: JoinSet<()>,
}

struct Client {
    nodes: Vec<Api>,
    dice: Mutex<fastrand::Rng>,
    told: Arc<Mutex<Told>>,
    desk: String,
}

#[derive(Clone, Copy)]
enum Work {
    Report,
    Spend,
    RefundTwice,
    Upload,
    Decide,
    Run,
    Restart,
    CallModel,
}

/// The model and the tool of a run that pays once, with the run's request in its arguments.
pub async fn far_end() -> Receiver {
    let receiver = Receiver::start().await;
    receiver.otherwise(|Received { path, body, .. }| {
        if path == PROVIDER_PATH {
            return chat_reply(
                json!({"tool_calls": [{"id": "1", "function": {"name": "buy", "arguments": "{}"}}]}),
            );
        }
        if path != "/chat/completions" {
            return Script::body(json!("ok"));
        }
        let asked = text(&body["messages"][1]["content"]);
        let id = asked.split_whitespace().last().unwrap();
        match (&*speaker(body), results_in(body).len()) {
            ("desk", 0) => delegates("refund", id),
            ("refund", 0) => calls([("refund", json!({"for": id}))]),
            _ => says("Done"),
        }
    });
    receiver
}

/// The servers' config file.
pub fn config(far_end: &Receiver) -> String {
    format!("[providers.far]\nprotocol = \"openai\"\nbase_url = \"{}/provider\"", far_end.url)
}

impl Traffic {
    /// The agent `spender` may make `budget` calls.
    pub async fn start(nodes: Vec<Api>, far_end: Receiver, budget: usize, dice: &mut fastrand::Rng) -> Self {
        let admin = &nodes[0];
        admin.add_model(&far_end.url, json!({})).await;
        let (desk, root) =
            (admin.apply_root(&desk_file(&far_end.url)).await, admin.root_over("worker").await);
        admin.enforce(&root, held_refunds(json!({}))).await;
        // By the month, so that it hardly ever starts afresh halfway.
        let spender = admin.agent("spender", &root).await;
        let calls = json!({"target_type": "AGENT", "target_id": spender, "measure": "CALLS", "period": "MONTH", "limit": budget});
        admin.create("budgets", calls).await;
        admin.budget(("AGENT", &admin.agent("asker", &root).await), "TOKENS", "MONTH", 1e9).await;
        let apart = admin.root_with("refunder", json!({})).await;
        admin.enforce(&apart, one_refund_per_conversation()).await;
        let counted = json!({"type": "window", "aggregate": "count", "where": "tool.name == 'copy'", "within": "24h", "operator": "==", "value": "${tool.args.expects}"});
        let is_probe =
            json!({"type": "field_comparison", "field": "tool.name", "operator": "==", "value": "probe"});
        let probe = json!({"type": "composite", "operator": "AND", "conditions": [is_probe, counted]});
        admin
            .enforce(
                &admin.root_with("uploader", json!({})).await,
                guard("count", probe, json!({"type": "deny"})),
            )
            .await;
        let wrap = Wrap::connected(admin, "wrapped", Wrap::IDLE).await;

        let (told, stop, mut clients) =
            (Arc::<Mutex<Told>>::default(), CancellationToken::new(), JoinSet::new());
        let crew = [
            Work::Report,
            Work::Report,
            Work::Report,
            Work::Spend,
            Work::Spend,
            Work::RefundTwice,
            Work::Upload,
            Work::Decide,
            Work::Run,
            Work::Restart,
            Work::CallModel,
        ];
        for (place, work) in crew.into_iter().enumerate() {
            let client = Client {
                nodes: nodes.clone(),
                dice: dice.fork().into(),
                told: told.clone(),
                desk: desk.clone(),
            };
            let stop = stop.clone();
            clients.spawn(async move {
                for round in (0..).take_while(|_| !stop.is_cancelled()) {
                    client.work(work, format!("{place}-{round}")).await;
                    tokio::time::sleep(BREATH).await;
                }
            });
        }
        Self { budget, far_end, wrap, told, stop, clients }
    }

    pub fn told(&self) -> MutexGuard<'_, Told> {
        self.told.lock().unwrap()
    }

    pub async fn goes_on_for(&self, events: usize) {
        let before = self.told().acknowledged.len();
        for count in before..before + events {
            let has_grown = async || (self.told().acknowledged.len() > count).then_some(());
            eventually("another event is acknowledged", has_grown).await;
        }
    }

    pub async fn end(&mut self) {
        self.stop.cancel();
        std::mem::take(&mut self.clients).join_all().await;
    }
}

impl Client {
    fn told(&self) -> MutexGuard<'_, Told> {
        self.told.lock().unwrap()
    }

    /// Asks any node once. `None` is no answer, a lost race, or a request to come back.
    async fn ask(&self, method: Method, path: &str, body: &Value) -> Option<Value> {
        let node = &self.nodes[self.dice.lock().unwrap().usize(..self.nodes.len())];
        let response = node
            .request(method, path)
            .header("x-watchbill-agent", "asker")
            .json(body)
            .timeout(GIVES_UP_AFTER)
            .send()
            .await
            .ok()?;
        let (status, answer) = (response.status().as_u16(), response.json::<Value>().await.ok()?);
        assert!([200, 201, 409, 503].contains(&status), "{path} gave {status}: {answer}");
        (status < 300).then_some(answer)
    }

    /// It sometimes asks again though it has had an answer, as a client behind a proxy would.
    async fn insist(&self, path: &str, body: Value) -> Option<Value> {
        let mut answer = None;
        for _ in 0..4 {
            answer = answer.or(self.ask(Method::POST, path, &body).await);
            if answer.is_some() && self.dice.lock().unwrap().u8(..4) > 0 {
                break;
            }
        }
        answer
    }

    /// Gives up on a piece of work that stays unanswered, which may or may not have been stored.
    async fn work(&self, work: Work, id: String) -> Option<()> {
        match work {
            Work::Report => {
                let receipt =
                    self.insist("events", json!({"agent": "reporter", "kind": "task", "id": id})).await?;
                assert_eq!(receipt["rejected"], json!([]));
                self.told().acknowledged.insert(id);
            }
            // Enough calls for kills to land in the writing of keys, the building of windows and the storing of slices.
            Work::Upload => {
                let ids = Vec::from_iter((0..UPLOAD_EVENTS).map(|place| format!("{id}/{place}")));
                let copy = |id| json!({"agent": "uploader", "kind": "tool_call", "id": id, "tool": {"name": "copy"}});
                self.insist("events", ids.iter().map(copy).collect()).await?;
                self.told().uploaded.extend(ids);
            }
            Work::Spend => {
                let answer = self
                    .insist("check", json!({"agent": "spender", "id": id, "tool": {"name": "buy"}}))
                    .await?;
                self.told().allowed.extend((answer["verdict"] == "allow").then_some(id));
            }
            Work::RefundTwice => {
                let refund = |attempt: u8| {
                    let check = json!({"agent": "refunder", "id": format!("{id}/{attempt}"), "conversation": id, "tool": {"name": "refund"}});
                    self.insist("check", check)
                };
                tokio::join!(refund(1), refund(2));
            }
            Work::Decide => {
                let answer = self.insist("check", call(&id, "refund", json!({"amount": 500}))).await?;
                let approval = match answer["approval_id"].as_str() {
                    Some(approval) => approval.to_owned(),
                    // Calls whose answers were lost pile up, until the agent may have no more held.
                    None => {
                        assert_eq!(answer["cause"], "TOO_MANY_HELD", "{answer}");
                        println!("the held calls have reached their limit");
                        let pending = self.ask(Method::GET, "approvals?status=PENDING", &Value::Null).await?;
                        text(&pending["items"].as_array()?.iter().find(|each| each["kind"] == "CALL")?["id"])
                    }
                };
                let decide = async |verb| {
                    self.ask(Method::PUT, &format!("approvals/{approval}/{verb}"), &json!({})).await
                };
                let (yes, no) = tokio::join!(decide("approve"), decide("reject"));
                let set = [yes, no].into_iter().flatten().map(|decided| text(&decided["status"]));
                self.told().decisions.entry(approval).or_default().extend(set);
            }
            Work::Run => {
                let run = self
                    .insist("runs", json!({"supervisor_id": self.desk, "request": id, "idempotency_key": id}))
                    .await?;
                self.told().runs.insert(text(&run["id"]));
                self.wait_a_while_for(&format!("runs/{}", text(&run["id"])), "finished_at").await;
            }
            Work::CallModel => drop(self.insist("/proxy/far/v1/chat/completions", asking(&id)).await),
            Work::Restart => {
                let restart =
                    json!({"intervention_type": "AGENT_RESTART", "target_id": "wrapped", "reason": id});
                let path = format!(
                    "interventions/{}",
                    text(&self.ask(Method::POST, "interventions", &restart).await?["id"])
                );
                self.told().restarts.insert(path.clone());
                self.ask(Method::PUT, &format!("{path}/approve"), &json!({})).await;
                self.wait_a_while_for(&path, "completed_at").await;
            }
        }
        Some(())
    }

    async fn wait_a_while_for(&self, path: &str, end: &str) {
        for _ in 0..10 {
            tokio::time::sleep(BREATH * 5).await;
            if self.ask(Method::GET, path, &Value::Null).await.is_some_and(|record| !record[end].is_null()) {
                return;
            }
        }
    }
}
