//! Asks an agent's policies about one entry.

use std::{sync::Arc, time::Instant};

use watchbill_entity::{
    Id, agent,
    event::{ActionOutcome, ActionRecord, Decision, Finding},
};
use watchbill_policy::{Evaluation, Objection, Occasion, Situation, Truth};

use crate::{
    error::Result,
    policies::{Binding, Jury, RuleBook},
};

/// What a policy said, where that was not false.
pub(super) struct Opinion<'a> {
    pub binding: &'a Binding,
    /// `None` for an unknown that starts nothing.
    pub evaluation: Option<Evaluation>,
}

impl Opinion<'_> {
    pub fn result(&self) -> Truth {
        self.evaluation.as_ref().map_or(Truth::Unknown, |evaluation| evaluation.result)
    }

    /// What it holds against a call, shadow or not.
    pub fn objection(&self) -> Option<Objection> {
        self.binding.policy.marked_objection(self.evaluation.as_ref()?)
    }

    pub fn into_finding(self, actions: Vec<ActionRecord>) -> Finding {
        Finding {
            policy_id: self.binding.policy_id,
            result: self.result(),
            shadow: self.binding.restraint == Some(ActionOutcome::Shadow),
            policy_name: self.binding.policy.name.clone(),
            policy_version: self.binding.version,
            trace: self.evaluation.map(|evaluation| evaluation.trace),
            actions,
        }
    }
}

fn opinions<'a>(judges: impl Iterator<Item = &'a Binding>, situation: Situation<'_>) -> Vec<Opinion<'a>> {
    judges
        .filter_map(|binding| match binding.policy.decide(situation) {
            Truth::False => None,
            Truth::Unknown if !binding.policy.is_guard() => Some(Opinion { binding, evaluation: None }),
            _ => Some(Opinion { binding, evaluation: Some(binding.policy.evaluate(situation)) }),
        })
        .collect()
}

/// The policies that judge one entry, and their decision so far.
pub(super) struct Panel<'a> {
    rules: &'a RuleBook,
    pub jury: Arc<Jury>,
    pub decision: Decision,
}

impl<'a> Panel<'a> {
    pub fn new(
        rules: &'a RuleBook,
        agent: &agent::Model,
        occasion: Occasion,
        only_at: Option<Id>,
    ) -> Result<Self> {
        let jury = rules.jury(agent, occasion, only_at)?;
        let (revision, evaluated) =
            (rules.revision.unwrap_or_default(), jury.members.len().try_into().unwrap_or(u32::MAX));
        Ok(Self { rules, jury, decision: Decision { revision, evaluated, ..Decision::default() } })
    }

    pub fn is_empty(&self) -> bool {
        self.jury.members.is_empty()
    }

    pub fn judge(&self, policy_id: Id) -> Option<&'a Binding> {
        self.jury.members.iter().map(|place| self.rules.at(*place)).find(|judge| judge.policy_id == policy_id)
    }

    /// Hears the guards, or all but the guards.
    pub fn hear(&mut self, guards: bool, situation: Situation<'_>) -> Vec<Opinion<'a>> {
        let (started, Jury { members, .. }) = (Instant::now(), &*self.jury);
        let index = if guards { &self.jury.guards } else { &self.jury.others };
        let judges = index.candidates(situation).into_iter().map(|seat| self.rules.at(members[seat]));
        let opinions = opinions(judges, situation);
        self.decision.duration_us += u64::try_from(started.elapsed().as_micros()).unwrap_or_default();
        opinions
    }
}
