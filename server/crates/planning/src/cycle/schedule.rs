//! Runs cycles on a cron schedule.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, Seconds, Year};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
    validate,
};
use watchbill_entity::{
    AnyId, JsonText, SupervisorId, Timestamp,
    cycle::{self, CycleSettings},
    supervisor::{self, SupervisorStatus},
};
use watchbill_policy::clip;

use super::{Cycles, Options, turn};

/// The job that runs the cycle due at `at`. It does nothing if the schedule has changed since it was enqueued.
#[derive(Serialize, Deserialize)]
pub struct ScheduledCycle {
    supervisor_id: SupervisorId,
    at: Timestamp,
}

impl Job for ScheduledCycle {
    const KIND: JobKind = JobKind::ScheduledCycle;

    fn lane(&self) -> Option<AnyId> {
        Some(self.supervisor_id.untyped())
    }
}

fn next_after(settings: &CycleSettings, now: Timestamp) -> Result<Option<Timestamp>> {
    let zone = settings.time_zone.as_deref().unwrap_or("UTC");
    let zone: Tz = zone.parse().map_err(|_| {
        Error::invalid(
            "time_zone",
            format!("must be an IANA name such as Europe/Paris, not `{}`", clip(zone, 100)),
        )
    })?;
    let Some(schedule) = &settings.schedule else { return Ok(None) };
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let cron = parser.parse(schedule).map_err(|fault| {
        Error::invalid(
            "schedule",
            format!("must be five cron fields, such as `0 7 * * MON-FRI`: {}", clip(&fault.to_string(), 200)),
        )
    })?;
    let whole_second = Timestamp::from_micros(now.as_micros() / 1_000_000 * 1_000_000);
    let next = cron.find_next_occurrence(&DateTime::<Utc>::from(whole_second).with_timezone(&zone), false);
    Ok(Some(next.map_err(|_| Error::invalid("schedule", "never comes round"))?.to_utc().into()))
}

/// Enqueues the job for the next scheduled time, if there is one, and stores the row.
async fn schedule_next(tx: &Tx, row: &mut cycle::Model) -> Result<()> {
    row.next_at = next_after(&row.settings, tx.now)?;
    if let Some(at) = row.next_at {
        jobs::enqueue(tx, ScheduledCycle { supervisor_id: row.id, at }, at).await?;
    }
    Ok(db::put(tx, row).await?)
}

pub async fn set(caller: &Caller, supervisor_id: SupervisorId, settings: CycleSettings) -> Result<()> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    set_in(caller, &tx, supervisor_id, settings).await?;
    tx.commit().await
}

pub async fn set_in(
    caller: &Caller,
    tx: &Tx,
    supervisor_id: SupervisorId,
    settings: CycleSettings,
) -> Result<()> {
    caller.supervisor(tx, supervisor_id).await?;
    let mut row = turn::lock(tx, supervisor_id).await?;
    caller.require_version(tx, supervisor_id, &row).await?;
    if *row.settings == settings {
        return Ok(());
    }
    validate::within("decision_hours", settings.decision_hours, 1..=720)?;
    settings.schedule.clone().map(|schedule| tx.config.limits.name("schedule", schedule)).transpose()?;
    row.settings = JsonText(settings);
    schedule_next(tx, &mut row).await?;
    tx.record("updated", &row);
    Ok(())
}

impl Cycles {
    /// Runs a scheduled cycle and schedules the next. If several scheduled times were missed, only one cycle runs.
    pub async fn run_scheduled(self, ScheduledCycle { supervisor_id, at }: ScheduledCycle) -> Result<()> {
        if super::row(&self.app.db, supervisor_id).await?.next_at != Some(at) {
            return Ok(());
        }
        let supervisor: supervisor::Model = db::get(&self.app.db, supervisor_id).await?;
        let is_stopped = supervisor.status == SupervisorStatus::Terminated;
        if !is_stopped {
            let caller = Caller::internal(&self.app, Actor::system(), Some(supervisor_id));
            match self.run(&caller, supervisor_id, Options { is_scheduled: true, ..Options::default() }).await
            {
                // The lease may belong to a process that has died, so the job fails and is retried.
                Err(error) if !error.is_refusal() || turn::is_already_running(&error) => return Err(error),
                _ => {}
            }
        }
        let tx = self.app.begin(Actor::system(), Lock::Shared).await?;
        let mut row = turn::lock(&tx, supervisor_id).await?;
        if is_stopped {
            db::update(&tx, &cycle::Model { next_at: None, ..row }).await?;
        } else if row.next_at == Some(at) {
            schedule_next(&tx, &mut row).await?;
        }
        tx.commit().await
    }
}
