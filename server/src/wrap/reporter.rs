//! The events that wrap sends.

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
use watchbill_entity::Id;

use super::{hold::Hold, say, usage::Meter};
use crate::{
    accounts::{random_hex, reporting},
    client::{self, Client, ClientError},
    feed::sha256,
};

/// How long an absent server may delay the program's start, and wrap's exit.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// Gives a new process time to load, so that its first reading is of itself.
const SETTLE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Exit {
    pub code: u8,
    pub signal: Option<i32>,
    /// It succeeded, or was told to end.
    pub expected: bool,
}

#[derive(Clone)]
pub struct Reporter {
    pub client: Client,
    pub agent: String,
    /// New for each run of wrap, so that no command for an earlier run can reach this one.
    pub instance: String,
    pub hold: Hold,
    reporting_token: String,
    supervisor: Option<Id>,
    in_trouble: Arc<AtomicBool>,
}

impl Reporter {
    pub fn from_environment(agent: String, supervisor: Option<Id>) -> anyhow::Result<Self> {
        let token = client::token_from_environment()?;
        let server = client::server_from_environment()?;
        Ok(Self {
            client: Client::new(server.as_str(), &token)?,
            instance: format!("{}-{}", gethostname()?.to_string_lossy(), random_hex::<4>()?),
            hold: Hold::of(&server, &agent),
            reporting_token: reporting::secret_of(&token, &agent),
            agent,
            supervisor,
            in_trouble: Arc::default(),
        })
    }

    /// What lets the program report and check as this instance.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        vec![
            (client::TOKEN_VARIABLE, self.reporting_token.clone().into()),
            ("WATCHBILL_AGENT", self.agent.clone().into()),
            ("WATCHBILL_INSTANCE", self.instance.clone().into()),
            ("WATCHBILL_WRAPPED", "1".into()),
        ]
    }

    /// Has the server accept the program's token.
    pub async fn register_token(&self) -> Result<(), ClientError> {
        let request =
            self.client.request(Method::PUT, &["api", "v1", "agents", &self.agent, "reporting-token"]);
        client::send_for_nothing(request.json(&json!({"sha256": sha256(&self.reporting_token)}))).await
    }

    /// Fails if the server refuses us: the user expects supervision, and would get none.
    /// A server that is merely away does not keep the program from starting: that gives `false`.
    pub async fn introduce(&self) -> anyhow::Result<bool> {
        let sent = timeout(PATIENCE, self.send(json!({"kind": "heartbeat"}))).await;
        match sent.unwrap_or_else(|_| Err(ClientError::Unreachable("it did not answer".to_owned()))) {
            Err(refusal @ ClientError::Refused(_)) => Err(refusal.into()),
            other => {
                self.note(&other);
                Ok(other.is_ok())
            }
        }
    }

    /// Sends heartbeats for ever. One that fails is not kept: the next one is newer.
    pub async fn beat(self, mut meter: Meter, mut pid: watch::Receiver<Pid>, interval: Duration) {
        sleep(SETTLE).await;
        loop {
            let leader = *pid.borrow_and_update();
            let next = sleep(interval);
            if let Some(usage) = meter.read(leader) {
                self.note(
                    &self
                        .send(
                            json!({"kind": "heartbeat", "metrics": usage, "data": {"pid": leader.as_raw()}}),
                        )
                        .await,
                );
            }
            tokio::select! {
                () = next => {}
                Ok(()) = pid.changed() => sleep(SETTLE).await,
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
                sleep(PATIENCE / 10).await;
            }
        };
        if timeout(PATIENCE, persist).await.is_err() {
            say("could not report the exit: the server is unreachable");
        }
    }

    /// Says when contact is lost and when it is back, rather than at every attempt.
    fn note(&self, result: &Result<(), ClientError>) {
        match (self.in_trouble.swap(result.is_err(), Ordering::Relaxed), result) {
            (false, Err(error)) => say(format_args!("{error}; the program carries on, and so does wrap")),
            (true, Ok(())) => say("in contact with the server again"),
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
