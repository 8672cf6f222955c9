//! The event pipeline: takes in events and checks, evaluates policies on them, and stores the decisions and their
//! effects.
//!
//! Requests that arrive together are committed in one transaction. No request is answered before its events,
//! decisions and effects are on disk.

mod admit;
mod agent_cache;
mod agent_names;
mod alert_repeats;
mod alertmanager;
mod batch;
mod batcher;
pub mod calls;
pub mod conversations;
mod effects;
mod entry;
mod event_loaders;
pub mod event_store;
pub mod gate;
pub mod graphql;
pub mod history;
pub mod inbox;
mod intake;
mod judge;
mod own_alerts;
mod placement;
mod presence;
pub mod proxy;
mod queue;
pub mod rejected;
mod report;
mod rows;
mod snapshots;
mod span_dedup;
mod submission;
mod submit;
mod sweep;
mod target;
mod turns;
mod windows;

use std::{convert::Infallible, sync::Arc};

use governor::Quota;
use serde::Serialize;
use serde_json::Value;
use watchbill_base::{
    app::App,
    auth::{Caller, Credential, Permission, Subtree},
    blocking, db,
    error::{Error, Result},
    feed::Actor,
    rate::Limiter,
};
use watchbill_entity::agent;
use watchbill_fleet::{agents, escalation::EscalationArrived};
use watchbill_policy::{Event, EventKind};
use watchbill_supervision::policies::RuleCache;

pub use self::{
    alertmanager::ExternalAlert,
    batcher::Batcher,
    event_loaders::{AlertEvent, LatestEvents},
    intake::{check_count, check_one},
    span_dedup::{RETURNED, SPAN_PREFIX},
    sweep::{AssessAlignment, Uptime},
    windows::graphql::WindowQuery,
};
use self::{span_dedup::Shortlist, submission::Work};

const USUAL_EVENT_BYTES: usize = 250;

/// What became of a request's events.
#[derive(Debug, Default, Serialize, async_graphql::SimpleObject)]
#[graphql(name = "EventReceipt")]
pub struct Receipt {
    /// How many were stored and judged.
    pub accepted: u32,
    /// How many had an `id` that their agent has used before. They changed nothing.
    pub duplicates: u32,
    /// How many had a message or a result that was left out, since their supervisor's `capture` is `calls`. A message
    /// with nothing else is not stored at all.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_captured: u32,
    /// Those that were not valid. The others were taken all the same.
    pub rejected: Vec<Rejection>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Receipt {
    fn add_counts(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.duplicates += other.duplicates;
        self.not_captured += other.not_captured;
    }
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

#[derive(Clone)]
pub struct Pipeline {
    queue: Arc<queue::Queue>,
    rate: Arc<Limiter<Credential>>,
    rules: RuleCache,
    queue_work: inbox::QueueWork,
    agent_names: Arc<agent_names::AgentNameCache>,
    alert_repeats: Arc<alert_repeats::AlertRepeats>,
    held_calls: Arc<gate::WaitingChecks>,
    traced: span_dedup::TracedAgents,
    window_builds: Arc<windows::Builds>,
    pub risk_models: conversations::RiskModels,
}

impl Pipeline {
    /// Returns the handle that accepts requests, and the batcher that must be started to process them.
    pub fn new(app: App, queue_work: inbox::QueueWork) -> (Self, Batcher) {
        let queue =
            Arc::new(queue::Queue::new(app.config.limits.waiting_requests, app.meters.queue_depth.clone()));
        let rules = RuleCache::default();
        let quota = Quota::per_second(app.config.limits.events_per_second);
        let rate = Arc::new(Limiter::new("events and checks (limits.events_per_second)", quota, &app.clock));
        let pipeline = Self {
            queue,
            queue_work,
            rate,
            rules,
            agent_names: Arc::default(),
            alert_repeats: Arc::default(),
            held_calls: Arc::default(),
            traced: Default::default(),
            risk_models: Default::default(),
            window_builds: Arc::new(windows::Builds::new(app.meters.window_builds.clone())),
        };
        (pipeline.clone(), Batcher::new(app, pipeline))
    }

    /// Wakes the checks that wait for a person, and stores the alerts that were counted in memory.
    pub async fn run_in_background(self, app: App) -> Infallible {
        tokio::select! {
            never = self.held_calls.watch(&app) => never,
            never = self.keep_storing_repeats(&app) => never,
        }
    }

    /// Whether checks are being answered: the batcher is not stuck, and its database has not just failed it.
    pub fn is_answering(&self, app: &App) -> bool {
        self.queue.is_moving(app.clock.monotonic())
    }

    pub fn rules(&self) -> &RuleCache {
        &self.rules
    }

    /// Validates, stores and judges events. The whole request is refused if any event names an agent that the caller
    /// may not act for.
    pub async fn ingest(&self, caller: &Caller, items: Vec<Result<Value, String>>) -> Result<Receipt> {
        caller.require(Permission::ActAsAgent)?;
        let bytes = items.len() * USUAL_EVENT_BYTES;
        let (events, rejected) = blocking::if_large(bytes, || intake::check(caller, items))?;
        let receipt = self.report(caller, events).await?;
        caller.app.meters.count_events("rejected", rejected.len() as u64);
        let causes = Vec::from_iter(rejected.iter().map(|each| each.message.clone()));
        rejected::record(caller, rejected::InputKind::Event, &causes).await;
        Ok(Receipt { rejected, ..receipt })
    }

    /// Like [`Self::ingest`], for an unparsed request body. A body that would take much memory is parsed and stored
    /// in parts.
    pub async fn ingest_body(&self, caller: &Caller, body: &str) -> Result<Receipt> {
        caller.require(Permission::ActAsAgent)?;
        let limits = &caller.app.config.limits;
        let items = blocking::if_large(body.len(), || intake::split_body(body, limits))?;
        let mut total = Receipt::default();
        let mut done = 0;
        while done < items.len() {
            let part = blocking::if_large(body.len(), || intake::parse_chunk(&items[done..], limits));
            let count = part.len();
            if done == 0 && count < items.len() {
                let mut names = blocking::run(|| intake::agents_in(&items));
                names.retain(|name| watchbill_policy::check_name(name, limits.name_chars).is_ok());
                agents::require_may_act_for(
                    caller,
                    &caller.app.db,
                    &Vec::from_iter(names.iter().map(String::as_str)),
                )
                .await?;
            }
            let receipt = self.ingest(caller, part).await.map_err(|error| {
                let stored = done as u64 + error.details.get("stored").and_then(Value::as_u64).unwrap_or(0);
                if stored > 0 { error.with("stored", stored) } else { error }
            })?;
            total.add_counts(&receipt);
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
            return Ok(Receipt::default());
        }
        self.admit_rate(caller, events.len())?;
        let shortlist = Shortlist::search(&caller.app, &self.traced, &events).await?;
        self.submit_all(caller, Work::Report(events, shortlist)).await
    }

    /// Runs the periodic health check on these agents, and evaluates policies on their current state.
    pub async fn sweep(&self, app: &App, agents: &[String], uptime: Uptime) -> Result<()> {
        let ticks = agents.iter().map(|name| Event::new(name.clone(), EventKind::Tick)).collect();
        self.submit_all(&Caller::internal(app, Actor::system(), None), Work::Sweep(ticks, uptime))
            .await
            .map(drop)
    }

    /// Reports an escalation as an event, for the policies of the supervisor that it has reached.
    pub async fn report_escalation(
        self,
        app: App,
        EscalationArrived { agent_id, escalation, alert }: EscalationArrived,
    ) -> Result<()> {
        let agent: agent::Model = db::get(&app.db, agent_id).await?;
        let reached = escalation.supervisor_id.parse().map_err(Error::internal)?;
        // The agent has moved out of that supervisor's subtree, so its old escalations no longer apply.
        if !Subtree(Some(reached)).covers(&app.db, Some(agent.supervisor_id)).await? {
            return Ok(());
        }
        // A fixed id makes the event a duplicate if this job runs twice.
        let id = Some(format!("escalation-{}-{}", escalation.subject_id, escalation.level));
        let event = Event {
            id,
            alert,
            escalation: Some(escalation),
            ..Event::new(agent.name, EventKind::Escalation)
        };
        self.submit(&Caller::internal(&app, Actor::system(), None), Work::Report(vec![event], None))
            .await
            .map(drop)
    }
}
