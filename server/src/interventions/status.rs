//! The moves of the state machine. Each is a conditional update and a feed entry.

use sea_orm::ColumnTrait;
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id, agent,
    intervention::{self, Column, InterventionOutcome, InterventionStatus},
};

use crate::{
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job},
};

/// A policy's intervention has ended, one way or another.
#[derive(Serialize, Deserialize)]
pub struct Concluded {
    pub id: Id,
    /// The last event, at that moment, of the agent that set the policy off.
    pub after_number: i64,
}

impl Job for Concluded {
    const KIND: &'static str = "intervention_concluded";
}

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
    if let (Some(agent_id), Rejected | Completed | Failed) = (intervention.event_agent_id, to) {
        let stored = db::get::<agent::Model>(tx, agent_id).await?.last_event_number;
        // Its trigger may be in this same transaction, and not stored yet.
        let after_number = stored.max(intervention.event_number.unwrap_or_default());
        jobs::enqueue(tx, Concluded { id: intervention.id, after_number }, tx.now).await?;
    }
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
