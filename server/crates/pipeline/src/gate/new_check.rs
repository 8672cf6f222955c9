//! Answers a check that has not been asked before.

use sea_orm::PaginatorTrait;
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
};
use watchbill_entity::{
    ApprovalId, Id,
    approval::{ApprovalKind, HeldCall, Holder},
    event::{ActionOutcome, ActionRecord, DenialCause, Finding, Gate},
};
use watchbill_fleet::approvals::{self, Question};
use watchbill_policy::{AllowedCall, CallPhase, Event, Objection, Record, Truth, Verdict};

use super::{Denial, denials};
use crate::{batch::Batch, judge::PolicyResult};

impl Batch<'_> {
    pub(super) async fn check_new(&mut self, caller: &Caller, mut call: Event) -> Result<Gate> {
        let earlier = match call.check.take() {
            Some(id) => self.continue_check(&id, &call).await?,
            None => None,
        };
        let entry = self.apply_event(&caller.actor, call, CallPhase::Check).await?;
        let (mut entry, mut evaluator) = self.open(entry).await?;
        entry.is_charged = earlier.is_some();
        let policy_results = self.evaluate(&mut evaluator, true, &mut entry)?;
        let call = &entry.raw.event;

        // An earlier approval of this call stands, unless these guards need other approvers.
        let approved = earlier.and_then(|earlier| earlier.approved).filter(|(held, _)| {
            denials::stricter_guard(&policy_results, held).is_none()
                && denials::from_recheck(&policy_results, &held.policies).is_none()
        });
        let is_held = approved.is_none() && denials::enforced(&policy_results).next().is_some();
        let mut denial = self
            .status_or_halt_denial(call)?
            .or_else(|| denials::from_guards(&policy_results))
            .or(self.budget_denial(call)?.filter(|_| !entry.is_charged));
        let mut allowance = None;
        if is_held && denial.is_none() {
            let mut asked = held_call(caller, entry.stored())?;
            add_holders(&mut asked, &policy_results);
            allowance =
                Box::pin(approvals::allowances::take(self.tx, self.agent(&call.agent)?, &asked)).await?;
        }
        let is_held = is_held && allowance.is_none();
        if is_held && denial.is_none() {
            denial = self.too_many_held(call).await?;
        }
        let open = open_gate(entry.repeats());
        let gate = match denial {
            Some(denial) => denial.apply_to(open),
            None if is_held => {
                self.hold(caller, &call.agent, held_call(caller, entry.stored())?, &policy_results, open)
                    .await?
            }
            None => {
                let allowed = Some(AllowedCall { number: entry.raw.number, at: entry.raw.at() });
                let by_allowance = allowance.as_ref().map(|approval| {
                    format!(
                        "Allowed by {}, for calls like this in this conversation.",
                        approval.decided_by.as_deref().unwrap_or_default()
                    )
                });
                let reason = by_allowance.or(approved.and_then(|(_, reason)| reason));
                Gate { allowed, reason, allowance_id: allowance.map(|approval| approval.id), ..open }
            }
        };

        evaluator.decision.findings.extend(
            policy_results
                .into_iter()
                .map(|policy_result| finding(policy_result, gate.approval_id.or(gate.allowance_id))),
        );
        entry.set_verdict(gate.verdict);
        self.evaluate_and_store(entry, evaluator, Some(gate.clone())).await?;
        Ok(gate)
    }

    async fn too_many_held(&self, call: &Event) -> Result<Option<Denial>> {
        let limit = self.tx.config.limits.held_calls_per_agent;
        let held = approvals::held_calls(self.agent(&call.agent)?.id).count(self.tx).await?;
        let reason = || {
            format!("The agent has reached the limit of {limit} held calls (limits.held_calls_per_agent).")
        };
        Ok((held >= limit as u64).then(|| Denial::new(DenialCause::TooManyHeld, reason())))
    }

    /// Opens one approval for all the guards that hold the call. Approver demands already in `held` are kept.
    pub(super) async fn hold(
        &self,
        caller: &Caller,
        agent: &str,
        mut held: HeldCall,
        policy_results: &[PolicyResult<'_>],
        gate: Gate,
    ) -> Result<Gate> {
        let agent = self.agent(agent)?;
        let usual_deadline = caller.run.as_ref().map_or(self.tx.config.approval_deadline, |run| run.deadline);
        let mut reasons = Vec::new();
        let mut evidence = Vec::new();
        let mut deadlines = Vec::new();
        add_holders(&mut held, policy_results);
        for (policy_result, objection) in denials::enforced(policy_results) {
            let Objection::Hold { reason, holds } = objection else { continue };
            reasons.push(reason);
            evidence.extend(
                policy_result.evaluation.iter().flat_map(|evaluation| evaluation.trace.marked_evidence()),
            );
            deadlines.extend(holds.iter().map(|hold| hold.deadline.unwrap_or(usual_deadline)));
        }
        let reason = reasons.join("\n");
        let policies = held.policies.iter().map(|holder| holder.name.clone()).collect();
        let question = Question {
            kind: ApprovalKind::Call,
            subject_id: agent.id.untyped(),
            supervisor_id: Some(agent.supervisor_id),
            agent_id: Some(agent.id),
            summary: format!("Let {} call {}", agent.name, held.tool),
            reason: reason.clone(),
            evidence,
            held_call: Some(held),
            plan: None,
            work: None,
            run: caller.run.clone(),
            deadline: deadlines.into_iter().min(),
        };
        let approval_id = Some(approvals::ask(self.tx, &caller.actor, question).await?.id);
        Ok(Gate { verdict: Verdict::Pending, reason: Some(reason), policies, approval_id, ..gate })
    }
}

/// Adds the guards that hold the call, and the approvers that they demand.
fn add_holders(held: &mut HeldCall, policy_results: &[PolicyResult<'_>]) {
    for (policy_result, objection) in denials::enforced(policy_results) {
        let Objection::Hold { holds, .. } = objection else { continue };
        let id = policy_result.binding.policy_id;
        let name = policy_result.binding.policy.name.clone();
        held.policies.retain(|earlier| earlier.id != id);
        held.policies.push(Holder { id, name, undecided: policy_result.result() == Truth::Unknown });
        for hold in holds {
            if !held.demands.contains(&hold.demand) {
                held.demands.push(hold.demand);
            }
        }
    }
}

pub(super) fn open_gate(repeats: Option<u64>) -> Gate {
    Gate {
        verdict: Verdict::Allow,
        cause: None,
        reason: None,
        policies: Vec::new(),
        approval_id: None,
        allowance_id: None,
        repeats,
        allowed: None,
        edit: None,
        result: None,
        erased: false,
        is_continued: false,
    }
}

fn held_call(caller: &Caller, check: &Record) -> Result<HeldCall> {
    let Event { id: Some(check_id), tool: Some(tool), conversation, .. } = check.event.clone() else {
        return Err(Error::internal("there is no call to hold"));
    };
    Ok(HeldCall {
        check_id,
        event_number: check.number.cast_signed(),
        conversation,
        tool: tool.name,
        args: tool.args,
        edited_args: None,
        edited_by: None,
        policies: Vec::new(),
        requesters: caller.identities(),
        demands: Vec::new(),
        votes: Vec::new(),
        ending: None,
        waited_seconds: None,
        allowance: None,
    })
}

pub(super) fn finding(policy_result: PolicyResult<'_>, approval_id: Option<ApprovalId>) -> Finding {
    let action = policy_result.objection().map(|objection| {
        let holds = matches!(objection, Objection::Hold { .. });
        let unrestrained =
            if holds && approval_id.is_none() { ActionOutcome::Overruled } else { ActionOutcome::Taken };
        let outcome = policy_result.binding.suppression.unwrap_or(unrestrained);
        ActionRecord {
            action: if holds { "require_approval" } else { "deny" }.to_owned(),
            outcome,
            subject_id: approval_id.filter(|_| outcome == ActionOutcome::Taken).map(Id::untyped),
            note: None,
        }
    });
    policy_result.into_finding(action.into_iter().collect())
}
