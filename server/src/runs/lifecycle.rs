//! A run's transitions. Each holds the run's row, which is locked after agents and tasks.
//!
//! ```text
//! RUNNING ◀──▶ WAITING ──▶ COMPLETED, BLOCKED, FAILED, CANCELLED
//! ```

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryTrait,
    sea_query::{Expr, ExprTrait},
};
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id,
    approval::{self, ApprovalStatus},
    run::{self, EndReason, Ending, RunStatus},
    run_step::{self, Model as Step, StepKind, StepStatus},
    task::{self, TaskStatus},
};

use super::{
    Runner,
    flow::ending,
    journal::steps_of,
    masking::Masker,
    notices,
    updates::{ENDED, News},
};
use crate::{
    app::App,
    auth::{Caller, Permission},
    db::{self, Lock, Tx, Wake},
    error::{Error, Result},
    feed::Actor,
    fleet::supervisors::SupervisorStopped,
    inbox,
    jobs::{self, Job, NudgeRun},
    tasks, validate,
};

/// Takes a run as far as it can go, or tidies up after one that has ended.
#[derive(Serialize, Deserialize)]
pub struct DriveRun {
    pub id: Id,
    pub turn: i32,
}

impl Job for DriveRun {
    const KIND: &'static str = "drive_run";

    fn lane(&self) -> Option<Id> {
        Some(self.id)
    }
}

/// It does not store the run.
pub(super) async fn queue(tx: &Tx, run: &mut run::Model) -> Result<()> {
    (run.status, run.turn, run.attempt) = (RunStatus::Running, run.turn + 1, 0);
    jobs::enqueue(tx, DriveRun { id: run.id, turn: run.turn }, tx.now).await
}

pub async fn nudge(tx: &Tx, NudgeRun { id }: NudgeRun) -> Result<()> {
    let mut run: run::Model = db::lock(tx, id).await?;
    match run.status {
        RunStatus::Running => {
            run.nudges += 1;
            tx.wake(Wake::Run(id));
        }
        RunStatus::Waiting => {
            queue(tx, &mut run).await?;
            let waited = run.working_since.take().map(|since| tx.now.since(since)).unwrap_or_default();
            run.working_ms += i64::try_from(waited.as_millis()).unwrap_or_default();
            notices::RESUMING.clone_into(&mut run.notice);
            tx.record("resumed", &News::of(&run));
        }
        _ => return Ok(()),
    }
    Ok(db::update(tx, &run).await?)
}

/// Gives an open step the status that it has when its work goes on without it.
pub(super) fn give_up(step: &mut Step) {
    let is_called = (step.kind, step.status) == (StepKind::Tool, StepStatus::Running);
    step.status = if is_called { StepStatus::Unknown } else { StepStatus::Cancelled };
}

/// `reply` is what the caller gets as the answer.
pub(super) async fn end(
    tx: &Tx,
    run: &mut run::Model,
    Ending { reason, message, reply }: Ending,
) -> Result<()> {
    (run.status, run.reason, run.finished_at) = (reason.status(), Some(reason), Some(tx.now));
    (run.notice, run.message) = (notices::of_end(reason), Some(validate::remark(&message)));
    (run.answer, run.unmasked) = (reply.map(|reply| reply.replace('\0', "\u{fffd}")), None);
    let open = run_step::Column::Status.is_in([StepStatus::Running, StepStatus::Waiting]);
    for mut step in
        run_step::Entity::find().filter(run_step::Column::RunId.eq(run.id)).filter(open).all(tx).await?
    {
        give_up(&mut step);
        step.finished_at = Some(tx.now);
        db::update(tx, &step).await?;
    }
    db::update(tx, run).await?;
    tx.record(ENDED, &News::of(run));
    tx.wake(Wake::Run(run.id));
    tasks::planned::follow_run(tx, run.id).await
}

/// Each in a transaction of its own, since they are locked before runs.
pub(super) async fn void(app: &App, approvals: Vec<Id>, tasks: Vec<Id>, because: &str) -> Result<()> {
    for id in approvals {
        let tx = app.begin(Actor::system(), Lock::Shared).await?;
        inbox::withdraw(&tx, id, because).await?;
        tx.commit().await?;
    }
    for id in tasks {
        let tx = app.begin(Actor::system(), Lock::Shared).await?;
        let mut task = tasks::lock(&tx, id).await?;
        if TaskStatus::OPEN.contains(&task.status) {
            tasks::cancel(&tx, &tx.actor, &mut task, because.to_owned()).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}

async fn void_all(app: &App, id: Id) -> Result<()> {
    let pending = approval::Entity::find()
        .filter(approval::Column::RunId.eq(id))
        .filter(approval::Column::Status.eq(ApprovalStatus::Pending));
    let open = task::Entity::find()
        .filter(task::Column::RunId.eq(id))
        .filter(task::Column::Status.is_in(TaskStatus::OPEN));
    let approvals = pending.all(&app.db).await?.iter().map(|approval| approval.id).collect();
    void(app, approvals, open.all(&app.db).await?.iter().map(|task| task.id).collect(), "Its run has ended.")
        .await
}

impl Runner {
    /// Ends the whole tree. A tool call that is under way is left to finish, and is recorded.
    pub async fn cancel(&self, caller: &Caller, id: Id) -> Result<run::Model> {
        let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
        caller.fetch::<run::Model>(&tx, id).await?;
        let mut run: run::Model = db::lock(&tx, id).await?;
        if run.finished_at.is_some() {
            return Err(
                Error::conflict(format!("this run is {} already", run.status)).with("status", run.status)
            );
        }
        // One that is at work has a job already.
        if run.status == RunStatus::Waiting {
            queue(&tx, &mut run).await?;
        }
        end(&tx, &mut run, ending(EndReason::Cancelled, format!("{} cancelled it.", tx.actor.label))).await?;
        tx.commit().await?;
        void_all(&self.app, id).await.map(|()| run)
    }

    /// What is left to do once a run has ended. Doing it again changes nothing.
    pub(super) async fn tidy(&self, id: Id) -> Result<()> {
        void_all(&self.app, id).await?;
        let rules = self.pipeline.rules().latest(&self.app).await?;
        let masker = |supervisor_id| Masker::new(&rules, &self.app.digest_key, supervisor_id);
        let ended: run::Model = db::get(&self.app.db, id).await?;
        // Masks may have been added while it was under way.
        let tidied = |stored: Step| {
            let mut step = Step { unmasked: None, ..stored.clone() };
            masker(step.supervisor_id).step(&mut step);
            (step != stored).then_some(step)
        };
        let mut masked = ended.clone();
        masker(ended.supervisor_id).run(&mut masked);
        if masked == ended && steps_of(&self.app.db, id).await?.into_iter().all(|step| tidied(step).is_none())
        {
            return Ok(());
        }
        let tx = self.app.begin(Actor::system(), Lock::Shared).await?;
        let mut run: run::Model = db::lock(&tx, id).await?;
        masker(run.supervisor_id).run(&mut run);
        db::update(&tx, &run).await?;
        for step in steps_of(&tx, id).await?.into_iter().filter_map(tidied) {
            db::update(&tx, &step).await?;
        }
        tx.commit().await
    }

    /// Ends the runs of a supervisor that has been stopped, and those that it is doing a part of.
    pub async fn end_for_stopped(self, SupervisorStopped { id, by }: SupervisorStopped) -> Result<()> {
        let taking_part = run_step::Entity::find().filter(run_step::Column::SupervisorId.eq(id));
        let taking_part = taking_part
            .filter(run_step::Column::Status.is_in([StepStatus::Running, StepStatus::Waiting]))
            .filter(
                Expr::col((run_step::Entity, run_step::Column::RunId)).equals((run::Entity, run::Column::Id)),
            );
        let open = run::Entity::find()
            .filter(run::Column::FinishedAt.is_null())
            .filter(run::Column::SupervisorId.eq(id).or(Expr::exists(taking_part.into_query())));
        let stopper = Caller::internal(&self.app, Actor { label: by, id: None }, None);
        for run in open.all(&self.app.db).await? {
            match self.cancel(&stopper, run.id).await {
                Err(error) if !error.is_refusal() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
