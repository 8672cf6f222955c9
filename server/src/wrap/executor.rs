//! Collects commands from the server, has each performed once, and reports the results.

use std::{collections::HashMap, time::Duration};

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use watchbill_entity::{Id, intervention::InterventionType};

use super::{
    reporter::Reporter,
    say,
    steering::{self, Steering},
};
use crate::client::{self, ClientError};

/// Under the half minute after which some proxies give up on a request.
const WAIT: Duration = Duration::from_secs(25);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// How long wrap outlives a program that it ended, to tell a server that is away.
pub const LAST_RESULT_PATIENCE: Duration = Duration::from_secs(60);

pub enum Order {
    Perform(InterventionType, oneshot::Sender<Done>),
    /// The agent's status, which may have changed while we were out of touch.
    BeSuspended(bool),
}

#[derive(Clone)]
pub struct Done {
    pub result: Result<String, String>,
    /// The program is gone, and wrap is about to go too.
    pub last: bool,
}

#[derive(Deserialize)]
pub struct Delivery {
    items: Vec<Command>,
    pub agent_status: String,
}

impl Delivery {
    /// Whether the agent must not run. A TERMINATED one waits to be restarted, however it was launched.
    pub fn is_held(&self) -> bool {
        matches!(self.agent_status.as_str(), "PAUSED" | "QUARANTINED" | "TERMINATED")
    }
}

#[derive(Serialize, Deserialize)]
struct Command {
    id: Id,
    /// Text, since a newer server may send a type that we must answer without knowing it.
    intervention_type: String,
    reason: Value,
    action_details: Value,
}

pub async fn poll(reporter: &Reporter, wait: Duration) -> Result<Delivery, ClientError> {
    // Such a poll is the first since the start, a command, or an outage, in which the server may have been restored.
    // An older server has no such route, and its commands must come all the same.
    if wait.is_zero()
        && let Err(away @ ClientError::Unreachable(_)) = reporter.register_token().await
    {
        return Err(away);
    }
    let request = reporter.client.request(Method::GET, &["api", "v1", "agents", &reporter.agent, "commands"]);
    let request =
        request.query(&[("instance", reporter.instance.clone()), ("wait", wait.as_secs().to_string())]);
    client::send(request.timeout(wait + WAIT)).await
}

/// Runs until it has reported the last result, or nobody takes its orders. It starts with `first`.
pub async fn run(
    reporter: Reporter,
    mut first: Option<Delivery>,
    mut steering: Option<Steering>,
    orders: mpsc::Sender<Order>,
) -> Option<()> {
    // The server offers a command again until it has the result.
    let mut performed: HashMap<Id, Done> = HashMap::new();
    let (mut wait, mut retry) = (Duration::ZERO, FIRST_RETRY);
    loop {
        let polled = match first.take() {
            Some(delivery) => Ok(delivery),
            None => poll(&reporter, wait).await,
        };
        let Ok(delivery) = polled else {
            // Heartbeats tell the user what is wrong. Once back, ask without waiting, to learn the status.
            sleep(retry).await;
            (wait, retry) = (Duration::ZERO, LONGEST_RETRY.min(retry * 2));
            continue;
        };
        (wait, retry) = (WAIT, FIRST_RETRY);
        reporter.hold.note(delivery.is_held());

        for command in &delivery.items {
            let done = match performed.get(&command.id) {
                Some(done) => done.clone(),
                None if command.intervention_type == InterventionType::AgentSteer.to_string() => Done {
                    result: steering::hand_over(steering.as_mut(), &json!(command)).await,
                    last: false,
                },
                None => perform(&orders, &command.intervention_type).await?,
            };
            performed.insert(command.id, done.clone());
            report(&reporter, command.id, &done).await;
            if done.last {
                return Some(());
            }
        }
        if delivery.items.is_empty() {
            orders.send(Order::BeSuspended(delivery.is_held())).await.ok()?;
        } else {
            // The status is as old as the commands, so read it again before acting on it.
            wait = Duration::ZERO;
        }
    }
}

async fn perform(orders: &mpsc::Sender<Order>, kind: &str) -> Option<Done> {
    let Ok(known) = kind.parse() else {
        return Some(Done {
            result: Err(format!("This version of wrap does not know {kind}.")),
            last: false,
        });
    };
    let (reply, done) = oneshot::channel();
    orders.send(Order::Perform(known, reply)).await.ok()?;
    done.await.ok()
}

async fn report(reporter: &Reporter, id: Id, done: &Done) {
    let body =
        json!({"ok": done.result.is_ok(), "message": done.result.as_ref().unwrap_or_else(|failure| failure)});
    let mut retry = FIRST_RETRY;
    loop {
        match reporter.client.post(&["commands", &id.to_string(), "result"], &body).await {
            Ok(_) => return,
            Err(refusal @ ClientError::Refused(_)) => {
                return say(format_args!("could not report a result: {refusal}"));
            }
            Err(ClientError::Unreachable(_)) => sleep(retry).await,
        }
        retry = LONGEST_RETRY.min(retry * 2);
    }
}
