//! A run is one more caller of the pipeline: it asks before each call, and reports each result.

use serde_json::{Value, json};
use watchbill_entity::{
    event::DenialCause,
    policy::PolicyType,
    run::EndReason,
    run_step::{Enactment, Model as Step, RunPhase, StepKind, StepStatus},
};
use watchbill_policy::Verdict;

use super::{Work, dispatch::Order};
use crate::{
    pipeline::gate::{Answer, Check, ModelCheck},
    runs::{
        flow::{Flow, Place, Stop, ending},
        journal::decode,
    },
};

impl Work<'_> {
    /// Asks the gate about a step, as `agent`. Gives the arguments to go ahead with, and sets the
    /// step's check without writing it; or writes the step as denied, or as waiting.
    pub(super) async fn pass_gate(
        &self,
        place: &Place,
        step: &mut Step,
        agent: &str,
        call: Value,
    ) -> Flow<Option<Value>> {
        self.journal.proceed(place)?;
        let answer = match self.check(place, agent, call).await {
            Err(refusal) if refusal.is_refusal() => return self.deny(step, refusal.message).await,
            answer => answer?,
        };
        note_guards(step, &answer);
        match answer.verdict {
            Verdict::Deny => self.deny(step, answer.reason).await,
            Verdict::Pending => {
                if (step.status, step.approval_id) != (StepStatus::Waiting, answer.approval_id) {
                    (step.status, step.approval_id) = (StepStatus::Waiting, answer.approval_id);
                    self.journal.write(step).await?;
                }
                Err(Stop::Waiting)
            }
            Verdict::Allow => {
                self.journal.proceed(place)?;
                (step.status, step.check_id) = (StepStatus::Running, Some(answer.id));
                Ok(answer.args)
            }
        }
    }

    async fn check(&self, place: &Place, agent: &str, call: Value) -> crate::error::Result<Answer> {
        let (run, caller) = (&self.journal.run, self.caller(place));
        let mut round = 0;
        loop {
            let check = Check {
                agent: agent.to_owned(),
                tool: call.clone(),
                id: Some(format!("run-{}", self.app.digest_key.digest(&json!([run.id, place.key, round])))),
                conversation: Some(run.conversation_id.to_string()),
                supervisor: None,
                wait: None,
            };
            let answer = self.pipeline.check(&caller, check).await?;
            // The allow went stale in a crash. The journal shows that it was never acted on.
            if answer.cause != Some(DenialCause::AlreadyUsed) {
                return Ok(answer);
            }
            round += 1;
        }
    }

    /// Why `agent` may not call a model or take work now, if it may not.
    pub(super) async fn standing_denial(&self, place: &Place, agent: &str) -> Flow<Option<String>> {
        let check = ModelCheck { agent: agent.to_owned(), ..ModelCheck::default() };
        match self.pipeline.check_model_call(&self.caller(place), check).await {
            Err(refusal) if refusal.is_refusal() => Ok(Some(refusal.message)),
            answer => {
                Ok(Some(answer?).filter(|answer| answer.verdict == Verdict::Deny).map(|answer| answer.reason))
            }
        }
    }

    async fn deny(&self, step: &mut Step, reason: String) -> Flow<Option<Value>> {
        (step.status, step.error) =
            (StepStatus::Blocked, Some(format!("Denied. {}", watchbill_policy::content::unmark(&reason))));
        step.ending = Some(watchbill_entity::JsonText(ending(
            EndReason::Denied,
            format!("The gate denied {}.", step.name),
        )));
        self.journal.write(step).await.map(|()| None)
    }

    /// Makes finished steps events of their agents. Doing it again changes nothing.
    pub(super) async fn report(&self, steps: &[Step]) -> Flow<()> {
        let (caller, run) = (self.caller(&Place::default()), &self.journal.run);
        for step in steps {
            let Some(mut event) = event_of(step) else { continue };
            (event["id"], event["conversation"]) = (json!(step.id), json!(run.conversation_id));
            (event["ok"], event["data"]) =
                (json!(step.status == StepStatus::Succeeded), json!({"run_id": run.id}));
            match self.pipeline.ingest(&caller, vec![Ok(event)]).await {
                // Its agent has been moved out of the run's reach.
                Err(refusal) if refusal.is_refusal() => {
                    tracing::warn!(step = %step.id, %refusal, "a step could not be reported")
                }
                receipt => drop(receipt?),
            }
        }
        Ok(())
    }
}

fn event_of(step: &Step) -> Option<Value> {
    let duration_ms = u64::try_from(step.finished_at?.since(step.started_at).as_millis()).ok();
    match step.kind {
        StepKind::Model if step.status != StepStatus::Cancelled => Some(
            json!({"kind": "model_call", "agent": step.agent, "usage": step.usage()?, "duration_ms": duration_ms}),
        ),
        StepKind::Tool => Some(
            json!({"kind": "tool_call", "agent": step.agent, "check": step.check_id.as_ref()?, "duration_ms": duration_ms}),
        ),
        // Its time may hold a week's wait for a person, which is no latency of the agent's.
        StepKind::Dispatch => {
            let order: Order = decode(step.input.as_ref()).ok()?;
            Some(json!({"kind": "tool_call", "agent": order.agent, "check": step.check_id.as_ref()?}))
        }
        _ => None,
    }
}

fn note_guards(step: &mut Step, answer: &Answer) {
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
