use watchbill_entity::{
    approval::{self, ApprovalStatus},
    intervention::{self, InterventionOutcome, InterventionStatus},
};

use super::{dispatch, holds, status};
use crate::{
    db::{self, Tx},
    error::{Kind, Result},
    feed::Actor,
    fleet::agents,
};

/// Moves an intervention on, now that its approval has been settled.
pub async fn follow_approval(tx: &Tx, approval: &approval::Model) -> Result<()> {
    let mut intervention: intervention::Model = db::get(tx, approval.subject_id).await?;
    let mut agent = agents::lock(tx, intervention.target_id).await?;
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
    status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Approved).await?;
    // The agent may have changed while the approval waited.
    match holds::check(
        tx,
        &agent,
        intervention.intervention_type,
        intervention.authority,
        intervention.policy_id.is_some(),
    )
    .await
    {
        Ok(()) => {
            holds::on_approval(tx, &tx.actor, &mut agent, &intervention).await?;
            dispatch::schedule(tx, intervention.supervisor_id).await
        }
        Err(refusal) if matches!(refusal.kind, Kind::Conflict | Kind::Forbidden) => {
            status::advance(tx, &tx.actor, &mut intervention, InterventionStatus::Executing).await?;
            status::fail(
                tx,
                &mut intervention,
                InterventionOutcome::Failed,
                format!("It no longer applies: {refusal}."),
            )
            .await
        }
        Err(error) => Err(error),
    }
}
