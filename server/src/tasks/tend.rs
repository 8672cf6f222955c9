//! Takes back abandoned tasks, and notices missed deadlines.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select,
    sea_query::{Condition, LockBehavior, LockType},
};
use watchbill_entity::{
    Id,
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
    let held = Condition::all()
        .add(Column::Status.eq(TaskStatus::Running))
        .add(Column::AgentId.in_subquery(out.clone()));
    let kept =
        Condition::all().add(Column::Status.eq(TaskStatus::Queued)).add(Column::ReservedFor.in_subquery(out));
    for mut task in
        take(tx, task::Entity::find().filter(Condition::any().add(held).add(kept)), supervisors).await?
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

pub async fn tend(tx: &Tx, supervisor_id: Id) -> Result<()> {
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
