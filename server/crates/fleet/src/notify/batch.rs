//! Gathers a channel's waiting notices into deliveries, dropping those that are out of date.

use std::{collections::BTreeMap, time::Duration};

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select, sea_query::ExprTrait,
};
use serde::{Deserialize, Serialize};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AnyId, ChannelId, DeliveryId, Timestamp, alert_group,
    approval::{self, ApprovalStatus},
    channel::{self, ChannelType},
    delivery::{self, DeliveryStatus},
    notice::{self, Column, Happening},
};

use super::{about_alert, deliver, format, pagerduty, route, slack_buttons};

const NOTICES_PER_DELIVERY: usize = 100;
/// Each takes a message of its own, and Slack allows about one a second.
const QUESTIONS_WITH_BUTTONS: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Flush {
    channel_id: ChannelId,
}

impl Job for Flush {
    const KIND: JobKind = JobKind::FlushChannel;
}

enum NoticeAction {
    Send,
    /// The notice is a follow-up to one in this same flush, and must wait until that one is delivered.
    Wait,
    Drop,
}

pub(super) fn batch_delay(channel: &channel::Model) -> Duration {
    Duration::from_secs(channel.batch_seconds.unsigned_abs().into())
}

pub(super) async fn schedule(tx: &Tx, channel_id: ChannelId, at: Timestamp) -> Result<()> {
    jobs::enqueue_once(tx, Flush { channel_id }, at).await
}

fn waiting(channel_id: ChannelId) -> Select<notice::Entity> {
    notice::Entity::find().filter(Column::ChannelId.eq(channel_id)).filter(Column::DeliveryId.is_null())
}

/// The waiting notices that can be sent now. A follow-up is held back while a delivery about the same subject is
/// pending.
fn ready(channel_id: ChannelId) -> Select<notice::Entity> {
    let under_way = delivery::Entity::find()
        .filter(delivery::Column::Status.eq(DeliveryStatus::Pending))
        .filter(delivery::Column::ChannelId.eq(channel_id));
    let under_way = under_way.select_only().column(delivery::Column::Id).into_query();
    let in_them = notice::Entity::find().filter(Column::DeliveryId.in_subquery(under_way));
    let subjects = in_them.select_only().column(Column::SubjectId).into_query();
    waiting(channel_id).filter(Column::IsFollowUp.eq(false).or(Column::SubjectId.not_in_subquery(subjects)))
}

/// Schedules a flush now if the channel has waiting notices, such as follow-ups held back by a delivery that has
/// just ended.
pub(super) async fn resume(tx: &Tx, channel_id: ChannelId) -> Result<()> {
    if waiting(channel_id).one(tx).await?.is_some() { schedule(tx, channel_id, tx.now).await } else { Ok(()) }
}

/// Called when a delivery succeeds on a retry. If newer notices about its subjects were delivered meanwhile, queues
/// the latest of each again, so that the receiver ends up with the current state.
pub(super) async fn resend_newer_notices(
    tx: &Tx,
    channel: &channel::Model,
    delivery_id: DeliveryId,
) -> Result<()> {
    let subjects = notice::Entity::find().filter(Column::DeliveryId.eq(delivery_id));
    let subjects = subjects.select_only().column(Column::SubjectId).into_query();
    let delivered = delivery::Entity::find()
        .filter(delivery::Column::ChannelId.eq(channel.id))
        .filter(delivery::Column::Id.gt(delivery_id))
        .filter(delivery::Column::Status.eq(DeliveryStatus::Delivered));
    let later = notice::Entity::find().filter(Column::SubjectId.in_subquery(subjects)).filter(
        Column::DeliveryId.in_subquery(delivered.select_only().column(delivery::Column::Id).into_query()),
    );
    let later = later.order_by_asc(Column::Id).all(tx).await?;
    let latest: BTreeMap<AnyId, notice::Model> =
        later.into_iter().map(|notice| (notice.subject_id, notice)).collect();
    for notice in latest.into_values() {
        if waiting(channel.id).filter(Column::SubjectId.eq(notice.subject_id)).one(tx).await?.is_none() {
            db::insert(tx, &route::notice_row(tx, channel, notice.body.0)).await?;
        }
    }
    Ok(())
}

/// The channel's row is the lock on its notices and deliveries.
pub(super) async fn lock(tx: &Tx, channel_id: ChannelId) -> Result<channel::Model> {
    db::lock(tx, channel_id).await
}

pub async fn flush(tx: &Tx, Flush { channel_id }: Flush) -> Result<()> {
    let channel = lock(tx, channel_id).await?;
    let mut going: Vec<notice::Model> = Vec::new();
    for mut notice in ready(channel_id).order_by_asc(Column::Id).all(tx).await? {
        // The first notice to be sent sets the time, and all later ones go with it.
        let due = notice.created_at + batch_delay(&channel);
        if going.is_empty() && due > tx.now {
            return schedule(tx, channel_id, due).await;
        }
        match decide_action(tx, &channel, &mut notice, &going).await? {
            NoticeAction::Send => going.push(notice),
            NoticeAction::Wait => {}
            NoticeAction::Drop => notice::Entity::delete_by_id(notice.id).exec(tx).await.map(|_| ())?,
        }
    }
    let together = if channel.channel_type == ChannelType::Pagerduty { 1 } else { NOTICES_PER_DELIVERY };
    let (mut others, mut asked) = (Vec::new(), 0);
    for notice in going {
        let approval = slack_buttons::approval_to_ask(tx, &channel, &notice.body).await?;
        match approval.filter(|_| asked < QUESTIONS_WITH_BUTTONS) {
            Some(approval) => {
                asked += 1;
                queue_delivery(tx, &channel, &mut [notice], Some(&approval)).await?;
            }
            None => others.push(notice),
        }
    }
    for batch in others.chunks_mut(together) {
        queue_delivery(tx, &channel, batch, None).await?;
    }
    Ok(())
}

async fn queue_delivery(
    tx: &Tx,
    channel: &channel::Model,
    batch: &mut [notice::Model],
    buttons_for: Option<&approval::Model>,
) -> Result<()> {
    let notices: Vec<_> = batch.iter().map(|notice| &notice.body.0).collect();
    let mut body = match (channel.channel_type, &*batch) {
        (ChannelType::Pagerduty, [notice]) => pagerduty::next_event(tx, channel, notice).await?,
        _ => format::body(channel, &notices, tx.now),
    };
    buttons_for.into_iter().for_each(|approval| slack_buttons::add_to(&mut body, approval));
    let delivery = deliver::queue(tx, deliver::new(tx, channel, format::summary(&notices), body)).await?;
    for notice in batch {
        notice.delivery_id = Some(delivery);
        db::update(tx, notice).await?;
    }
    Ok(())
}

/// Decides whether to send, hold back or drop a notice. Also refreshes an alert notice's body from its group's
/// current state.
async fn decide_action(
    tx: &Tx,
    channel: &channel::Model,
    notice: &mut notice::Model,
    going: &[notice::Model],
) -> Result<NoticeAction> {
    let happening = notice.body.happening;
    let subject_id = notice.subject_id;
    let is_going = going.iter().any(|other| other.subject_id == subject_id && !other.is_follow_up);
    let is_news = match happening {
        _ if !channel.enabled => false,
        Happening::AlertAcknowledged
            if db::get::<alert_group::Model>(tx, subject_id.typed()).await?.acknowledged_at.is_none() =>
        {
            false
        }
        // The cycle has failed again since.
        Happening::CycleRecovered if has_later_notice(tx, notice).await? => false,
        _ if notice.is_follow_up && is_going => return Ok(NoticeAction::Wait),
        _ if notice.is_follow_up => opening_was_delivered(tx, notice).await?,
        Happening::AlertWorsened if is_going => false,
        Happening::AlertOpened | Happening::AlertWorsened | Happening::AlertEscalated => {
            let group: alert_group::Model = db::get(tx, subject_id.typed()).await?;
            notice.body.0 = about_alert(&tx.config, happening, &group);
            group.resolved_at.is_none() && group.acknowledged_at.is_none() && group.silenced_until.is_none()
        }
        // A request is sent even if it has since been decided, and the decision follows. PagerDuty is the exception,
        // so that nobody is paged needlessly.
        Happening::ApprovalRequested if channel.channel_type != ChannelType::Pagerduty => true,
        Happening::ApprovalRequested | Happening::ApprovalEscalated => {
            let approval: approval::Model = db::get(tx, subject_id.typed()).await?;
            approval.status == ApprovalStatus::Pending && approval.acknowledged_at.is_none()
        }
        _ => true,
    };
    Ok(if is_news { NoticeAction::Send } else { NoticeAction::Drop })
}

async fn has_later_notice(tx: &Tx, notice: &notice::Model) -> Result<bool> {
    let later = notice::Entity::find()
        .filter(Column::SubjectId.eq(notice.subject_id))
        .filter(Column::ChannelId.eq(notice.channel_id))
        .filter(Column::Id.gt(notice.id));
    Ok(later.one(tx).await?.is_some())
}

async fn opening_was_delivered(tx: &Tx, notice: &notice::Model) -> Result<bool> {
    let beginnings = notice::Entity::find()
        .filter(Column::SubjectId.eq(notice.subject_id))
        .filter(Column::ChannelId.eq(notice.channel_id))
        .filter(Column::IsFollowUp.eq(false));
    let delivered = delivery::Entity::find()
        .filter(
            delivery::Column::Id
                .in_subquery(beginnings.select_only().column(Column::DeliveryId).into_query()),
        )
        .filter(delivery::Column::Status.eq(DeliveryStatus::Delivered));
    Ok(delivered.one(tx).await?.is_some())
}
