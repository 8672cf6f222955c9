//! The transitions that only planned work has: into the queue, out of the plan, and through a run.
//! The transaction must hold the task's lock.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_entity::{
    Id, JsonText, dependency, run,
    task::{self, Column, TaskStatus},
};

use super::{create, moves};
use crate::{
    db::Tx,
    error::Result,
    jobs::{self, Job},
};

/// The `holder` of a task that a run carries. No token or user has this name.
pub const CARRIED: &str = "run:";
/// A run has limits of its own, and may wait for people for weeks.
const RUN_LEASE: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Brings planned tasks and the runs that carry them into step.
#[derive(Serialize, Deserialize)]
pub struct DispatchWork {}

impl Job for DispatchWork {
    const KIND: &'static str = "dispatch_work";
}

pub async fn wake_dispatcher(tx: &Tx) -> Result<()> {
    jobs::enqueue_once(tx, DispatchWork {}, tx.now).await
}

/// For a run that has ended.
pub async fn follow_run(tx: &Tx, run_id: Id) -> Result<()> {
    if is_carrier(tx, run_id).await? { wake_dispatcher(tx).await } else { Ok(()) }
}

/// Whether the run was started for a task.
pub async fn is_carrier(db: &impl sea_orm::ConnectionTrait, run_id: Id) -> Result<bool> {
    Ok(task::Entity::find().filter(Column::CarriedBy.eq(run_id)).one(db).await?.is_some())
}

pub fn is_carried(task: &task::Model) -> bool {
    task.status == TaskStatus::Running && task.holder.as_deref() == Some(CARRIED)
}

/// Puts approved tasks in the queue in this order, or behind what they depend on.
pub async fn admit(tx: &Tx, ids: &[Id]) -> Result<()> {
    let mut tasks = Vec::new();
    for id in ids {
        let mut task = super::lock(tx, *id).await?;
        let planning = task.planning.get_or_insert_default();
        (planning.approved_by, planning.approved_at) = (Some(tx.actor.label.clone()), Some(tx.now));
        tasks.push(task);
    }
    // Their priorities earn them places among other tasks, which they then take in order.
    let mut places: Vec<_> = tasks.iter().map(moves::rank).collect();
    places.sort();
    for (step, (mut task, place)) in (0..).zip(tasks.into_iter().zip(places)) {
        let waits_for = create::unfinished(tx, task.depends_on.iter().copied().collect()).await?;
        task.status = if waits_for.is_empty() { TaskStatus::Queued } else { TaskStatus::Blocked };
        create::wait_for(tx, task.id, waits_for).await?;
        (task.available_at, task.rank) = (tx.now, place + Duration::from_micros(step));
        moves::save(tx, &tx.actor, &mut task, "approved").await?;
    }
    Ok(())
}

/// Ends a task that no agent has, as rejected or as it ended elsewhere.
pub async fn close(tx: &Tx, task: &mut task::Model, status: TaskStatus) -> Result<()> {
    moves::finish(tx, &tx.actor, task, status).await
}

/// Makes it unapproved again, with nothing left of its attempts.
pub async fn reopen(tx: &Tx, task: &mut task::Model) -> Result<()> {
    dependency::Entity::delete_many().filter(dependency::Column::TaskId.eq(task.id)).exec(tx).await?;
    if task.status == TaskStatus::Completed {
        hold_dependents(tx, task.id).await?;
    }
    task.status = if task.roadmap_id.is_some() { TaskStatus::Planned } else { TaskStatus::Candidate };
    (task.attempts, task.result, task.error, task.finished_at) = (0, None, None, None);
    (task.agent_id, task.lease_id, task.holder, task.reserved_for, task.taken_from) =
        (None, None, None, None, None);
    let planning = task.planning.get_or_insert_default();
    (planning.approved_by, planning.approved_at) = (None, None);
    moves::save(tx, &tx.actor, task, "reopened").await
}

/// Those that have not started wait for it again.
async fn hold_dependents(tx: &Tx, id: Id) -> Result<()> {
    let waiting = [TaskStatus::Blocked, TaskStatus::Queued];
    let later = task::Entity::find()
        .filter(Column::Status.is_in(waiting))
        .filter(Column::DependsOn.contains(id.to_string()));
    for later in later.order_by_asc(Column::Id).all(tx).await? {
        let mut later = super::lock(tx, later.id).await?;
        if waiting.contains(&later.status) {
            create::wait_for(tx, later.id, vec![id]).await?;
            later.status = TaskStatus::Blocked;
            moves::save(tx, &tx.actor, &mut later, "blocked").await?;
        }
    }
    Ok(())
}

/// Hands a queued task to a run, for the hosted agent `agent_id`.
pub async fn carry(tx: &Tx, task: &mut task::Model, agent_id: Id, run_id: Id) -> Result<()> {
    (task.status, task.attempts, task.agent_id) = (TaskStatus::Running, task.attempts + 1, Some(agent_id));
    (task.lease_id, task.holder, task.carried_by) =
        (Some(Id::generate()), Some(CARRIED.to_owned()), Some(run_id));
    (task.leased_until, task.taken_from) = (Some(tx.now + RUN_LEASE), None);
    moves::save(tx, &tx.actor, task, "dispatched").await
}

/// Ends a task as its run did. A failed one is not tried again, since the run may have had effects.
pub async fn conclude(tx: &Tx, task: &mut task::Model, run: &run::Model) -> Result<()> {
    if run.status == run::RunStatus::Completed {
        (task.result, task.error) = (Some(JsonText(json!({"run_id": run.id}))), None);
        return moves::finish(tx, &tx.actor, task, TaskStatus::Completed).await;
    }
    let reason = run.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    fail(tx, task, format!("Its run ended {}{reason}.", run.status)).await
}

pub async fn fail(tx: &Tx, task: &mut task::Model, error: String) -> Result<()> {
    moves::retry(tx, &tx.actor, task, error, false).await
}
