//! Decides an approval when somebody presses its button in Slack, as the user whom that Slack member is.

use std::time::Duration;

use serde_json::Value;
use watchbill_accounts::users;
use watchbill_base::{app::App, auth::Caller};
use watchbill_entity::approval;
use watchbill_fleet::notify::slack_buttons::Press;
use watchbill_pipeline::{
    Pipeline,
    inbox::{self, Choice, DecisionInput},
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// What to send to the press's `response_url`.
pub async fn decide(app: &App, pipeline: &Pipeline, press: &Press) -> Vec<Value> {
    let mut caller = match users::of_slack_user(app, &press.slack_user_id).await {
        Ok(Some(user)) => Caller::of_user(app, user),
        Ok(None) => {
            let cause = format!(
                "no user who can sign in has your Slack member ID, {}; an admin can add it",
                press.slack_user_id
            );
            return vec![Press::refusal(&cause)];
        }
        Err(error) => return vec![Press::refusal(&error.message)],
    };
    caller.preconditions.based_on.clone_from(&press.based_on);
    let choice = if press.approves { Choice::Approve } else { Choice::Reject };
    let input = DecisionInput { comment: press.comment.clone(), ..DecisionInput::default() };
    match inbox::decide(pipeline, &caller, press.approval_id, choice, input).await {
        Ok(approval) => vec![press.updated_message(&approval)],
        Err(error) => {
            // That error would quote the new arguments, which the channel may not be meant to see.
            let is_edited = error.details.contains_key("edit_version");
            let cause = if is_edited {
                "the call has been edited since; decide it in the dashboard"
            } else {
                &error.message
            };
            let ended = caller
                .read::<approval::Model>(press.approval_id)
                .await
                .ok()
                .filter(|approval| approval.decided_at.is_some());
            ended
                .iter()
                .map(|approval| press.updated_message(approval))
                .chain([Press::refusal(cause)])
                .collect()
        }
    }
}

pub async fn reply(app: &App, press: &Press, messages: Vec<Value>) {
    for message in messages {
        let body = watchbill_policy::content::hide_in_json(&message.to_string()).into_owned();
        match app.outbound.post(press.response_url.clone(), &[], body, REPLY_TIMEOUT).await {
            Ok(answer) if answer.status.is_success() => {}
            Ok(answer) => tracing::warn!(status = %answer.status, "Slack refused a message's update"),
            Err(cause) => tracing::warn!(cause, "a Slack message could not be updated"),
        }
    }
}
