//! Applies policies to a draft answer, which they may format, redact, send back or block.

use watchbill_entity::{
    JsonText,
    run::EndReason,
    run_step::{Enactment, Model as Step, StepKind, StepStatus},
};
use watchbill_policy::{PolicyType, RunDecision};

use super::{rules::PolicyStage, supervision::Supervision};
use crate::{
    flow::{Flow, StepLocation, Stop},
    journal::{decode, encode},
};

/// Why a policy sent a draft answer back.
pub struct Violation {
    pub reason: String,
    /// Whether only the answer's format is wrong, so that rewriting it could be enough.
    pub is_format_only: bool,
}

impl Supervision<'_> {
    /// Returns the answer as policies allow it to be given, or the violation that must be fixed first.
    pub async fn release_answer(&self, place: &StepLocation, draft: &str) -> Flow<Result<String, Violation>> {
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
                Ok(Err(Violation { reason, is_format_only: !step.enactments.iter().any(is_playbook) }))
            }
            (None, None) => Ok(Ok(decode(step.output.as_ref())?)),
        }
    }

    async fn judge_answer(&self, place: &StepLocation, draft: &str) -> Flow<Step> {
        let policy_output = self.evaluate_policies(PolicyStage::Answer(draft), None, true).await?;
        let mut step = self.work.journal.draft(place, StepKind::Answer, &self.team.name);
        step.status = StepStatus::Succeeded;
        step.output = encode(draft);
        for each in policy_output {
            match &each.run_decision {
                _ if !each.is_enforced() => {}
                RunDecision::Format { text } | RunDecision::Redact { text } => step.output = encode(text),
                RunDecision::Refuse { reason } => step.error = Some(reason.clone()),
                RunDecision::Block { reply } => {
                    step.ending = Some(JsonText(each.ending(EndReason::OutputBlocked, reply)))
                }
                _ => {}
            }
            step.enactments.push(each.enactment);
            if step.error.is_some() || step.ending.is_some() {
                step.status = StepStatus::Blocked;
                step.output = None;
                break;
            }
        }
        self.stage_and_update_seal(&mut step).await.map(|()| step)
    }
}
