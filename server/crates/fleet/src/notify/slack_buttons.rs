//! The buttons on an approval's Slack message: how they are written, how a press is read and proved to be Slack's, and
//! what the message says afterwards.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use watchbill_base::{
    app::App,
    db,
    db::Tx,
    edits::Editable,
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    ApprovalId, approval,
    approval::ApprovalStatus,
    channel::{self, ChannelType},
    notice::{Happening, Notice},
};

use super::format::{escaped, plain};

/// Slack advises this much, against a request that is recorded and sent again.
const LARGEST_CLOCK_GAP: Duration = Duration::from_secs(300);
const APPROVE: &str = "approve";
const REJECT: &str = "reject";
const COMMENT: &str = "comment";
/// Begins the id of each block that a press replaces.
const OWN_BLOCKS: &str = "watchbill-";

/// The approval that a notice asks about, if the channel should offer buttons for it.
pub(super) async fn approval_to_ask(
    tx: &Tx,
    channel: &channel::Model,
    notice: &Notice,
) -> Result<Option<approval::Model>> {
    let is_question = matches!(notice.happening, Happening::ApprovalRequested | Happening::ApprovalEscalated);
    if !is_question || channel.channel_type != ChannelType::Slack || tx.config.slack.is_none() {
        return Ok(None);
    }
    let approval: approval::Model = db::get(tx, notice.subject_id.typed()).await?;
    // The message shows the arguments as they were asked for, so an edited call is decided in the dashboard.
    let is_edited = approval.held_call.as_ref().is_some_and(|call| call.edited_args.is_some());
    Ok(Some(approval).filter(|approval| approval.status == ApprovalStatus::Pending && !is_edited))
}

pub(super) fn add_to(message: &mut Value, approval: &approval::Model) {
    let words = |text: &str| json!({"type": "plain_text", "text": text});
    let version = approval.held_call.as_ref().map(|call| call.edit_version().0).unwrap_or_default();
    let value = format!("{}:{version}", approval.id);
    let button = |action: &str, label: &str, style: &str| json!({"type": "button", "action_id": action, "text": words(label), "style": style, "value": value});
    let comment = json!({
        "type": "input", "block_id": format!("{OWN_BLOCKS}{COMMENT}"), "optional": true, "label": words("Comment"),
        "element": {"type": "plain_text_input", "action_id": COMMENT, "max_length": 1_000},
    });
    let buttons = json!({
        "type": "actions", "block_id": format!("{OWN_BLOCKS}buttons"),
        "elements": [button(APPROVE, "Approve", "primary"), button(REJECT, "Reject", "danger")],
    });
    message["blocks"]
        .as_array_mut()
        .into_iter()
        .for_each(|blocks| blocks.extend([comment.clone(), buttons.clone()]));
}

/// A press of one of our buttons.
pub struct Press {
    pub slack_user_id: String,
    pub approval_id: ApprovalId,
    /// The version of the call that the message showed.
    pub based_on: Option<String>,
    pub approves: bool,
    pub comment: Option<String>,
    pub response_url: url::Url,
    blocks: Vec<Value>,
}

/// `timestamp` and `signature` are the request's `X-Slack-Request-Timestamp` and `X-Slack-Signature`.
pub fn require_signed(app: &App, timestamp: &str, signature: &str, body: &[u8]) -> Result<()> {
    let secret = app.config.slack.as_ref().and_then(|slack| app.config.secret(&slack.signing_secret));
    let secret = secret.ok_or_else(|| Error::not_found("the config file has no [slack]"))?;
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.trim().as_bytes()).map_err(Error::internal)?;
    mac.update(format!("v0:{timestamp}:").as_bytes());
    mac.update(body);
    let given = signature.strip_prefix("v0=").and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
    mac.verify_slice(&given)
        .map_err(|_| Error::unauthenticated("the request does not have Slack's signature"))?;
    let now = app.clock.now().as_micros() / 1_000_000;
    match timestamp.parse::<i64>() {
        Ok(sent) if sent.abs_diff(now) <= LARGEST_CLOCK_GAP.as_secs() => Ok(()),
        _ => Err(Error::unauthenticated("the request's time is more than five minutes from the server's")),
    }
}

impl Press {
    /// `None` for anything else that Slack sends, such as its check of the address.
    pub fn read(body: &[u8]) -> Option<Self> {
        let (_, payload) = url::form_urlencoded::parse(body).find(|(key, _)| key == "payload")?;
        let payload: Value = serde_json::from_str(&payload).ok()?;
        let action = &payload["actions"][0];
        let choice = action["action_id"].as_str().filter(|id| [APPROVE, REJECT].contains(id))?;
        let (id, version) = action["value"].as_str()?.split_once(':')?;
        let comment = &payload["state"]["values"][format!("{OWN_BLOCKS}{COMMENT}")][COMMENT]["value"];
        Some(Self {
            slack_user_id: payload["user"]["id"].as_str()?.to_owned(),
            approval_id: id.parse().ok()?,
            based_on: Some(version.to_owned()).filter(|version| !version.is_empty()),
            approves: choice == APPROVE,
            comment: comment.as_str().map(validate::storable_text),
            response_url: payload["response_url"].as_str()?.parse().ok()?,
            blocks: payload["message"]["blocks"].as_array().cloned().unwrap_or_default(),
        })
    }

    /// The message with where the approval stands now. It keeps its buttons while more approvals are needed.
    pub fn updated_message(&self, approval: &approval::Model) -> Value {
        let is_pending = approval.status == ApprovalStatus::Pending;
        let is_kept =
            |block: &&Value| match block["block_id"].as_str().and_then(|id| id.strip_prefix(OWN_BLOCKS)) {
                Some(own) => is_pending && own != "outcome",
                None => true,
            };
        let outcome = outcome(approval);
        let mut shown = plain(&outcome);
        shown["block_id"] = format!("{OWN_BLOCKS}outcome").into();
        let blocks = Vec::from_iter(self.blocks.iter().filter(is_kept).cloned().chain([shown]));
        json!({"replace_original": true, "text": escaped(&outcome), "mrkdwn": false, "blocks": blocks})
    }

    /// A message that only whoever pressed sees.
    pub fn refusal(cause: &str) -> Value {
        let text = format!("Watchbill did not count that: {cause}.");
        json!({"response_type": "ephemeral", "replace_original": false, "text": escaped(&text), "mrkdwn": false, "blocks": [plain(&text)]})
    }
}

fn outcome(approval: &approval::Model) -> String {
    let who = approval.decided_by.as_deref().unwrap_or_default();
    let voters = approval.held_call.iter().flat_map(|call| &call.votes).map(|vote| &*vote.by);
    let voters = Some(Vec::from_iter(voters).join(" and ")).filter(|voters| !voters.is_empty());
    // A withdrawal's comment is the server's, and may quote the call.
    let comment = approval.comment.as_ref().map_or_else(|| ".".to_owned(), |comment| format!(": {comment}"));
    match approval.status {
        ApprovalStatus::Pending => {
            format!("Approved by {}, and waiting for more approvers.", voters.unwrap_or_default())
        }
        ApprovalStatus::Approved => format!("Approved by {}{comment}", voters.as_deref().unwrap_or(who)),
        ApprovalStatus::Rejected if approval.expired => "It expired, which is a no.".to_owned(),
        ApprovalStatus::Rejected if approval.withdrawn => format!("Withdrawn by {who}."),
        ApprovalStatus::Rejected => format!("Rejected by {who}{comment}"),
    }
}
