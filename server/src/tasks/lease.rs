//! What agents do with tasks. Each claim has a new lease id, which fences out every earlier holder.

use std::time::Duration;

use sea_orm::{
    ColumnTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{ExprTrait, LockBehavior, LockType},
};
use serde_json::Value;
use watchbill_entity::{
    Id, JsonText,
    agent::{self, AgentStatus},
    planning::Delivery,
    supervisor,
    task::{self, Column, TaskStatus},
};

use super::{lock, masking, moves, takers, tend, with_status};
use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, Result},
    fleet::{agents, supervisors::masking::Secrets},
    validate,
};

/// How long the agent that a task was taken from must leave it to the others.
const OTHERS_FIRST: Duration = Duration::from_secs(60);

fn term(task: &task::Model) -> Duration {
    Duration::from_secs(task.lease_seconds.unsigned_abs().into())
}

/// The next task for an agent, if it is healthy, has room, and there is one that it can do.
pub async fn claim(caller: &Caller, agent: &str) -> Result<Option<task::Model>> {
    caller.require_agent_name(agent)?;
    let tx = caller.begin(Permission::TakeWork, Lock::Shared).await?;
    let agent = agents::lock(&tx, agents::named(&tx, agent).await?.id).await?;
    let home: supervisor::Model = db::get(&tx, agent.supervisor_id).await?;
    caller.require_agent(&agent, &home)?;
    let above: Vec<Id> = home.lineage().collect();
    tend::reclaim(&tx, &above).await?;

    let held = with_status(TaskStatus::Running).filter(Column::AgentId.eq(agent.id)).count(&tx).await?;
    let is_free = AgentStatus::HEALTHY.contains(&agent.status) && held < agent.capacity.unsigned_abs().into();
    let mut next = if is_free { next_for(&tx, &agent, above).await? } else { None };
    if let Some(task) = &mut next {
        (task.status, task.attempts, task.agent_id) =
            (TaskStatus::Running, task.attempts + 1, Some(agent.id));
        (task.lease_id, task.holder) = (Some(Id::generate()), Some(caller.lease_holder()));
        (task.leased_until, task.taken_from) = (Some(tx.now + term(task)), None);
        moves::save(&tx, &tx.actor, task, "claimed").await?;
        match masking::unmasked(&caller.digest_key, task.clone()) {
            Ok(whole) => *task = whole,
            Err(lost) => {
                moves::retry(&tx, &tx.actor, task, lost.message, false).await?;
                next = None;
            }
        }
    }
    tx.commit().await.map(|()| next)
}

async fn next_for(tx: &Tx, agent: &agent::Model, above: Vec<Id>) -> Result<Option<task::Model>> {
    let not_just_lost = Column::TakenFrom.ne(agent.id).or(Column::AvailableAt.lte(tx.now - OTHERS_FIRST));
    let queue = with_status(TaskStatus::Queued)
        .filter(takers::not_kept_from(tx, agent, above.first().copied()).await?)
        .filter(takers::within_reach(above, agent.team_id, &agent.capabilities))
        .filter(takers::delivered_by(Delivery::Run).not())
        .filter(Column::AvailableAt.lte(tx.now))
        .filter(Column::ReservedFor.is_null().or(Column::ReservedFor.eq(agent.id)))
        .filter(Column::TakenFrom.is_null().or(not_just_lost))
        .order_by_asc(Column::Rank)
        .order_by_asc(Column::Id);
    Ok(queue.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked).one(tx).await?)
}

pub enum Report {
    /// It is still at work.
    Renew,
    Complete(Option<Value>),
    Fail {
        error: Option<String>,
        retry: bool,
    },
}

/// Sending the same result again changes nothing.
pub async fn report(caller: &Caller, id: Id, lease_id: Id, report: Report) -> Result<task::Model> {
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
    if task.holder != Some(caller.lease_holder()) {
        return Err(Error::forbidden("another token holds this lease"));
    }
    match (task.status, &report) {
        (TaskStatus::Running, _) => {}
        (TaskStatus::Completed, Report::Complete(_))
        | (TaskStatus::Queued | TaskStatus::Failed, Report::Fail { .. }) => {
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
        Report::Renew => {
            task.leased_until = Some(tx.now + term(&task));
            db::update(&tx, &task).await?;
        }
        Report::Complete(result) => {
            task.result = result.map(|result| validate::bounded("result", result)).transpose()?.map(JsonText);
            let secrets = Secrets::under(caller, &tx, task.supervisor_id).await?;
            task.result.iter_mut().for_each(|result| secrets.mask(result));
            task.error = None;
            moves::finish(&tx, &tx.actor, &mut task, TaskStatus::Completed).await?;
        }
        Report::Fail { error, retry } => {
            let mut error = validate::remark(error.as_deref().unwrap_or("No reason was given."));
            Secrets::under(caller, &tx, task.supervisor_id).await?.mask_text(&mut error);
            moves::retry(&tx, &tx.actor, &mut task, error, retry).await?;
        }
    }
    tx.commit().await.map(|()| task)
}
