//! Allowances: an approver's leave for later calls like the one that they approve, in the same conversation. One only
//! ever takes the place of a hold, so whatever denies a call still does.

use std::{collections::HashSet, time::Duration};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    db,
    db::{Lock, Tx},
    encoding::has_inexact_number,
    error::{Error, Result},
    feed::WithExtra,
    validate,
};
use watchbill_entity::{
    ApprovalId, agent, approval,
    approval::{Allowance, AllowanceTerms, ApprovalKind, Column, HeldCall},
};
use watchbill_policy::{clip, words};

use super::attention;

const LONGEST_SECONDS: u32 = 24 * 3600;
const MOST_CALLS: u32 = 1_000;
const SHOWN_CHARS: usize = 200;
const FIELD: &str = "allow_similar";

fn approved_args(call: &HeldCall) -> &Value {
    call.edited_args.as_ref().or(call.args.as_ref()).unwrap_or(&Value::Null)
}

/// The held call, if it is one that can have an allowance on these terms.
pub fn check<'a>(approval: &'a approval::Model, terms: &AllowanceTerms) -> Result<&'a HeldCall> {
    let refusal = |constraint: &str| Err(Error::invalid(FIELD, constraint));
    let Some(call) = approval.held_call.as_deref().filter(|_| approval.kind == ApprovalKind::Call) else {
        return refusal("is only for a held call");
    };
    if call.conversation.is_none() {
        return refusal("needs a call that belongs to a conversation");
    }
    if call.demands.len() > 1 || call.demands.iter().any(|demand| demand.quorum > 1) {
        return refusal("is not for a call that needs several approvals");
    }
    if call.policies.iter().any(|holder| holder.undecided) {
        return refusal("is not for a call that a rule could not decide");
    }
    validate::within("allow_similar.seconds", terms.seconds, 1..=LONGEST_SECONDS)?;
    validate::within("allow_similar.max_calls", terms.max_calls, 1..=MOST_CALLS)?;
    let mut named = HashSet::new();
    for key in terms.any_value.iter().chain(&terms.at_most) {
        let (value, shown) = (approved_args(call).get(key), clip(key, 100));
        if value.is_none() {
            return refusal(&format!("names `{shown}`, which is no argument of this call"));
        } else if !named.insert(key) {
            return refusal(&format!("names `{shown}` twice"));
        } else if terms.at_most.contains(key)
            && value.and_then(Value::as_f64).is_none_or(|number| number < 0.0)
        {
            return refusal(&format!("can bound `{shown}` only if it is a number of 0 or more"));
        }
    }
    let is_inexact = match approved_args(call) {
        Value::Object(args) => {
            args.iter().any(|(key, value)| !terms.any_value.contains(key) && has_inexact_number(value))
        }
        other => has_inexact_number(other),
    };
    if is_inexact {
        return refusal("is not for a call with a number too long to compare exactly");
    }
    Ok(call)
}

/// Says all that the terms cover. A call that has been stripped of its content gives no values.
pub fn describe(call: &HeldCall, terms: &AllowanceTerms) -> String {
    let shown = |value: &Value| clip(&value.to_string(), SHOWN_CHARS).into_owned();
    let rule = |(key, value): (&String, &Value)| match () {
        () if terms.any_value.contains(key) => format!("{key} may be anything"),
        () if terms.at_most.contains(key) => format!("{key} may be from 0 to {}", shown(value)),
        () => format!("{key} must be {}", shown(value)),
    };
    let rules = match approved_args(call) {
        Value::Object(args) if !args.is_empty() => {
            format!("{}, and there may be no other", Vec::from_iter(args.iter().map(rule)).join(", "))
        }
        Value::Object(_) => "there may be none".to_owned(),
        Value::Null => "they must keep to the approved ones".to_owned(),
        other => format!("they must be {}", shown(other)),
    };
    format!(
        "For {}, this agent may make up to {} of {} in the conversation {} without asking. Of the arguments, {rules}. \
         It covers only holds by {}. Whatever denies a call still does.",
        words::duration(Duration::from_secs(terms.seconds.into())),
        words::count(terms.max_calls, "more call"),
        call.tool,
        call.conversation.as_deref().unwrap_or_default(),
        Vec::from_iter(call.policies.iter().map(|holder| &*holder.name)).join(" and "),
    )
}

/// Puts the allowance on an approval that is about to be stored as approved.
pub fn grant(caller: &Caller, tx: &Tx, approval: &mut approval::Model, terms: AllowanceTerms) -> Result<()> {
    check(approval, &terms)?;
    let expires_at = tx.now + Duration::from_secs(terms.seconds.into());
    let allowance = Allowance { terms, granted_by: caller.identities(), expires_at, uses: 0, ended_by: None };
    approval.held_call.iter_mut().for_each(|call| call.allowance = Some(allowance.clone()));
    approval.allows_until = Some(expires_at);
    Ok(())
}

fn covers_args(terms: &AllowanceTerms, approved: &Value, asked: &Value) -> bool {
    let (Value::Object(approved), Value::Object(asked)) = (approved, asked) else { return approved == asked };
    let fits = |(key, approved): (&String, &Value)| match asked.get(key) {
        _ if terms.any_value.contains(key) => true,
        Some(asked) if terms.at_most.contains(key) => {
            asked.as_f64().zip(approved.as_f64()).is_some_and(|(asked, most)| (0.0..=most).contains(&asked))
        }
        asked => asked == Some(approved),
    };
    asked.keys().all(|key| approved.contains_key(key)) && approved.iter().all(fits)
}

/// Whether the allowance on `approved` covers `asked`, which has the policies and demands that would hold it.
fn covers(approved: &HeldCall, asked: &HeldCall) -> bool {
    let Some(allowance) = &approved.allowance else { return false };
    let is_own = asked.requesters.iter().any(|name| allowance.granted_by.contains(name));
    (&approved.conversation, &approved.tool) == (&asked.conversation, &asked.tool)
        && asked
            .policies
            .iter()
            .all(|holder| approved.policies.iter().any(|known| known.id == holder.id) && !holder.undecided)
        && asked.demands.iter().all(|wanted| {
            (wanted.allow_self || !is_own)
                && approved.demands.iter().any(|given| super::quorum::implies(given, wanted))
        })
        && covers_args(&allowance.terms, approved_args(approved), approved_args(asked))
}

/// Uses one call of an allowance that covers `asked`, and returns its approval. `tx` must hold the agent's lock.
pub async fn take(tx: &Tx, agent: &agent::Model, asked: &HeldCall) -> Result<Option<approval::Model>> {
    if asked.conversation.is_none() {
        return Ok(None);
    }
    let allowing =
        approval::Entity::find().filter(Column::AgentId.eq(agent.id)).filter(Column::AllowsUntil.gt(tx.now));
    // An agent that has moved answers to other people.
    let allowing = allowing
        .filter(Column::SupervisorId.eq(agent.supervisor_id))
        .order_by_asc(Column::Id)
        .all(tx)
        .await?;
    let found = allowing
        .into_iter()
        .find(|approval| approval.held_call.as_ref().is_some_and(|call| covers(call, asked)));
    let Some(mut approval) = found else { return Ok(None) };
    if let Some(allowance) = approval.held_call.as_mut().and_then(|call| call.allowance.as_mut()) {
        allowance.uses += 1;
        approval.allows_until.take_if(|_| allowance.uses >= allowance.terms.max_calls);
    }
    db::update(tx, &approval).await?;
    let more = json!({"allowed_call": {"event_number": asked.event_number, "args": asked.args}});
    tx.record("allowance_used", &WithExtra { record: &approval, more });
    Ok(Some(approval))
}

/// Ending one that is no longer in force changes nothing.
pub async fn end(caller: &Caller, id: ApprovalId) -> Result<approval::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    caller.fetch::<approval::Model>(&tx, id).await?;
    let (_, mut approval) = attention::lock(&tx, id).await?;
    let allowance = approval.held_call.as_mut().and_then(|call| call.allowance.as_mut());
    let allowance = allowance.ok_or_else(|| Error::conflict("this approval has no allowance"))?;
    if approval.allows_until.take_if(|end| *end > tx.now).is_some() {
        allowance.ended_by = Some(tx.actor.label.clone());
        db::update(&tx, &approval).await?;
        tx.record("allowance_ended", &approval);
    }
    tx.commit().await.map(|()| approval)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_arguments_may_differ() {
        let terms = AllowanceTerms {
            any_value: vec!["order".into()],
            at_most: vec!["amount".into()],
            ..Default::default()
        };
        let approved = json!({"order": "a", "amount": 40, "to": "x"});
        let covered = |asked| covers_args(&terms, &approved, &asked);
        assert!(
            covered(json!({"order": "b", "amount": 39.5, "to": "x"}))
                && covered(json!({"amount": 40, "to": "x"}))
        );
        for amount in [json!(41), json!(-1), json!("40"), json!(null)] {
            assert!(!covered(json!({"order": "a", "amount": amount, "to": "x"})));
        }
        assert!(
            !covered(json!({"order": "a", "amount": 40, "to": "y"}))
                && !covered(json!({"order": "a", "to": "x"}))
        );
        assert!(
            !covered(json!({"order": "a", "amount": 40, "to": "x", "also": 1}))
                && !covered(json!([approved]))
        );
    }
}
