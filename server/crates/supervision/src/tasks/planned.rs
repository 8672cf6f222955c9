//! The transitions that only planned tasks have: being queued on approval, closed, reopened, and carried out by a
//! run. The transaction must hold the task's lock.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::{
    db::Tx,
    error::Result,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AgentId, Id, JsonText, RunId, TaskId, dependency, run,
    task::{self, Column, TaskStatus},
};

use super::{create, transitions};

/// The `holder` of a task that a run is carrying out. No token or user has this name.
pub const RUN_HOLDER: &str = "run:";
/// In effect no expiry, since a run has limits of its own and may wait weeks for a person.
const RUN_LEASE: Duration = Duration::from_secs(10 * 365 * 86_400);

/// The job that starts runs for queued planned tasks, and keeps each such task and its run in step.
#[derive(Serialize, Deserialize)]
pub struct DispatchWork {}

impl Job for DispatchWork {
    const KIND: JobKind = JobKind::DispatchWork;
}

pub async fn wake_dispatcher(tx: &Tx) -> Result<()> {
    jobs::enqueue_once(tx, DispatchWork {}, tx.now).await
}

/// Wakes the dispatcher if the run that has ended was carrying out a task.
pub async fn on_run_ended(tx: &Tx, run_id: RunId) -> Result<()> {
    if is_run_for_task(tx, run_id).await? { wake_dispatcher(tx).await } else { Ok(()) }
}

/// Whether the run was started for a task.
pub async fn is_run_for_task(db: &impl sea_orm::ConnectionTrait, run_id: RunId) -> Result<bool> {
    Ok(task::Entity::find().filter(Column::CarriedBy.eq(run_id)).one(db).await?.is_some())
}

pub fn is_held_by_run(task: &task::Model) -> bool {
    task.status == TaskStatus::Running && task.holder.as_deref() == Some(RUN_HOLDER)
}

/// Queues approved tasks in the given order. A task with unfinished prerequisites is blocked instead.
pub async fn enqueue_approved(tx: &Tx, ids: &[TaskId]) -> Result<()> {
    let mut tasks = Vec::new();
    for id in ids {
        let mut task = super::lock(tx, *id).await?;
        let planning = task.planning.get_or_insert_default();
        planning.approved_by = Some(tx.actor.label.clone());
        planning.approved_at = Some(tx.now);
        tasks.push(task);
    }
    // The tasks' priorities decide which positions the set gets in the queue. Those positions are then handed out in
    // the given order.
    let mut places: Vec<_> = tasks.iter().map(transitions::rank).collect();
    places.sort();
    for (step, (mut task, place)) in (0..).zip(tasks.into_iter().zip(places)) {
        let waits_for = create::unfinished(tx, task.depends_on.iter().copied().collect()).await?;
        task.status = if waits_for.is_empty() { TaskStatus::Queued } else { TaskStatus::Blocked };
        create::insert_dependencies(tx, task.id, waits_for).await?;
        task.available_at = tx.now;
        task.rank = place + Duration::from_micros(step);
        transitions::save(tx, &tx.actor, &mut task, "approved").await?;
    }
    Ok(())
}

/// Ends a task that no agent holds: as rejected, or with the status that an import or a restored record gives it.
pub async fn close(tx: &Tx, task: &mut task::Model, status: TaskStatus) -> Result<()> {
    transitions::finish(tx, &tx.actor, task, status).await
}

/// Returns a task to the unapproved state, and clears its attempts, result and approval.
pub async fn reopen(tx: &Tx, task: &mut task::Model) -> Result<()> {
    dependency::Entity::delete_many().filter(dependency::Column::TaskId.eq(task.id)).exec(tx).await?;
    if task.status == TaskStatus::Completed {
        block_dependents(tx, task.id).await?;
    }
    task.status = if task.roadmap_id.is_some() { TaskStatus::Planned } else { TaskStatus::Candidate };
    task.attempts = 0;
    task.result = None;
    task.error = None;
    task.finished_at = None;
    task.agent_id = None;
    task.lease_id = None;
    task.holder = None;
    task.reserved_for = None;
    task.taken_from = None;
    let planning = task.planning.get_or_insert_default();
    planning.approved_by = None;
    planning.approved_at = None;
    transitions::save(tx, &tx.actor, task, "reopened").await
}

/// Blocks the task's dependents again, unless they have already started.
async fn block_dependents(tx: &Tx, id: TaskId) -> Result<()> {
    let waiting = [TaskStatus::Blocked, TaskStatus::Queued];
    let later = task::Entity::find()
        .filter(Column::Status.is_in(waiting))
        .filter(Column::DependsOn.contains(id.to_string()));
    for later in later.order_by_asc(Column::Id).all(tx).await? {
        let mut later = super::lock(tx, later.id).await?;
        if waiting.contains(&later.status) {
            create::insert_dependencies(tx, later.id, vec![id]).await?;
            later.status = TaskStatus::Blocked;
            transitions::save(tx, &tx.actor, &mut later, "blocked").await?;
        }
    }
    Ok(())
}

/// Hands a queued task to a run, for the hosted agent `agent_id`.
pub async fn assign_to_run(tx: &Tx, task: &mut task::Model, agent_id: AgentId, run_id: RunId) -> Result<()> {
    task.status = TaskStatus::Running;
    task.attempts += 1;
    task.agent_id = Some(agent_id);
    task.lease_id = Some(Id::generate());
    task.holder = Some(RUN_HOLDER.to_owned());
    task.carried_by = Some(run_id);
    task.leased_until = Some(tx.now + RUN_LEASE);
    task.taken_from = None;
    transitions::save(tx, &tx.actor, task, "dispatched").await
}

/// Completes or fails a task according to how its run ended. A failed task is not retried, since the run may have
/// had side effects.
pub async fn finish_from_run(tx: &Tx, task: &mut task::Model, run: &run::Model) -> Result<()> {
    if run.status == run::RunStatus::Completed {
        task.result = Some(JsonText(json!({"run_id": run.id})));
        task.error = None;
        return transitions::finish(tx, &tx.actor, task, TaskStatus::Completed).await;
    }
    let why = run.message.as_deref().map(|message| format!(" {message}")).unwrap_or_default();
    fail(tx, task, format!("Its run did not complete.{why}")).await
}

pub async fn fail(tx: &Tx, task: &mut task::Model, error: String) -> Result<()> {
    transitions::retry(tx, &tx.actor, task, error, false).await
}
