//! Rules on the tool calls of one reply. Each is checked as soon as it is whole, so that all the held ones are in the
//! inbox together. They are let through in their order.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use watchbill_base::{
    auth::Caller,
    error::{Error, Kind, Result},
};
use watchbill_entity::{AnyId, event::DenialCause, gateway_call};
use watchbill_pipeline::{
    Pipeline,
    gate::{Answer, Check, HeldRecords, MAX_WAIT, held},
    proxy::ID_PREFIX,
};
use watchbill_policy::{Verdict, clip};
use watchbill_proxy_wire::{Call, Ruling};

use super::{Proxy, ProxyRequest};

/// A query that waits for a connection takes kilobytes, which adds up when many streams end at once.
pub(super) const LOOKUPS_AT_ONCE: usize = 16;

#[derive(Clone)]
struct Asker {
    pipeline: Pipeline,
    lookups: Arc<Semaphore>,
    caller: Caller,
    agent: String,
    conversation: Option<String>,
}

/// A ruling, and whether the agent as a whole has been stopped.
type Decision = (Ruling, bool);

pub(super) struct Judge {
    asker: Asker,
    /// Within this, the same call meets the same approval.
    scope: Value,
    /// How many of the calls have been checked.
    checked: usize,
    /// The places of the held calls, with the wait for each. Only the first is polled.
    held: VecDeque<(usize, BoxFuture<'static, Result<Decision>>)>,
}

fn deny(reason: &str) -> Decision {
    (Ruling::Deny(reason.to_owned()), false)
}

impl Judge {
    pub fn new(proxy: &Proxy, request: &ProxyRequest, conversation: Option<String>, scope: Value) -> Self {
        let (pipeline, caller, agent) =
            (proxy.pipeline.clone(), request.caller.clone(), request.agent.clone());
        Self {
            asker: Asker { pipeline, lookups: proxy.lookups.clone(), caller, agent, conversation },
            scope,
            checked: 0,
            held: VecDeque::new(),
        }
    }

    pub fn has_calls_to_check(&self, calls: &[Call]) -> bool {
        calls.get(self.checked).is_some_and(|call| call.is_whole)
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Gives each call that has become whole its ruling, unless it is held.
    pub async fn check(&mut self, calls: &mut [Call]) -> Result<()> {
        while self.has_calls_to_check(calls) {
            let (place, asker) = (self.checked, &self.asker);
            let call = &calls[place];
            let same_before =
                calls[..place].iter().filter(|other| (&other.name, &other.args) == (&call.name, &call.args));
            let what = json!([
                asker.caller.principal_key(),
                asker.agent,
                self.scope,
                call.name,
                call.args,
                same_before.count()
            ]);
            match asker.check_first(call, &asker.caller.app.digest_key.digest(&what).to_string()).await {
                Ok(Ok(record)) => {
                    self.held.push_back((place, asker.clone().wait(call.clone(), record).boxed()))
                }
                Ok(Err((ruling, _))) => calls[place].ruling = Some(ruling),
                Err(error) if matches!(error.kind, Kind::Invalid | Kind::TooLarge) => {
                    calls[place].ruling = Some(Ruling::Deny(format!("It cannot be checked: {error}.")));
                }
                Err(error) => return Err(error),
            }
            self.checked += 1;
        }
        Ok(())
    }

    /// Waits for the first held call's ruling, to be given to [`apply`]. It may be cancelled.
    pub async fn next_decision(&mut self) -> Result<(usize, Decision)> {
        let Some((place, waiting)) = self.held.front_mut() else { return std::future::pending().await };
        let (place, decision) = (*place, waiting.await);
        self.held.pop_front();
        Ok((place, decision?))
    }

    /// Their approvals stay open, for the client to ask again.
    pub fn stop_waiting(&mut self) {
        self.held.clear();
    }
}

/// Gives a held call its ruling. If the agent has been stopped meanwhile, so are the allowed calls that have waited
/// with it: those after it, and with `are_all_kept` those before it too.
pub(super) fn apply(
    calls: &mut [Call],
    (place, (ruling, is_stopped)): (usize, Decision),
    are_all_kept: bool,
) {
    let waited = calls.iter_mut().skip(if are_all_kept { 0 } else { place });
    for call in waited.filter(|call| is_stopped && call.ruling.is_some() && !call.is_denied()) {
        call.ruling = Some(ruling.clone());
    }
    calls[place].ruling = Some(ruling);
}

impl Asker {
    async fn ask(&self, caller: &Caller, id: &str, call: &Call, wait: Duration) -> Result<Answer> {
        let check = Check {
            agent: self.agent.clone(),
            tool: json!({"name": call.name, "args": call.args}),
            id: Some(id.to_owned()),
            conversation: self.conversation.clone(),
            wait: Some(wait.as_secs_f64()),
            provider_id: Some(call.id.clone()),
            ..Check::default()
        };
        Box::pin(self.pipeline.check(caller, check)).await
    }

    fn decision(&self, answer: Answer) -> Decision {
        let is_stopped = matches!(answer.cause, Some(DenialCause::AgentStatus | DenialCause::Halted));
        match answer.verdict {
            Verdict::Allow if answer.edited => (Ruling::Edit(answer.args.unwrap_or(Value::Null)), false),
            Verdict::Allow => (Ruling::Allow, false),
            _ => (Ruling::Deny(self.caller.reader().text(&answer.reason).into_owned()), is_stopped),
        }
    }

    /// The record of the call if it is held, or else its ruling.
    async fn check_first(&self, call: &Call, digest: &str) -> Result<Result<gateway_call::Model, Decision>> {
        // A lenient client might read something into them that no policy has seen.
        if call.args.is_none() {
            return Ok(Err(deny("Its arguments are not valid JSON.")));
        }
        loop {
            let lookup = self.lookups.acquire().await.map_err(Error::internal)?;
            let earlier = Box::pin(HeldRecords(&self.caller).find(digest)).await?;
            drop(lookup);
            if let Some(record) = earlier
                && Box::pin(self.rejoin(&record)).await?
            {
                return Ok(Ok(record));
            }
            // The gateway finds a check by the provider's id at its end.
            let own_id: String = call.id.chars().filter(char::is_ascii_graphic).collect();
            let id = format!("{ID_PREFIX}{}:{}", AnyId::generate(), clip(&own_id, 100));
            let answer = self.ask(&self.caller, &id, call, Duration::ZERO).await?;
            if answer.verdict != Verdict::Pending {
                return Ok(Err(self.decision(answer)));
            }
            if let Some(record) = Box::pin(self.hold(digest, &id)).await? {
                return Ok(Ok(record));
            }
        }
    }

    /// Takes over an earlier request's held call. `false` if that can no longer be approved.
    async fn rejoin(&self, record: &gateway_call::Model) -> Result<bool> {
        let records = HeldRecords(&self.caller);
        records.claim(record).await?;
        if !held::has_lapsed(&self.caller, &self.agent, &record.check_id).await? {
            return Ok(true);
        }
        records.consume(record).await.map(|_| false)
    }

    /// `None` if another request has held the same call meanwhile, in which case this check is withdrawn.
    async fn hold(&self, digest: &str, check_id: &str) -> Result<Option<gateway_call::Model>> {
        let record = HeldRecords(&self.caller).record(digest, check_id).await?;
        if record.is_none() {
            held::withdraw(&self.caller, &self.agent, check_id).await?;
        }
        Ok(record)
    }

    async fn wait(self, call: Call, record: gateway_call::Model) -> Result<Decision> {
        let answer = loop {
            let answer = self.ask(&self.caller.refresh().await?, &record.check_id, &call, MAX_WAIT).await?;
            if answer.verdict != Verdict::Pending {
                break answer;
            }
            if self.caller.app.stopping.is_cancelled() {
                return Err(Error::unavailable(
                    "the server is stopping; ask again to go on waiting for the approval",
                ));
            }
        };
        let is_ours = HeldRecords(&self.caller).consume(&record).await?;
        if !is_ours && (answer.verdict == Verdict::Allow || answer.cause == Some(DenialCause::AlreadyUsed)) {
            return Ok(deny("Its one approval has gone to another request for the same call."));
        }
        Ok(self.decision(answer))
    }
}
