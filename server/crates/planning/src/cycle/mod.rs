//! The operator's cycle: runs the sensors, deduplicates and ranks the work that they propose, and writes a digest.
//! It calls no model.
//!
//! A cycle only proposes work, and a person's approval queues it. `dispatch` then starts runs for the queued tasks
//! that go to hosted agents.

pub mod digest;
mod dispatch;
mod fingerprint;
pub mod graphql;
mod outcome;
mod publish;
mod rank;
pub mod record;
pub mod render;
pub mod schedule;
mod sensors;
mod turn;

use sea_orm::{ConnectionTrait, EntityTrait};
use serde::Deserialize;
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    error::{Error, Result},
};
use watchbill_entity::{
    SupervisorId,
    cycle::{self, Outcome},
    supervisor,
};
use watchbill_runs::Runner;

use self::{
    digest::Digest,
    sensors::{CheckoutLocks, SensorInputs, SensorReport},
    turn::CycleLease,
};
use crate::roadmaps::{self, draft::Draft, task_graph::TaskGraph};

/// Runs cycles, on request or on a schedule, and dispatches approved tasks to hosted agents.
#[derive(Clone)]
pub struct Cycles {
    app: App,
    runner: Runner,
    checkout_locks: CheckoutLocks,
}

/// How to run a cycle.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Sense even if the inputs are unchanged.
    pub force: bool,
    pub dry_run: bool,
    #[serde(skip)]
    pub is_scheduled: bool,
}

/// Loads a supervisor's cycle row. Rows are created lazily, so a supervisor without one gets an unsaved default.
async fn row(db: &impl ConnectionTrait, id: SupervisorId) -> Result<cycle::Model> {
    Ok(cycle::Entity::find_by_id(id).one(db).await?.unwrap_or_else(|| cycle::Model {
        id,
        settings: Default::default(),
        next_at: None,
        turn: None,
        running_until: None,
        outcome: None,
        failure: None,
        culprit: None,
    }))
}

impl Cycles {
    pub fn new(app: App, runner: Runner) -> Self {
        Self { checkout_locks: CheckoutLocks::default(), app, runner }
    }

    pub async fn run(
        &self,
        caller: &Caller,
        supervisor_id: SupervisorId,
        options: Options,
    ) -> Result<Digest> {
        caller.require(Permission::Operate)?;
        let supervisor = caller.supervisor(&caller.app.db, supervisor_id).await?;
        if options.dry_run {
            return self.run_dry(caller, &supervisor, options).await;
        }
        let cycles = self.clone();
        let caller = caller.clone();
        // Spawned, so that a caller who disconnects cannot cancel the cycle while it holds the lease.
        let cycle = tokio::spawn(async move {
            let turn = CycleLease::acquire(&caller, supervisor_id).await?;
            let result = tokio::select! {
                result = cycles.run_and_store(&caller, &supervisor, &turn, options) => result,
                never = turn.keep_renewing(&caller) => match never {},
                () = caller.app.stopping.cancelled() => Err(Error::unavailable("the server is stopping")),
            };
            if let Err(error) = &result {
                turn.release_after_failure(&caller, &supervisor, error).await?;
            }
            result
        });
        cycle.await.map_err(Error::internal)?
    }

    /// Reads the cycle's inputs and runs the sensors. The reports are `None` if the previous outcome is still valid,
    /// so that no sensor had to run.
    async fn sense(
        &self,
        caller: &Caller,
        supervisor: &supervisor::Model,
        options: Options,
    ) -> Result<(SensorInputs, Option<Vec<SensorReport>>)> {
        let inputs = SensorInputs::read(caller, supervisor).await?;
        let row = row(&caller.app.db, supervisor.id).await?;
        let task_graph = TaskGraph::load(caller.scope, &caller.app.db, supervisor.id).await?;
        // An outcome is never reused after a failed cycle or a degraded sensor, since findings may be missing from
        // it.
        let is_still_valid = |earlier: &Outcome| {
            fingerprint::is_still_valid(earlier, &inputs, &task_graph)
                && earlier.degraded.is_empty()
                && row.failure.is_none()
        };
        let must_sense = options.force
            || inputs.has_always_run_sensor()
            || outcome::expired_deferrals(&task_graph, caller.app.clock.now()).next().is_some();
        if !must_sense && row.outcome.as_deref().is_some_and(is_still_valid) {
            return Ok((inputs, None));
        }
        let reports =
            inputs.sense(caller, &self.checkout_locks, options.dry_run, row.culprit.as_deref()).await?;
        Ok((inputs, Some(reports)))
    }

    /// Computes the digest that a cycle would produce, without taking the lease or storing anything.
    async fn run_dry(
        &self,
        caller: &Caller,
        supervisor: &supervisor::Model,
        options: Options,
    ) -> Result<Digest> {
        let (inputs, reports) = self.sense(caller, supervisor, options).await?;
        let db = &caller.app.db;
        let mut row = row(&caller.app.db, supervisor.id).await?;
        let mut draft = Draft::open(caller, db, supervisor.id).await?;
        let unchanged = !outcome::update_outcome(db, &mut draft, &mut row, &inputs, reports, options).await?;
        let digest = digest::compose(caller, db, supervisor, &row, &draft.task_graph).await?;
        Ok(Digest { unchanged, dry_run: true, ..digest })
    }

    /// Runs the sensors, then stores the candidates, ranking, approval and notices in one transaction.
    async fn run_and_store(
        &self,
        caller: &Caller,
        supervisor: &supervisor::Model,
        turn: &CycleLease,
        options: Options,
    ) -> Result<Digest> {
        let (inputs, reports) = self.sense(caller, supervisor, options).await?;
        let (tx, mut row) = turn.begin_release(caller).await?;
        if row.failure.is_some() {
            publish::notify_recovery(&tx, supervisor).await?;
        }
        let earlier = publish::lock_previous_approval(&tx, &row).await?;
        roadmaps::lock(&tx).await?;
        let mut draft = Draft::open(caller, &tx, supervisor.id).await?;
        let unchanged =
            !outcome::update_outcome(&tx, &mut draft, &mut row, &inputs, reports, options).await?;
        let task_graph = draft.store(&tx).await?;
        publish::ask(&tx, supervisor, &mut row, &task_graph, earlier, unchanged && options.is_scheduled)
            .await?;
        publish::store(&tx, &row, unchanged).await?;
        if !unchanged || options.is_scheduled {
            publish::tell(&self.app, &tx, supervisor, &row, unchanged).await?;
        }
        let digest = digest::compose(caller, &tx, supervisor, &row, &task_graph).await?;
        tx.commit().await.map(|()| Digest { unchanged, ..digest })
    }
}
