//! Requeues abandoned tasks, and raises alerts for missed deadlines.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{LockBehavior, LockType},
};
use watchbill_base::{
    db::{self, Tx},
    error::Result,
    feed::Actor,
};
use watchbill_entity::{
    AgentId, SupervisorId, Timestamp,
    agent::{self, AgentStatus},
    alert_group::Severity,
    task::{self, Column, TaskStatus},
};

use super::{transitions, with_status};
use crate::alerts::NewAlert;

/// Locks and returns these supervisors' matching tasks. It skips any that another transaction has locked, and so is
/// already handling.
async fn lock_available(
    tx: &Tx,
    tasks: Select<task::Entity>,
    supervisors: &[SupervisorId],
) -> Result<Vec<task::Model>> {
    db::find_in(
        tx,
        tasks.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked),
        Column::SupervisorId,
        supervisors,
    )
    .await
}

/// Requeues these supervisors' running tasks whose agent is out of service. An expired lease counts as a failed
/// attempt.
pub(super) async fn reclaim(tx: &Tx, supervisors: &[SupervisorId]) -> Result<()> {
    let out = agent::Entity::find().filter(agent::Column::Status.is_in(AgentStatus::OUT_OF_SERVICE));
    let out = out.select_only().column(agent::Column::Id).into_query();
    for mut task in lock_available(
        tx,
        with_status(TaskStatus::Running).filter(Column::AgentId.in_subquery(out)),
        supervisors,
    )
    .await?
    {
        transitions::reassign(tx, &Actor::system(), &mut task, None).await?;
    }
    for mut task in lock_available(
        tx,
        with_status(TaskStatus::Running).filter(Column::LeasedUntil.lte(tx.now)),
        supervisors,
    )
    .await?
    {
        task.lease_id = None;
        task.taken_from = task.agent_id;
        task.reserved_for = None;
        transitions::retry(tx, &Actor::system(), &mut task, "Its lease ran out.".to_owned(), true).await?;
    }
    Ok(())
}

/// Requeues the tasks that an agent had claimed by `replaced_at`, when its processes were replaced.
pub async fn requeue_after_restart(tx: &Tx, agent_id: AgentId, replaced_at: Timestamp) -> Result<()> {
    let held = with_status(TaskStatus::Running)
        .filter(Column::AgentId.eq(agent_id))
        .filter(Column::UpdatedAt.lte(replaced_at));
    for mut task in held.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked).all(tx).await? {
        transitions::reassign(tx, &Actor::system(), &mut task, None).await?;
    }
    Ok(())
}

/// Releases the tasks that are reserved for an agent which can no longer claim them.
async fn unreserve(tx: &Tx, supervisor_id: SupervisorId) -> Result<()> {
    let kept = with_status(TaskStatus::Queued).filter(Column::ReservedFor.is_not_null());
    for mut task in lock_available(tx, kept, &[supervisor_id]).await? {
        let Some(agent_id) = task.reserved_for else { continue };
        match transitions::require_eligible(tx, &task, &db::get(tx, agent_id).await?).await {
            Err(unfit) if unfit.is_refusal() => {
                transitions::reassign(tx, &Actor::system(), &mut task, None).await?
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Releases stale reservations, requeues abandoned tasks and flags overdue ones, for one supervisor.
pub async fn sweep(tx: &Tx, supervisor_id: SupervisorId) -> Result<()> {
    unreserve(tx, supervisor_id).await?;
    reclaim(tx, &[supervisor_id]).await?;
    let open = task::Entity::find().filter(Column::Status.is_in(TaskStatus::OPEN));
    let late = open.filter(Column::Overdue.eq(false)).filter(Column::Deadline.lte(tx.now));
    for mut task in lock_available(tx, late, &[supervisor_id]).await? {
        task.overdue = true;
        transitions::save(tx, &tx.actor, &mut task, "overdue").await?;
        let summary = format!("The task {} is past its deadline, and {}.", task.title, task.status);
        transitions::alert(tx, &task, NewAlert::new(transitions::OVERDUE, Severity::Warning, summary))
            .await?;
    }
    Ok(())
}
