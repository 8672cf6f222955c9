//! Planned work: roadmaps, candidates, and what people decide about them. Candidates and roadmap tasks are rows of
//! `tasks` that have a `key`.
//!
//! ```text
//! CANDIDATE, PLANNED ── approved ──▶ the queue
//! CANDIDATE, PLANNED ── rejected ──▶ REJECTED
//! ```
//!
//! A `TaskGraph` is a subtree's plan in memory. Every change is made on a `Draft` of it, which checks the
//! dependencies before anything is written.

pub mod approval;
pub mod candidates;
pub mod draft;
pub mod file;
pub mod graphql;
pub mod intake;
pub mod items;
pub mod rulings;
pub mod spec;
pub mod task_graph;

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use async_graphql::{InputObject, MaybeUndefined};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    jobs,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    RoadmapId, SupervisorId, TaskId,
    planning::Ruling,
    roadmap::{self, Column},
    task::{self, TaskStatus},
};
use watchbill_fleet::supervisors;
use watchbill_supervision::tasks;

use self::{draft::Draft, items::WorkItem, spec::TaskSpec, task_graph::TaskGraph};

/// Takes the one lock that covers all plans, since a dependency may lead into any of them. An approval's lock must
/// be taken before this one.
pub async fn lock(tx: &Tx) -> Result<()> {
    tx.lock_name("plans").await
}

/// Begins a transaction that may change plans. It also enqueues the job that withdraws any approval which the change
/// leaves with no open task.
pub async fn begin(caller: &Caller) -> Result<Tx> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    lock(&tx).await?;
    jobs::enqueue_once(&tx, approval::WithdrawEmptySets {}, tx.now).await.map(|()| tx)
}

/// Applies `edit` to a supervisor's plan atomically. With `dry_run` nothing is stored.
pub async fn change<T>(
    caller: &Caller,
    supervisor_id: SupervisorId,
    dry_run: bool,
    edit: impl FnOnce(&mut Draft) -> Result<T>,
) -> Result<(TaskGraph, T)> {
    let tx = begin(caller).await?;
    supervisors::open_for_additions(caller, &tx, supervisor_id).await?;
    let mut draft = Draft::open(caller, &tx, supervisor_id).await?;
    let outcome = edit(&mut draft)?;
    draft.link(&tx).await?;
    if dry_run {
        return Ok((draft.task_graph, outcome));
    }
    let task_graph = draft.store(&tx).await?;
    tx.commit().await.map(|()| (task_graph, outcome))
}

pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    retired: bool,
    page: PageRequest,
) -> Result<Page<roadmap::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let roadmaps = roadmap::Entity::find().filter(subtree.holds(Column::SupervisorId));
    let roadmaps =
        roadmaps.filter(if retired { Column::RetiredAt.is_not_null() } else { Column::RetiredAt.is_null() });
    page.fetch(&caller.app, roadmaps, Column::Id, Order::Ascending, |roadmap| roadmap.id).await
}

/// Caches work items for the length of one request, so that each supervisor's plan is loaded once for all of its
/// roadmaps.
#[derive(Clone, Default)]
pub struct WorkItemCache(Arc<tokio::sync::Mutex<HashMap<SupervisorId, Vec<WorkItem>>>>);

impl WorkItemCache {
    pub async fn of(&self, caller: &Caller, roadmap: &roadmap::Model) -> Result<Vec<WorkItem>> {
        let mut by_supervisor = self.0.lock().await;
        let items = match by_supervisor.entry(roadmap.supervisor_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let task_graph = TaskGraph::load(caller.scope, &caller.app.db, roadmap.supervisor_id).await?;
                let analysis = items::GraphAnalysis::of(&task_graph);
                place.insert(task_graph.own().map(|task| analysis.item(task)).collect())
            }
        };
        Ok(items.iter().filter(|item| item.roadmap_id == Some(roadmap.id)).cloned().collect())
    }
}

pub async fn create(
    caller: &Caller,
    supervisor_id: SupervisorId,
    name: String,
    description: Option<String>,
) -> Result<roadmap::Model> {
    let made = change(caller, supervisor_id, false, |draft| {
        if draft.roadmap_named(&name).is_some() {
            return Err(Error::duplicate("name", name_taken(&name)));
        }
        draft.put_roadmap(name, description)
    });
    Ok(made.await?.1)
}

fn name_taken(name: &str) -> String {
    format!("this supervisor has a roadmap named `{name}` already")
}

/// Changes to a roadmap. What is left out stays as it is.
#[derive(InputObject)]
pub struct UpdateRoadmapInput {
    /// Unique under its supervisor.
    name: Option<String>,
    /// Null removes it.
    description: MaybeUndefined<String>,
}

pub async fn update(caller: &Caller, id: RoadmapId, input: UpdateRoadmapInput) -> Result<roadmap::Model> {
    let tx = begin(caller).await?;
    let mut roadmap: roadmap::Model = caller.fetch(&tx, id).await?;
    caller.require_version(&tx, id, &roadmap).await?;
    input.description.update_to(&mut roadmap.description);
    roadmap.description = tx.config.limits.optional_text("description", roadmap.description)?;
    roadmap.name = tx.config.limits.name("name", input.name.unwrap_or(roadmap.name))?;
    roadmap.updated_at = tx.now;
    db::update(&tx, &roadmap).await.or_duplicate("name", || name_taken(&roadmap.name))?;
    tx.record("updated", &roadmap);
    tx.commit().await.map(|()| roadmap)
}

/// Adds tasks to a roadmap, or with a known `id` rewrites one that has not been approved.
pub async fn plan(caller: &Caller, id: RoadmapId, specs: Vec<TaskSpec>) -> Result<roadmap::Model> {
    caller.require(Permission::Operate)?;
    let roadmap: roadmap::Model = caller.fetch(&caller.app.db, id).await?;
    require_in_use(&roadmap)?;
    change(caller, roadmap.supervisor_id, false, |draft| draft.put_tasks(id, specs)).await.map(|_| roadmap)
}

fn require_in_use(roadmap: &roadmap::Model) -> Result<()> {
    match roadmap.retired_at {
        Some(_) => {
            Err(Error::conflict(format!("the roadmap `{}` is retired; restore it first", roadmap.name)))
        }
        None => Ok(()),
    }
}

/// A retired roadmap keeps its tasks, takes no new ones, and is left out of lists and exports.
pub async fn set_retired(caller: &Caller, id: RoadmapId, is_retired: bool) -> Result<roadmap::Model> {
    let tx = begin(caller).await?;
    let mut roadmap: roadmap::Model = caller.fetch(&tx, id).await?;
    if roadmap.retired_at.is_some() == is_retired {
        return Ok(roadmap);
    }
    let tasks = task::Entity::find().filter(task::Column::RoadmapId.eq(id)).all(&tx).await?;
    if let Some(open) = tasks.iter().find(|task| is_retired && !task.status.has_ended()) {
        let message =
            format!("its task `{}` is still {}; finish or reject it first", open.title, open.status);
        return Err(Error::conflict(message));
    }
    (roadmap.retired_at, roadmap.updated_at) = (is_retired.then_some(tx.now), tx.now);
    db::update(&tx, &roadmap).await?;
    tx.record(if is_retired { "retired" } else { "restored" }, &roadmap);
    tx.commit().await.map(|()| roadmap)
}

/// Deletes a roadmap and rejects its unapproved tasks. All of its tasks are kept, with no roadmap.
pub async fn delete(caller: &Caller, id: RoadmapId) -> Result<()> {
    let tx = begin(caller).await?;
    let roadmap: roadmap::Model = caller.fetch(&tx, id).await?;
    let task_graph = TaskGraph::load(caller.scope, &tx, roadmap.supervisor_id).await?;
    let own: Vec<&task::Model> = task_graph.planned().filter(|task| task.roadmap_id == Some(id)).collect();
    if let Some(open) = own.iter().find(|task| TaskStatus::OPEN.contains(&task.status)) {
        return Err(Error::conflict(format!("its task `{}` is still {}", open.title, open.status)));
    }
    let unfinished: Vec<TaskId> =
        own.iter().filter(|task| !task.status.has_ended()).map(|task| task.id).collect();
    if !unfinished.is_empty() {
        caller.require_approver("reject a roadmap's tasks")?;
    }
    let elsewhere = task::Entity::find().filter(task::Column::Status.is_in([
        TaskStatus::Candidate,
        TaskStatus::Planned,
        TaskStatus::Blocked,
    ]));
    let needs_it = |task: &task::Model| {
        task.roadmap_id != Some(id) && task.depends_on.iter().any(|id| unfinished.contains(id))
    };
    if let Some(waiting) = elsewhere.all(&tx).await?.into_iter().find(needs_it) {
        return Err(Error::conflict(format!(
            "the task {} depends on one of its tasks",
            task_graph.label(waiting.id)
        )));
    }
    for task in own {
        let mut task = tasks::lock(&tx, task.id).await?;
        task.roadmap_id = None;
        if task.status.has_ended() {
            db::update(&tx, &task).await?;
        } else {
            let reason = format!("Its roadmap, {}, was deleted.", roadmap.name);
            rulings::apply(&tx, &mut task, rulings::standing(&tx, Ruling::Reject, None, Some(reason)))
                .await?;
        }
    }
    roadmap::Entity::delete_by_id(id).exec(&tx).await?;
    tx.record("deleted", &roadmap);
    tx.commit().await
}
