//! Collects commands from the server, has each performed once, and reports the results.

use std::{collections::HashMap, time::Duration};

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use watchbill_base::backoff::Backoff;
use watchbill_entity::{CommandId, intervention::InterventionType};

use super::{
    print_notice,
    reporter::Reporter,
    steering::{self, SteeringSocket},
};
use crate::ClientError;

/// Shorter than the 30 seconds after which some proxies give up on a request.
const LONG_POLL_WAIT: Duration = Duration::from_secs(25);
const RETRY: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(3) };
/// After ending the program on command, how long wrap keeps trying to report the result to an unreachable server.
pub const FINAL_REPORT_TIMEOUT: Duration = Duration::from_secs(60);

/// What the executor asks of wrap's main loop, which owns the process.
pub enum ProcessRequest {
    Perform(InterventionType, oneshot::Sender<CommandOutcome>),
    /// Brings the process into line with the agent's status, which may have changed while the server was
    /// unreachable.
    SetSuspended(bool),
}

#[derive(Clone)]
pub struct CommandOutcome {
    pub result: Result<String, String>,
    /// The program has ended, so wrap exits once this result is reported.
    pub is_final: bool,
}

#[derive(Deserialize)]
pub struct Delivery {
    items: Vec<Command>,
    pub agent_status: String,
}

impl Delivery {
    /// Whether the agent's program must not run. A TERMINATED agent stays held until the server restarts it, even if
    /// wrap is launched again.
    pub fn is_held(&self) -> bool {
        matches!(self.agent_status.as_str(), "PAUSED" | "QUARANTINED" | "TERMINATED")
    }
}

#[derive(Serialize, Deserialize)]
struct Command {
    id: CommandId,
    /// A string, not an enum, so that a type from a newer server still parses and can be answered with a failure.
    intervention_type: String,
    reason: Value,
    action_details: Value,
}

pub async fn poll(reporter: &Reporter, wait: Duration) -> Result<Delivery, ClientError> {
    // A poll with no wait is the first since startup, a command or an outage. Register the token again then, in case
    // the server was restored from a backup. Ignore a refusal, because an older server lacks this route and its
    // commands must still arrive.
    if wait.is_zero()
        && let Err(away @ ClientError::Unreachable(_)) = reporter.register_token().await
    {
        return Err(away);
    }
    let request = reporter.client.request(Method::GET, &["api", "v1", "agents", &reporter.agent, "commands"]);
    let request =
        request.query(&[("instance", reporter.instance.clone()), ("wait", wait.as_secs().to_string())]);
    crate::send(request.timeout(wait + LONG_POLL_WAIT)).await
}

/// Polls for commands and has them performed, beginning with the delivery in `first`. Returns once the final result
/// is reported, or the main loop stops taking requests.
pub async fn run(
    reporter: Reporter,
    mut first: Option<Delivery>,
    mut steering: Option<SteeringSocket>,
    request_sender: mpsc::Sender<ProcessRequest>,
) -> Option<()> {
    // The server redelivers a command until it has the result, so remember outcomes to perform each command only
    // once.
    let mut performed: HashMap<CommandId, CommandOutcome> = HashMap::new();
    let mut wait = Duration::ZERO;
    let mut retries = 0;
    loop {
        let polled = match first.take() {
            Some(delivery) => Ok(delivery),
            None => poll(&reporter, wait).await,
        };
        let Ok(delivery) = polled else {
            // Say nothing here, since the heartbeat task reports the failure. Retry with no wait, to learn the
            // agent's status as soon as the server is back.
            sleep(RETRY.jittered_delay(retries)).await;
            wait = Duration::ZERO;
            retries += 1;
            continue;
        };
        wait = LONG_POLL_WAIT;
        retries = 0;
        reporter.hold.set_held(delivery.is_held());

        for command in &delivery.items {
            let outcome = match performed.get(&command.id) {
                Some(outcome) => outcome.clone(),
                None if command.intervention_type == InterventionType::AgentSteer.to_string() => {
                    CommandOutcome {
                        result: steering::deliver(steering.as_mut(), &json!(command)).await,
                        is_final: false,
                    }
                }
                None => perform(&request_sender, &command.intervention_type).await?,
            };
            performed.insert(command.id, outcome.clone());
            report(&reporter, command.id, &outcome).await;
            if outcome.is_final {
                return Some(());
            }
        }
        if delivery.items.is_empty() {
            request_sender.send(ProcessRequest::SetSuspended(delivery.is_held())).await.ok()?;
        } else {
            // The status was read before these commands ran, so fetch it again before acting on it.
            wait = Duration::ZERO;
        }
    }
}

async fn perform(request_sender: &mpsc::Sender<ProcessRequest>, kind: &str) -> Option<CommandOutcome> {
    let Ok(known) = kind.parse() else {
        return Some(CommandOutcome {
            result: Err(format!("This version of wrap does not know {kind}.")),
            is_final: false,
        });
    };
    let (reply, outcome) = oneshot::channel();
    request_sender.send(ProcessRequest::Perform(known, reply)).await.ok()?;
    outcome.await.ok()
}

async fn report(reporter: &Reporter, id: CommandId, outcome: &CommandOutcome) {
    let body = json!({"ok": outcome.result.is_ok(), "message": outcome.result.as_ref().unwrap_or_else(|failure| failure)});
    let mut retries = 0;
    loop {
        match reporter.client.post(&["commands", &id.to_string(), "result"], &body).await {
            Ok(_) => return,
            Err(refusal @ ClientError::Refused(_)) => {
                return print_notice(format_args!("could not report a result: {refusal}"));
            }
            Err(ClientError::Unreachable(_)) => sleep(RETRY.jittered_delay(retries)).await,
        }
        retries += 1;
    }
}
