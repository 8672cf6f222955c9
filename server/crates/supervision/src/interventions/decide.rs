//! Applies the decision on an intervention's approval.

use watchbill_base::{auth::Caller, db::Tx, error::Result, feed::Actor};
use watchbill_entity::{
    approval::{self, ApprovalStatus},
    intervention::{InterventionStatus, TargetType},
};

use super::{begin, dispatch, holds, lock, status, uses_commands};

/// Rejects or starts an intervention, now that its approval has been decided or has expired.
pub async fn on_approval_decided(
    tx: &Tx,
    decider: Option<&Caller>,
    approval: &approval::Model,
) -> Result<()> {
    let (agent, mut intervention) = lock(tx, approval.subject_id.typed()).await?;
    if approval.expired {
        intervention.error_message = Some("Nobody approved it before its deadline.".to_owned());
        return status::advance(tx, &Actor::system(), &mut intervention, InterventionStatus::Rejected).await;
    }
    if approval.status != ApprovalStatus::Approved {
        let comment = approval.comment.as_ref().map_or(".".to_owned(), |comment| format!(": {comment}"));
        intervention.error_message = Some(format!("Rejected by {}{comment}", tx.actor.label));
        return status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Rejected).await;
    }

    intervention.approved_by = approval.decided_by.clone();
    if let Some(admin) = decider.filter(|_| intervention.target_type == TargetType::Policy) {
        // Act with the approver's scope, because the requester may have had no right to change a policy.
        intervention.authority = admin.scope;
    }
    status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Approved).await?;
    let kind = intervention.intervention_type;
    let Some(mut agent) = agent.filter(|_| uses_commands(kind)) else {
        return begin(tx, intervention.id).await.map(drop);
    };
    if let Err(error) =
        holds::check(tx, &agent, kind, intervention.authority, intervention.policy_id.is_none()).await
    {
        status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
        return status::fail_as_inapplicable(tx, &mut intervention, error).await;
    }
    holds::on_approval(tx, &tx.actor, &mut agent, &intervention).await?;
    dispatch::schedule(tx, intervention.supervisor_id).await
}
