//! Getting a group seen: telling people, and going up a level while nobody acknowledges it.

use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Escalation, Id, JsonText,
    alert_group::{self, Severity},
    channel::NoticeKind,
    notice::Happening,
    supervisor,
};
use watchbill_policy::Alert;

use super::{already_resolved, edit, lock};
use crate::{
    auth::Caller,
    db::{self, Tx},
    error::{Error, Result},
    escalation::{self, Item},
    feed::Actor,
    fleet::supervisors::Settings,
    jobs::{self, Job},
    notify::{self, Repeat},
};

#[derive(Serialize, Deserialize)]
pub struct Unacknowledged {
    id: Id,
}

impl Job for Unacknowledged {
    const KIND: &'static str = "alert_unacknowledged";
}

fn wants_attention(group: &alert_group::Model) -> bool {
    group.silenced_until.is_none() && group.acknowledged_at.is_none()
}

/// The supervisor whose people it is with.
fn holder(group: &alert_group::Model) -> Id {
    group.escalation.as_ref().map_or(group.supervisor_id, |escalation| escalation.supervisor_id)
}

/// Tells those to whom the group is news, unless it is silenced or acknowledged. The caller stores it.
pub(super) async fn seek(tx: &Tx, group: &mut alert_group::Model, settings: &Settings) -> Result<()> {
    tell(tx, group, Happening::AlertOpened, Repeat::IfWorse).await?;
    set_timer(tx, group, settings).await
}

/// Its silence has begun or ended. At the end, those who heard of it before are reminded too.
pub(super) async fn follow_silence(
    tx: &Tx,
    group: &mut alert_group::Model,
    settings: &Settings,
) -> Result<()> {
    tell(tx, group, Happening::AlertOpened, Repeat::Always).await?;
    set_timer(tx, group, settings).await
}

/// Becoming CRITICAL is news even to whoever acknowledged something less.
pub(super) async fn worsened(tx: &Tx, group: &mut alert_group::Model, settings: &Settings) -> Result<()> {
    if group.severity < Severity::Critical {
        return seek(tx, group, settings).await;
    }
    (group.acknowledged_by, group.acknowledged_at) = (None, None);
    tell(tx, group, Happening::AlertWorsened, Repeat::IfWorse).await?;
    set_timer(tx, group, settings).await
}

/// Tells each level from where it arose up to where it has got to.
async fn tell(tx: &Tx, group: &alert_group::Model, happening: Happening, repeat: Repeat) -> Result<()> {
    if !wants_attention(group) {
        return Ok(());
    }
    let origin: supervisor::Model = db::get(tx, group.supervisor_id).await?;
    // After a move its holder may be above it no longer, and then this is empty.
    let above: Vec<Id> =
        origin.lineage().skip_while(|id| *id != holder(group)).filter(|id| *id != origin.id).collect();
    notify::tell_uninformed(tx, origin.id, &above, repeat, notify::about_alert(&tx.config, happening, group))
        .await
}

async fn set_timer(tx: &Tx, group: &mut alert_group::Model, settings: &Settings) -> Result<()> {
    let at_the_top = group.escalation.as_ref().is_some_and(|escalation| escalation.nowhere_to_go);
    if !wants_attention(group) || at_the_top || group.severity == Severity::Info {
        group.escalates_at = None;
    } else if group.escalates_at.is_none() {
        let due = *group.escalates_at.insert(tx.now + settings.escalation_timeout());
        jobs::enqueue(tx, Unacknowledged { id: group.id }, due).await?;
    }
    Ok(())
}

pub async fn unacknowledged(tx: &Tx, job: Unacknowledged) -> Result<()> {
    let is_due = |group: &alert_group::Model| group.escalates_at.is_some_and(|due| due <= tx.now);
    let Some(mut group) = lock(tx, job.id).await?.filter(is_due) else { return Ok(()) };
    let settings = Settings::of(tx, holder(&group)).await?;
    if group.recovered_at.is_some() {
        group.escalates_at = None;
        set_timer(tx, &mut group, &settings).await?;
        return Ok(db::update(tx, &group).await?);
    }
    let reason = format!(
        "Nobody acknowledged it within {}.",
        humantime::format_duration(settings.escalation_timeout())
    );
    climb(tx, &tx.actor, group, reason).await.map(drop)
}

/// For a policy, which does not overrule a person's acknowledgement or silence. It takes the group
/// up only from the level `from`, or each member's alert would take it one further.
pub async fn escalate(tx: &Tx, actor: &Actor, id: Id, from: u32, reason: String) -> Result<()> {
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
    id: Id,
    reason: Option<String>,
    from_level: Option<u32>,
) -> Result<alert_group::Model> {
    let (tx, mut group) = edit(caller, id).await?;
    escalation::require_level(group.escalation.as_deref(), from_level)?;
    if group.silenced_until.is_some() {
        return Err(Error::conflict("it is silenced, so nobody would be told; end the silence first"));
    }
    (group.acknowledged_by, group.acknowledged_at) = (None, None);
    let group = climb(&tx, &tx.actor, group, escalation::by_hand(&tx, reason)?).await?;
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
        id: group.id,
        origin: group.supervisor_id,
        so_far: group.escalation.as_deref(),
        summary: &group.correlation_summary,
        agent_id: group.affected_agents.first().copied(),
        alert: Some(alert),
    };
    let escalation = escalation::climb(tx, actor, item, reason).await?;
    group.escalation = Some(JsonText(escalation.clone()));
    let notice = notify::about_alert(&tx.config, Happening::AlertEscalated, &group);
    let is_told = notify::tell(tx, Some(holder(&group)), NoticeKind::Escalation, notice.clone()).await?;
    notify::reopen(tx, notice).await?;
    group.escalation = Some(JsonText(Escalation { nobody_told: !is_told, ..escalation }));
    group.escalates_at = None;
    let settings = Settings::of(tx, holder(&group)).await?;
    set_timer(tx, &mut group, &settings).await?;
    db::update(tx, &group).await?;
    tx.record_as(actor, "escalated", &group);
    Ok(group)
}

pub async fn acknowledge(caller: &Caller, id: Id) -> Result<alert_group::Model> {
    let (tx, mut group) = edit(caller, id).await?;
    if let Some(who) = &group.acknowledged_by {
        return Err(Error::conflict(format!("{who} has acknowledged it already")));
    }
    (group.acknowledged_by, group.acknowledged_at) = (Some(tx.actor.label.clone()), Some(tx.now));
    group.escalates_at = None;
    db::update(&tx, &group).await?;
    tx.record("acknowledged", &group);
    notify::follow_up(&tx, notify::about_alert(&tx.config, Happening::AlertAcknowledged, &group)).await?;
    tx.commit().await.map(|()| group)
}
