//! The moves of the state machine. Each is a conditional update and a feed entry.

use sea_orm::ColumnTrait;
use watchbill_entity::intervention::{self, Column, InterventionOutcome, InterventionStatus};

use crate::{
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
};

pub(super) async fn advance(
    tx: &Tx,
    actor: &Actor,
    intervention: &mut intervention::Model,
    to: InterventionStatus,
) -> Result<()> {
    use InterventionStatus::{Approved, Completed, Executing, Failed, Pending, Rejected};
    let (from, action, time) = match to {
        Approved => (Pending, "approved", &mut intervention.approved_at),
        Rejected => (Pending, "rejected", &mut intervention.completed_at),
        Executing => (Approved, "executing", &mut intervention.executed_at),
        Completed => (Executing, "completed", &mut intervention.completed_at),
        Failed => (Executing, "failed", &mut intervention.completed_at),
        Pending => return Err(Error::internal("an intervention cannot go back to PENDING")),
    };
    *time = Some(tx.now);
    (intervention.status, intervention.updated_at) = (to, tx.now);
    if !db::update_if(tx, intervention, Column::Status.eq(from)).await? {
        return Err(Error::conflict(format!("the intervention is no longer {from}")));
    }
    tx.record_as(actor, action, intervention);
    Ok(())
}

pub(super) async fn complete(tx: &Tx, intervention: &mut intervention::Model) -> Result<()> {
    intervention.outcome = Some(InterventionOutcome::Succeeded);
    advance(tx, &tx.actor, intervention, InterventionStatus::Completed).await
}

pub(super) async fn fail(
    tx: &Tx,
    intervention: &mut intervention::Model,
    outcome: InterventionOutcome,
    cause: String,
) -> Result<()> {
    (intervention.outcome, intervention.error_message) = (Some(outcome), Some(cause));
    advance(tx, &tx.actor, intervention, InterventionStatus::Failed).await
}
