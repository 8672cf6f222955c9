//! Has the supervisor's model make a plan, and a person approve it where the settings ask for that.

use serde_json::json;
use watchbill_entity::{
    approval::{ApprovalKind, ApprovalStatus},
    plan::{Plan, PlanReview},
    run::EndReason,
};
use watchbill_policy::clip;

use super::{dialogue::Dialogue, prompts, supervision::Supervision};
use crate::{
    flow::{Flow, Stop},
    masking::Masker,
};

const MAX_SHOWN_CHARS: usize = 2_000;

impl Supervision<'_> {
    pub async fn plan(&self) -> Flow<Plan> {
        let mut dialogue = Dialogue::new(
            self.work,
            self.place.clone(),
            "plan",
            prompts::planner(&self.team),
            self.request().to_owned(),
        );
        dialogue.background = self.work.background.clone();
        let mut revisions_left = dialogue.corrections_left;
        loop {
            let turn = dialogue.next_text().await?;
            let plan =
                turn.reply.json::<Plan>().ok_or_else(|| prompts::ONLY_JSON.to_owned()).and_then(|plan| {
                    plan.check(&self.team.eligible)
                        .map(|()| plan)
                        .map_err(|rule| format!("The plan {rule}. Reply with a new one."))
                });
            let plan = match plan {
                Ok(plan) if self.team.settings.plan_approval => plan,
                Ok(plan) => return Ok(plan),
                Err(fault) => {
                    dialogue.use_correction(EndReason::InvalidOutput)?;
                    dialogue.push_user_message(fault);
                    continue;
                }
            };

            let summary = format!("Let {} follow its plan", self.team.name);
            let mut question = self.work.question(
                &self.place,
                ApprovalKind::Plan,
                summary,
                "No agent runs until its plan is approved.",
            );
            question
                .evidence
                .push(format!("The request: {}", clip(&self.masked(self.request()).await?, MAX_SHOWN_CHARS)));
            question.plan = Some(PlanReview {
                proposed: plan.clone(),
                edited: None,
                eligible: self.team.eligible.clone(),
            });
            let approval = self.work.ask(&turn.place.at("approval"), "plan", question).await?;
            match (approval.status, approval.comment, revisions_left.checked_sub(1)) {
                (ApprovalStatus::Approved, ..) => {
                    return self.apply_edits(plan, approval.plan.and_then(|review| review.0.edited)).await;
                }
                _ if approval.expired => {
                    return Err(Stop::ended(EndReason::ApprovalExpired, "Nobody approved its plan in time."));
                }
                (_, Some(feedback), Some(left)) => {
                    revisions_left = left;
                    dialogue.push_user_message(format!(
                        "A person turned that plan down: {feedback}\nReply with a new one."
                    ));
                }
                _ => {
                    return Err(Stop::ended(
                        EndReason::PlanRejected,
                        format!("{} turned its plan down.", approval.decided_by.unwrap_or_default()),
                    ));
                }
            }
        }
    }

    /// Masks `text`. Call this before truncating, which could leave half of a value that no mask would match.
    pub async fn masked(&self, text: &str) -> Flow<String> {
        Ok(Masker::new(&*self.work.rules().await?, &self.work.app.digest_key, self.team.id).text(text))
    }

    /// Returns the approver's edited plan, if there is one. The approver saw masked placeholders, so the real values
    /// are restored for the agents.
    async fn apply_edits(&self, mut proposed: Plan, edited: Option<Plan>) -> Flow<Plan> {
        let Some(mut edited) = edited else { return Ok(proposed) };
        let rules = self.work.rules().await?;
        let originals = Masker::new(&rules, &self.work.app.digest_key, self.team.id).texts(&mut proposed);
        let mut restored = json!(edited);
        originals.restore(&mut restored);
        edited = serde_json::from_value(restored).unwrap_or(edited);
        Ok(edited)
    }
}
