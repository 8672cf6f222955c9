//! An intervention's status transitions. Each is a conditional update plus a feed entry.

use sea_orm::ColumnTrait;
use serde::{Deserialize, Serialize};
use watchbill_base::{
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    Id, InterventionId, agent,
    alert_group::Severity,
    channel::NoticeKind,
    intervention::{self, Column, InterventionOutcome, InterventionStatus},
    notice::{Happening, Notice},
};
use watchbill_fleet::notify;

use super::{request, team::StepTeam};

/// A job queued when a policy's intervention is completed, failed or rejected, so that its effect can be verified.
#[derive(Serialize, Deserialize)]
pub struct InterventionConcluded {
    pub id: InterventionId,
    /// The triggering agent's last event number when the intervention ended.
    pub after_number: i64,
}

impl Job for InterventionConcluded {
    const KIND: JobKind = JobKind::InterventionConcluded;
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
    intervention.status = to;
    intervention.updated_at = tx.now;
    if !db::update_if(tx, intervention, Column::Status.eq(from)).await? {
        return Err(Error::conflict(format!("the intervention is no longer {from}")));
    }
    tx.record_as(actor, action, intervention);
    if let (Some(id), Completed | Failed) = (intervention.parent_id, to) {
        jobs::enqueue_once(tx, StepTeam { id }, tx.now).await?;
    }
    if let (Some(agent_id), Rejected | Completed | Failed) = (intervention.event_agent_id, to) {
        let agent: agent::Model = db::get(tx, agent_id).await?;
        let stored = watchbill_fleet::agents::last_event_number(tx, &agent).await?;
        // The triggering event may be in this same transaction, and not stored yet.
        let after_number = stored.max(intervention.event_number.unwrap_or_default());
        jobs::enqueue(tx, InterventionConcluded { id: intervention.id, after_number }, tx.now).await?;
    }
    Ok(())
}

pub(super) async fn complete(tx: &Tx, intervention: &mut intervention::Model) -> Result<()> {
    intervention.outcome = Some(InterventionOutcome::Succeeded);
    advance(tx, &tx.actor, intervention, InterventionStatus::Completed).await?;
    let why = format!("A later intervention has succeeded: {}", request::summary(intervention));
    notify::resolve_failure_notices(tx, &[intervention.target_id], None, &why).await
}

/// Fails the intervention without sending a notification, as when a person aborts it.
pub(super) async fn fail_quietly(
    tx: &Tx,
    intervention: &mut intervention::Model,
    outcome: InterventionOutcome,
    cause: String,
) -> Result<()> {
    intervention.outcome = Some(outcome);
    intervention.error_message = Some(cause);
    advance(tx, &tx.actor, intervention, InterventionStatus::Failed).await
}

pub(super) async fn fail(
    tx: &Tx,
    intervention: &mut intervention::Model,
    outcome: InterventionOutcome,
    cause: String,
) -> Result<()> {
    fail_quietly(tx, intervention, outcome, cause).await?;
    // A member's failure is notified once, as the failure of its team intervention.
    if intervention.parent_id.is_none() {
        let id = intervention.id;
        let title = request::summary(intervention);
        let notice = notify::notice(
            &tx.config,
            Happening::InterventionFailed,
            Severity::Error,
            id.untyped(),
            &title,
            &format!("/interventions/{id}"),
        );
        let notice = Notice { detail: intervention.error_message.clone(), ..notice };
        notify::tell(tx, Some(intervention.supervisor_id), NoticeKind::Intervention, notice).await?;
    }
    Ok(())
}

/// Fails an EXECUTING intervention that was refused, as happens when its target changed while it waited. Any other
/// kind of error is returned.
pub(super) async fn fail_as_inapplicable(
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
    Actor { label: intervention.requested_by.clone(), id: intervention.policy_id.map(Id::untyped) }
}
