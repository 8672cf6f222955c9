//! Deciding approvals of every kind. The answer and all that follows from it commit together.

pub mod graphql;

use watchbill_entity::{
    Id,
    approval::{self, ApprovalKind},
    intervention,
};

use crate::{
    approvals::{self, Answer, ExpireApproval},
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    fleet::agents,
    interventions,
};

fn permission_to_decide(kind: ApprovalKind) -> Permission {
    match kind {
        ApprovalKind::Intervention => Permission::Administer,
    }
}

pub async fn decide(caller: &Caller, id: Id, answer: Answer) -> Result<approval::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    let approval: approval::Model = caller.fetch(&tx, id).await?;
    caller.require(permission_to_decide(approval.kind))?;
    caller.require_approver("decide an approval")?;

    // The deadline holds even if its job has not run yet.
    let answer = if approval.expires_at <= tx.now { Answer::Expire } else { answer };
    let Some(decided) = settle(&tx, approval, answer).await? else {
        return Err(approvals::already_decided(&db::get(&tx, id).await?));
    };
    tx.commit().await?;
    if decided.expired { Err(approvals::already_decided(&decided)) } else { Ok(decided) }
}

/// [`decide`], for those who have the intervention's id rather than its approval's.
pub async fn decide_intervention(caller: &Caller, id: Id, answer: Answer) -> Result<intervention::Model> {
    caller.require(permission_to_decide(ApprovalKind::Intervention))?;
    let intervention: intervention::Model = caller.fetch(&caller.db, id).await?;
    let needs_none =
        || Error::conflict("this intervention needed no approval").with("status", intervention.status);
    decide(caller, intervention.approval_id.ok_or_else(needs_none)?, answer).await?;
    db::get(&caller.db, id).await
}

pub async fn expire(tx: &Tx, job: ExpireApproval) -> Result<()> {
    settle(tx, db::get(tx, job.id).await?, Answer::Expire).await.map(drop)
}

async fn settle(tx: &Tx, approval: approval::Model, answer: Answer) -> Result<Option<approval::Model>> {
    if let Some(agent_id) = approval.agent_id {
        agents::lock(tx, agent_id).await?;
    }
    let Some(decided) = approvals::settle(tx, approval, answer).await? else { return Ok(None) };
    match decided.kind {
        ApprovalKind::Intervention => interventions::follow_approval(tx, &decided).await?,
    }
    Ok(Some(decided))
}
