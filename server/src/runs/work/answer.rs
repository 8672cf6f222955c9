//! Has policies judge an answer, and format it.

use watchbill_entity::{
    JsonText,
    run::EndReason,
    run_step::{Enactment, Model as Step, StepKind, StepStatus},
};
use watchbill_policy::{PolicyType, Ruling};

use super::{rules::Moment, supervision::Supervision};
use crate::runs::{
    flow::{Flow, Place, Stop},
    journal::{decode, encode},
};

/// Why an answer is sent back.
pub struct Violation {
    pub reason: String,
    /// Whether writing it anew could be enough.
    pub is_of_form: bool,
}

impl Supervision<'_> {
    /// The answer as it may be given, or why it may not yet.
    pub async fn let_out(&self, place: &Place, draft: &str) -> Flow<Result<String, Violation>> {
        let step = match self.work.journal.get(place) {
            Some(step) => step,
            None => self.judge_answer(place, draft).await?,
        };
        let is_playbook = |each: &Enactment| {
            !each.shadow && each.action == "refuse" && each.policy_type == PolicyType::Playbook.into()
        };
        match (step.ending, step.error) {
            (Some(ending), _) => Err(Stop::Ended(ending.0)),
            (None, Some(reason)) => {
                Ok(Err(Violation { reason, is_of_form: !step.enactments.iter().any(is_playbook) }))
            }
            (None, None) => Ok(Ok(decode(step.output.as_ref())?)),
        }
    }

    async fn judge_answer(&self, place: &Place, draft: &str) -> Flow<Step> {
        let said = self.consult(Moment::Answer(draft), None, true).await?;
        let mut step = self.work.journal.draft(place, StepKind::Answer, &self.team.name);
        (step.status, step.output) = (StepStatus::Succeeded, encode(draft));
        for each in said {
            match &each.ruling {
                _ if !each.is_enforced() => {}
                Ruling::Format { text } | Ruling::Redact { text } => step.output = encode(text),
                Ruling::Refuse { reason } => step.error = Some(reason.clone()),
                Ruling::Block { reply } => {
                    step.ending = Some(JsonText(each.ending(EndReason::OutputBlocked, reply)))
                }
                _ => {}
            }
            step.enactments.push(each.enactment);
            if step.error.is_some() || step.ending.is_some() {
                (step.status, step.output) = (StepStatus::Blocked, None);
                break;
            }
        }
        self.write_sealing(&mut step).await.map(|()| step)
    }
}
