//! Builds PagerDuty events. A trigger with the dedup key of an acknowledged incident pages nobody, so a notice that
//! must page again opens an incident under a new key, and the old incident is resolved.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde_json::{Value, json};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    channel,
    delivery::{self, DeliveryStatus},
    notice::{self, Column, Happening, Notice},
};
use watchbill_policy::clip;

use super::{deliver, format};

/// PagerDuty limits a summary to 1,024 bytes, and a character takes up to four.
const SUMMARY_CHARS: usize = 250;
/// PagerDuty refuses an event over 512 kB.
const DETAILS_BYTES: usize = 500_000;

pub(super) fn event(notice: &Notice, key: &str) -> Value {
    let action = match notice.happening {
        Happening::AlertAcknowledged => "acknowledge",
        happening if happening.is_follow_up() => "resolve",
        _ => "trigger",
    };
    let mut event = json!({"event_action": action, "dedup_key": key});
    if action == "trigger" {
        event["payload"] = json!({
            "summary": clip(&format::headline(notice), SUMMARY_CHARS),
            "source": "watchbill",
            "severity": notice.severity.to_string().to_lowercase(),
            "custom_details": format::within(notice, DETAILS_BYTES),
        });
        event["links"] = json!([{"href": notice.link, "text": "Open in Watchbill"}]);
    }
    event
}

/// Builds the event for a notice. If it replaces an earlier incident, this also queues a delivery that resolves the
/// earlier one.
pub(super) async fn next_event(tx: &Tx, channel: &channel::Model, notice: &notice::Model) -> Result<Value> {
    let sent = notice::Entity::find()
        .filter(Column::SubjectId.eq(notice.subject_id))
        .filter(Column::ChannelId.eq(channel.id))
        .filter(Column::DeliveryId.is_not_null());
    let last = sent.order_by_desc(Column::DeliveryId).one(tx).await?;
    let Some((last, delivery_id)) = last.and_then(|last| Some((last.body.happening, last.delivery_id?)))
    else {
        return Ok(event(&notice.body, &notice.subject_id.to_string()));
    };
    let delivery: delivery::Model = db::get(tx, delivery_id).await?;
    let key = delivery.body["dedup_key"].as_str().unwrap_or_default();
    // Someone may have acknowledged the incident in PagerDuty, which does not report that back, so a worsened alert
    // needs a new key.
    let has_worsened =
        notice.body.happening == Happening::AlertWorsened && delivery.status != DeliveryStatus::Pending;
    if notice.is_follow_up || !(has_worsened || last == Happening::AlertAcknowledged) {
        return Ok(event(&notice.body, key));
    }
    let summary = format!("[Replaced] {}", notice.body.title);
    let end = json!({"event_action": "resolve", "dedup_key": key});
    deliver::queue(tx, deliver::new(tx, channel, summary, end)).await?;
    Ok(event(&notice.body, &format!("{}/{}", notice.subject_id, notice.id)))
}
