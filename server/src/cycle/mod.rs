//! The operator's cycle: sense, deduplicate, rank, write the digest, stop. It calls no model.
//!
//! It proposes, and a person's approval queues. From there `dispatch` sees to the tasks that runs carry.

pub mod digest;
mod dispatch;
mod fingerprint;
pub mod graphql;
mod publish;
mod rank;
pub mod record;
pub mod render;
pub mod schedule;
mod sensors;
mod surface;
mod turn;

use sea_orm::{ConnectionTrait, EntityTrait};
use serde::Deserialize;
use watchbill_entity::{
    Id,
    cycle::{self, Outcome},
    supervisor,
};

use self::{
    digest::Digest,
    sensors::{Inputs, Locks, Report},
    turn::Turn,
};
use crate::{
    app::App,
    auth::{Caller, Permission},
    error::{Error, Result},
    roadmaps::{self, board::Board, draft::Draft},
    runs::Runner,
};

#[derive(Clone)]
pub struct Cycles {
    app: App,
    runner: Runner,
    checkouts: Locks,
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

/// A supervisor has no row until it needs one.
async fn row(db: &impl ConnectionTrait, id: Id) -> Result<cycle::Model> {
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
        Self { checkouts: Locks::default(), app, runner }
    }

    pub async fn run(&self, caller: &Caller, supervisor_id: Id, options: Options) -> Result<Digest> {
        caller.require(Permission::Operate)?;
        let supervisor = caller.supervisor(&caller.db, supervisor_id).await?;
        if options.dry_run {
            return self.rehearse(caller, &supervisor, options).await;
        }
        let (cycles, caller) = (self.clone(), caller.clone());
        // In a task of its own, so that a caller who hangs up leaves no turn taken.
        let cycle = tokio::spawn(async move {
            let turn = Turn::take(&caller, supervisor_id).await?;
            let result = tokio::select! {
                result = cycles.perform(&caller, &supervisor, &turn, options) => result,
                never = turn.keep(&caller) => match never {},
                () = caller.stopping.cancelled() => Err(Error::unavailable("the server is stopping")),
            };
            if let Err(error) = &result {
                turn.fail(&caller, &supervisor, error).await?;
            }
            result
        });
        cycle.await.map_err(Error::internal)?
    }

    /// The inputs, and the sensors' reports unless the earlier digest still holds.
    async fn sense(
        &self,
        caller: &Caller,
        supervisor: &supervisor::Model,
        options: Options,
    ) -> Result<(Inputs, Option<Vec<Report>>)> {
        let inputs = Inputs::read(caller, supervisor).await?;
        let (row, board) = (
            row(&caller.db, supervisor.id).await?,
            Board::load(caller.scope, &caller.db, supervisor.id).await?,
        );
        // A failure is not a finding, so it is not remembered in place of one.
        let holds = |earlier: &Outcome| {
            fingerprint::holds(earlier, &inputs, &board)
                && earlier.degraded.is_empty()
                && row.failure.is_none()
        };
        let must_sense = options.force
            || inputs.has_unseen_input()
            || surface::due(&board, caller.clock.now()).next().is_some();
        if !must_sense && row.outcome.as_deref().is_some_and(holds) {
            return Ok((inputs, None));
        }
        let reports = inputs.sense(caller, &self.checkouts, options.dry_run, row.culprit.as_deref()).await?;
        Ok((inputs, Some(reports)))
    }

    async fn rehearse(
        &self,
        caller: &Caller,
        supervisor: &supervisor::Model,
        options: Options,
    ) -> Result<Digest> {
        let (inputs, reports) = self.sense(caller, supervisor, options).await?;
        let (db, mut row) = (&caller.db, row(&caller.db, supervisor.id).await?);
        let mut draft = Draft::open(caller, db, supervisor.id).await?;
        let unchanged = !surface::conclude(db, &mut draft, &mut row, &inputs, reports, options).await?;
        let digest = digest::compose(caller, db, supervisor, &row, &draft.board).await?;
        Ok(Digest { unchanged, dry_run: true, ..digest })
    }

    async fn perform(
        &self,
        caller: &Caller,
        supervisor: &supervisor::Model,
        turn: &Turn,
        options: Options,
    ) -> Result<Digest> {
        let (inputs, reports) = self.sense(caller, supervisor, options).await?;
        let (tx, mut row) = turn.finish(caller).await?;
        if row.failure.is_some() {
            publish::tell_recovery(&tx, supervisor).await?;
        }
        let earlier = publish::earlier_approval(&tx, &row).await?;
        roadmaps::lock(&tx).await?;
        let mut draft = Draft::open(caller, &tx, supervisor.id).await?;
        let unchanged = !surface::conclude(&tx, &mut draft, &mut row, &inputs, reports, options).await?;
        let board = draft.store(&tx).await?;
        publish::ask(&tx, supervisor, &mut row, &board, earlier, unchanged && options.is_scheduled).await?;
        publish::store(&tx, &row, unchanged).await?;
        if !unchanged || options.is_scheduled {
            publish::tell(&self.app, &tx, supervisor, &row, unchanged).await?;
        }
        let digest = digest::compose(caller, &tx, supervisor, &row, &board).await?;
        tx.commit().await.map(|()| Digest { unchanged, ..digest })
    }
}
