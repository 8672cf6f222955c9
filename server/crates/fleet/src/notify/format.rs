//! Formats notices as the request body that each channel type expects.

use serde_json::{Value, json};
use watchbill_entity::{
    Timestamp,
    channel::{self, ChannelType},
    notice::{Happening, Notice},
};
use watchbill_policy::clip;

const LISTED_IN_SLACK: usize = 10;
/// The fallback length for a text. Escaping can make it five times as long, and Slack allows 3,000 characters.
const SLACK_TEXT_CHARS: usize = 550;
/// The preferred length for a text, used if the escaped result fits Slack's limit.
const SLACK_PART_CHARS: usize = 1_500;
/// Slack allows 50 blocks in a message, and the rest of the message needs up to 41.
const PARTS_IN_SLACK: usize = 5;
/// Leaves room for the rest of a request under 1 MiB, which is the default limit of nginx and of many receivers.
const WEBHOOK_NOTICES_BYTES: usize = 1_000_000;

/// The notice, cut so that its JSON takes at most `max_bytes`. Arguments that are cut become text.
pub(super) fn within(notice: &Notice, max_bytes: usize) -> Notice {
    let mut cut = notice.clone();
    let mut chars = max_bytes;
    while json!(cut).to_string().len() > max_bytes && chars > 0 {
        chars /= 2;
        let short = |text: &String| clip(text, chars).into_owned();
        cut.title = short(&notice.title);
        cut.detail = notice.detail.as_ref().map(short);
        cut.parts = notice.parts.iter().map(short).collect();
        cut.arguments = notice.arguments.as_ref().map(|arguments| {
            let text = arguments.to_string();
            if text.len() <= chars { arguments.clone() } else { short(&text).into() }
        });
    }
    cut
}

fn for_webhook(notices: &[&Notice]) -> Value {
    let whole = json!({"notifications": notices});
    if whole.to_string().len() <= WEBHOOK_NOTICES_BYTES {
        return whole;
    }
    let cut = notices.iter().map(|notice| within(notice, WEBHOOK_NOTICES_BYTES / notices.len()));
    json!({"notifications": Vec::from_iter(cut)})
}

pub(super) fn headline(notice: &Notice) -> String {
    let news = match notice.happening {
        Happening::AlertOpened | Happening::PolicyNotified => notice.severity.to_string(),
        Happening::AlertWorsened => format!("Now {}", notice.severity),
        Happening::AlertEscalated | Happening::ApprovalEscalated => "Escalated".to_owned(),
        Happening::AlertAcknowledged => "Acknowledged".to_owned(),
        Happening::AlertResolved | Happening::InterventionSettled | Happening::CycleRecovered => {
            "Resolved".to_owned()
        }
        Happening::ApprovalRequested => "Approval needed".to_owned(),
        Happening::ApprovalDecided => "Decided".to_owned(),
        Happening::InterventionFailed | Happening::CycleFailed => "Failed".to_owned(),
        Happening::DigestReady => "Digest".to_owned(),
        Happening::Test => "Test".to_owned(),
    };
    format!("[{news}] {}", notice.title)
}

/// A line for the delivery log.
pub fn summary(notices: &[&Notice]) -> String {
    let first = notices.first().map(|first| headline(first)).unwrap_or_default();
    if notices.len() > 1 { format!("{first} (and {} more)", notices.len() - 1) } else { first }
}

pub fn body(channel: &channel::Model, notices: &[&Notice], now: Timestamp) -> Value {
    match (channel.channel_type, notices) {
        (ChannelType::Slack, _) => slack(notices),
        (ChannelType::Pagerduty, [notice]) => super::pagerduty::event(notice, &notice.subject_id.to_string()),
        (_, [notice]) => envelope(json!(notice.happening), now, for_webhook(notices)),
        _ => envelope(json!("batch"), now, for_webhook(notices)),
    }
}

/// The payload that Standard Webhooks recommends.
pub fn envelope(kind: Value, now: Timestamp, data: Value) -> Value {
    json!({"type": kind, "timestamp": now, "data": data})
}

pub(super) fn escaped(text: &str) -> String {
    let escape = |chars| clip(text, chars).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    Some(escape(SLACK_PART_CHARS))
        .filter(|whole| whole.len() <= 3_000)
        .unwrap_or_else(|| escape(SLACK_TEXT_CHARS))
}

/// A block of a Slack message.
pub(super) fn plain(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "plain_text", "text": escaped(text), "emoji": false}})
}

/// Builds a Slack message. Text from agents and users goes only in fields that Slack does not parse as markup.
fn slack(notices: &[&Notice]) -> Value {
    let mut blocks = Vec::new();
    let mut parts_left = PARTS_IN_SLACK;
    for notice in notices.iter().take(LISTED_IN_SLACK) {
        blocks.push(plain(&headline(notice)));
        blocks.extend(notice.detail.as_deref().map(plain));
        blocks.extend(notice.arguments.as_ref().map(|arguments| plain(&arguments.to_string())));
        if parts_left >= notice.parts.len() {
            parts_left -= notice.parts.len();
            blocks.extend(notice.parts.iter().map(|part| plain(part)));
        }
        let link = json!({"type": "mrkdwn", "text": format!("<{}|Open in Watchbill>", notice.link), "verbatim": true});
        blocks.push(json!({"type": "context", "elements": [link]}));
    }
    if notices.len() > LISTED_IN_SLACK {
        blocks.push(plain(&format!("And {} more.", notices.len() - LISTED_IN_SLACK)));
    }
    json!({"text": escaped(&summary(notices)), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": blocks})
}
