//! A supervisor whose heartbeats stop is failed, restarted a few times, and then stopped for good.

use std::time::Duration;

use watchbill_entity::{
    Timestamp,
    alert_group::Severity,
    supervisor::{self, SupervisorStatus},
};

use crate::{
    alerts::{self, NewAlert, Source},
    app::App,
    db::{self, Lock, Tx},
    error::Result,
    feed::Actor,
    fleet::supervisors::Settings,
};

pub(super) const ALERT: &str = "supervisor_failed";
const MISSED_TURNS: u32 = 3;
const MAX_RESTARTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(30);

/// Says whether it changed the supervisor's status.
pub(super) async fn see_to(
    app: &App,
    seen: &supervisor::Model,
    settings: &Settings,
    listening_since: Timestamp,
) -> Result<bool> {
    // `updated_at` is at least when it entered its status.
    let due = match seen.status {
        SupervisorStatus::Active => {
            let alive_at =
                seen.last_heartbeat.unwrap_or(seen.updated_at).max(seen.updated_at).max(listening_since);
            alive_at + settings.heartbeat_interval().max(settings.evaluation_interval()) * MISSED_TURNS
        }
        SupervisorStatus::Failed => seen.updated_at + FIRST_PAUSE * 2u32.saturating_pow(seen.pulse.restarts),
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
        (supervisor.status, supervisor.swept_at) = (SupervisorStatus::Active, None);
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
    let (source, settings) =
        (Source::Other { subject_id: supervisor.id, supervisor_id }, Settings::of(tx, supervisor_id).await?);
    alerts::raise(tx, &tx.actor, source, &settings, NewAlert::new(ALERT, severity, summary).watched())
        .await
        .map(drop)
}
