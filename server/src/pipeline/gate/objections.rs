//! What stands against a call. Deny beats hold beats allow, whatever the priority.

use watchbill_entity::{
    agent::{self, AgentStatus},
    approval::{HeldCall, Holder},
    event::DenialCause,
};
use watchbill_policy::{Event, Hold, Objection, Occasion, Situation, Truth};

use super::Denial;
use crate::{
    approvals::quorum,
    error::Result,
    pipeline::{
        batch::Batch,
        judge::{Opinion, Panel},
    },
    policies::RuleBook,
};

pub(super) fn of_status(agent: &agent::Model) -> Option<Denial> {
    let held =
        matches!(agent.status, AgentStatus::Paused | AgentStatus::Quarantined | AgentStatus::Terminated);
    let reason = || format!("The agent is {}.", agent.status.to_string().to_lowercase());
    held.then(|| Denial::new(DenialCause::AgentStatus, reason()))
}

/// The objections of the guards that are enforced, in the order they act.
pub(super) fn enforced<'a, 'b>(
    opinions: &'a [Opinion<'b>],
) -> impl Iterator<Item = (&'a Opinion<'b>, Objection)> {
    let acting = opinions.iter().filter(|opinion| opinion.binding.restraint.is_none());
    acting.filter_map(|opinion| Some((opinion, opinion.objection()?)))
}

pub(super) fn of_guards(opinions: &[Opinion<'_>]) -> Option<Denial> {
    denial(enforced(opinions).filter(|(_, objection)| matches!(objection, Objection::Deny { .. })))
}

/// For a call that has been judged before. A deny rule
/// that cannot decide it stops it too, unless that rule is among those that an admin was asked about.
pub(super) fn on_review(opinions: &[Opinion<'_>], asked_about: &[Holder]) -> Option<Denial> {
    denial(enforced(opinions).filter(|(opinion, objection)| match objection {
        Objection::Deny { .. } => true,
        Objection::Hold { .. } => {
            let asked =
                asked_about.iter().any(|holder| holder.undecided && holder.id == opinion.binding.policy_id);
            opinion.result() == Truth::Unknown && opinion.binding.policy.denies() && !asked
        }
    }))
}

/// A guard that holds the call for approvers other than those that `held` asks for.
pub(super) fn stricter<'a, 'b>(opinions: &'a [Opinion<'b>], held: &HeldCall) -> Option<&'a Opinion<'b>> {
    let is_asked = |hold: &Hold| held.demands.iter().any(|given| quorum::implies(given, &hold.demand));
    enforced(opinions).find_map(|(opinion, objection)| {
        matches!(objection, Objection::Hold { holds, .. } if !holds.iter().all(is_asked)).then_some(opinion)
    })
}

/// What the agent's guards say about a call.
pub(super) fn review<'a>(
    rules: &'a RuleBook,
    agent: &agent::Model,
    situation: Situation<'_>,
) -> Result<Vec<Opinion<'a>>> {
    Ok(Panel::new(rules, agent, Occasion::Check, None)?.hear(true, situation))
}

fn denial<'a, 'b: 'a>(objections: impl Iterator<Item = (&'a Opinion<'b>, Objection)>) -> Option<Denial> {
    let (policies, reasons): (Vec<_>, Vec<_>) = objections
        .map(|(opinion, Objection::Deny { reason } | Objection::Hold { reason, .. })| {
            (opinion.binding.policy.name.clone(), reason)
        })
        .unzip();
    Some(Denial { cause: DenialCause::Policy, reason: reasons.into_iter().next()?, policies })
}

impl Batch<'_> {
    /// The agent's status, or a halt.
    pub(super) fn standing_objection(&self, call: &Event) -> Result<Option<Denial>> {
        let tool = call.tool.as_ref().map_or("", |tool| &tool.name);
        let halt = self.rules.halt(self.seat(&call.agent)?.supervisor, tool).map(|halt| {
            let why = halt.reason.as_ref().map_or_else(|| ".".to_owned(), |reason| format!(": {reason}"));
            Denial::new(DenialCause::Halted, format!("Calls are halted by {}{why}", halt.created_by))
        });
        Ok(of_status(self.agent(&call.agent)?).or(halt))
    }

    pub(super) fn budget_objection(&self, call: &Event) -> Result<Option<Denial>> {
        let refusal =
            self.ledger.refusal(&self.tx.config, self.seat(&call.agent)?.spender(self.agent(&call.agent)?));
        Ok(refusal.map(|reason| Denial::new(DenialCause::Budget, reason)))
    }
}
