//! Each supervisor's evaluation loop, and the watch that is kept on those loops.
//!
//! Every node runs this. A supervisor's turn goes to whichever claims it first.

mod alignment;
mod evaluation;
pub mod figures;
pub mod graphql;
mod stalls;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use alignment::assess;
use tokio::task::{AbortHandle, JoinHandle};
use watchbill_entity::{
    Id,
    supervisor::{self, SupervisorStatus},
};

use crate::{
    app::App,
    auth::{Caller, Permission},
    db::{self, Lock},
    error::{Error, Result},
    fleet::{
        agents,
        supervisors::{self, Settings},
    },
    pipeline::{Listening, Pipeline},
};

/// Half of the shortest evaluation interval.
const PACE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Monitor {
    app: App,
    pipeline: Pipeline,
    state: Arc<Mutex<State>>,
}

struct State {
    listening: Listening,
    under_way: HashMap<Id, AbortHandle>,
}

/// Every supervisor, as of one moment.
struct Tree(HashMap<Id, supervisor::Model>);

impl Tree {
    async fn load(app: &App) -> Result<Self> {
        Ok(Self(
            supervisors::existing().all(&app.db).await?.into_iter().map(|each| (each.id, each)).collect(),
        ))
    }

    fn settings(&self, supervisor: &supervisor::Model) -> Settings {
        Settings::inherit(supervisor, |id| self.0.get(&id))
    }

    /// Who watches a supervisor's agents: the nearest one at or above it that works, or else its root.
    fn watcher_of(&self, supervisor: &supervisor::Model) -> Option<Id> {
        let working = supervisor.lineage().rfind(|above| self.0.get(above).is_some_and(is_working));
        working.or(supervisor.lineage().next())
    }

    /// The failed and stopped supervisors whose agents this one watches.
    fn covered_by(&self, id: Id) -> Vec<Id> {
        let others = self.0.values().filter(|each| each.id != id);
        others.filter(|each| self.watcher_of(each) == Some(id)).map(|each| each.id).collect()
    }
}

/// A paused supervisor still watches; only its policies stand still.
fn is_working(supervisor: &supervisor::Model) -> bool {
    matches!(supervisor.status, SupervisorStatus::Active | SupervisorStatus::Paused)
}

/// A stopped root goes on watching, since nobody above it could. A failed one is about to be restarted.
fn takes_turns(supervisor: &supervisor::Model) -> bool {
    is_working(supervisor)
        || (supervisor.parent_id.is_none() && supervisor.status == SupervisorStatus::Terminated)
}

impl Monitor {
    pub fn new(app: App, pipeline: Pipeline) -> Self {
        let state = State { listening: Listening::from(app.clock.now()), under_way: HashMap::new() };
        Self { app, pipeline, state: Arc::new(Mutex::new(state)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run_until_stopped(self) {
        while !self.app.stopping.is_cancelled() {
            // A failure is logged where it arises, and the next round starts afresh.
            drop(self.start_due().await);
            tokio::select! {
                () = self.app.clock.sleep_until(self.app.clock.now() + PACE) => {}
                () = self.app.stopping.cancelled() => {}
            }
        }
        self.state().under_way.values().for_each(AbortHandle::abort);
    }

    /// Sees to stalled supervisors, and starts the evaluations that are due. Each has a task of
    /// its own, so that one that hangs holds up neither the others nor this.
    pub async fn start_due(&self) -> Result<Vec<JoinHandle<()>>> {
        let mut tree = Tree::load(&self.app).await?;
        let now = self.app.clock.now();
        let listening = self.state().listening.at(now);
        self.state().listening = listening;

        let mut has_changed = false;
        for supervisor in tree.0.values() {
            // Should the change fail, it is tried again, and the others have their turn meanwhile.
            has_changed |=
                stalls::see_to(&self.app, supervisor, &tree.settings(supervisor), listening.since())
                    .await
                    .unwrap_or(false);
        }
        if has_changed {
            tree = Tree::load(&self.app).await?;
        }

        let (mut state, mut started) = (self.state(), Vec::new());
        for (_, task) in state
            .under_way
            .extract_if(|id, task| task.is_finished() || !tree.0.get(id).is_some_and(takes_turns))
        {
            task.abort();
        }
        for supervisor in tree.0.values().filter(|supervisor| takes_turns(supervisor)) {
            let due = supervisor
                .swept_at
                .map_or(now, |last| last + tree.settings(supervisor).evaluation_interval());
            if due <= now && !state.under_way.contains_key(&supervisor.id) {
                let turn = self.clone().take_turn(
                    supervisor.clone(),
                    tree.covered_by(supervisor.id),
                    due.max(listening.since()),
                );
                let task = tokio::spawn(async { drop(turn.await) });
                state.under_way.insert(supervisor.id, task.abort_handle());
                started.push(task);
            }
        }
        Ok(started)
    }

    /// Evaluates a subtree now, out of turn.
    pub async fn evaluate(&self, caller: &Caller, id: Id) -> Result<supervisor::Model> {
        caller.require(Permission::Operate)?;
        let top = caller.supervisor(&caller.db, id).await?;
        if !is_working(&top) {
            return Err(Error::conflict(format!("`{}` is {}, so it cannot evaluate", top.name, top.status))
                .with("status", top.status));
        }
        let tree = Tree::load(&self.app).await?;
        for each in tree.0.values().filter(|each| each.is_within(Some(id)) && is_working(each)) {
            self.evaluate_with(each.id, &tree.covered_by(each.id), self.app.clock.now()).await?;
        }
        db::get(&caller.db, id).await
    }
}

/// Has an agent's baselines learnt again, as after a change that makes another level normal.
pub async fn reset_baseline(caller: &Caller, agent_id: Id) -> Result<watchbill_entity::agent::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    let mut agent = agents::lock(&tx, agent_id).await?;
    caller.require_scope(&tx, Some(agent.supervisor_id)).await?;
    agent.watch.vitals.detector = Default::default();
    agents::save(&tx, &mut agent, "baseline_reset").await?;
    tx.commit().await.map(|()| agent)
}
