//! Operations on a call that is waiting for approval: editing, refusing and withdrawing it.

use std::sync::Arc;

use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
};
use watchbill_entity::{
    agent,
    approval::{self, CallOutcome, HeldCall},
    event::{self, DenialCause, Gate},
    supervisor, team,
};
use watchbill_fleet::{agents, approvals, supervisors::Settings};
use watchbill_policy::{CallPhase, Event, History, HistorySpec, Originals, Truth, Verdict};

use super::{Answer, Denial, denials, read_call, shape};
use crate::{
    Pipeline,
    entry::EntryBuilder,
    event_store::{self, HistoryLoader, SLICE_EVENTS},
    judge::PolicyResult,
    placement::AgentPlacement,
};

const MAX_CHANGES_NAMED: usize = 10;

pub(super) fn describe_decision(verb: &str, approval: &approval::Model) -> String {
    let comment = approval.comment.as_ref().map_or_else(|| ".".to_owned(), |comment| format!(": {comment}"));
    format!("{verb} by {}{comment}", approval.decided_by.as_deref().unwrap_or_default())
}

/// The denial that the agent gets when its approval was rejected or has expired.
pub(super) fn refusal(approval: &approval::Model) -> Denial {
    if approval.expired {
        Denial::new(DenialCause::Expired, "The approval expired before anybody gave it.".to_owned())
    } else {
        Denial::new(DenialCause::Rejected, describe_decision("Rejected", approval))
    }
}

async fn find_check(tx: &Tx, agent: &agent::Model, id: &str) -> Result<(event::Model, Gate)> {
    let unknown = || Error::not_found(format!("`{}` has made no check with the id `{id}`", agent.name));
    // No id holds a NUL, and PostgreSQL would fail on one.
    if id.contains('\0') {
        return Err(unknown());
    }
    let row = event_store::find_check(tx, agent.id, id).await?;
    row.and_then(|mut row| row.gate.take().map(|gate| (row, gate.0))).ok_or_else(unknown)
}

/// Denies the check behind an approval that was rejected or has expired. `tx` holds the agent's lock.
pub async fn refuse(
    tx: &Tx,
    agent: &agent::Model,
    approval: &approval::Model,
    held: &HeldCall,
) -> Result<()> {
    let (row, gate) = find_check(tx, agent, &held.check_id).await?;
    let gate = refusal(approval).apply_to(gate);
    crate::calls::record(tx, agent, row.number, &row.body, &gate);
    event_store::set_gates(tx, vec![(row.seq, gate)]).await
}

/// Withdraws a held call. A call that is already denied stays as it is.
pub async fn withdraw(caller: &Caller, agent: &str, id: &str) -> Result<Answer> {
    caller.require_agent_name(agent)?;
    let tx = caller.begin(Permission::ActAsAgent, Lock::Shared).await?;
    let agent = agents::lock(&tx, agents::named(&tx, agent).await?.id).await?;
    caller.require_agent(&agent, &db::get::<supervisor::Model>(&tx, agent.supervisor_id).await?)?;
    let (row, gate) = find_check(&tx, &agent, id).await?;
    let capture = Settings::of(&tx, agent.supervisor_id).await?.capture;
    let denied = |gate| Answer { capture, ..Answer::new(id, gate, None) };
    let approval_id = match (gate.verdict, gate.approval_id) {
        (Verdict::Deny, _) => return Ok(denied(gate)),
        (Verdict::Pending, Some(approval_id)) => approval_id,
        _ => return Err(Error::conflict("this call has been allowed, so it is too late to withdraw it")),
    };
    let because = "The agent withdrew the call.".to_owned();
    let answer = approvals::Answer::Withdraw { by: caller.actor.clone(), because: because.clone() };
    let approval: approval::Model = db::get(&tx, approval_id).await?;
    if approvals::settle(&tx, approval.clone(), answer).await?.is_none() {
        approvals::record_call_outcome(&tx, &caller.actor, approval, CallOutcome::Withdrawn, None).await?;
    }
    let gate = Denial::new(DenialCause::Withdrawn, because).apply_to(gate);
    crate::calls::record(&tx, &agent, row.number, &row.body, &gate);
    event_store::set_gates(&tx, vec![(row.seq, gate.clone())]).await?;
    tx.commit().await.map(|()| denied(gate))
}

impl Pipeline {
    /// Replaces a held call's arguments, if the guards allow the new ones. `tx` must hold the shared tree lock and
    /// the agent's lock.
    pub async fn edit(
        &self,
        caller: &Caller,
        tx: &Tx,
        agent: &agent::Model,
        held: &mut HeldCall,
        args: Value,
        may_reshape: bool,
    ) -> Result<()> {
        if held.edited_args.as_ref().or(held.args.as_ref()) == Some(&args) {
            return Ok(());
        }
        let call = read_call(
            &caller.app,
            json!({
                "kind": "tool_call", "agent": agent.name, "id": held.check_id, "conversation": held.conversation,
                "tool": {"name": held.tool, "args": args},
            }),
        )?;
        let rules = self.rules.current(tx).await?;
        let team = match agent.team_id {
            Some(id) => Some(db::get::<team::Model>(tx, id).await?),
            None => None,
        };
        let placement = AgentPlacement::new(&rules, agent, team.as_ref())?;
        let surroundings = Arc::new(placement.surroundings(agent));
        let builder = EntryBuilder {
            agent,
            surroundings,
            config: placement.inherited,
            key: &caller.app.digest_key,
            now: tx.now,
        };
        let mut entry = builder.entry(call, CallPhase::Check);
        entry.forget_raw();

        let edited = arguments(&entry.raw.event);
        let original = held.args.clone().unwrap_or_else(|| json!({}));
        let same =
            |other: &Value| caller.app.digest_key.digest(&edited) == caller.app.digest_key.digest(other);
        if same(held.edited_args.as_ref().unwrap_or(&original)) {
            return Ok(());
        }
        let is_edit = !same(&original);
        if is_edit {
            check_storable(&edited, &original)?;
            let short_history = short_history(tx, agent, &placement.inherited.enforced_history_spec).await?;
            let has_history = short_history.is_some();
            let history = short_history.unwrap_or_else(|| History::new(Arc::default()));
            entry.prepare(history.repeats_if_made(&entry.raw));
            let mut policy_results = denials::evaluate_guards(&rules, agent, entry.eval_input(&history))?;
            // Guards that read masked values, the conversation or a long history are evaluated later, when the agent repeats the check.
            policy_results.retain(|policy_result| {
                let policy = &policy_result.binding.policy;
                let is_blind = policy.reads_masked(&entry.raw)
                    || policy.reads_conversation
                    || (policy.reads_history() && !has_history);
                policy_result.result() == Truth::True || !is_blind
            });
            check_guards(&policy_results, held)?;
            if !may_reshape {
                require_same_shape(&edited, &original)?;
            }
        }
        held.edited_args = is_edit.then_some(edited);
        held.edited_by = is_edit.then(|| caller.actor.label.clone());
        // The earlier votes approved different arguments.
        held.votes.clear();
        Ok(())
    }
}

/// The agent's history, unless reading it would hold the transaction open for long.
async fn short_history(tx: &Tx, agent: &agent::Model, spec: &Arc<HistorySpec>) -> Result<Option<History>> {
    if spec.lookback().is_zero() {
        return Ok(None);
    }
    let until = agents::last_event_number(tx, agent).await?;
    let loader = HistoryLoader::start(tx, agent.id, spec.clone(), tx.now - spec.lookback(), until).await?;
    if until - loader.number > 2 * SLICE_EVENTS { Ok(None) } else { loader.finish(tx, until).await.map(Some) }
}

fn arguments(call: &Event) -> Value {
    call.tool.as_ref().and_then(|tool| tool.args.clone()).unwrap_or_default()
}

fn require_same_shape(edited: &Value, original: &Value) -> Result<()> {
    let mut changes = shape::changes(original, edited);
    if changes.is_empty() {
        return Ok(());
    }
    changes.truncate(MAX_CHANGES_NAMED);
    let constraint =
        format!("{}, which the tool may refuse; confirm with `reshape` if you mean it", changes.join(", "));
    Err(Error::invalid("args", constraint).with("reshapes", changes))
}

fn check_storable(edited: &Value, original: &Value) -> Result<()> {
    if original.is_object() && !edited.is_object() {
        return Err(Error::invalid("args", "must be an object, as the call's own arguments are"));
    }
    if has_rounded_number(edited) {
        return Err(Error::invalid("args", "hold a number past 64 bits, which an edit could not keep exact"));
    }
    let known = Originals::placeholders(original);
    if Originals::placeholders(edited).iter().any(|placeholder| !known.contains(placeholder)) {
        let constraint = "may keep or drop a masked value but not bring a new one, which could not be stored";
        return Err(Error::invalid("args", constraint));
    }
    Ok(())
}

fn has_rounded_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= i64::MAX as f64)
        }
        Value::Array(items) => items.iter().any(has_rounded_number),
        Value::Object(object) => object.values().any(has_rounded_number),
        _ => false,
    }
}

fn check_guards(policy_results: &[PolicyResult<'_>], held: &HeldCall) -> Result<()> {
    if let Some(Denial { reason, policies, .. }) = denials::from_recheck(policy_results, &held.policies) {
        let constraint = format!("would be denied by {}: {reason}", policies.join(", "));
        return Err(Error::invalid("args", constraint).with("policies", policies));
    }
    // Refuse an edit that needs other approvers, or an approver could raise a small refund to one that needs an
    // admin.
    let Some(stricter_guard) = denials::stricter_guard(policy_results, held) else { return Ok(()) };
    let name = &stricter_guard.binding.policy.name;
    let constraint = format!("would be held by {name} for other approvers than this call has");
    Err(Error::invalid("args", constraint).with("policies", [name]))
}

/// Whether a held call has ended with no person's refusal to tell, so that the same call should be judged anew.
pub async fn has_lapsed(caller: &Caller, agent: &str, id: &str) -> Result<bool> {
    let tx = caller.begin(Permission::ActAsAgent, Lock::Shared).await?;
    let check = event_store::find_check(&tx, agents::named(&tx, agent).await?.id, id).await?;
    tx.commit().await?;
    let is_open = |gate: &Gate| gate.verdict == Verdict::Pending || gate.cause == Some(DenialCause::Rejected);
    Ok(!check.and_then(|row| row.gate).is_some_and(|gate| is_open(&gate)))
}
