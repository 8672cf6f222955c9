//! Chooses the channels that receive a notice, and queues the notice for each.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    AnyId, Id, JsonText, SupervisorId,
    alert_group::Severity,
    channel::{self, ChannelType, Column, NoticeKind},
    notice::{self, Happening, Notice},
    supervisor,
};

use super::{batch, channels};

/// Queues the notice for the nearest supervisor, from this one upward, that has channels accepting it; with `None`,
/// for every root supervisor. Returns whether any channel accepted it.
pub async fn tell(
    tx: &Tx,
    supervisor_id: Option<SupervisorId>,
    kind: NoticeKind,
    notice: Notice,
) -> Result<bool> {
    let channels = recipient_channels(tx, supervisor_id, kind, &notice).await?;
    queue_notice(tx, &channels, notice).await?;
    Ok(!channels.is_empty())
}

/// Whether a channel that was already notified of an alert is notified again.
#[derive(Clone, Copy, PartialEq)]
pub enum Renotify {
    /// Only if the alert is now CRITICAL and the channel has not been told so.
    IfWorse,
    Always,
}

/// Like [`tell`], from each level that an alert has reached. Channels that were already notified are skipped,
/// subject to `repeat`.
pub async fn tell_uninformed(
    tx: &Tx,
    origin: SupervisorId,
    escalated_to: &[SupervisorId],
    repeat: Renotify,
    notice: Notice,
) -> Result<()> {
    let mut channels = BTreeMap::new();
    let reached =
        escalated_to.iter().flat_map(|id| [(*id, NoticeKind::Alert), (*id, NoticeKind::Escalation)]);
    for (id, kind) in reached.chain([(origin, NoticeKind::Alert)]) {
        let nearest = recipient_channels(tx, Some(id), kind, &notice).await?;
        channels.extend(nearest.into_iter().map(|channel| (channel.id, channel)));
    }
    for channel in channels.into_values() {
        let earlier = notice::Entity::find()
            .filter(notice::Column::SubjectId.eq(notice.subject_id))
            .filter(notice::Column::ChannelId.eq(channel.id))
            .filter(notice::Column::IsFollowUp.eq(false));
        let happening = match earlier.all(tx).await?.iter().map(|told| told.body.severity).max() {
            None => notice.happening,
            Some(heard) if heard < notice.severity && notice.severity == Severity::Critical => {
                Happening::AlertWorsened
            }
            Some(_) if repeat == Renotify::Always => notice.happening,
            Some(_) => continue,
        };
        queue_notice(tx, &[channel], Notice { happening, ..notice.clone() }).await?;
    }
    reopen(tx, notice).await
}

/// Queues the notice for channels whose latest notice said that the alert was acknowledged, now that it no longer
/// is.
pub async fn reopen(tx: &Tx, notice: Notice) -> Result<()> {
    for channel in notified_channels(tx, notice.subject_id).await? {
        let told = notice::Entity::find()
            .filter(notice::Column::SubjectId.eq(notice.subject_id))
            .filter(notice::Column::ChannelId.eq(channel.id));
        let last = told.order_by_desc(notice::Column::Id).one(tx).await?;
        if last.is_some_and(|last| last.body.happening == Happening::AlertAcknowledged) {
            queue_notice(tx, &[channel], notice.clone()).await?;
        }
    }
    Ok(())
}

/// Queues the notice for every channel that has a sent or waiting notice about the same subject.
pub async fn follow_up(tx: &Tx, notice: Notice) -> Result<()> {
    queue_notice(tx, &notified_channels(tx, notice.subject_id).await?, notice).await
}

/// The nearest executor at or above a supervisor.
pub async fn executor(tx: &Tx, supervisor_id: SupervisorId) -> Result<Option<channel::Model>> {
    let executors = nearest(tx, supervisor_id, |channel| channel.channel_type == ChannelType::Executor);
    Ok(executors.await?.into_iter().next())
}

fn enabled() -> Select<channel::Entity> {
    channel::Entity::find().filter(Column::Enabled.eq(true)).order_by_asc(Column::Id)
}

async fn recipient_channels(
    tx: &Tx,
    supervisor_id: Option<SupervisorId>,
    kind: NoticeKind,
    notice: &Notice,
) -> Result<Vec<channel::Model>> {
    let takes_it = |channel: &channel::Model| {
        channels::takes_notices(channel.channel_type)
            && channel.kinds.contains(&kind)
            && (kind == NoticeKind::Digest || channel.min_severity <= notice.severity)
    };
    if let Some(supervisor_id) = supervisor_id {
        return nearest(tx, supervisor_id, takes_it).await;
    }
    let roots = supervisor::Entity::find().filter(supervisor::Column::ParentId.is_null());
    let roots = roots.select_only().column(supervisor::Column::Id).into_query();
    Ok(enabled()
        .filter(Column::SupervisorId.in_subquery(roots))
        .all(tx)
        .await?
        .into_iter()
        .filter(takes_it)
        .collect())
}

async fn nearest(
    tx: &Tx,
    from: SupervisorId,
    fits: impl Fn(&channel::Model) -> bool,
) -> Result<Vec<channel::Model>> {
    let lineage: Vec<SupervisorId> = db::get::<supervisor::Model>(tx, from).await?.lineage().collect();
    let mut channels = db::find_in(tx, enabled(), Column::SupervisorId, &lineage).await?;
    channels.retain(fits);
    let level = lineage.into_iter().rfind(|id| channels.iter().any(|channel| channel.supervisor_id == *id));
    channels.retain(|channel| Some(channel.supervisor_id) == level);
    Ok(channels)
}

async fn notified_channels(tx: &Tx, subject_id: AnyId) -> Result<Vec<channel::Model>> {
    let about = notice::Entity::find().filter(notice::Column::SubjectId.eq(subject_id));
    let told = about.select_only().column(notice::Column::ChannelId).into_query();
    Ok(enabled().filter(Column::Id.in_subquery(told)).all(tx).await?)
}

async fn queue_notice(tx: &Tx, channels: &[channel::Model], notice: Notice) -> Result<()> {
    for channel in channels {
        let arguments = notice.arguments.clone().filter(|_| channel.include_arguments);
        db::insert(tx, &notice_row(tx, channel, Notice { arguments, ..notice.clone() })).await?;
        batch::schedule(tx, channel.id, tx.now + batch::batch_delay(channel)).await?;
    }
    Ok(())
}

pub(super) fn notice_row(tx: &Tx, channel: &channel::Model, notice: Notice) -> notice::Model {
    notice::Model {
        id: Id::generate(),
        channel_id: channel.id,
        subject_id: notice.subject_id,
        is_follow_up: notice.happening.is_follow_up(),
        body: JsonText(notice),
        delivery_id: None,
        created_at: tx.now,
    }
}
