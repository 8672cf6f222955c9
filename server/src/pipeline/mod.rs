//! Events and checks in; decisions and their effects out.
//!
//! Requests that arrive together are committed together. Nobody is answered before their events,
//! the decisions about them and the effects of those are on disk.

mod admit;
mod aim;
mod batch;
mod batcher;
mod copies;
mod effects;
mod entry;
pub mod gate;
pub mod graphql;
pub mod history;
mod intake;
mod judge;
mod known;
mod memory;
mod own_alerts;
mod presence;
mod queue;
mod relay;
mod rows;
mod seat;
mod snapshots;
mod sweep;
mod twins;

use std::sync::Arc;

use governor::Quota;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;
use watchbill_entity::agent;
use watchbill_policy::{Event, EventKind};

pub use self::{
    batcher::Batcher,
    intake::{check_count, check_one},
    relay::Relayed,
    sweep::{Assess, Listening},
    twins::{RETURNED, SPAN_PREFIX},
};
use crate::{
    app::App,
    auth::{Caller, Credential, Permission, Subtree},
    db,
    error::{Error, Result},
    escalation::Arrived,
    feed::Actor,
    fleet::agents,
    policies::RuleCache,
    rate::Limiter,
};

/// What became of a request's events.
#[derive(Debug, Default, Serialize, async_graphql::SimpleObject)]
#[graphql(name = "EventReceipt")]
pub struct Receipt {
    /// How many were stored and judged.
    pub accepted: u32,
    /// How many had an `id` that their agent has used before. They changed nothing.
    pub duplicates: u32,
    /// Those that were not valid. The others were taken all the same.
    pub rejected: Vec<Rejection>,
}

/// An event that was not valid.
#[derive(Debug, Serialize, async_graphql::SimpleObject)]
#[graphql(name = "RejectedEvent")]
pub struct Rejection {
    /// Its place in the request, from 0.
    pub index: usize,
    /// What is wrong with it.
    pub message: String,
}

/// One request.
struct Submission {
    caller: Caller,
    work: Work,
}

enum Work {
    Report(Vec<Event>),
    /// What a monitor says is firing, or has ended.
    Relay(relay::Relay),
    /// A `tool_call` with an id.
    Check(Box<Event>),
    /// A `model_call` that has not been made yet. It is not stored.
    ModelCheck(Box<Event>),
    /// A `tick` for each agent, stored only if there is something to say.
    Sweep(Vec<Event>, Listening),
}

impl Submission {
    fn events(&self) -> &[Event] {
        match &self.work {
            Work::Report(events) | Work::Sweep(events, _) => events,
            Work::Relay(relay) => &relay.events,
            Work::Check(call) | Work::ModelCheck(call) => std::slice::from_ref(call),
        }
    }

    fn size(&self) -> usize {
        match &self.work {
            Work::Relay(relay) => relay.size(),
            _ => self.events().len(),
        }
    }
}

enum Outcome {
    Reported(Receipt),
    Checked(gate::Answer),
    ModelChecked(gate::ModelAnswer),
}

type Reply = oneshot::Sender<Result<Outcome>>;

#[derive(Clone)]
pub struct Pipeline {
    queue: Arc<queue::Queue>,
    rate: Arc<Limiter<Credential>>,
    rules: RuleCache,
    known: Arc<known::Known>,
}

impl Pipeline {
    /// The way in, and the task to run behind it.
    pub fn new(app: App) -> (Self, Batcher) {
        let (queue, rules) =
            (Arc::new(queue::Queue::new(app.config.limits.waiting_requests)), RuleCache::default());
        let quota = Quota::per_second(app.config.limits.events_per_second);
        let rate = Arc::new(Limiter::new("events and checks (limits.events_per_second)", quota, &app.clock));
        (
            Self { queue: queue.clone(), rate, rules: rules.clone(), known: Arc::default() },
            Batcher::new(app, queue, rules),
        )
    }

    pub fn rules(&self) -> &RuleCache {
        &self.rules
    }

    /// Stores and judges events. One for an agent that the caller may not speak for refuses them all.
    pub async fn ingest(&self, caller: &Caller, items: Vec<Result<Value, String>>) -> Result<Receipt> {
        caller.require(Permission::ActAsAgent)?;
        let (events, rejected) = intake::check(caller, items)?;
        let receipt = self.report(caller, events).await?;
        caller.meters.count_events("rejected", rejected.len() as u64);
        Ok(Receipt { rejected, ..receipt })
    }

    /// As [`Self::ingest`], for a body of events. One that would take much memory is parsed and stored a part at a time.
    pub async fn ingest_body(&self, caller: &Caller, body: &str) -> Result<Receipt> {
        caller.require(Permission::ActAsAgent)?;
        let limits = &caller.config.limits;
        let items = intake::split_body(body, limits)?;
        let (mut total, mut done) = (Receipt::default(), 0);
        while done < items.len() {
            let part = intake::parse_some(&items[done..], limits);
            let count = part.len();
            if done == 0 && count < items.len() {
                let mut names = intake::agents_in(&items);
                names.retain(|name| watchbill_policy::check_name(name, limits.name_chars).is_ok());
                agents::require_voice(caller, &caller.db, &Vec::from_iter(names.iter().map(String::as_str)))
                    .await?;
            }
            let receipt = match self.ingest(caller, part).await {
                Err(error) if done > 0 => return Err(error.with("stored", done)),
                receipt => receipt?,
            };
            total.accepted += receipt.accepted;
            total.duplicates += receipt.duplicates;
            let rejected = receipt.rejected.into_iter();
            total.rejected.extend(rejected.map(|each| Rejection { index: done + each.index, ..each }));
            done += count;
        }
        Ok(total)
    }

    /// As [`Self::ingest`], for events that have been through [`check_one`].
    pub async fn report(&self, caller: &Caller, events: Vec<Event>) -> Result<Receipt> {
        caller.require(Permission::ActAsAgent)?;
        events.iter().try_for_each(|event| caller.require_agent_name(&event.agent))?;
        if events.is_empty() {
            Ok(Receipt::default())
        } else {
            self.hand_in(caller, Work::Report(events)).await
        }
    }

    async fn hand_in(&self, caller: &Caller, work: Work) -> Result<Receipt> {
        let Outcome::Reported(receipt) = self.submit(caller, work).await? else {
            return Err(Error::internal("events were answered as a check"));
        };
        caller.meters.count_events("accepted", receipt.accepted.into());
        caller.meters.count_events("duplicate", receipt.duplicates.into());
        Ok(receipt)
    }

    /// Looks these agents over, and has the policies judge them as they stand.
    pub async fn sweep(&self, app: &App, agents: &[String], listening: Listening) -> Result<()> {
        let ticks = agents.iter().map(|name| Event::new(name.clone(), EventKind::Tick)).collect();
        self.submit(&Caller::internal(app, Actor::system(), None), Work::Sweep(ticks, listening))
            .await
            .map(drop)
    }

    /// Shows an escalation to the policies of the supervisor that it has reached.
    pub async fn show_escalation(
        self,
        app: App,
        Arrived { agent_id, escalation, alert }: Arrived,
    ) -> Result<()> {
        let agent: agent::Model = db::get(&app.db, agent_id).await?;
        let reached = escalation.supervisor_id.parse().map_err(Error::internal)?;
        // It has been moved away, and its new people have no business with its old alerts.
        if !Subtree(Some(reached)).covers(&app.db, Some(agent.supervisor_id)).await? {
            return Ok(());
        }
        // The id makes it a duplicate, should its job run twice.
        let id = Some(format!("escalation-{}-{}", escalation.subject_id, escalation.level));
        let event = Event {
            id,
            alert,
            escalation: Some(escalation),
            ..Event::new(agent.name, EventKind::Escalation)
        };
        self.submit(&Caller::internal(&app, Actor::system(), None), Work::Report(vec![event])).await.map(drop)
    }

    async fn submit(&self, caller: &Caller, work: Work) -> Result<Outcome> {
        let (submission, (reply, outcome)) =
            (Submission { caller: caller.clone(), work }, oneshot::channel());
        if caller.credential != Credential::Internal {
            self.rate.admit_many(&caller.credential, submission.size())?;
        }
        self.queue.push(submission, reply)?;
        outcome.await.map_err(|_| queue::stopping())?
    }
}
