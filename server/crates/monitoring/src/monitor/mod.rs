//! Schedules each supervisor's periodic evaluation, and detects supervisors that have stalled.
//!
//! Every node runs this. Each evaluation is done by the node that claims it first.

mod alignment;
mod evaluation;
pub mod graphql;
pub mod openmetrics;
mod stalls;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use alignment::assess;
use parking_lot::{Mutex, MutexGuard};
use tokio::task::{AbortHandle, JoinHandle};
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
};
use watchbill_entity::{
    AgentId, SupervisorId,
    supervisor::{self, SupervisorStatus},
};
use watchbill_fleet::{
    agents,
    supervisors::{self, Settings},
};
use watchbill_pipeline::{Pipeline, Uptime};

/// How often to look for due evaluations: half of the shortest evaluation interval.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Monitor {
    app: App,
    pipeline: Pipeline,
    state: Arc<Mutex<State>>,
}

struct State {
    uptime: Uptime,
    running: HashMap<SupervisorId, AbortHandle>,
}

/// Every supervisor, as of one moment.
struct SupervisorTree(HashMap<SupervisorId, supervisor::Model>);

impl SupervisorTree {
    async fn load(app: &App) -> Result<Self> {
        Ok(Self(
            supervisors::existing().all(&app.db).await?.into_iter().map(|each| (each.id, each)).collect(),
        ))
    }

    fn settings(&self, supervisor: &supervisor::Model) -> Settings {
        Settings::inherit(supervisor, |id| self.0.get(&id))
    }

    /// The supervisor that watches this one's agents: the nearest working one at or above it, or else its root.
    fn watcher_of(&self, supervisor: &supervisor::Model) -> Option<SupervisorId> {
        let working = supervisor.lineage().rfind(|above| self.0.get(above).is_some_and(is_working));
        working.or(supervisor.lineage().next())
    }

    /// The failed and stopped supervisors whose agents this one watches.
    fn covered_by(&self, id: SupervisorId) -> Vec<SupervisorId> {
        let others = self.0.values().filter(|each| each.id != id);
        others.filter(|each| self.watcher_of(each) == Some(id)).map(|each| each.id).collect()
    }
}

/// A paused supervisor still watches its agents; only its policies are suspended.
fn is_working(supervisor: &supervisor::Model) -> bool {
    matches!(supervisor.status, SupervisorStatus::Active | SupervisorStatus::Paused)
}

/// A terminated root keeps evaluating, since no supervisor above can cover for it. A failed root does not, as it is
/// about to be restarted.
fn runs_evaluations(supervisor: &supervisor::Model) -> bool {
    is_working(supervisor)
        || (supervisor.parent_id.is_none() && supervisor.status == SupervisorStatus::Terminated)
}

impl Monitor {
    pub fn new(app: App, pipeline: Pipeline) -> Self {
        let state = State { uptime: Uptime::from(app.clock.now()), running: HashMap::new() };
        Self { app, pipeline, state: Arc::new(Mutex::new(state)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub async fn run_until_stopped(self) {
        while !self.app.stopping.is_cancelled() {
            // A failure is logged where it arises, and the next round starts afresh.
            drop(self.start_due().await);
            tokio::select! {
                () = self.app.clock.sleep_until(self.app.clock.now() + POLL_INTERVAL) => {}
                () = self.app.stopping.cancelled() => {}
            }
        }
        self.state().running.values().for_each(AbortHandle::abort);
    }

    /// Fails or restarts stalled supervisors, and starts the evaluations that are due. Each evaluation runs in its
    /// own task, so that one that hangs blocks neither the others nor this loop.
    pub async fn start_due(&self) -> Result<Vec<JoinHandle<()>>> {
        let mut tree = SupervisorTree::load(&self.app).await?;
        let now = self.app.clock.now();
        let uptime = self.state().uptime.at(now);
        self.state().uptime = uptime;

        let mut has_changed = false;
        for supervisor in tree.0.values() {
            // An error is ignored: the next round tries again, and the other supervisors go ahead meanwhile.
            has_changed |=
                stalls::fail_or_restart(&self.app, supervisor, &tree.settings(supervisor), uptime.since())
                    .await
                    .unwrap_or(false);
        }
        if has_changed {
            tree = SupervisorTree::load(&self.app).await?;
        }

        let mut state = self.state();
        let mut started = Vec::new();
        for (_, task) in state
            .running
            .extract_if(|id, task| task.is_finished() || !tree.0.get(id).is_some_and(runs_evaluations))
        {
            task.abort();
        }
        for supervisor in tree.0.values().filter(|supervisor| runs_evaluations(supervisor)) {
            let due = supervisor
                .swept_at
                .map_or(now, |last| last + tree.settings(supervisor).evaluation_interval());
            if due <= now && !state.running.contains_key(&supervisor.id) {
                let turn = self.clone().claim_and_evaluate(
                    supervisor.clone(),
                    tree.covered_by(supervisor.id),
                    due.max(uptime.since()),
                );
                let task = tokio::spawn(async { drop(turn.await) });
                state.running.insert(supervisor.id, task.abort_handle());
                started.push(task);
            }
        }
        Ok(started)
    }

    /// Evaluates a subtree now, without waiting for its interval.
    pub async fn evaluate(&self, caller: &Caller, id: SupervisorId) -> Result<supervisor::Model> {
        caller.require(Permission::Operate)?;
        let top = caller.supervisor(&caller.app.db, id).await?;
        if !is_working(&top) {
            return Err(Error::conflict(format!("`{}` is {}, so it cannot evaluate", top.name, top.status))
                .with("status", top.status));
        }
        let tree = SupervisorTree::load(&self.app).await?;
        for each in tree.0.values().filter(|each| each.is_within(Some(id)) && is_working(each)) {
            self.evaluate_with(each.id, &tree.covered_by(each.id), self.app.clock.now()).await?;
        }
        db::get(&caller.app.db, id).await
    }
}

/// Discards an agent's baselines so that they are learnt again, for use after a change to what is normal for it.
pub async fn reset_baseline(caller: &Caller, agent_id: AgentId) -> Result<watchbill_entity::agent::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    let mut agent = agents::lock(&tx, agent_id).await?;
    caller.require_scope(&tx, Some(agent.supervisor_id)).await?;
    agent.watch.vitals.detector = Default::default();
    agents::save(&tx, &mut agent, "baseline_reset").await?;
    tx.commit().await.map(|()| agent)
}
