//! Holds a run while it has work to do, and lets go of it when it waits or ends.

use std::{convert::Infallible, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use watchbill_entity::{
    Id, JsonText,
    run::{self, EndReason, Ending, RunStatus},
    run_step::{StepKind, StepStatus},
};

use super::{
    Runner,
    flow::{Flow, Stop, ending},
    journal::{Entry, Journal},
    lifecycle::{self, DriveRun},
    limits,
    updates::News,
    work::{Answered, Done, Work},
};
use crate::{
    db::{self, Lock},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, NudgeRun},
    tasks,
};

/// Catches a hint that was lost.
const POLL: Duration = Duration::from_secs(1);
/// A run that is taken up this often without once coming to rest is itself the cause.
const MAX_ATTEMPTS: i32 = 30;
const FAULT: &str = "Something went wrong on the server; its log has the cause.";

impl Runner {
    pub async fn drive(self, job: DriveRun) -> Result<()> {
        let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
        let mut run: run::Model = db::lock(&tx, job.id).await?;
        if run.turn != job.turn || run.status == RunStatus::Waiting {
            return Ok(());
        }
        if run.finished_at.is_none() && run.attempt >= MAX_ATTEMPTS {
            lifecycle::end(&tx, &mut run, ending(EndReason::InternalError, FAULT)).await?;
            tx.commit().await?;
        } else if run.finished_at.is_none() {
            run.attempt += 1;
            db::update(&tx, &run).await?;
            tx.commit().await?;
            let rules = self.pipeline.rules().latest(&self.app).await?;
            let journal = match Journal::load(&self.app, rules, run).await {
                Err(lost) if lost.is_refusal() => return self.give_up(job.id, lost.message).await,
                journal => journal?,
            };
            let rest = tokio::select! {
                rest = self.work_until_rest(&journal) => rest,
                never = self.watch(&journal) => match never {},
            };
            if let Err(Stop::Interrupted(error)) = rest {
                return Err(error);
            }
        } else {
            drop(tx);
        }
        match db::get::<run::Model>(&self.app.db, job.id).await?.finished_at {
            Some(_) => self.tidy(job.id).await,
            None => Ok(()),
        }
    }

    async fn give_up(&self, id: Id, cause: String) -> Result<()> {
        let tx = self.app.begin(Actor::system(), Lock::Shared).await?;
        let mut run: run::Model = db::lock(&tx, id).await?;
        if run.finished_at.is_none() {
            lifecycle::end(&tx, &mut run, ending(EndReason::InternalError, cause)).await?;
        }
        tx.commit().await?;
        self.tidy(id).await
    }

    async fn work_until_rest(&self, journal: &Journal) -> Flow<()> {
        let work = Work::new(self, journal).await?;
        let mut nudges = journal.run.nudges;
        loop {
            let outcome = AssertUnwindSafe(work.perform()).catch_unwind().await.ok();
            let (ending, verdict) = match outcome {
                Some(Ok(answered)) => {
                    let is_for_task = tasks::planned::is_carrier(&self.app.db, journal.run.id).await?;
                    let reply = Some(journal.masker(journal.run.supervisor_id).answer(&answered.text));
                    (Ending { reply, ..ending_of(&answered, is_for_task) }, answered.verdict)
                }
                Some(Err(Stop::Ended(ending))) => (ending, None),
                // Were it rightly abandoned, the journal would refuse this ending.
                None | Some(Err(Stop::Abandoned)) => (ending(EndReason::InternalError, FAULT), None),
                Some(Err(Stop::Waiting)) => match suspend(journal, nudges).await? {
                    Some(later) => {
                        nudges = later;
                        continue;
                    }
                    None => return Ok(()),
                },
                Some(Err(stop)) => return Err(stop),
            };
            let Entry { tx, mut run } = journal.open().await?;
            run.verdict = verdict.map(JsonText);
            lifecycle::end(&tx, &mut run, ending).await?;
            return Ok(tx.commit().await?);
        }
    }

    /// Tells the run's branches of nudges, of its end, of its deadline, and of the server stopping.
    async fn watch(&self, journal: &Journal) -> Infallible {
        let (app, taken) = (&self.app, &journal.run);
        let mut hints = app.db.wakers.runs.subscribe();
        let stop = loop {
            tokio::select! {
                () = db::woken(&mut hints, taken.id) => {}
                () = app.clock.sleep_until(app.clock.now() + POLL) => {}
                () = app.clock.sleep_until(journal.deadline()) => break limits::out_of_time(&taken.settings.limits),
                () = app.stopping.cancelled() => break Stop::Interrupted(Error::unavailable("the server is stopping")),
            }
            // The next write will find out whatever this could not.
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

/// A model's word that all is well does not complete a run. Nobody reads the answer to a task before its
/// dependents start, so there any work left undone fails it.
fn ending_of(answered: &Answered, is_for_task: bool) -> Ending {
    let fault = match answered.work {
        Done::Nothing(why) => why,
        Done::Part if is_for_task => "Some of its work did not succeed, or was left out.",
        Done::NoneAsked if is_for_task => "It answered without giving the task to any agent.",
        _ => return ending(EndReason::Answered, "It has its answer."),
    };
    ending(EndReason::AgentFailed, fault)
}

/// Lets go of the run, unless it has been nudged since `nudges` was read; then gives the new count.
async fn suspend(journal: &Journal, nudges: i32) -> Flow<Option<i32>> {
    let Entry { tx, mut run } = journal.open().await?;
    if run.nudges != nudges {
        return Ok(Some(run.nudges));
    }
    let waits = journal.select(|step| step.status == StepStatus::Waiting);
    if waits.iter().any(|step| step.kind == StepKind::Task) {
        run.working_since = Some(tx.now);
        jobs::enqueue(&tx, NudgeRun { id: run.id }, journal.deadline()).await?;
    }
    run.status = RunStatus::Waiting;
    run.notice = waits.first().and_then(super::notices::of_step).unwrap_or(run.notice);
    db::update(&tx, &run).await?;
    tx.record("waiting", &News::of(&run));
    tx.commit().await?;
    Ok(None)
}
