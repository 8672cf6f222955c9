//! Judges a model call that the proxy has been asked to make.

use watchbill_base::{error::Result, feed::Actor};
use watchbill_entity::{AnyId, event::DenialCause};
use watchbill_policy::{CallPhase, EvaluationPoint, Event, Verdict};
use watchbill_supervision::budgets::{Reserved, Wanted};

use super::{
    Denial, denials,
    new_check::{finding, open_gate},
};
use crate::{batch::Batch, judge::Evaluator, proxy::Refused};

impl Batch<'_> {
    /// Reserves the call, unless something stops it. The request is stored only if it is denied, or a policy judges it.
    pub(crate) async fn judge_model_request(
        &mut self,
        sender: &Actor,
        request: Event,
        wanted: Wanted<'_>,
    ) -> Result<Result<Reserved, Refused>> {
        let name = request.agent.clone();
        let request = Event { id: Some(AnyId::generate().to_string()), ..request };
        let is_judged =
            !Evaluator::new(self.rules, self.agent(&name)?, EvaluationPoint::Admission, None)?.is_empty();
        let (mut opened, mut denial) = (None, self.status_or_halt_denial(&request)?);
        if is_judged {
            let entry = self.apply_event(sender, request.clone(), CallPhase::Admission).await?;
            let (mut entry, mut evaluator) = self.open(entry).await?;
            let policy_results = self.evaluate(&mut evaluator, true, &mut entry)?;
            denial = denial.or_else(|| denials::from_guards(&policy_results));
            evaluator
                .decision
                .findings
                .extend(policy_results.into_iter().map(|result| finding(result, None)));
            opened = Some((entry, evaluator));
        }
        let mut is_temporary = false;
        let outcome = match denial.or(self.budget_denial(&request)?) {
            Some(denial) => Err(denial),
            None => {
                let agent = self.agents.get(&name).ok_or_else(crate::batch::not_admitted)?;
                let reserved = self
                    .ledger
                    .reserve(
                        self.tx,
                        self.placement(&name)?.spender(agent, request.conversation.as_deref()),
                        wanted,
                    )
                    .await?;
                is_temporary = reserved.as_ref().is_err_and(|shortfall| shortfall.is_temporary);
                reserved.map_err(|shortfall| Denial::new(DenialCause::Budget, shortfall.reason))
            }
        };
        let (outcome, gate) = match outcome {
            Ok(reserved) => (Ok(reserved), None),
            Err(denial) => {
                let refused = Refused { cause: denial.cause, reason: denial.reason.clone(), is_temporary };
                (Err(refused), Some(denial.apply_to(open_gate(None))))
            }
        };
        if opened.is_none() && gate.is_some() {
            let entry = self.apply_event(sender, request, CallPhase::Admission).await?;
            opened = Some(self.open(entry).await?);
        }
        if let Some((mut entry, evaluator)) = opened {
            entry.set_verdict(if gate.is_some() { Verdict::Deny } else { Verdict::Allow });
            self.evaluate_and_store(entry, evaluator, gate).await?;
        }
        Ok(outcome)
    }
}
