//! Like any other caller of the pipeline, a run checks before each call.

use serde_json::{Value, json};
use watchbill_entity::{
    event::DenialCause,
    policy::PolicyType,
    run::EndReason,
    run_step::{Enactment, Model as Step, RunPhase, StepKind, StepStatus},
};
use watchbill_pipeline::gate::{Answer, Check, ModelCheck};
use watchbill_policy::Verdict;

use super::Work;
use crate::flow::{Flow, StepLocation, Stop, ending};

impl Work<'_> {
    /// Checks a step at the gate on behalf of `agent`. If it is allowed, sets the step's check id without storing
    /// the step, and returns the arguments to use. Otherwise stores the step as denied or waiting.
    pub(super) async fn pass_gate(
        &self,
        place: &StepLocation,
        step: &mut Step,
        agent: &str,
        call: Value,
    ) -> Flow<Option<Value>> {
        self.journal.ensure_may_proceed(place)?;
        // A check's id comes from its place, so the reply that asked for it must not be lost once it is made.
        self.save().await?;
        self.report_request(agent).await?;
        let answer = match self.check(place, agent, call).await {
            Err(refusal) if refusal.is_refusal() => return Ok(self.deny(step, refusal.message)),
            answer => answer?,
        };
        record_guard_enactments(step, &answer);
        match answer.verdict {
            Verdict::Deny => Ok(self.deny(step, answer.reason)),
            Verdict::Pending => {
                if (step.status, step.approval_id) != (StepStatus::Waiting, answer.approval_id) {
                    step.status = StepStatus::Waiting;
                    step.approval_id = answer.approval_id;
                    self.journal.stage(step);
                }
                Err(Stop::Waiting)
            }
            Verdict::Allow => {
                self.journal.ensure_may_proceed(place)?;
                step.status = StepStatus::Running;
                step.check_id = Some(answer.id);
                Ok(answer.args)
            }
        }
    }

    async fn check(
        &self,
        place: &StepLocation,
        agent: &str,
        call: Value,
    ) -> watchbill_base::error::Result<Answer> {
        let run = &self.journal.run;
        let caller = self.caller(place);
        let mut round = 0;
        loop {
            let check = Check {
                agent: agent.to_owned(),
                tool: call.clone(),
                id: Some(format!("run-{}", self.app.digest_key.digest(&json!([run.id, place.key, round])))),
                conversation: Some(run.conversation_id.to_string()),
                ..Check::default()
            };
            let answer = self.pipeline.check(&caller, check).await?;
            // `AlreadyUsed` means that an allow was issued before a crash. The journal shows that it was never acted
            // on, so check again under a new id.
            if answer.cause != Some(DenialCause::AlreadyUsed) {
                return Ok(answer);
            }
            round += 1;
        }
    }

    /// The reason why `agent` may not call a model or take work now, if there is one.
    pub(super) async fn agent_denial_reason(
        &self,
        place: &StepLocation,
        agent: &str,
    ) -> Flow<Option<String>> {
        let check = ModelCheck { agent: agent.to_owned(), ..ModelCheck::default() };
        match self.pipeline.check_model_call(&self.caller(place), check).await {
            Err(refusal) if refusal.is_refusal() => Ok(Some(refusal.message)),
            answer => {
                Ok(Some(answer?).filter(|answer| answer.verdict == Verdict::Deny).map(|answer| answer.reason))
            }
        }
    }

    fn deny(&self, step: &mut Step, reason: String) -> Option<Value> {
        step.status = StepStatus::Blocked;
        step.error = Some(format!("Denied. {}", watchbill_policy::content::unmark(&reason)));
        step.ending = Some(watchbill_entity::JsonText(ending(
            EndReason::Denied,
            format!("The gate denied {}.", step.name),
        )));
        self.journal.stage(step);
        None
    }
}

fn record_guard_enactments(step: &mut Step, answer: &Answer) {
    let (action, detail) = match (answer.verdict, answer.cause) {
        (Verdict::Pending, _) => ("require_approval", format!("It held {} for a person.", step.name)),
        (Verdict::Deny, Some(DenialCause::Policy)) => ("deny", format!("It denied {}.", step.name)),
        _ => return,
    };
    for policy in &answer.policies {
        let enactment = Enactment {
            policy: policy.clone(),
            policy_type: PolicyType::Guard,
            version: None,
            phase: if step.kind == StepKind::Dispatch { RunPhase::Dispatch } else { RunPhase::Tool },
            action: action.to_owned(),
            detail: detail.clone(),
            shadow: false,
        };
        if !step.enactments.contains(&enactment) {
            step.enactments.push(enactment);
        }
    }
}
