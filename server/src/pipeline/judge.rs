//! Asks an agent's policies about one entry.

use std::time::Instant;

use watchbill_entity::event::{ActionOutcome, ActionRecord, Decision, Finding};
use watchbill_policy::{Evaluation, History, Objection, Situation, Truth};

use super::entry::Entry;
use crate::policies::Binding;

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
        self.binding.policy.objection(self.evaluation.as_ref()?)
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

pub(super) fn opinions<'a>(
    judges: impl Iterator<Item = &'a Binding>,
    situation: Situation<'_>,
) -> Vec<Opinion<'a>> {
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
    pub judges: Vec<&'a Binding>,
    pub decision: Decision,
}

impl<'a> Panel<'a> {
    pub fn new(bindings: &[&'a Binding], entry: &Entry, revision: i64) -> Self {
        let judges: Vec<_> =
            bindings.iter().copied().filter(|binding| binding.policy.judges(&entry.raw)).collect();
        let evaluated = judges.len().try_into().unwrap_or(u32::MAX);
        Self { judges, decision: Decision { revision, evaluated, ..Decision::default() } }
    }

    /// Hears the guards, or all but the guards.
    pub fn hear(&mut self, guards: bool, entry: &Entry, history: &History) -> Vec<Opinion<'a>> {
        let started = Instant::now();
        let judges = self.judges.iter().copied().filter(|binding| binding.policy.is_guard() == guards);
        let opinions = opinions(judges, entry.situation(history));
        self.decision.duration_us += u64::try_from(started.elapsed().as_micros()).unwrap_or_default();
        opinions
    }
}
