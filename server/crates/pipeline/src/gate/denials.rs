//! The reasons to deny or hold a call: agent status, halts, budgets and guards. Deny beats hold beats allow,
//! whatever the priority.

use watchbill_base::error::Result;
use watchbill_entity::{
    agent::{self, AgentStatus},
    approval::{HeldCall, Holder},
    event::DenialCause,
};
use watchbill_fleet::approvals::quorum;
use watchbill_policy::{EvalInput, EvaluationPoint, Event, Hold, Objection, Truth};
use watchbill_supervision::policies::RuleBook;

use super::Denial;
use crate::{
    batch::Batch,
    judge::{Evaluator, PolicyResult},
};

pub(super) fn from_status(agent: &agent::Model) -> Option<Denial> {
    let held =
        matches!(agent.status, AgentStatus::Paused | AgentStatus::Quarantined | AgentStatus::Terminated);
    let reason = || match agent.retired_at {
        Some(_) => "The agent is retired.".to_owned(),
        None => format!("The agent is {}.", agent.status.to_string().to_lowercase()),
    };
    held.then(|| Denial::new(DenialCause::AgentStatus, reason()))
}

/// The objections of the guards that are enforced, in the order they act.
pub(super) fn enforced<'a, 'b>(
    policy_results: &'a [PolicyResult<'b>],
) -> impl Iterator<Item = (&'a PolicyResult<'b>, Objection)> {
    let acting = policy_results.iter().filter(|policy_result| policy_result.binding.suppression.is_none());
    acting.filter_map(|policy_result| Some((policy_result, policy_result.objection()?)))
}

pub(super) fn from_guards(policy_results: &[PolicyResult<'_>]) -> Option<Denial> {
    denial(enforced(policy_results).filter(|(_, objection)| matches!(objection, Objection::Deny { .. })))
}

/// The denial, if any, of a call that is being judged again. A deny rule whose result is unknown also denies the
/// call, unless the approver was already asked about that undecided rule.
pub(super) fn from_recheck(policy_results: &[PolicyResult<'_>], asked_about: &[Holder]) -> Option<Denial> {
    denial(enforced(policy_results).filter(|(policy_result, objection)| match objection {
        Objection::Deny { .. } => true,
        Objection::Hold { .. } => {
            let asked = asked_about
                .iter()
                .any(|holder| holder.undecided && holder.id == policy_result.binding.policy_id);
            policy_result.result() == Truth::Unknown && policy_result.binding.policy.denies() && !asked
        }
    }))
}

/// Finds a guard that needs approvers beyond those that `held` already demands.
pub(super) fn stricter_guard<'a, 'b>(
    policy_results: &'a [PolicyResult<'b>],
    held: &HeldCall,
) -> Option<&'a PolicyResult<'b>> {
    let is_asked = |hold: &Hold| held.demands.iter().any(|given| quorum::implies(given, &hold.demand));
    enforced(policy_results).find_map(|(policy_result, objection)| {
        matches!(objection, Objection::Hold { holds, .. } if !holds.iter().all(is_asked))
            .then_some(policy_result)
    })
}

/// Evaluates the agent's guards on a call.
pub(super) fn evaluate_guards<'a>(
    rules: &'a RuleBook,
    agent: &agent::Model,
    eval_input: EvalInput<'_>,
) -> Result<Vec<PolicyResult<'a>>> {
    Ok(Evaluator::new(rules, agent, EvaluationPoint::Check, None)?.evaluate(true, eval_input))
}

fn denial<'a, 'b: 'a>(objections: impl Iterator<Item = (&'a PolicyResult<'b>, Objection)>) -> Option<Denial> {
    let (policies, reasons): (Vec<_>, Vec<_>) = objections
        .map(|(policy_result, Objection::Deny { reason } | Objection::Hold { reason, .. })| {
            (policy_result.binding.policy.name.clone(), reason)
        })
        .unzip();
    Some(Denial { cause: DenialCause::Policy, reason: reasons.into_iter().next()?, policies })
}

impl Batch<'_> {
    /// Whether the call will be denied whatever the guards say.
    pub(crate) fn is_stopped(&self, call: &Event) -> Result<bool> {
        Ok(self.status_or_halt_denial(call)?.is_some())
    }

    /// The denial, if any, that follows from the agent's status or from a halt.
    pub(super) fn status_or_halt_denial(&self, call: &Event) -> Result<Option<Denial>> {
        let tool = call.tool.as_ref().map_or("", |tool| &tool.name);
        let halt = self.rules.halt(self.placement(&call.agent)?.supervisor, tool).map(|halt| {
            let why = halt.reason.as_ref().map_or_else(|| ".".to_owned(), |reason| format!(": {reason}"));
            Denial::new(DenialCause::Halted, format!("Calls are halted by {}{why}", halt.created_by))
        });
        Ok(from_status(self.agent(&call.agent)?).or(halt))
    }

    pub(super) fn budget_denial(&self, call: &Event) -> Result<Option<Denial>> {
        let refusal = self.ledger.refusal(
            &self.tx.config,
            self.placement(&call.agent)?.spender(self.agent(&call.agent)?, call.conversation.as_deref()),
        );
        Ok(refusal.map(|reason| Denial::new(DenialCause::Budget, reason)))
    }
}
