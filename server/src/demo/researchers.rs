//! The demo's scripted research department: tasks, a loop, a silent agent and an alert storm.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};
use watchbill_client::{Client, ClientError};

use super::fleet;

const TICK: Duration = Duration::from_secs(3);
/// The scripted faults (the loop and the crawlers' outage) repeat after this many ticks.
const TICKS_PER_CYCLE: u32 = 100;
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
enum Script {
    Analyst,
    Looper,
    Crawler,
    Silent,
}

struct ScriptedAgent {
    name: String,
    script: Script,
    client: Client,
    /// The agent's claimed task, and how many calls the agent has made for it.
    task: Option<(Value, u32)>,
    is_looping: bool,
}

pub async fn start(scripts: &mut JoinSet<()>, url: &str, admin: &Client) -> anyhow::Result<()> {
    let supervisors = admin.list(&["supervisors"], &[]).await?;
    let research = supervisors.iter().find(|each| each["name"] == "research").map(|each| each["id"].clone());
    scripts.spawn(keep_queue_filled(admin.clone(), research.unwrap_or_default()));

    let named = [
        ("night-archiver", Script::Silent),
        ("analyst-1", Script::Analyst),
        ("analyst-2", Script::Looper),
        ("analyst-3", Script::Analyst),
    ];
    let crawlers = (1..=6).map(|number| (format!("crawler-{number}"), Script::Crawler));
    for (name, script) in named.into_iter().map(|(name, script)| (name.to_owned(), script)).chain(crawlers) {
        let client = Client::new(url, &fleet::token_for(admin, &name).await?)?;
        scripts.spawn(ScriptedAgent { name, script, client, task: None, is_looping: false }.run());
    }
    Ok(())
}

async fn keep_queue_filled(admin: Client, supervisor_id: Value) {
    let mut number = 0;
    loop {
        let waiting =
            admin.list(&["tasks"], &[("status", "QUEUED")]).await.map_or(QUEUED_AHEAD, |tasks| tasks.len());
        for _ in waiting..QUEUED_AHEAD {
            number += 1;
            let title = format!("{} for region {number}", QUESTIONS[number % QUESTIONS.len()]);
            let task = json!({"supervisor_id": supervisor_id, "title": title, "required_capability": "research", "priority": 50 + number % 3});
            drop(admin.post(&["tasks"], &task).await);
        }
        sleep(TICK).await;
    }
}

impl ScriptedAgent {
    async fn run(mut self) {
        for tick in 0.. {
            if self.script == Script::Silent && tick > 1 {
                return;
            }
            // Errors are expected: the user may have paused the agent, or taken its task away.
            if self.step(tick).await.is_err() {
                self.task = None;
            }
            sleep(TICK).await;
        }
    }

    async fn step(&mut self, tick: u32) -> Result<(), ClientError> {
        let status = self.handle_commands().await?;
        if matches!(status.as_str(), Some("PAUSED" | "QUARANTINED" | "TERMINATED")) {
            return Ok(());
        }
        let wobble = (tick * 37 + self.name.bytes().map(u32::from).sum::<u32>() * 11) % 40;
        let in_outage = self.script == Script::Crawler && (7..70).contains(&(tick % TICKS_PER_CYCLE));
        let latency = if in_outage { 4_000 } else { 180 } + wobble;
        let mut events = vec![
            json!({"kind": "heartbeat", "metrics": {"latency_ms": latency, "cpu_percent": 10 + wobble / 4}}),
        ];
        let alert = |resolved| {
            let summary = "The source index does not answer.";
            json!({"kind": "alert", "alert": {"name": "index_unreachable", "severity": "ERROR", "summary": summary, "resolved": resolved}})
        };
        match self.script {
            Script::Crawler if in_outage => events.extend([alert(false), alert(false)]),
            Script::Crawler => events.extend((tick % TICKS_PER_CYCLE == 70).then(|| alert(true))),
            _ => events.extend(self.work(tick).await?),
        }
        for event in &mut events {
            event["agent"] = json!(self.name);
            event["instance"] = json!("script");
        }
        self.client.post(&["events"], &events.into()).await.map(drop)
    }

    /// Acknowledges the agent's pending commands, any of which ends its loop, and returns the agent's status.
    async fn handle_commands(&mut self) -> Result<Value, ClientError> {
        let poll = self.client.request(Method::GET, &["api", "v1", "agents", &self.name, "commands"]);
        let mut due: Value = watchbill_client::send(poll.query(&[("instance", "script")])).await?;
        for id in due["items"].as_array().into_iter().flatten().filter_map(|command| command["id"].as_str()) {
            self.is_looping = false;
            self.client.post(&["commands", id, "result"], &json!({"ok": true})).await?;
        }
        Ok(due["agent_status"].take())
    }

    /// Advances the agent's task by one call, claiming a task first if need be. Returns the event to report, if any.
    async fn work(&mut self, tick: u32) -> Result<Option<Value>, ClientError> {
        if self.task.is_none() {
            let mut claim = self.client.post(&["agents", &self.name, "tasks", "claim"], &json!({})).await?;
            self.task = Some((claim["task"].take(), 0)).filter(|(task, _)| !task.is_null());
        }
        self.is_looping |= self.script == Script::Looper && tick % TICKS_PER_CYCLE == 3;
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
