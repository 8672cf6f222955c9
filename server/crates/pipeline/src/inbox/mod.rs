//! Decides approvals of every kind. A decision and all of its consequences commit in one transaction.

pub mod graphql;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    ApprovalId, InterventionId, SupervisorId, agent,
    approval::{self, ApprovalKind, ApprovalStatus},
    intervention,
    plan::{Plan, PlanReview},
    planning::WorkReview,
};
use watchbill_fleet::approvals::{self, Answer, ExpireApproval, attention, quorum};
use watchbill_policy::clip;
use watchbill_supervision::{interventions, policies::proposals};

use crate::{Pipeline, gate::held};

/// Queues the tasks of an approved ranked set, or those of them that the approver's `args` name. Planning depends on
/// this crate, so the server passes its function in.
pub type QueueWork = for<'a> fn(
    &'a Caller,
    &'a Tx,
    SupervisorId,
    &'a mut WorkReview,
    Option<Value>,
) -> BoxFuture<'a, Result<()>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Approve,
    Reject,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecisionInput {
    pub comment: Option<String>,
    /// Replacement arguments for a held call, changes to a plan, or the part of a ranked set to queue. Ignored on
    /// rejection.
    pub args: Option<Value>,
    /// Confirms an edit that adds or drops a key, or changes a value's type.
    #[serde(default)]
    pub reshape: bool,
    /// Also allows later calls like this one in its conversation.
    pub allow_similar: Option<approval::AllowanceTerms>,
}

fn permission_to_decide(kind: ApprovalKind) -> Permission {
    match kind {
        ApprovalKind::Intervention | ApprovalKind::Proposal => Permission::Administer,
        _ => Permission::Operate,
    }
}

/// Approves or rejects an approval. The returned approval is still PENDING if a held call needs more approvers.
pub async fn decide(
    pipeline: &Pipeline,
    caller: &Caller,
    id: ApprovalId,
    choice: Choice,
    input: DecisionInput,
) -> Result<approval::Model> {
    caller.require(Permission::Operate)?;
    let asked: approval::Model = caller.fetch(&caller.app.db, id).await?;
    caller.require(permission_to_decide(asked.kind))?;
    caller.require_approver("decide an approval")?;
    let lock = if asked.kind == ApprovalKind::Proposal { Lock::Exclusive } else { Lock::Shared };
    let tx = caller.begin(Permission::Operate, lock).await?;
    let (agent, mut approval) = attention::lock(&tx, id).await?;
    if approval.status != ApprovalStatus::Pending {
        return Err(approvals::already_decided(&approval));
    }

    let comment = tx.config.limits.optional_text("comment", input.comment)?;
    if let Some(terms) = &input.allow_similar {
        if choice == Choice::Reject {
            return Err(Error::invalid("allow_similar", "cannot go with a rejection"));
        }
        // With an edit, the terms are about the edited arguments, and are checked once those are in place.
        if input.args.is_none() || approval.kind != ApprovalKind::Call {
            approvals::allowances::check(&approval, terms)?;
        }
    }
    let answer = match (choice, agent.as_ref().zip(approval.held_call.as_deref_mut())) {
        // The deadline applies even if the expiry job has not run yet.
        _ if approval.expires_at <= tx.now => Answer::Expire,
        (Choice::Reject, _) => Answer::Reject { comment },
        _ if approval.kind == ApprovalKind::Work => {
            if let Some((review, supervisor_id)) = approval.work.as_deref_mut().zip(approval.supervisor_id) {
                (pipeline.queue_work)(caller, &tx, supervisor_id, review, input.args).await?;
            }
            Answer::Approve { comment }
        }
        _ if input.args.is_some() && !matches!(approval.kind, ApprovalKind::Call | ApprovalKind::Plan) => {
            return Err(Error::invalid("args", "can be given only for a held call, a plan or a ranked set"));
        }
        (Choice::Approve, None) => {
            if let Some((review, changes)) = approval.plan.as_deref_mut().zip(input.args) {
                edit_plan(review, changes)?;
            }
            Answer::Approve { comment }
        }
        (Choice::Approve, Some((agent, call))) => {
            caller.require_version(&tx, id, &*call).await?;
            if let Some(args) = input.args {
                pipeline.edit(caller, &tx, agent, call, args, input.reshape).await?;
            }
            call.votes.push(quorum::vote(caller, call, comment.clone())?);
            let is_met = quorum::is_met(call);
            if let Some(terms) = input.allow_similar {
                approvals::allowances::grant(caller, &tx, &mut approval, terms)?;
            }
            if !is_met {
                db::update(&tx, &approval).await?;
                tx.record("voted", &approval);
                return tx.commit().await.map(|()| approval);
            }
            Answer::Approve { comment }
        }
    };
    let Some(decided) = settle(&tx, Some(caller), agent, approval, answer).await? else {
        return Err(approvals::already_decided(&db::get(&tx, id).await?));
    };
    tx.commit().await?;
    if decided.expired { Err(approvals::already_decided(&decided)) } else { Ok(decided) }
}

/// Like [`decide`], but takes the id of the intervention instead of its approval.
pub async fn decide_intervention(
    pipeline: &Pipeline,
    caller: &Caller,
    id: InterventionId,
    choice: Choice,
    input: DecisionInput,
) -> Result<intervention::Model> {
    caller.require(permission_to_decide(ApprovalKind::Intervention))?;
    let intervention: intervention::Model = caller.fetch(&caller.app.db, id).await?;
    let needs_none =
        || Error::conflict("this intervention needed no approval").with("status", intervention.status);
    decide(pipeline, caller, intervention.approval_id.ok_or_else(needs_none)?, choice, input).await?;
    db::get(&caller.app.db, id).await
}

/// Each key of `changes` replaces that part of the plan.
fn edit_plan(review: &mut PlanReview, changes: Value) -> Result<()> {
    let mut plan = json!(review.proposed);
    for (key, value) in validate::settings("args", Some(changes))?.as_object().into_iter().flatten() {
        let unknown =
            || Error::invalid("args", format!("hold `{}`, which is no part of a plan", clip(key, 100)));
        *plan.get_mut(key).ok_or_else(unknown)? = value.clone();
    }
    let plan: Plan = serde_path_to_error::deserialize(plan).map_err(|fault| {
        Error::invalid("args", format!("are not a plan: {}", clip(&fault.to_string(), 500)))
    })?;
    plan.check(&review.eligible).map_err(|rule| Error::invalid("args", rule))?;
    review.edited = Some(plan).filter(|plan| *plan != review.proposed);
    Ok(())
}

/// Withdraws an approval that is no longer needed, unless it has already been decided.
pub async fn withdraw(tx: &Tx, id: ApprovalId, because: &str) -> Result<()> {
    let (agent, approval) = attention::lock(tx, id).await?;
    let answer = Answer::Withdraw { by: tx.actor.clone(), because: because.to_owned() };
    settle(tx, None, agent, approval, answer).await.map(drop)
}

pub async fn expire(tx: &Tx, job: ExpireApproval) -> Result<()> {
    let (agent, approval) = attention::lock(tx, job.id).await?;
    settle(tx, None, agent, approval, Answer::Expire).await.map(drop)
}

async fn settle(
    tx: &Tx,
    decider: Option<&Caller>,
    agent: Option<agent::Model>,
    approval: approval::Model,
    answer: Answer,
) -> Result<Option<approval::Model>> {
    let Some(decided) = approvals::settle(tx, approval, answer).await? else { return Ok(None) };
    match (decided.kind, agent.as_ref().zip(decided.held_call.as_ref())) {
        (ApprovalKind::Intervention, _) => interventions::on_approval_decided(tx, decider, &decided).await?,
        (ApprovalKind::Proposal, _) => proposals::on_approval_decided(tx, decider, &decided).await?,
        (ApprovalKind::Call, Some((agent, call))) if decided.status == ApprovalStatus::Rejected => {
            held::refuse(tx, agent, &decided, call).await?;
        }
        // An approved call is judged again and released when its agent repeats the check. A run reads the decision
        // when it is next woken.
        _ => {}
    }
    Ok(Some(decided))
}
