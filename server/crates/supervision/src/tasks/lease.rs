//! Lets agents claim tasks and report on them. Each claim has a new lease id, which fences out every earlier holder.

use std::time::Duration;

use sea_orm::{
    ColumnTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{ExprTrait, LockBehavior, LockType},
};
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    Id, JsonText, LeaseId, SupervisorId, TaskId,
    agent::{self, AgentStatus},
    planning::Delivery,
    supervisor,
    task::{self, Column, TaskStatus},
};
use watchbill_fleet::{agents, supervisors::masking::SecretMasker};

use super::{eligible_agents, lock, masking, sweep, transitions, with_status};

/// How long an agent must wait to claim a task that was taken from it, so that other agents get the first chance.
const RECLAIM_DELAY: Duration = Duration::from_secs(60);

fn lease_duration(task: &task::Model) -> Duration {
    Duration::from_secs(task.lease_seconds.unsigned_abs().into())
}

/// Leases the next task to an agent, if the agent is healthy, has free capacity, and can do one that is queued.
pub async fn claim(caller: &Caller, agent: &str) -> Result<Option<task::Model>> {
    caller.require_agent_name(agent)?;
    let tx = caller.begin(Permission::TakeWork, Lock::Shared).await?;
    let agent = agents::lock(&tx, agents::named(&tx, agent).await?.id).await?;
    let home: supervisor::Model = db::get(&tx, agent.supervisor_id).await?;
    caller.require_agent(&agent, &home)?;
    let above: Vec<SupervisorId> = home.lineage().collect();
    sweep::reclaim(&tx, &above).await?;

    let held = with_status(TaskStatus::Running).filter(Column::AgentId.eq(agent.id)).count(&tx).await?;
    let is_free = AgentStatus::HEALTHY.contains(&agent.status) && held < agent.capacity.unsigned_abs().into();
    let mut next = if is_free { next_for(&tx, &agent, above).await? } else { None };
    if let Some(task) = &mut next {
        task.status = TaskStatus::Running;
        task.attempts += 1;
        task.agent_id = Some(agent.id);
        task.lease_id = Some(Id::generate());
        task.holder = Some(caller.principal_key());
        task.leased_until = Some(tx.now + lease_duration(task));
        task.taken_from = None;
        transitions::save(&tx, &tx.actor, task, "claimed").await?;
        match masking::unmasked(&caller.app.digest_key, task.clone()) {
            Ok(whole) => *task = whole,
            Err(lost) => {
                transitions::retry(&tx, &tx.actor, task, lost.message, false).await?;
                next = None;
            }
        }
    }
    tx.commit().await.map(|()| next)
}

async fn next_for(tx: &Tx, agent: &agent::Model, above: Vec<SupervisorId>) -> Result<Option<task::Model>> {
    let not_just_lost = Column::TakenFrom.ne(agent.id).or(Column::AvailableAt.lte(tx.now - RECLAIM_DELAY));
    let queue = with_status(TaskStatus::Queued)
        .filter(eligible_agents::not_held_for_cheaper_agent(tx, agent, above.first().copied()).await?)
        .filter(eligible_agents::matches_agent(above, agent.team_id, &agent.capabilities))
        .filter(eligible_agents::delivered_by(Delivery::Run).not())
        .filter(Column::AvailableAt.lte(tx.now))
        .filter(Column::ReservedFor.is_null().or(Column::ReservedFor.eq(agent.id)))
        .filter(Column::TakenFrom.is_null().or(not_just_lost))
        .order_by_asc(Column::Rank)
        .order_by_asc(Column::Id);
    Ok(queue.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked).one(tx).await?)
}

pub enum LeaseReport {
    /// The agent is still working, and extends its lease.
    Renew,
    Complete(Option<Value>),
    Fail {
        error: Option<String>,
        retry: bool,
    },
}

/// Renews a lease, or completes or fails its task. Repeating a completion or a failure changes nothing.
pub async fn report(
    caller: &Caller,
    id: TaskId,
    lease_id: LeaseId,
    report: LeaseReport,
) -> Result<task::Model> {
    let tx = caller.begin(Permission::TakeWork, Lock::Shared).await?;
    let lost = |why: &str| Error::conflict(format!("this lease no longer holds: {why}"));
    let holder = db::get::<task::Model>(&tx, id).await?.agent_id;
    let agent =
        agents::lock(&tx, holder.ok_or_else(|| Error::conflict("this task has not been claimed"))?).await?;
    let mut task = lock(&tx, id).await?;
    if task.lease_id != Some(lease_id) {
        return Err(lost("the task has been taken back"));
    }
    caller.require_agent(&agent, &db::get(&tx, agent.supervisor_id).await?)?;
    if task.holder != Some(caller.principal_key()) {
        return Err(Error::forbidden("another token holds this lease"));
    }
    match (task.status, &report) {
        (TaskStatus::Running, _) => {}
        (TaskStatus::Completed, LeaseReport::Complete(_))
        | (TaskStatus::Queued | TaskStatus::Failed, LeaseReport::Fail { .. }) => {
            return Ok(task);
        }
        (status, _) => return Err(lost(&format!("the task is {status}")).with("status", status)),
    }
    if AgentStatus::OUT_OF_SERVICE.contains(&agent.status) {
        return Err(lost(&format!("`{}` is {}", agent.name, agent.status)));
    }
    if task.leased_until.is_some_and(|end| end <= tx.now) {
        return Err(lost("it has run out"));
    }
    match report {
        LeaseReport::Renew => {
            task.leased_until = Some(tx.now + lease_duration(&task));
            db::update(&tx, &task).await?;
        }
        LeaseReport::Complete(result) => {
            task.result =
                result.map(|result| validate::bounded_json("result", result)).transpose()?.map(JsonText);
            let secrets = SecretMasker::under(&caller.app, &tx, task.supervisor_id).await?;
            task.result.iter_mut().for_each(|result| secrets.mask(result));
            task.error = None;
            transitions::finish(&tx, &tx.actor, &mut task, TaskStatus::Completed).await?;
        }
        LeaseReport::Fail { error, retry } => {
            let mut error = validate::storable_text(error.as_deref().unwrap_or("No reason was given."));
            SecretMasker::under(&caller.app, &tx, task.supervisor_id).await?.mask_text(&mut error);
            transitions::retry(&tx, &tx.actor, &mut task, error, retry).await?;
        }
    }
    tx.commit().await.map(|()| task)
}
