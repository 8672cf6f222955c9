//! A task's status transitions. The transaction must hold the task's lock.

use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use watchbill_base::{
    auth::Subtree,
    backoff::Backoff,
    db::{self, Tx},
    error::{Error, Result},
    feed::Actor,
    jobs,
};
use watchbill_entity::{
    TaskId, Timestamp,
    agent::{self, AgentStatus},
    alert_group::Severity,
    dependency::{self, Column},
    task::{self, TaskStatus},
};
use watchbill_fleet::supervisors::Settings;
use watchbill_policy::MAX_PRIORITY;

use super::{eligible_agents, lock, planned};
use crate::alerts::{self, NewAlert, Source};

/// The head start in the queue that one point of priority gives.
const PRIORITY_POINT: Duration = Duration::from_secs(60);
/// A task this close to its deadline goes before any new task, whatever that task's priority.
const URGENT_WINDOW: Duration = Duration::from_secs(300);
const RETRY: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_secs(600) };
pub(super) const OVERDUE: &str = "task_overdue";

/// The task's sort key in the queue, earliest first. Priority is a head start in time, so a task that has waited
/// long enough goes before any new one.
pub(super) fn rank(task: &task::Model) -> Timestamp {
    let queued_at =
        task.planning.as_ref().and_then(|planning| planning.approved_at).unwrap_or(task.created_at);
    let by_age = queued_at - PRIORITY_POINT * task.priority.unsigned_abs();
    task.deadline
        .map_or(by_age, |deadline| by_age.min(deadline - URGENT_WINDOW - PRIORITY_POINT * MAX_PRIORITY))
}

pub(super) async fn save(tx: &Tx, actor: &Actor, task: &mut task::Model, action: &'static str) -> Result<()> {
    task.updated_at = tx.now;
    db::update(tx, task).await?;
    tx.record_as(actor, action, task);
    if task.planning.as_ref().is_some_and(|planning| planning.approved_at.is_some()) {
        planned::wake_dispatcher(tx).await?;
    }
    Ok(())
}

pub(super) async fn alert(tx: &Tx, task: &task::Model, new: NewAlert) -> Result<()> {
    let source = Source::Other { subject_id: task.id.untyped(), supervisor_id: task.supervisor_id };
    alerts::raise(tx, &Actor::system(), source, &Settings::of(tx, task.supervisor_id).await?, new)
        .await
        .map(drop)
}

/// Handles a failed attempt. The task is requeued with a backoff if it may be retried and has attempts left;
/// otherwise it fails and raises an alert.
pub(super) async fn retry(
    tx: &Tx,
    actor: &Actor,
    task: &mut task::Model,
    error: String,
    may_retry: bool,
) -> Result<()> {
    if may_retry && task.attempts < task.max_attempts {
        task.status = TaskStatus::Queued;
        task.leased_until = None;
        task.error = Some(error);
        task.available_at = tx.now + RETRY.delay(task.attempts.unsigned_abs().saturating_sub(1));
        return save(tx, actor, task, "retried").await;
    }
    let summary = format!("The task {} failed at attempt {}: {error}", task.title, task.attempts);
    task.error = Some(error);
    let overdue = end_with_dependents(tx, actor, task, TaskStatus::Failed).await?;
    alert(tx, task, NewAlert::new("task_failed", Severity::Warning, summary)).await?;
    clear_overdue(tx, actor, overdue).await
}

/// Ends a task, and unblocks or fails the tasks that depend on it.
pub(super) async fn finish(tx: &Tx, actor: &Actor, task: &mut task::Model, status: TaskStatus) -> Result<()> {
    let overdue = end_with_dependents(tx, actor, task, status).await?;
    clear_overdue(tx, actor, overdue).await
}

/// Clears these tasks' overdue alerts. Call it last, since the lock order puts alert groups after tasks and
/// supervisors.
async fn clear_overdue(tx: &Tx, actor: &Actor, tasks: Vec<TaskId>) -> Result<()> {
    for id in tasks {
        alerts::recover(tx, actor, id.untyped(), OVERDUE).await?;
    }
    Ok(())
}

/// Ends a task and passes the result on to its dependents. Returns the ids of the overdue tasks that it ended.
async fn end_with_dependents(
    tx: &Tx,
    actor: &Actor,
    task: &mut task::Model,
    status: TaskStatus,
) -> Result<Vec<TaskId>> {
    end(tx, actor, task, status).await?;
    let mut ended = vec![task.clone()];
    let mut overdue = Vec::new();
    while let Some(done) = ended.pop() {
        overdue.extend(done.overdue.then_some(done.id));
        let waits =
            dependency::Entity::find().filter(Column::WaitsFor.eq(done.id)).order_by_asc(Column::TaskId);
        for wait in waits.all(tx).await? {
            let mut next = lock(tx, wait.task_id).await?;
            // A planned task that failed can be reopened, so its planned dependents keep waiting instead of failing.
            if done.status == TaskStatus::Failed && done.key.is_some() && next.key.is_some() {
                continue;
            }
            dependency::Entity::delete_by_id(wait.id).exec(tx).await?;
            if next.status != TaskStatus::Blocked {
                continue;
            }
            if done.status != TaskStatus::Completed {
                let is_visible =
                    Subtree(Some(next.supervisor_id)).covers(tx, Some(done.supervisor_id)).await?;
                let name = if is_visible { &done.title } else { "a task of another supervisor" };
                next.error = Some(format!("It depends on {name}, which is {}.", done.status));
                end(tx, &Actor::system(), &mut next, TaskStatus::Failed).await?;
                ended.push(next);
            } else if dependency::Entity::find().filter(Column::TaskId.eq(next.id)).one(tx).await?.is_none() {
                next.status = TaskStatus::Queued;
                next.available_at = tx.now;
                save(tx, &Actor::system(), &mut next, "unblocked").await?;
            }
        }
    }
    Ok(overdue)
}

async fn end(tx: &Tx, actor: &Actor, task: &mut task::Model, status: TaskStatus) -> Result<()> {
    task.status = status;
    task.leased_until = None;
    task.finished_at = Some(tx.now);
    // The encrypted credentials are dropped, except from a planned task, which needs them if it is reopened.
    task.unmasked.take_if(|_| task.key.is_none());
    let action = match status {
        TaskStatus::Completed => "completed",
        TaskStatus::Cancelled => "cancelled",
        TaskStatus::Rejected => "rejected",
        _ => "failed",
    };
    jobs::nudge(tx, task.run_id).await?;
    save(tx, actor, task, action).await
}

pub fn require_open(task: &task::Model) -> Result<()> {
    if TaskStatus::OPEN.contains(&task.status) {
        return Ok(());
    }
    Err(Error::conflict(format!("the task `{}` is {}", task.title, task.status)).with("status", task.status))
}

/// Refuses an agent that could not claim the task.
pub async fn require_eligible(tx: &Tx, task: &task::Model, agent: &agent::Model) -> Result<()> {
    let fault = if task.run_id.is_some() && task.reserved_for != Some(agent.id) {
        "is not the agent that the task's run dispatched".to_owned()
    } else if !Subtree(Some(task.supervisor_id)).covers(tx, Some(agent.supervisor_id)).await? {
        "is outside the task's subtree".to_owned()
    } else if task.team_id.is_some_and(|team| agent.team_id != Some(team)) {
        "is not in the task's team".to_owned()
    } else if let Some(needed) =
        task.required_capability.as_ref().filter(|needed| !agent.capabilities.contains(needed))
    {
        format!("lacks the capability `{needed}`")
    } else if agent.capacity == 0 {
        "has no capacity".to_owned()
    } else if !AgentStatus::HEALTHY.contains(&agent.status) {
        format!("is {}", agent.status)
    } else if !eligible_agents::can_receive(tx, task, agent.id).await? {
        "cannot be given it: a hosted agent gets planned work through runs, and any other claims its own"
            .to_owned()
    } else {
        return Ok(());
    };
    Err(Error::conflict(format!("`{}` {fault}", agent.name)))
}

/// Takes a task from the agent that holds it, without using up an attempt, and reserves it for `to` if that is
/// given.
pub async fn reassign(
    tx: &Tx,
    actor: &Actor,
    task: &mut task::Model,
    to: Option<&agent::Model>,
) -> Result<()> {
    // A run's task fails instead: another agent has not passed the run's policies, and another attempt could repeat
    // a side effect.
    if task.run_id.is_some() {
        task.error = Some("It was taken from its agent.".to_owned());
        task.lease_id = None;
        return finish(tx, actor, task, TaskStatus::Failed).await;
    }
    if task.status == TaskStatus::Running {
        task.status = TaskStatus::Queued;
        task.leased_until = None;
        task.lease_id = None;
        task.attempts -= 1;
        task.taken_from = task.agent_id;
    }
    task.reserved_for = to.map(|agent| agent.id);
    task.available_at = tx.now;
    task.taken_from = task.taken_from.filter(|_| to.is_none());
    save(tx, actor, task, "reassigned").await
}

pub async fn cancel(tx: &Tx, actor: &Actor, task: &mut task::Model, reason: String) -> Result<()> {
    task.error = Some(reason);
    finish(tx, actor, task, TaskStatus::Cancelled).await
}

pub async fn reprioritize(tx: &Tx, actor: &Actor, task: &mut task::Model, priority: i32) -> Result<()> {
    task.priority = priority;
    task.rank = rank(task);
    save(tx, actor, task, "reprioritized").await
}
