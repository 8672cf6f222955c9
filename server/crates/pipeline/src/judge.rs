//! Evaluates an agent's policies on one event.

use std::{sync::Arc, time::Instant};

use watchbill_base::error::Result;
use watchbill_entity::{
    PolicyId, SupervisorId, agent,
    event::{ActionOutcome, ActionRecord, Decision, Finding},
};
use watchbill_policy::{EvalInput, Evaluation, EvaluationPoint, Objection, Truth, conversation::RiskModel};
use watchbill_supervision::policies::{Binding, PolicySet, RuleBook};

use crate::{batch::Batch, entry::EventEntry};

/// The result of a policy that matched or was unknown.
pub(super) struct PolicyResult<'a> {
    pub binding: &'a Binding,
    /// `None` if the result is unknown and the policy is not a guard, so that no action follows.
    pub evaluation: Option<Evaluation>,
}

impl PolicyResult<'_> {
    pub fn result(&self) -> Truth {
        self.evaluation.as_ref().map_or(Truth::Unknown, |evaluation| evaluation.result)
    }

    /// The policy's denial or hold of the call, even if the policy is in shadow mode.
    pub fn objection(&self) -> Option<Objection> {
        self.binding.policy.marked_objection(self.evaluation.as_ref()?)
    }

    pub fn into_finding(self, actions: Vec<ActionRecord>) -> Finding {
        Finding {
            policy_id: self.binding.policy_id,
            result: self.result(),
            shadow: self.binding.suppression == Some(ActionOutcome::Shadow),
            policy_name: self.binding.policy.name.clone(),
            policy_version: self.binding.version,
            trace: self.evaluation.map(|evaluation| evaluation.trace),
            actions,
        }
    }
}

fn policy_results<'a>(
    judges: impl Iterator<Item = &'a Binding>,
    eval_input: EvalInput<'_>,
) -> Vec<PolicyResult<'a>> {
    judges
        .filter_map(|binding| match binding.policy.decide(eval_input) {
            Truth::False => None,
            Truth::Unknown if !binding.policy.is_guard() => Some(PolicyResult { binding, evaluation: None }),
            _ => Some(PolicyResult { binding, evaluation: Some(binding.policy.evaluate(eval_input)) }),
        })
        .collect()
}

impl<'a> Batch<'a> {
    /// Evaluates the guards, or the other policies, on an entry that has been opened. The entry is given the risk, if
    /// they read that.
    pub(crate) fn evaluate(
        &self,
        evaluator: &mut Evaluator<'a>,
        guards: bool,
        entry: &mut EventEntry,
    ) -> Result<Vec<PolicyResult<'a>>> {
        let eval_input = entry.eval_input(self.history(&entry.raw.event.agent)?);
        let (policy_results, risk) = self.evaluate_input(evaluator, guards, entry, eval_input)?;
        if risk.is_some() {
            entry.amend(|record| record.facts.risk = risk);
        }
        Ok(policy_results)
    }

    /// The entry's conversation must have been loaded.
    pub(crate) fn evaluate_input(
        &self,
        evaluator: &mut Evaluator<'a>,
        guards: bool,
        entry: &EventEntry,
        eval_input: EvalInput<'_>,
    ) -> Result<(Vec<PolicyResult<'a>>, Option<f64>)> {
        if !evaluator.policy_set.reads_conversation {
            return Ok((evaluator.evaluate(guards, eval_input), None));
        }
        let conversation = self.conversations.get(self.agent(&entry.raw.event.agent)?.id, &entry.raw.event);
        let model = self
            .trained_models
            .as_ref()
            .and_then(|models| Some(models.before_call.as_deref()? as &dyn RiskModel));
        Ok(eval_input.in_conversation(conversation, Some(&entry.originals), model, |input| {
            evaluator.evaluate(guards, input)
        }))
    }
}

/// The policies that apply to one event, and the decision built up from their results.
pub(super) struct Evaluator<'a> {
    rules: &'a RuleBook,
    pub policy_set: Arc<PolicySet>,
    pub decision: Decision,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        rules: &'a RuleBook,
        agent: &agent::Model,
        evaluation_point: EvaluationPoint,
        only_at: Option<SupervisorId>,
    ) -> Result<Self> {
        let policy_set = rules.policy_set(agent, evaluation_point, only_at)?;
        let revision = rules.revision.unwrap_or_default();
        let evaluated = policy_set.members.len().try_into().unwrap_or(u32::MAX);
        Ok(Self { rules, policy_set, decision: Decision { revision, evaluated, ..Decision::default() } })
    }

    pub fn is_empty(&self) -> bool {
        self.policy_set.members.is_empty()
    }

    /// Finds a policy's binding, if the policy applies to this event.
    pub fn judge(&self, policy_id: PolicyId) -> Option<&'a Binding> {
        self.policy_set
            .members
            .iter()
            .map(|place| self.rules.at(*place))
            .find(|judge| judge.policy_id == policy_id)
    }

    /// Evaluates either the guards or all the other policies, and returns the results that are not false.
    pub fn evaluate(&mut self, guards: bool, eval_input: EvalInput<'_>) -> Vec<PolicyResult<'a>> {
        let started = Instant::now();
        let PolicySet { members, .. } = &*self.policy_set;
        let index = if guards { &self.policy_set.guards } else { &self.policy_set.others };
        let judges =
            index.candidates(eval_input).into_iter().map(|position| self.rules.at(members[position]));
        let policy_results = policy_results(judges, eval_input);
        self.decision.duration_us += u64::try_from(started.elapsed().as_micros()).unwrap_or_default();
        policy_results
    }
}
