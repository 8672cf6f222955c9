//! A supervisor whose heartbeats stop is failed, restarted a few times, and then stopped for good.

use std::time::Duration;

use watchbill_base::{
    app::App,
    backoff::Backoff,
    db::{self, Lock, Tx},
    error::Result,
    feed::Actor,
};
use watchbill_entity::{
    Timestamp,
    alert_group::Severity,
    supervisor::{self, SupervisorStatus},
};
use watchbill_fleet::supervisors::Settings;
use watchbill_supervision::alerts::{self, NewAlert, Source};

pub(super) const ALERT: &str = "supervisor_failed";
const MAX_MISSED_INTERVALS: u32 = 3;
const MAX_RESTARTS: u32 = 3;
const RESTART: Backoff = Backoff { first: Duration::from_secs(30), longest: Duration::from_secs(240) };

/// Fails a supervisor whose heartbeats have stopped, or restarts a failed one after its back-off. Returns whether
/// the status changed.
pub(super) async fn fail_or_restart(
    app: &App,
    seen: &supervisor::Model,
    settings: &Settings,
    listening_since: Timestamp,
) -> Result<bool> {
    // `updated_at` is no earlier than the time when the supervisor entered its current status.
    let due = match seen.status {
        SupervisorStatus::Active => {
            let alive_at =
                seen.last_heartbeat.unwrap_or(seen.updated_at).max(seen.updated_at).max(listening_since);
            alive_at
                + settings.heartbeat_interval().max(settings.evaluation_interval()) * MAX_MISSED_INTERVALS
        }
        SupervisorStatus::Failed => seen.updated_at + RESTART.delay(seen.pulse.restarts),
        _ => return Ok(false),
    };
    if app.clock.now() < due {
        return Ok(false);
    }
    let tx = app.begin(Actor::system(), Lock::Exclusive).await?;
    let mut supervisor: supervisor::Model = db::get(&tx, seen.id).await?;
    let signs = |each: &supervisor::Model| (each.status, each.last_heartbeat, each.updated_at);
    if signs(&supervisor) != signs(seen) {
        return Ok(false);
    }
    supervisor.updated_at = tx.now;
    if supervisor.status == SupervisorStatus::Active {
        fail(&tx, &mut supervisor).await?;
    } else {
        supervisor.status = SupervisorStatus::Active;
        supervisor.swept_at = None;
        supervisor.pulse.restarts += 1;
        tx.record("restarted", &supervisor);
    }
    db::update(&tx, &supervisor).await?;
    tx.commit().await.map(|()| true)
}

async fn fail(tx: &Tx, supervisor: &mut supervisor::Model) -> Result<()> {
    supervisor.status = SupervisorStatus::Failed;
    tx.record("failed", supervisor);
    let (severity, fate) = if supervisor.pulse.restarts < MAX_RESTARTS {
        (Severity::Error, "will be restarted".to_owned())
    } else {
        supervisor.status = SupervisorStatus::Terminated;
        tx.record("stopped", supervisor);
        (Severity::Critical, format!("has been stopped after {MAX_RESTARTS} restarts"))
    };
    let cover = if supervisor.parent_id.is_some() {
        "Its parent watches its agents."
    } else {
        "It has no parent to watch its agents for it."
    };
    let summary = format!("The supervisor {} has stalled, and {fate}. {cover}", supervisor.name);
    let supervisor_id = supervisor.parent_id.unwrap_or(supervisor.id);
    let source = Source::Other { subject_id: supervisor.id.untyped(), supervisor_id };
    let settings = Settings::of(tx, supervisor_id).await?;
    alerts::raise(
        tx,
        &tx.actor,
        source,
        &settings,
        NewAlert::new(ALERT, severity, summary).expects_recovery(),
    )
    .await
    .map(drop)
}
