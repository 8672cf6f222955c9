//! Answers a check that has been asked before. Nothing is counted or charged again, unless a held call is now
//! released.

use std::time::Duration;

use serde_json::Value;
use watchbill_base::{
    auth::Caller,
    db,
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    approval::{self, ApprovalStatus, CallOutcome, HeldCall},
    event::{DenialCause, Edit, Gate},
};
use watchbill_fleet::approvals;
use watchbill_policy::{AllowedCall, CallPhase, EvaluationPoint, Event, Originals, Verdict};

use super::{Answer, Denial, denials, held};
use crate::{
    batch::Batch,
    judge::{Evaluator, PolicyResult},
};

/// How long an allow may be fetched again, by a client whose first answer was lost.
const REDELIVERY_WINDOW: Duration = Duration::from_secs(60);

impl<'a> Batch<'a> {
    pub(super) async fn check_repeated(
        &mut self,
        caller: &Caller,
        id: &str,
        mut call: Event,
        gate: Gate,
    ) -> Result<Answer> {
        let spent = |allowed: AllowedCall| {
            gate.result.is_some() || gate.erased || self.tx.now.since(allowed.at.into()) > REDELIVERY_WINDOW
        };
        if gate.verdict == Verdict::Deny {
            return Ok(Answer::new(id, gate, None));
        }
        if gate.allowed.is_some_and(spent) {
            return Ok(Answer::new(
                id,
                Denial::new(DenialCause::AlreadyUsed, "already_used".to_owned()).apply_to(gate),
                None,
            ));
        }
        let approval = match gate.approval_id {
            Some(approval_id) => Some(db::get::<approval::Model>(self.tx, approval_id).await?),
            None => None,
        };
        let held = approval.as_ref().and_then(|approval| approval.held_call.as_deref());
        let is_approved =
            approval.as_ref().is_some_and(|approval| approval.status == ApprovalStatus::Approved);
        let edit = held.and_then(|held| held.edited_args.clone()).filter(|_| is_approved);
        let is_edited = edit.is_some();
        let denial = match edit {
            Some(edit) => self.apply_edit(&mut call, edit)?,
            None => None,
        };
        let holders = held.map_or(&[][..], |held| &held.policies);
        let policy_results = self.evaluate_guards(&call, &gate, is_edited).await?;
        let denial = denial
            .or(self.status_or_halt_denial(&call)?)
            .or_else(|| denials::from_recheck(&policy_results, holders));
        // The call may now need other approvers: other calls may have been allowed meanwhile, or masking hid what
        // the edit changed.
        let outgrown = held.filter(|held| denials::stricter_guard(&policy_results, held).is_some());
        let outgrown = outgrown.map(|held| HeldCall {
            votes: Vec::new(),
            waited_seconds: None,
            allowance: None,
            ..held.clone()
        });

        let before = gate.clone();
        let gate = match (approval.filter(|_| gate.verdict == Verdict::Pending), denial) {
            (None, None) => gate,
            (None, Some(denial)) => denial.apply_to(gate),
            (Some(approval), denial) if is_approved => {
                let (outcome, gate) = match (denial.or(self.budget_denial(&call)?), outgrown) {
                    (Some(denial), _) => (CallOutcome::Denied, denial.apply_to(gate)),
                    (None, Some(held)) => (
                        CallOutcome::HeldAgain,
                        self.hold(caller, &call.agent, held, &policy_results, gate).await?,
                    ),
                    (None, None) => {
                        (CallOutcome::Allowed, self.release(caller, call.clone(), &approval, gate).await?)
                    }
                };
                let reason = gate.reason.clone().filter(|_| outcome == CallOutcome::Denied);
                approvals::record_call_outcome(self.tx, &caller.actor, approval, outcome, reason).await?;
                gate
            }
            (Some(approval), denial) => self.keep_holding(approval, denial, gate).await?,
        };
        if gate != before {
            let agent = self.agent(&call.agent)?;
            if let Some((row, _)) = self.rows.check(agent.id, id) {
                crate::calls::record(self.tx, agent, row.number, &call, &gate);
            }
            self.rows.set_gate(self.agent(&call.agent)?.id, id, gate.clone());
        }
        Ok(Answer::new(id, gate, call.tool.and_then(|tool| tool.args)))
    }

    /// Applies an approver's edit to the call. Edits are stored masked, so placeholders are restored from the
    /// agent's own arguments; the call is denied if one cannot be.
    fn apply_edit(&mut self, call: &mut Event, mut args: Value) -> Result<Option<Denial>> {
        let asked = self.build_entry(call.clone(), CallPhase::Check)?;
        asked.originals.restore(&mut args);
        let tool = call.tool.as_mut().ok_or_else(|| Error::internal("a check has no tool"))?;
        let own = tool.args.as_ref().map(Originals::placeholders).unwrap_or_default();
        let unrestored = Originals::placeholders(&args).iter().any(|placeholder| !own.contains(placeholder));
        tool.args = Some(args);
        let reason =
            "The masking rules have changed since the arguments were edited. Ask again with a new id.";
        Ok(unrestored.then(|| Denial::new(DenialCause::Policy, reason.to_owned())))
    }

    /// Evaluates the guards on the call as things stand now.
    pub(super) async fn evaluate_guards(
        &mut self,
        call: &Event,
        gate: &Gate,
        is_edited: bool,
    ) -> Result<Vec<PolicyResult<'a>>> {
        let at = gate.allowed.map(|allowed| allowed.at);
        let agent = self.agent(&call.agent)?;
        let mut evaluator = Evaluator::new(self.rules, agent, EvaluationPoint::Check, None)?;
        self.load_conversation(&evaluator.policy_set, call, agent.last_event_number).await?;
        let mut entry = self.build_entry(Event { at, ..call.clone() }, CallPhase::Check)?;
        let history = self.history(&call.agent)?;
        entry.prepare(match is_edited {
            true => history.repeats_if_made(&entry.raw),
            false => gate.repeats.or(history.repeats(&entry.raw)),
        });
        let eval_input = entry.eval_input(history);
        let eval_input = if at.is_some() { eval_input.already_counted() } else { eval_input };
        let (mut policy_results, _) = self.evaluate_input(&mut evaluator, true, &entry, eval_input)?;
        // An allowed call is by now in its conversation, where a guard would take it for an earlier one.
        policy_results
            .retain(|policy_result| at.is_none() || !policy_result.binding.policy.reads_conversation);
        Ok(policy_results)
    }

    async fn keep_holding(
        &self,
        approval: approval::Model,
        denial: Option<Denial>,
        gate: Gate,
    ) -> Result<Gate> {
        // The deadline applies even if the expiry job has not run yet.
        let answer = match &denial {
            _ if approval.expires_at <= self.tx.now => approvals::Answer::Expire,
            Some(denial) => {
                approvals::Answer::Withdraw { by: Actor::system(), because: denial.reason.clone() }
            }
            None => return Ok(gate),
        };
        let settled = approvals::settle(self.tx, approval, answer).await?;
        let settled = settled.ok_or_else(|| Error::internal("a rejected call was still held"))?;
        Ok(denial.filter(|_| !settled.expired).unwrap_or_else(|| held::refusal(&settled)).apply_to(gate))
    }

    /// Allows an approved call and appends its release event. From here on the call counts as made.
    async fn release(
        &mut self,
        caller: &Caller,
        call: Event,
        approval: &approval::Model,
        gate: Gate,
    ) -> Result<Gate> {
        let event =
            Event { id: None, labels: None, check: call.id.clone(), verdict: Some(Verdict::Allow), ..call };
        let entry = self.apply_event(&caller.actor, event, CallPhase::Release).await?;
        let (mut entry, evaluator) = self.open(entry).await?;
        entry.record_window_filters(&self.placement(&entry.raw.event.agent)?.inherited.history_spec);
        let record = entry.stored();
        let is_edited = approval.held_call.as_ref().is_some_and(|held| held.edited_args.is_some());
        let edited_args = record.event.tool.as_ref().and_then(|tool| tool.args.clone()).filter(|_| is_edited);
        let gate = Gate {
            verdict: Verdict::Allow,
            reason: Some(held::describe_decision("Approved", approval)),
            allowed: Some(AllowedCall { number: record.number, at: record.at() }),
            edit: edited_args.map(|args| Edit {
                args,
                call: record.facts.call,
                masked: record.facts.masked.clone(),
                passed: record.facts.passed.clone(),
            }),
            ..gate
        };
        self.evaluate_and_store(entry, evaluator, None).await?;

        Ok(gate)
    }
}
