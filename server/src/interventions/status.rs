//! The moves of the state machine. Each is a conditional update and a feed entry.

use sea_orm::ColumnTrait;
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    Id, agent,
    alert_group::Severity,
    channel::NoticeKind,
    intervention::{self, Column, InterventionOutcome, InterventionStatus},
    notice::{Happening, Notice},
};

use super::{request, team::StepTeam};
use crate::{
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job},
    notify,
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
    if let (Some(id), Completed | Failed) = (intervention.parent_id, to) {
        jobs::enqueue_once(tx, StepTeam { id }, tx.now).await?;
    }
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
    advance(tx, &tx.actor, intervention, InterventionStatus::Completed).await?;
    let why = format!("A later intervention has succeeded: {}", request::summary(intervention));
    notify::settle_interventions(tx, &[intervention.target_id], None, &why).await
}

/// For an end that somebody asked for, and that nobody need be told of.
pub(super) async fn fail_quietly(
    tx: &Tx,
    intervention: &mut intervention::Model,
    outcome: InterventionOutcome,
    cause: String,
) -> Result<()> {
    (intervention.outcome, intervention.error_message) = (Some(outcome), Some(cause));
    advance(tx, &tx.actor, intervention, InterventionStatus::Failed).await
}

pub(super) async fn fail(
    tx: &Tx,
    intervention: &mut intervention::Model,
    outcome: InterventionOutcome,
    cause: String,
) -> Result<()> {
    fail_quietly(tx, intervention, outcome, cause).await?;
    // A member's failure is told as its team's.
    if intervention.parent_id.is_none() {
        let (id, title) = (intervention.id, request::summary(intervention));
        let notice = notify::notice(
            &tx.config,
            Happening::InterventionFailed,
            Severity::Error,
            id,
            &title,
            &format!("/interventions/{id}"),
        );
        let notice = Notice { detail: intervention.error_message.clone(), ..notice };
        notify::tell(tx, Some(intervention.supervisor_id), NoticeKind::Intervention, notice).await?;
    }
    Ok(())
}

/// Fails one that is EXECUTING and has met a refusal: its target may have changed while it waited.
pub(super) async fn no_longer_applies(
    tx: &Tx,
    intervention: &mut intervention::Model,
    error: Error,
) -> Result<()> {
    if !error.is_refusal() {
        return Err(error);
    }
    fail(tx, intervention, InterventionOutcome::Failed, format!("It no longer applies: {error}.")).await
}

pub(super) fn asker(intervention: &intervention::Model) -> Actor {
    Actor { label: intervention.requested_by.clone(), id: intervention.policy_id }
}
