//! The job that executes a run. It owns the run while there is work to do, and releases it when the run waits or
//! ends.

use std::{convert::Infallible, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use watchbill_base::{
    db::{self, Lock},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, NudgeRun},
};
use watchbill_entity::{
    JsonText, RunId,
    run::{self, EndReason, Ending, RunStatus},
    run_step::{StepKind, StepStatus},
};
use watchbill_supervision::tasks;

use super::{
    Runner,
    flow::{Flow, Stop, ending},
    journal::Journal,
    lifecycle::{self, DriveRun},
    limits,
    updates::News,
    work::{Answered, Completeness, Work},
};

/// How often the driver re-reads its run, in case a wake-up notification was lost.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A run that is attempted this many times without once waiting or ending is assumed to be the cause of the
/// failures, and is ended.
const MAX_ATTEMPTS: i32 = 30;
const INTERNAL_ERROR_MESSAGE: &str = "Something went wrong on the server; its log has the cause.";

impl Runner {
    pub async fn drive(self, job: DriveRun) -> Result<()> {
        let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
        let mut run: run::Model = db::lock(&tx, job.id).await?;
        if run.turn != job.turn || run.status == RunStatus::Waiting {
            return Ok(());
        }
        if run.finished_at.is_none() && run.attempt >= MAX_ATTEMPTS {
            lifecycle::end(&tx, &mut run, ending(EndReason::InternalError, INTERNAL_ERROR_MESSAGE)).await?;
            tx.commit().await?;
        } else if run.finished_at.is_none() {
            run.attempt += 1;
            db::update(&tx, &run).await?;
            tx.commit().await?;
            let rules = self.pipeline.rules().latest(&self.app).await?;
            let journal = match Journal::load(&self.app, rules, run).await {
                Err(lost) if lost.is_refusal() => return self.fail_run(job.id, lost.message).await,
                journal => journal?,
            };
            let rest = tokio::select! {
                rest = self.work_until_waiting_or_ended(&journal) => rest,
                never = self.watch(&journal) => match never {},
            };
            if let Err(Stop::Interrupted(error)) = rest {
                return Err(error);
            }
        } else {
            drop(tx);
        }
        match db::get::<run::Model>(&self.app.db, job.id).await?.finished_at {
            Some(_) => self.clean_up(job.id).await,
            None => Ok(()),
        }
    }

    async fn fail_run(&self, id: RunId, cause: String) -> Result<()> {
        let tx = self.app.begin(Actor::system(), Lock::Shared).await?;
        let mut run: run::Model = db::lock(&tx, id).await?;
        if run.finished_at.is_none() {
            lifecycle::end(&tx, &mut run, ending(EndReason::InternalError, cause)).await?;
        }
        tx.commit().await?;
        self.clean_up(id).await
    }

    async fn work_until_waiting_or_ended(&self, journal: &Journal) -> Flow<()> {
        let work = Work::new(self, journal).await?;
        let mut nudges = journal.run.nudges;
        loop {
            let outcome = AssertUnwindSafe(work.perform()).catch_unwind().await.ok();
            // Reports come first, because nothing would send them once the run has ended or is waiting.
            work.send_reports().await?;
            let (ending, verdict) = match outcome {
                Some(Ok(answered)) => {
                    let is_for_task = tasks::planned::is_run_for_task(&self.app.db, journal.run.id).await?;
                    let reply = Some(journal.masker(journal.run.supervisor_id).answer(&answered.text));
                    (Ending { reply, ..ending_of(&answered, is_for_task) }, answered.verdict)
                }
                Some(Err(Stop::Ended(ending))) => (ending, None),
                // If the run really has ended or has another driver, the journal refuses to store this ending.
                None | Some(Err(Stop::Abandoned)) => {
                    (ending(EndReason::InternalError, INTERNAL_ERROR_MESSAGE), None)
                }
                Some(Err(Stop::Waiting)) => match suspend(journal, nudges).await? {
                    Some(later) => {
                        nudges = later;
                        continue;
                    }
                    None => return Ok(()),
                },
                Some(Err(stop)) => return journal.flush().await.and(Err(stop)),
            };
            let mut locked = journal.lock_active_run().await?;
            locked.run.verdict = verdict.map(JsonText);
            lifecycle::end(&locked.tx, &mut locked.run, ending).await?;
            return Ok(locked.commit().await?);
        }
    }

    /// Signals the run's branches when the run is nudged, ends, is taken over or reaches its deadline, or when the
    /// server is stopping.
    async fn watch(&self, journal: &Journal) -> Infallible {
        let app = &self.app;
        let taken = &journal.run;
        let mut hints = app.db.wakers.runs.subscribe();
        let stop = loop {
            tokio::select! {
                () = db::wait_for_wake(&mut hints, taken.id) => {}
                () = app.clock.sleep_until(app.clock.now() + POLL_INTERVAL) => {}
                () = app.clock.sleep_until(journal.deadline()) => break limits::out_of_time(&taken.settings.limits),
                () = app.stopping.cancelled() => break Stop::Interrupted(Error::unavailable("the server is stopping")),
            }
            // A failed read can be ignored, since the next journal write checks the run again.
            let Ok(run) = db::get::<run::Model>(&app.db, taken.id).await else { continue };
            if run.finished_at.is_some() || (run.turn, run.attempt) != (taken.turn, taken.attempt) {
                break Stop::Abandoned;
            }
            journal
                .signals
                .send_if_modified(|signals| std::mem::replace(&mut signals.nudges, run.nudges) != run.nudges);
        };
        journal.signals.send_modify(|signals| signals.stop = Some(stop));
        std::future::pending().await
    }
}

/// Chooses the ending from the work that the journal shows, not from the model's claim of success. A run that
/// carries out a task fails if any work was left undone, because nobody reads its answer before dependent tasks
/// start.
fn ending_of(answered: &Answered, is_for_task: bool) -> Ending {
    let fault = match answered.work {
        Completeness::Nothing(why) => why,
        Completeness::Partial if is_for_task => "Some of its work did not succeed, or was left out.",

        _ => return ending(EndReason::Answered, "It has its answer."),
    };
    ending(EndReason::AgentFailed, fault)
}

/// Marks the run as waiting and returns `None`. If the run has been nudged since `nudges` was read, returns the new
/// count instead, and the caller replays the work.
async fn suspend(journal: &Journal, nudges: i32) -> Flow<Option<i32>> {
    let mut locked = journal.lock_active_run().await?;
    let (tx, run) = (&locked.tx, &mut locked.run);
    if run.nudges != nudges {
        return Ok(Some(run.nudges));
    }
    let waits = journal.select(|step| step.status == StepStatus::Waiting);
    if waits.iter().any(|step| step.kind == StepKind::Task) {
        run.working_since = Some(tx.now);
        jobs::enqueue(tx, NudgeRun { id: run.id }, journal.deadline()).await?;
    }
    run.status = RunStatus::Waiting;
    waits.first().and_then(super::notices::of_step).into_iter().for_each(|notice| run.notice = notice);
    db::update(tx, run).await?;
    tx.record("waiting", &News::of(run));
    locked.commit().await?;
    Ok(None)
}
