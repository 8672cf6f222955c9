use watchbill_entity::{
    approval::{self, ApprovalStatus},
    intervention::{InterventionStatus, TargetType},
};

use super::{begin, dispatch, holds, is_commanded, lock, status};
use crate::{auth::Caller, db::Tx, error::Result, feed::Actor};

/// Moves an intervention on, now that its approval has been settled.
pub async fn follow_approval(tx: &Tx, decider: Option<&Caller>, approval: &approval::Model) -> Result<()> {
    let (agent, mut intervention) = lock(tx, approval.subject_id).await?;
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
        // Its asker may have had no right to change a policy at all.
        intervention.authority = admin.scope;
    }
    status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Approved).await?;
    let kind = intervention.intervention_type;
    let Some(mut agent) = agent.filter(|_| is_commanded(kind)) else {
        return begin(tx, intervention.id).await.map(drop);
    };
    if let Err(error) =
        holds::check(tx, &agent, kind, intervention.authority, intervention.policy_id.is_none()).await
    {
        status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
        return status::no_longer_applies(tx, &mut intervention, error).await;
    }
    holds::on_approval(tx, &tx.actor, &mut agent, &intervention).await?;
    dispatch::schedule(tx, intervention.supervisor_id).await
}
