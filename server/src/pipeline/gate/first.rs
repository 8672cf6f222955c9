//! A check that has not been asked before.

use sea_orm::PaginatorTrait;
use watchbill_entity::{
    Id,
    approval::{ApprovalKind, HeldCall, Holder},
    event::{ActionOutcome, ActionRecord, DenialCause, Finding, Gate},
};
use watchbill_policy::{AllowedCall, Event, Objection, Part, Record, Truth, Verdict};

use super::{Denial, objections};
use crate::{
    approvals::{self, Question},
    auth::Caller,
    error::{Error, Result},
    pipeline::{batch::Batch, judge::Opinion},
};

impl Batch<'_> {
    pub(super) async fn check_first(&mut self, caller: &Caller, call: Event) -> Result<Gate> {
        let entry = self.enter(&caller.actor, call, Part::Check).await?;
        let (mut entry, mut panel) = self.open(entry)?;
        let call = &entry.raw.event;
        let opinions = panel.hear(true, entry.situation(self.history(&call.agent)?));

        let is_held = objections::enforced(&opinions).next().is_some();
        let mut denial = self
            .standing_objection(call)?
            .or_else(|| objections::of_guards(&opinions))
            .or(self.budget_objection(call)?);
        if is_held && denial.is_none() {
            denial = self.too_many_held(call).await?;
        }
        let open = Gate {
            verdict: Verdict::Allow,
            cause: None,
            reason: None,
            policies: Vec::new(),
            approval_id: None,
            repeats: entry.repeats,
            allowed: None,
            edit: None,
            result: None,
            erased: false,
        };
        let gate = match denial {
            Some(denial) => denial.close(open),
            None if is_held => {
                self.hold(caller, &call.agent, held_call(caller, entry.stored())?, &opinions, open).await?
            }
            None => {
                Gate { allowed: Some(AllowedCall { number: entry.raw.number, at: entry.raw.at() }), ..open }
            }
        };

        panel
            .decision
            .findings
            .extend(opinions.into_iter().map(|opinion| finding(opinion, gate.approval_id)));
        entry.set_verdict(gate.verdict);
        self.conclude(entry, panel, Some(gate.clone())).await?;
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

    /// Asks one question for all the guards that hold the call. What `held` demands already stands.
    pub(super) async fn hold(
        &self,
        caller: &Caller,
        agent: &str,
        mut held: HeldCall,
        opinions: &[Opinion<'_>],
        gate: Gate,
    ) -> Result<Gate> {
        let agent = self.agent(agent)?;
        let usual_deadline = caller.run.as_ref().map_or(self.tx.config.approval_deadline, |run| run.deadline);
        let (mut reasons, mut evidence, mut deadlines) = (Vec::new(), Vec::new(), Vec::new());
        for (opinion, objection) in objections::enforced(opinions) {
            let Objection::Hold { reason, holds } = objection else { continue };
            let (id, name) = (opinion.binding.policy_id, opinion.binding.policy.name.clone());
            held.policies.retain(|earlier| earlier.id != id);
            held.policies.push(Holder { id, name, undecided: opinion.result() == Truth::Unknown });
            reasons.push(reason);
            evidence
                .extend(opinion.evaluation.iter().flat_map(|evaluation| evaluation.trace.marked_evidence()));
            for hold in holds {
                deadlines.push(hold.deadline.unwrap_or(usual_deadline));
                if !held.demands.contains(&hold.demand) {
                    held.demands.push(hold.demand);
                }
            }
        }
        let (reason, policies) =
            (reasons.join("\n"), held.policies.iter().map(|holder| holder.name.clone()).collect());
        let question = Question {
            kind: ApprovalKind::Call,
            subject_id: agent.id,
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
    })
}

fn finding(opinion: Opinion<'_>, approval_id: Option<Id>) -> Finding {
    let action = opinion.objection().map(|objection| {
        let holds = matches!(objection, Objection::Hold { .. });
        let unrestrained =
            if holds && approval_id.is_none() { ActionOutcome::Overruled } else { ActionOutcome::Taken };
        let outcome = opinion.binding.restraint.unwrap_or(unrestrained);
        ActionRecord {
            action: if holds { "require_approval" } else { "deny" }.to_owned(),
            outcome,
            subject_id: approval_id.filter(|_| outcome == ActionOutcome::Taken),
            note: None,
        }
    });
    opinion.into_finding(action.into_iter().collect())
}
