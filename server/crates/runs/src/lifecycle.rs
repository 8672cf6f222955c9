//! A run's status transitions. Each locks the run's row, which comes after agents and tasks in the lock order.
//!
//! ```text
//! RUNNING ◀──▶ WAITING ──▶ COMPLETED, BLOCKED, FAILED, CANCELLED
//! ```

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryTrait,
    sea_query::{Expr, ExprTrait},
};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    app::App,
    auth::{Caller, Permission},
    db::{self, Lock, Tx, Wake},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind, NudgeRun},
    validate,
};
use watchbill_entity::{
    AnyId, ApprovalId, RunId, TaskId,
    approval::{self, ApprovalStatus},
    run::{self, EndReason, Ending, RunStatus},
    run_step::{self, Model as Step, StepKind, StepStatus},
    task::{self, TaskStatus},
};
use watchbill_fleet::supervisors::SupervisorStopped;
use watchbill_pipeline::inbox;
use watchbill_supervision::tasks;

use super::{
    Runner,
    flow::ending,
    journal::steps_of,
    masking::Masker,
    notices,
    updates::{ENDED, News},
};

/// The job that executes a run until it waits or ends, or cleans up after one that has ended.
#[derive(Serialize, Deserialize)]
pub struct DriveRun {
    pub id: RunId,
    pub turn: i32,
}

impl Job for DriveRun {
    const KIND: JobKind = JobKind::DriveRun;

    fn lane(&self) -> Option<AnyId> {
        Some(self.id.untyped())
    }
}

/// Marks the run as running in a new turn and enqueues its driver job. The caller must store the run.
pub(super) async fn enqueue_driver(tx: &Tx, run: &mut run::Model) -> Result<()> {
    run.status = RunStatus::Running;
    run.turn += 1;
    run.attempt = 0;
    jobs::enqueue(tx, DriveRun { id: run.id, turn: run.turn }, tx.now).await
}

/// Tells a run that something it may be waiting for has changed. Wakes its driver, or enqueues one if the run is
/// suspended.
pub async fn nudge(tx: &Tx, NudgeRun { id }: NudgeRun) -> Result<()> {
    let mut run: run::Model = db::lock(tx, id).await?;
    match run.status {
        RunStatus::Running => {
            run.nudges += 1;
            tx.wake(Wake::Run(id));
        }
        RunStatus::Waiting => {
            enqueue_driver(tx, &mut run).await?;
            let waited = run.working_since.take().map(|since| tx.now.since(since)).unwrap_or_default();
            run.working_ms += i64::try_from(waited.as_millis()).unwrap_or_default();
            notices::RESUMING.clone_into(&mut run.notice);
            tx.record("resumed", &News::of(&run));
        }
        _ => return Ok(()),
    }
    Ok(db::update(tx, &run).await?)
}

/// Closes an open step that the run will not finish. A tool call in flight becomes unknown, since it may have had
/// its effect; any other step is cancelled.
pub(super) fn abandon_step(step: &mut Step) {
    let is_called = (step.kind, step.status) == (StepKind::Tool, StepStatus::Running);
    step.status = if is_called { StepStatus::Unknown } else { StepStatus::Cancelled };
}

/// Ends the run and closes its open steps. The ending's `reply` becomes the run's answer.
pub(super) async fn end(
    tx: &Tx,
    run: &mut run::Model,
    Ending { reason, message, reply }: Ending,
) -> Result<()> {
    run.status = reason.status();
    run.reason = Some(reason);
    run.finished_at = Some(tx.now);
    run.notice = notices::of_end(reason);
    run.message = Some(validate::storable_text(&message));
    run.answer = reply.map(|reply| reply.replace('\0', "\u{fffd}"));
    run.unmasked = None;
    let open = run_step::Column::Status.is_in([StepStatus::Running, StepStatus::Waiting]);
    for mut step in
        run_step::Entity::find().filter(run_step::Column::RunId.eq(run.id)).filter(open).all(tx).await?
    {
        abandon_step(&mut step);
        step.finished_at = Some(tx.now);
        db::update(tx, &step).await?;
    }
    db::update(tx, run).await?;
    tx.record(ENDED, &News::of(run));
    tx.wake(Wake::Run(run.id));
    tasks::planned::on_run_ended(tx, run.id).await
}

/// Withdraws the approvals and cancels the tasks. Each gets its own transaction, because both come before runs in
/// the lock order.
pub(super) async fn cancel_approvals_and_tasks(
    app: &App,
    approvals: Vec<ApprovalId>,
    tasks: Vec<TaskId>,
    because: &str,
) -> Result<()> {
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

async fn cancel_all_pending(app: &App, id: RunId) -> Result<()> {
    let pending = approval::Entity::find()
        .filter(approval::Column::RunId.eq(id))
        .filter(approval::Column::Status.eq(ApprovalStatus::Pending));
    let open = task::Entity::find()
        .filter(task::Column::RunId.eq(id))
        .filter(task::Column::Status.is_in(TaskStatus::OPEN));
    let approvals = pending.all(&app.db).await?.iter().map(|approval| approval.id).collect();
    cancel_approvals_and_tasks(
        app,
        approvals,
        open.all(&app.db).await?.iter().map(|task| task.id).collect(),
        "Its run has ended.",
    )
    .await
}

impl Runner {
    /// Ends the run and all of its dispatches. A tool call in flight is left to finish, and its outcome is recorded.
    pub async fn cancel(&self, caller: &Caller, id: RunId) -> Result<run::Model> {
        let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
        caller.fetch::<run::Model>(&tx, id).await?;
        let mut run: run::Model = db::lock(&tx, id).await?;
        if run.finished_at.is_some() {
            return Err(
                Error::conflict(format!("this run is {} already", run.status)).with("status", run.status)
            );
        }
        // A driver job must clean up afterwards, and only a running run already has one.
        if run.status == RunStatus::Waiting {
            enqueue_driver(&tx, &mut run).await?;
        }
        end(&tx, &mut run, ending(EndReason::Cancelled, format!("{} cancelled it.", tx.actor.label))).await?;
        tx.commit().await?;
        cancel_all_pending(&self.app, id).await.map(|()| run)
    }

    /// Cleans up after an ended run: cancels its approvals and tasks, deletes its steps' raw values, and masks its
    /// content again. Idempotent.
    pub(super) async fn clean_up(&self, id: RunId) -> Result<()> {
        cancel_all_pending(&self.app, id).await?;
        let rules = self.pipeline.rules().latest(&self.app).await?;
        let masker = |supervisor_id| Masker::new(&rules, &self.app.digest_key, supervisor_id);
        let ended: run::Model = db::get(&self.app.db, id).await?;
        // Masking rules may have been added while the run was in progress.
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

    /// Cancels the runs of a stopped supervisor, and any other run in which it has an open step.
    pub async fn cancel_for_stopped_supervisor(
        self,
        SupervisorStopped { id, by }: SupervisorStopped,
    ) -> Result<()> {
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
