//! Sends wrap's heartbeats and sign-off event to the server.

use std::{
    ffi::OsString,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use nix::unistd::{Pid, gethostname};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use watchbill_base::{feed::sha256, secrets::random_hex};
use watchbill_entity::SupervisorId;

use super::{hold::HoldMarker, print_notice, usage::UsageMeter};
use crate::{Client, ClientError};

/// How long an unreachable server may delay the program's start, and wrap's exit.
pub const SERVER_TIMEOUT: Duration = Duration::from_secs(3);
/// Gives a new process time to load its program, so that the first usage reading measures that program.
const STARTUP_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Exit {
    pub code: u8,
    pub signal: Option<i32>,
    /// Whether the program succeeded or was told to end, as opposed to crashing.
    pub expected: bool,
}

#[derive(Clone)]
pub struct Reporter {
    pub client: Client,
    pub agent: String,
    /// New for each run of wrap, so that no command for an earlier run can reach this one.
    pub instance: String,
    pub hold: HoldMarker,
    reporting_token: String,
    supervisor: Option<SupervisorId>,
    last_send_failed: Arc<AtomicBool>,
}

impl Reporter {
    pub fn from_environment(agent: String, supervisor: Option<SupervisorId>) -> anyhow::Result<Self> {
        let token = crate::token_from_environment()?;
        let server = crate::server_from_environment()?;
        Ok(Self {
            client: Client::new(server.as_str(), &token)?,
            instance: format!("{}-{}", gethostname()?.to_string_lossy(), random_hex::<4>()?),
            hold: HoldMarker::of(&server, &agent),
            reporting_token: reporting_token(&token, &agent),
            agent,
            supervisor,
            last_send_failed: Arc::default(),
        })
    }

    /// The environment variables that let the program send events and checks as this instance.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        vec![
            (crate::TOKEN_VARIABLE, self.reporting_token.clone().into()),
            ("WATCHBILL_AGENT", self.agent.clone().into()),
            ("WATCHBILL_INSTANCE", self.instance.clone().into()),
            ("WATCHBILL_WRAPPED", "1".into()),
        ]
    }

    /// Registers the hash of the program's reporting token, so that the server accepts that token.
    pub async fn register_token(&self) -> Result<(), ClientError> {
        let request =
            self.client.request(Method::PUT, &["api", "v1", "agents", &self.agent, "reporting-token"]);
        crate::send_ignoring_body(request.json(&json!({"sha256": sha256(&self.reporting_token)}))).await
    }

    /// Returns whether the server was reached; an unreachable server does not stop the program from starting. Fails
    /// if the server refuses the heartbeat, because the user expects supervision and would get none.
    pub async fn send_first_heartbeat(&self) -> anyhow::Result<bool> {
        let sent = timeout(SERVER_TIMEOUT, self.send(json!({"kind": "heartbeat"}))).await;
        match sent.unwrap_or_else(|_| Err(ClientError::Unreachable("it did not answer".to_owned()))) {
            Err(refusal @ ClientError::Refused(_)) => Err(refusal.into()),
            other => {
                self.log_connectivity_change(&other);
                Ok(other.is_ok())
            }
        }
    }

    /// Sends heartbeats for ever. A failed one is not retried, since the next one supersedes it.
    pub async fn send_heartbeats(
        self,
        mut meter: UsageMeter,
        mut pid: watch::Receiver<Pid>,
        interval: Duration,
    ) {
        sleep(STARTUP_DELAY).await;
        loop {
            let leader = *pid.borrow_and_update();
            let next = sleep(interval);
            if let Some(usage) = meter.read(leader) {
                self.log_connectivity_change(
                    &self
                        .send(
                            json!({"kind": "heartbeat", "metrics": usage, "data": {"pid": leader.as_raw()}}),
                        )
                        .await,
                );
            }
            tokio::select! {
                () = next => {}
                Ok(()) = pid.changed() => sleep(STARTUP_DELAY).await,
            }
        }
    }

    pub async fn sign_off(&self, exit: Exit) {
        let text = match exit.signal {
            Some(signal) => format!("Ended by signal {signal}."),
            None => format!("Exited with code {}.", exit.code),
        };
        let event = json!({
            "id": format!("{}-exit", self.instance),
            "kind": "sign_off",
            "ok": exit.expected,
            "text": text,
            "data": {"exit_code": exit.code, "signal": exit.signal},
        });
        let persist = async {
            while let Err(ClientError::Unreachable(_)) = self.send(event.clone()).await {
                sleep(SERVER_TIMEOUT / 10).await;
            }
        };
        if timeout(SERVER_TIMEOUT, persist).await.is_err() {
            print_notice("could not report the exit: the server is unreachable");
        }
    }

    /// Tells the user when contact with the server is lost or regained, rather than at every attempt.
    fn log_connectivity_change(&self, result: &Result<(), ClientError>) {
        match (self.last_send_failed.swap(result.is_err(), Ordering::Relaxed), result) {
            (false, Err(error)) => {
                print_notice(format_args!("{error}; the program carries on, and so does wrap"))
            }
            (true, Ok(())) => print_notice("in contact with the server again"),
            _ => {}
        }
    }

    async fn send(&self, mut event: Value) -> Result<(), ClientError> {
        event["agent"] = json!(self.agent);
        event["instance"] = json!(self.instance);
        event["supervisor"] = json!(self.supervisor);
        let receipt = self.client.post(&["events"], &event).await?;
        match receipt["rejected"][0]["message"].as_str() {
            Some(message) => Err(ClientError::Refused(message.to_owned())),
            None => Ok(()),
        }
    }
}

/// Derives the program's token from wrap's own. The result is the same at every start, so it also works for a program
/// that was started while the server was unreachable.
fn reporting_token(token: &str, agent: &str) -> String {
    format!("wbr_{}", sha256(&json!(["reporting", token, agent]).to_string()))
}
