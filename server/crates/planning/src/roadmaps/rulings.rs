//! Rulings on a planned task (defer, reject, reopen or accept), which need an approver, and scores, which do not.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Deserialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Tx},
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    TaskId, Timestamp,
    planning::{Ruling, Score, Standing},
    task::{self, Column, TaskStatus},
};
use watchbill_supervision::tasks::{self, planned};

use super::task_graph::{planning, planning_mut};

/// A ruling on a planned task.
#[derive(Deserialize, async_graphql::InputObject)]
#[serde(deny_unknown_fields)]
pub struct RulingInput {
    /// What is said.
    pub ruling: Ruling,
    /// For DEFER, when it returns.
    pub until: Option<Timestamp>,
    /// Why.
    pub reason: Option<String>,
}

pub fn standing(tx: &Tx, ruling: Ruling, until: Option<Timestamp>, reason: Option<String>) -> Standing {
    Standing { ruling, until, reason, by: tx.actor.label.clone(), at: tx.now }
}

/// Whether an approved task has failed, or has completed with acceptance outcomes to check, and nobody has accepted
/// it yet.
pub fn awaits_review(task: &task::Model) -> bool {
    let planning = planning(task);
    let is_accepted = planning.standing.as_ref().is_some_and(|standing| standing.ruling == Ruling::Accept);
    let is_due = match task.status {
        TaskStatus::Completed => !planning.acceptance.is_empty(),
        status => status == TaskStatus::Failed,
    };
    is_due && planning.approved_at.is_some() && !is_accepted
}

async fn lock_planned_task(caller: &Caller, id: TaskId) -> Result<(Tx, task::Model)> {
    let tx = super::begin(caller).await?;
    caller.fetch::<task::Model>(&tx, id).await?;
    let task = tasks::lock(&tx, id).await?;
    if task.key.is_none() {
        return Err(Error::conflict(format!("`{}` comes from no roadmap or sensor", task.title)));
    }
    Ok((tx, task))
}

pub async fn rule(caller: &Caller, id: TaskId, input: RulingInput) -> Result<task::Model> {
    caller.require(Permission::Operate)?;
    caller.require_approver("rule on planned work")?;
    let (tx, mut task) = lock_planned_task(caller, id).await?;
    match (input.ruling, input.until) {
        (Ruling::Defer, until) if until.is_none_or(|until| until <= tx.now) => {
            return Err(Error::invalid(
                "until",
                format!("must be after the server's clock, which reads {}", tx.now),
            ));
        }
        (ruling, Some(_)) if ruling != Ruling::Defer => {
            return Err(Error::invalid("until", "is only for DEFER"));
        }
        _ => {}
    }
    let reason = tx.config.limits.optional_text("reason", input.reason)?;
    apply(&tx, &mut task, standing(&tx, input.ruling, input.until, reason)).await?;
    tx.commit().await.map(|()| task)
}

pub(super) async fn apply(tx: &Tx, task: &mut task::Model, standing: Standing) -> Result<()> {
    let (is_allowed, verb) = match standing.ruling {
        Ruling::Defer => (task.status.is_unapproved(), "deferred"),
        Ruling::Reject => (task.status.is_unapproved(), "rejected"),
        Ruling::Reopen => (task.status.has_ended() || super::items::is_deferred(task), "reopened"),
        Ruling::Accept => (awaits_review(task), "accepted"),
    };
    if !is_allowed {
        let message = format!("`{}` is {}, and cannot be {verb}", task.title, task.status);
        return Err(Error::conflict(message).with("status", task.status));
    }
    let planning = planning_mut(task);
    planning.deferred_until = standing.until;
    planning.standing = Some(standing.clone());
    match standing.ruling {
        Ruling::Reject => planned::close(tx, task, TaskStatus::Rejected).await,
        Ruling::Reopen => reopen_with_dependents(tx, task, &standing).await,
        Ruling::Defer | Ruling::Accept => save(tx, task, verb).await,
    }
}

/// Reopens the task, and the dependents that failed only because it did.
async fn reopen_with_dependents(tx: &Tx, task: &mut task::Model, standing: &Standing) -> Result<()> {
    require_roadmap_in_use(tx, task).await?;
    planned::reopen(tx, task).await?;
    let mut reopened = vec![task.id];
    while let Some(id) = reopened.pop() {
        let dragged_down = task::Entity::find()
            .filter(Column::Key.is_not_null())
            .filter(Column::SupervisorId.eq(task.supervisor_id))
            .filter(Column::Status.eq(TaskStatus::Failed))
            .filter(Column::Attempts.eq(0))
            .filter(Column::DependsOn.contains(id.to_string()));
        for later in dragged_down.all(tx).await? {
            match require_roadmap_in_use(tx, &later).await {
                Err(retired) if retired.is_refusal() => continue,
                checked => checked?,
            }
            let mut later = tasks::lock(tx, later.id).await?;
            planning_mut(&mut later).standing = Some(standing.clone());
            planned::reopen(tx, &mut later).await?;
            reopened.push(later.id);
        }
    }
    Ok(())
}

async fn require_roadmap_in_use(tx: &Tx, task: &task::Model) -> Result<()> {
    match task.roadmap_id {
        Some(id) => super::require_in_use(&db::get(tx, id).await?),
        None => Ok(()),
    }
}

async fn save(tx: &Tx, task: &mut task::Model, action: &'static str) -> Result<()> {
    task.updated_at = tx.now;
    db::update(tx, task).await?;
    tx.record(action, task);
    Ok(())
}

/// Sets the score that the next cycle ranks the task by. A score decides nothing, so a token that cannot approve may
/// set it.
pub async fn score(caller: &Caller, id: TaskId, value: i32, reason: String) -> Result<task::Model> {
    let (tx, mut task) = lock_planned_task(caller, id).await?;
    if !task.status.is_unapproved() {
        let message = format!("`{}` is {}, so it is no longer ranked", task.title, task.status);
        return Err(Error::conflict(message).with("status", task.status));
    }
    planning_mut(&mut task).score = Some(Score {
        value: validate::within("value", value, 0..=100)?,
        reason: tx.config.limits.required_text("reason", reason)?,
        by: tx.actor.label.clone(),
    });
    save(&tx, &mut task, "scored").await?;
    tx.commit().await.map(|()| task)
}
