//! The task queue.
//!
//! ```text
//! BLOCKED ──▶ QUEUED ◀──▶ RUNNING ──▶ COMPLETED, FAILED, CANCELLED
//! ```
//!
//! `create` adds a task, `lease` lets agents claim tasks and report on them, `transitions` holds the status changes,
//! and `sweep` requeues abandoned tasks. Work from a roadmap or a sensor enters the queue through `planned`.

mod create;
pub mod eligible_agents;
pub mod graphql;
pub mod lease;
pub mod masking;
pub mod planned;
mod sweep;
mod transitions;

pub use create::{CreateTaskInput, DEFAULT_PRIORITY, check_priority, create, create_in, default_task};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QueryTrait, Select};
pub use sweep::{requeue_after_restart, sweep};
pub use transitions::{cancel, reassign, reprioritize, require_eligible, require_open};
use watchbill_base::{
    auth::{Caller, Permission, Subtree},
    db::{self, Tx},
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, SupervisorId, TaskId, TeamId,
    task::{self, Column, TaskStatus},
};

/// Which tasks to list.
#[derive(Default, async_graphql::InputObject)]
pub struct TaskFilter {
    /// Only those in this supervisor's subtree.
    pub supervisor_id: Option<SupervisorId>,
    /// Only this team's.
    pub team_id: Option<TeamId>,
    /// Only those that this agent holds, or held last.
    pub agent_id: Option<AgentId>,
    /// Only those with one of these statuses.
    pub status: Option<Vec<TaskStatus>>,
    /// Orders them by age, either way. Without it, open ones are in the queue's order, and others newest first.
    pub oldest_first: Option<bool>,
}

/// Unfinished tasks come in the queue's order; any other list comes newest first.
pub async fn list(caller: &Caller, filter: TaskFilter, page: PageRequest) -> Result<Page<task::Model>> {
    let subtree = caller.subtree(Permission::Read, filter.supervisor_id).await?;
    let only_open = filter
        .status
        .as_ref()
        .is_some_and(|wanted| wanted.iter().all(|status| TaskStatus::OPEN.contains(status)));
    let tasks = task::Entity::find()
        .filter(subtree.holds(Column::SupervisorId))
        .apply_if(filter.team_id, |query, team| query.filter(Column::TeamId.eq(team)))
        .apply_if(filter.agent_id, |query, agent| query.filter(Column::AgentId.eq(agent)))
        .apply_if(filter.status, |query, statuses| query.filter(db::is_any_of(Column::Status, statuses)));
    let page = if only_open && filter.oldest_first.is_none() {
        page.fetch(&caller.app, tasks, (Column::Rank, Column::Id), Order::Ascending, |task| {
            (task.rank, task.id)
        })
        .await
    } else {
        page.fetch(&caller.app, tasks, Column::Id, Order::by_age(filter.oldest_first), |task| task.id).await
    };
    Ok(page?.map(|task| caller.view(task)))
}

pub async fn get(caller: &Caller, id: TaskId) -> Result<task::Model> {
    Ok(caller.view(caller.read::<task::Model>(id).await?))
}

/// The tasks whose leases these agents hold.
pub async fn held_by(db: &impl ConnectionTrait, agent_ids: &[AgentId]) -> Result<Vec<task::Model>> {
    db::find_in(db, with_status(TaskStatus::Running).order_by_asc(Column::Id), Column::AgentId, agent_ids)
        .await
}

/// The unfinished tasks of a subtree that were created directly, rather than by a roadmap, a sensor or a run.
pub async fn unplanned_in_queue(
    db: &impl ConnectionTrait,
    supervisor_id: SupervisorId,
) -> Result<Vec<task::Model>> {
    let open = task::Entity::find()
        .filter(Column::Status.is_in(TaskStatus::OPEN))
        .filter(Subtree(Some(supervisor_id)).holds(Column::SupervisorId));
    Ok(open.filter(Column::Key.is_null()).filter(Column::RunId.is_null()).all(db).await?)
}

fn with_status(status: TaskStatus) -> Select<task::Entity> {
    task::Entity::find().filter(Column::Status.eq(status))
}

pub async fn lock(tx: &Tx, id: TaskId) -> Result<task::Model> {
    db::lock(tx, id).await
}
