//! Takes back abandoned tasks, and notices missed deadlines.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{LockBehavior, LockType},
};
use watchbill_entity::{
    Id, Timestamp,
    agent::{self, AgentStatus},
    alert_group::Severity,
    task::{self, Column, TaskStatus},
};

use super::{moves, with_status};
use crate::{
    alerts::NewAlert,
    db::{self, Tx},
    error::Result,
    feed::Actor,
};

/// Locks them. One that is locked already is being seen to.
async fn take(tx: &Tx, tasks: Select<task::Entity>, supervisors: &[Id]) -> Result<Vec<task::Model>> {
    db::find_in(
        tx,
        tasks.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked),
        Column::SupervisorId,
        supervisors,
    )
    .await
}

/// Puts back those of these supervisors' tasks whose agent is out of service, or whose lease has run out.
pub(super) async fn reclaim(tx: &Tx, supervisors: &[Id]) -> Result<()> {
    let out = agent::Entity::find().filter(agent::Column::Status.is_in(AgentStatus::OUT_OF_SERVICE));
    let out = out.select_only().column(agent::Column::Id).into_query();
    for mut task in
        take(tx, with_status(TaskStatus::Running).filter(Column::AgentId.in_subquery(out)), supervisors)
            .await?
    {
        moves::reassign(tx, &Actor::system(), &mut task, None).await?;
    }
    for mut task in
        take(tx, with_status(TaskStatus::Running).filter(Column::LeasedUntil.lte(tx.now)), supervisors)
            .await?
    {
        (task.lease_id, task.taken_from, task.reserved_for) = (None, task.agent_id, None);
        moves::retry(tx, &Actor::system(), &mut task, "Its lease ran out.".to_owned(), true).await?;
    }
    Ok(())
}

/// Puts back what an agent had claimed by the time that its processes were replaced.
pub async fn take_back(tx: &Tx, agent_id: Id, replaced_at: Timestamp) -> Result<()> {
    let held = with_status(TaskStatus::Running)
        .filter(Column::AgentId.eq(agent_id))
        .filter(Column::UpdatedAt.lte(replaced_at));
    for mut task in held.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked).all(tx).await? {
        moves::reassign(tx, &Actor::system(), &mut task, None).await?;
    }
    Ok(())
}

/// Frees the tasks that are kept for an agent which can no longer claim them.
async fn unreserve(tx: &Tx, supervisor_id: Id) -> Result<()> {
    let kept = with_status(TaskStatus::Queued).filter(Column::ReservedFor.is_not_null());
    for mut task in take(tx, kept, &[supervisor_id]).await? {
        let Some(agent_id) = task.reserved_for else { continue };
        match moves::require_fit(tx, &task, &db::get(tx, agent_id).await?).await {
            Err(unfit) if unfit.is_refusal() => {
                moves::reassign(tx, &Actor::system(), &mut task, None).await?
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

pub async fn tend(tx: &Tx, supervisor_id: Id) -> Result<()> {
    unreserve(tx, supervisor_id).await?;
    reclaim(tx, &[supervisor_id]).await?;
    let open = task::Entity::find().filter(Column::Status.is_in(TaskStatus::OPEN));
    let late = open.filter(Column::Overdue.eq(false)).filter(Column::Deadline.lte(tx.now));
    for mut task in take(tx, late, &[supervisor_id]).await? {
        task.overdue = true;
        moves::save(tx, &tx.actor, &mut task, "overdue").await?;
        let summary = format!("The task {} is past its deadline, and {}.", task.title, task.status);
        moves::alert(tx, &task, NewAlert::new(moves::OVERDUE, Severity::Warning, summary)).await?;
    }
    Ok(())
}
