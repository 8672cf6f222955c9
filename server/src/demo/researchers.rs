//! The demo's scripted research department: tasks, a loop, a silent agent and an alert storm.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::fleet;
use crate::client::{self, Client, ClientError};

const BEAT: Duration = Duration::from_secs(3);
/// The troubles come round again after this many beats.
const CYCLE: u32 = 100;
const CALLS_PER_TASK: u32 = 4;
const QUEUED_AHEAD: usize = 5;
const QUESTIONS: [&str; 6] = [
    "Compare carrier prices",
    "Summarise supplier reviews",
    "Check import duties",
    "List packaging rules",
    "Survey return policies",
    "Estimate warehouse demand",
];

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Analyst,
    Looper,
    Crawler,
    Silent,
}

struct Actor {
    name: String,
    part: Part,
    client: Client,
    /// The task that it holds, and how many calls it has made for it.
    task: Option<(Value, u32)>,
    is_looping: bool,
}

pub async fn start(scripts: &mut JoinSet<()>, url: &str, admin: &Client) -> anyhow::Result<()> {
    let supervisors = admin.list("supervisors", &[]).await?;
    let research = supervisors.iter().find(|each| each["name"] == "research").map(|each| each["id"].clone());
    scripts.spawn(keep_queue_filled(admin.clone(), research.unwrap_or_default()));

    let named = [
        ("night-archiver", Part::Silent),
        ("analyst-1", Part::Analyst),
        ("analyst-2", Part::Looper),
        ("analyst-3", Part::Analyst),
    ];
    let crawlers = (1..=6).map(|number| (format!("crawler-{number}"), Part::Crawler));
    for (name, part) in named.into_iter().map(|(name, part)| (name.to_owned(), part)).chain(crawlers) {
        let client = Client::new(url, &fleet::token_for(admin, &name).await?)?;
        scripts.spawn(Actor { name, part, client, task: None, is_looping: false }.act());
    }
    Ok(())
}

async fn keep_queue_filled(admin: Client, supervisor_id: Value) {
    let mut number = 0;
    loop {
        let waiting =
            admin.list("tasks", &[("status", "QUEUED")]).await.map_or(QUEUED_AHEAD, |tasks| tasks.len());
        for _ in waiting..QUEUED_AHEAD {
            number += 1;
            let title = format!("{} for region {number}", QUESTIONS[number % QUESTIONS.len()]);
            let task = json!({"supervisor_id": supervisor_id, "title": title, "required_capability": "research", "priority": 50 + number % 3});
            drop(admin.post(&["tasks"], &task).await);
        }
        sleep(BEAT).await;
    }
}

impl Actor {
    async fn act(mut self) {
        for beat in 0.. {
            if self.part == Part::Silent && beat > 1 {
                return;
            }
            // A refusal is no fault here: somebody may have paused it, or taken its task.
            if self.step(beat).await.is_err() {
                self.task = None;
            }
            sleep(BEAT).await;
        }
    }

    async fn step(&mut self, beat: u32) -> Result<(), ClientError> {
        let status = self.obey().await?;
        if matches!(status.as_str(), Some("PAUSED" | "QUARANTINED" | "TERMINATED")) {
            return Ok(());
        }
        let wobble = (beat * 37 + self.name.bytes().map(u32::from).sum::<u32>() * 11) % 40;
        let in_outage = self.part == Part::Crawler && (7..70).contains(&(beat % CYCLE));
        let latency = if in_outage { 4_000 } else { 180 } + wobble;
        let mut events = vec![
            json!({"kind": "heartbeat", "metrics": {"latency_ms": latency, "cpu_percent": 10 + wobble / 4}}),
        ];
        let alert = |resolved| {
            let summary = "The source index does not answer.";
            json!({"kind": "alert", "alert": {"name": "index_unreachable", "severity": "ERROR", "summary": summary, "resolved": resolved}})
        };
        match self.part {
            Part::Crawler if in_outage => events.extend([alert(false), alert(false)]),
            Part::Crawler => events.extend((beat % CYCLE == 70).then(|| alert(true))),
            _ => events.extend(self.work(beat).await?),
        }
        for event in &mut events {
            (event["agent"], event["instance"]) = (json!(self.name), json!("script"));
        }
        self.client.post(&["events"], &events.into()).await.map(drop)
    }

    /// Takes its commands, and gives its status.
    async fn obey(&mut self) -> Result<Value, ClientError> {
        let poll = self.client.request(Method::GET, &["api", "v1", "agents", &self.name, "commands"]);
        let mut due: Value = client::send(poll.query(&[("instance", "script")])).await?;
        for id in due["items"].as_array().into_iter().flatten().filter_map(|command| command["id"].as_str()) {
            self.is_looping = false;
            self.client.post(&["commands", id, "result"], &json!({"ok": true})).await?;
        }
        Ok(due["agent_status"].take())
    }

    /// One call towards its task, if it has or can get one.
    async fn work(&mut self, beat: u32) -> Result<Option<Value>, ClientError> {
        if self.task.is_none() {
            let mut claim = self.client.post(&["agents", &self.name, "tasks", "claim"], &json!({})).await?;
            self.task = Some((claim["task"].take(), 0)).filter(|(task, _)| !task.is_null());
        }
        self.is_looping |= self.part == Part::Looper && beat % CYCLE == 3;
        let Some((task, calls)) = &mut self.task else { return Ok(None) };
        *calls += u32::from(!self.is_looping);
        let id = task["id"].as_str().unwrap_or_default().to_owned();
        if *calls > CALLS_PER_TASK {
            let done = json!({"lease_id": task["lease_id"], "result": {"sources": CALLS_PER_TASK}});
            self.client.post(&["tasks", &id, "complete"], &done).await?;
            self.task = None;
            return Ok(Some(
                json!({"kind": "task", "conversation": id, "ok": true, "text": "Finished a task."}),
            ));
        }
        let tool = json!({"name": "search", "args": {"query": task["title"], "page": calls}});
        Ok(Some(json!({"kind": "tool_call", "conversation": id, "tool": tool, "ok": true})))
    }
}
