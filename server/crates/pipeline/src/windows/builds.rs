//! Builds agents' windows away from the batcher, a slice at a time. Each slice is stored, so a restart keeps the
//! progress.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use sea_orm::{IntoActiveModel, sea_query::OnConflict};
use tokio::sync::{Notify, watch};
use watchbill_base::{
    app::App,
    bulk,
    db::{self, Lock},
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    AgentId, SupervisorId, Timestamp, agent,
    window_slice::{self, Column},
};
use watchbill_policy::{History, HistorySpec};

use super::{AgentWindows, discard};
use crate::{event_store::HistoryLoader, queue};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

/// Most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Enforce,
    Shadow,
    /// Only to store the slices that follow this number.
    Checkpoint {
        after: i64,
    },
}

#[derive(Clone)]
pub(super) struct Goal {
    pub purpose: Purpose,
    pub spec: Arc<HistorySpec>,
    /// The windows must be complete for times after this.
    pub floor: Timestamp,
    /// The number of the last event to read.
    pub until: i64,
}

struct Build {
    goal: Goal,
    supervisor_id: SupervisorId,
    /// `None` before the first step, and during each.
    loader: Option<HistoryLoader>,
    /// The numbers that it began after and has reached.
    reached: Option<(i64, i64)>,
    /// Tells this build from one that has replaced it.
    serial: u64,
    /// Its receivers are the requests that wait. Dropping it wakes them.
    waiters: watch::Sender<()>,
}

impl Build {
    /// From 0 to 1.
    fn progress(&self) -> f64 {
        self.reached.map_or(0.0, |(from, to)| (to - from) as f64 / (self.goal.until - from).max(1) as f64)
    }
}

#[derive(Default)]
struct State {
    by_agent: HashMap<AgentId, Build>,
    finished: Vec<(AgentId, AgentWindows)>,
    serial: u64,
}

pub(crate) struct Builds {
    state: Mutex<State>,
    requests: Notify,
    gauge: Gauge,
}

impl Builds {
    pub fn new(gauge: Gauge) -> Self {
        Self { state: Mutex::default(), requests: Notify::new(), gauge }
    }

    /// Starts a build, unless the agent has one that does the same or is more urgent.
    pub(super) fn request(&self, agent_id: AgentId, supervisor_id: SupervisorId, goal: Goal) {
        let mut state = self.state.lock();
        if let Some(Build { goal: under_way, .. }) = state.by_agent.get_mut(&agent_id) {
            let is_checkpoint = |goal: &Goal| matches!(goal.purpose, Purpose::Checkpoint { .. });
            let is_same = under_way.spec.digest() == goal.spec.digest()
                && under_way.floor <= goal.floor + super::ALLOWED_LATENESS / 2
                && !is_checkpoint(under_way);
            if is_same || under_way.purpose < goal.purpose {
                under_way.purpose = under_way.purpose.min(goal.purpose);
                under_way.until = under_way.until.max(goal.until);
                return;
            }
        }
        self.insert(&mut state, agent_id, supervisor_id, goal, None);
    }

    /// Brings windows that lack too many events up to date, unless the agent has a build that is as urgent.
    pub(super) fn resume(&self, agent: &agent::Model, windows: AgentWindows, purpose: Purpose) {
        let mut state = self.state.lock();
        let is_building = state.by_agent.get(&agent.id).is_some_and(|build| build.goal.purpose <= purpose);
        let Some(spec) = windows.spec.clone().filter(|_| !is_building) else { return discard(Some(windows)) };
        let floor = windows.needed_at - spec.lookback() - super::ALLOWED_LATENESS;
        let goal = Goal { purpose, spec, floor, until: agent.last_event_number };
        let loader = HistoryLoader::resume(agent.id, windows.history, windows.number);
        self.insert(&mut state, agent.id, agent.supervisor_id, goal, Some(loader));
    }

    fn insert(
        &self,
        state: &mut State,
        agent_id: AgentId,
        supervisor_id: SupervisorId,
        goal: Goal,
        loader: Option<HistoryLoader>,
    ) {
        state.serial += 1;
        let reached = loader.as_ref().map(|loader| (loader.number, loader.number));
        let build = Build {
            goal,
            supervisor_id,
            loader,
            reached,
            serial: state.serial,
            waiters: watch::Sender::new(()),
        };
        state.by_agent.insert(agent_id, build);
        self.gauge.set(state.by_agent.len() as i64);
        self.requests.notify_one();
    }

    pub(super) fn take_finished(&self) -> Vec<(AgentId, AgentWindows)> {
        std::mem::take(&mut self.state.lock().finished)
    }

    /// For each agent whose policies lack their windows: its supervisor, and the progress from 0 to 1.
    pub(super) fn under_way(&self) -> Vec<(SupervisorId, f64)> {
        let state = self.state.lock();
        let needed = state.by_agent.values().filter(|build| build.goal.purpose <= Purpose::Shadow);
        needed.map(|build| (build.supervisor_id, build.progress())).collect()
    }

    /// Puts the agent's build first, and waits until it has ended.
    pub async fn wait_for(&self, app: &App, agent_id: AgentId, deadline: Timestamp) -> Result<()> {
        let waiter = self.state.lock().by_agent.get(&agent_id).map(|build| build.waiters.subscribe());
        if let Some(mut waiter) = waiter {
            tokio::select! {
                _ = waiter.changed() => {}
                () = app.clock.sleep_until(deadline) => {}
                () = app.stopping.cancelled() => return Err(queue::stopping()),
            }
        }
        if app.clock.now() < deadline {
            return Ok(());
        }
        let progress = self.state.lock().by_agent.get(&agent_id).map_or(1.0, Build::progress);
        let percent = (progress * 100.0).floor();
        Err(Error::unavailable(&format!(
            "a policy needs this agent's windows, which are being built ({percent}% done); try again"
        )))
    }

    pub async fn run(self: Arc<Self>, app: App) {
        loop {
            let Some((agent_id, serial, goal, loader)) = self.next() else {
                self.requests.notified().await;
                continue;
            };
            let stepped = step(&app, agent_id, &goal, loader).await;
            // A failure is logged where it arises, and the next batch that needs the windows asks again.
            if stepped.is_err() {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            self.put_back(agent_id, serial, stepped.ok(), app.clock.now());
        }
    }

    /// Takes the build that a request waits for, or else the most urgent. Among equals it is the nearest to its end.
    fn next(&self) -> Option<(AgentId, u64, Goal, Option<HistoryLoader>)> {
        let mut state = self.state.lock();
        let (agent_id, build) = state.by_agent.iter_mut().min_by_key(|(_, build)| {
            let left = build.reached.map_or(0, |(_, to)| build.goal.until - to);
            (build.waiters.is_closed(), build.goal.purpose, left)
        })?;
        Some((*agent_id, build.serial, build.goal.clone(), build.loader.take()))
    }

    fn put_back(&self, agent_id: AgentId, serial: u64, loader: Option<HistoryLoader>, now: Timestamp) {
        let mut state = self.state.lock();
        let Some(build) = state.by_agent.get_mut(&agent_id).filter(|build| build.serial == serial) else {
            return;
        };
        match loader {
            Some(loader) if loader.number < build.goal.until => {
                build.reached = Some((build.reached.map_or(loader.number, |(from, _)| from), loader.number));
                build.loader = Some(loader);
                return;
            }
            Some(HistoryLoader { history, number, .. }) if build.goal.purpose <= Purpose::Shadow => {
                let windows = AgentWindows::new(history, Some(build.goal.spec.clone()), number, now);
                state.finished.push((agent_id, windows));
            }
            _ => {}
        }
        state.by_agent.remove(&agent_id);
        self.gauge.set(state.by_agent.len() as i64);
    }
}

async fn step(
    app: &App,
    agent_id: AgentId,
    goal: &Goal,
    loader: Option<HistoryLoader>,
) -> Result<HistoryLoader> {
    let Some(mut loader) = loader else {
        return match goal.purpose {
            Purpose::Checkpoint { after } if goal.spec.warm_up().is_zero() => {
                Ok(HistoryLoader::resume(agent_id, History::new(goal.spec.clone()), after))
            }
            _ => {
                HistoryLoader::start(app.db.reserved(), agent_id, goal.spec.clone(), goal.floor, goal.until)
                    .await
            }
        };
    };
    let revision = db::revision(app.db.reserved()).await?;
    if let Some(slice) = loader.step(app.db.reserved(), goal.until).await? {
        // The windows do not depend on it, so a full disk must not end the build.
        drop(store(app, slice, revision).await);
    }
    Ok(loader)
}

async fn store(app: &App, slice: window_slice::Model, read_at_revision: i64) -> Result<()> {
    let tx = app.begin(Actor::system(), Lock::Grouped).await?;
    // An erasure starts a new revision, and may have removed what the slice was made from.
    if tx.revision().await? == read_at_revision {
        let known =
            OnConflict::columns([Column::AgentId, Column::Spec, Column::LastNumber]).do_nothing().to_owned();
        bulk::insert_all_or(&tx, vec![slice.into_active_model()], known).await?;
    }
    tx.commit().await
}
