//! Notifies people of an alert group, and escalates the group up the supervisor tree until someone acknowledges it.

use serde::{Deserialize, Serialize};
use watchbill_base::{
    auth::Caller,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AlertGroupId, Escalation, JsonText, SupervisorId,
    alert_group::{self, Severity},
    channel::NoticeKind,
    notice::Happening,
    supervisor,
};
use watchbill_fleet::{
    escalation::{self, Item},
    notify::{self, Renotify},
    supervisors::Settings,
};
use watchbill_policy::{Alert, words};

use super::{already_resolved, begin_edit, lock};

/// A job due when a group's escalation timeout ends.
#[derive(Serialize, Deserialize)]
pub struct EscalateUnacknowledged {
    id: AlertGroupId,
}

impl Job for EscalateUnacknowledged {
    const KIND: JobKind = JobKind::AlertUnacknowledged;
}

fn wants_attention(group: &alert_group::Model) -> bool {
    group.silenced_until.is_none() && group.acknowledged_at.is_none()
}

/// The supervisor that the group has been escalated to, or its own supervisor if it has not been escalated.
fn current_supervisor_id(group: &alert_group::Model) -> SupervisorId {
    group.escalation.as_ref().map_or(group.supervisor_id, |escalation| escalation.supervisor_id)
}

/// Notifies the channels that have not yet heard of the group and sets its escalation timer, unless it is silenced
/// or acknowledged. The caller stores the group.
pub(super) async fn notify_and_set_timer(
    tx: &Tx,
    group: &mut alert_group::Model,
    settings: &Settings,
) -> Result<()> {
    tell(tx, group, Happening::AlertOpened, Renotify::IfWorse).await?;
    set_escalation_timer(tx, group, settings).await
}

/// Handles the start or end of a group's silence. When the silence ends, channels that were notified earlier are
/// notified again.
pub(super) async fn on_silence_changed(
    tx: &Tx,
    group: &mut alert_group::Model,
    settings: &Settings,
) -> Result<()> {
    tell(tx, group, Happening::AlertOpened, Renotify::Always).await?;
    set_escalation_timer(tx, group, settings).await
}

/// Handles a rise in severity. Reaching CRITICAL clears any acknowledgement, which was given for a less severe
/// alert.
pub(super) async fn on_severity_raised(
    tx: &Tx,
    group: &mut alert_group::Model,
    settings: &Settings,
) -> Result<()> {
    if group.severity < Severity::Critical {
        return notify_and_set_timer(tx, group, settings).await;
    }
    group.acknowledged_by = None;
    group.acknowledged_at = None;
    tell(tx, group, Happening::AlertWorsened, Renotify::IfWorse).await?;
    set_escalation_timer(tx, group, settings).await
}

/// Notifies each level from the group's own supervisor up to the one that it has been escalated to.
async fn tell(tx: &Tx, group: &alert_group::Model, happening: Happening, repeat: Renotify) -> Result<()> {
    if !wants_attention(group) {
        return Ok(());
    }
    let origin: supervisor::Model = db::get(tx, group.supervisor_id).await?;
    // After a move, the supervisor that the group was escalated to may no longer be an ancestor. This list is then
    // empty.
    let above: Vec<SupervisorId> = origin
        .lineage()
        .skip_while(|id| *id != current_supervisor_id(group))
        .filter(|id| *id != origin.id)
        .collect();
    notify::tell_uninformed(tx, origin.id, &above, repeat, notify::about_alert(&tx.config, happening, group))
        .await
}

async fn set_escalation_timer(tx: &Tx, group: &mut alert_group::Model, settings: &Settings) -> Result<()> {
    let at_the_top = group.escalation.as_ref().is_some_and(|escalation| escalation.nowhere_to_go);
    if !wants_attention(group) || at_the_top || group.severity == Severity::Info {
        group.escalates_at = None;
    } else if group.escalates_at.is_none() {
        let due = *group.escalates_at.insert(tx.now + settings.escalation_timeout());
        jobs::enqueue(tx, EscalateUnacknowledged { id: group.id }, due).await?;
    }
    Ok(())
}

pub async fn escalate_unacknowledged(tx: &Tx, job: EscalateUnacknowledged) -> Result<()> {
    let is_due = |group: &alert_group::Model| group.escalates_at.is_some_and(|due| due <= tx.now);
    let Some(mut group) = lock(tx, job.id).await?.filter(is_due) else { return Ok(()) };
    let settings = Settings::of(tx, current_supervisor_id(&group)).await?;
    if group.recovered_at.is_some() {
        group.escalates_at = None;
        set_escalation_timer(tx, &mut group, &settings).await?;
        return Ok(db::update(tx, &group).await?);
    }
    let reason = format!("Nobody acknowledged it within {}.", words::duration(settings.escalation_timeout()));
    climb(tx, &tx.actor, group, reason).await.map(drop)
}

/// Escalates on a policy's behalf, which never overrides an acknowledgement or a silence. Refuses if the group is
/// already above level `from`; otherwise each team member's alert would raise it one more level.
pub async fn escalate(tx: &Tx, actor: &Actor, id: AlertGroupId, from: u32, reason: String) -> Result<()> {
    let group = lock(tx, id).await?.ok_or_else(already_resolved)?;
    if !wants_attention(&group) {
        return Err(Error::conflict("its alert group is acknowledged or silenced"));
    }
    if group.escalation.as_ref().is_some_and(|so_far| so_far.level > from) {
        return Err(Error::conflict("its alert group has been escalated already"));
    }
    climb(tx, actor, group, reason).await.map(drop)
}

pub async fn escalate_by_hand(
    caller: &Caller,
    id: AlertGroupId,
    reason: Option<String>,
    from_level: Option<u32>,
) -> Result<alert_group::Model> {
    let (tx, mut group) = begin_edit(caller, id).await?;
    escalation::require_level(group.escalation.as_deref(), from_level)?;
    if group.silenced_until.is_some() {
        return Err(Error::conflict("it is silenced, so nobody would be told; end the silence first"));
    }
    group.acknowledged_by = None;
    let was_acknowledged = group.acknowledged_at.take().is_some();
    let group = climb(&tx, &tx.actor, group, escalation::manual_reason(&tx, reason)?).await?;
    if was_acknowledged {
        // A channel has not heard of an alert that was acknowledged before its notice was sent.
        tell(&tx, &group, Happening::AlertEscalated, Renotify::IfWorse).await?;
    }
    tx.commit().await.map(|()| group)
}

async fn climb(
    tx: &Tx,
    actor: &Actor,
    mut group: alert_group::Model,
    reason: String,
) -> Result<alert_group::Model> {
    let alert = Alert {
        name: group.name.clone(),
        severity: group.severity.into(),
        summary: Some(group.correlation_summary.clone()),
        labels: Default::default(),
        resolved: false,
    };
    let item = Item {
        id: group.id.untyped(),
        origin: group.supervisor_id,
        so_far: group.escalation.as_deref(),
        summary: &group.correlation_summary,
        agent_id: group.affected_agents.first().copied(),
        alert: Some(alert),
    };
    let escalation = escalation::climb(tx, actor, item, reason).await?;
    group.escalation = Some(JsonText(escalation.clone()));
    let notice = notify::about_alert(&tx.config, Happening::AlertEscalated, &group);
    let is_told =
        notify::tell(tx, Some(current_supervisor_id(&group)), NoticeKind::Escalation, notice.clone()).await?;
    notify::reopen(tx, notice).await?;
    group.escalation = Some(JsonText(Escalation { nobody_told: !is_told, ..escalation }));
    group.escalates_at = None;
    let settings = Settings::of(tx, current_supervisor_id(&group)).await?;
    set_escalation_timer(tx, &mut group, &settings).await?;
    db::update(tx, &group).await?;
    tx.record_as(actor, "escalated", &group);
    Ok(group)
}

pub async fn acknowledge(caller: &Caller, id: AlertGroupId) -> Result<alert_group::Model> {
    let (tx, mut group) = begin_edit(caller, id).await?;
    if let Some(who) = &group.acknowledged_by {
        return Err(Error::conflict(format!("{who} has acknowledged it already")));
    }
    group.acknowledged_by = Some(tx.actor.label.clone());
    group.acknowledged_at = Some(tx.now);
    group.escalates_at = None;
    db::update(&tx, &group).await?;
    tx.record("acknowledged", &group);
    notify::follow_up(&tx, notify::about_alert(&tx.config, Happening::AlertAcknowledged, &group)).await?;
    tx.commit().await.map(|()| group)
}
