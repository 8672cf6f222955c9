//! The approval of a cycle's ranked set. It covers each task only as the task was when it was ranked.

use std::collections::{HashMap, HashSet};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use watchbill_base::{
    auth::Caller,
    db::Tx,
    encoding::decode,
    error::{Error, Result},
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    SupervisorId, TaskId,
    approval::{self, ApprovalKind, ApprovalStatus, Column},
    planning::WorkReview,
};
use watchbill_fleet::approvals::{self, Answer, attention};
use watchbill_supervision::tasks::planned;

use super::{
    items::GraphAnalysis,
    task_graph::{TaskGraph, revision},
};

/// The `args` with which a person approves only some of a set's tasks.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PartialApproval {
    tasks: Vec<TaskId>,
}

/// The tasks that approving `review` would queue now: those that are still approvable and have not changed.
pub fn approvable_subset(analysis: &GraphAnalysis, review: &WorkReview) -> HashSet<TaskId> {
    let approvable = analysis.approvable();
    let is_same = |id: &TaskId, then: &str| {
        analysis.task_graph.tasks.get(id).is_some_and(|task| revision(task) == then)
    };
    let open =
        review.proposed.iter().filter(|it| approvable.contains(&it.id) && is_same(&it.id, &it.revision));
    open.map(|it| it.id).collect()
}

/// Queues the tasks that `args` names, or without `args` every task of the set that is still approvable.
pub async fn queue(
    caller: &Caller,
    tx: &Tx,
    supervisor_id: SupervisorId,
    review: &mut WorkReview,
    args: Option<Value>,
) -> Result<()> {
    super::lock(tx).await?;
    let task_graph = TaskGraph::load(caller.scope, tx, supervisor_id).await?;
    let open = approvable_subset(&GraphAnalysis::of(&task_graph), review);
    let chosen: HashSet<TaskId> = match args {
        Some(args) => {
            decode::<PartialApproval>(args).map_err(|error| error.at("args"))?.tasks.into_iter().collect()
        }
        None if open.is_empty() => {
            return Err(Error::conflict(
                "every task of this set has been decided or changed since; run a cycle",
            ));
        }
        None => open.clone(),
    };
    if chosen.is_empty() {
        return Err(Error::invalid("args", "must name at least one task; to queue none, reject it"));
    }
    if let Some(id) = chosen.difference(&open).min() {
        return Err(not_approvable_error(&task_graph, review, *id));
    }

    let place: HashMap<TaskId, usize> =
        review.proposed.iter().enumerate().map(|(place, it)| (it.id, place)).collect();
    review.queued = chosen.into_iter().collect();
    review.queued.sort_by_key(|id| place.get(id));
    planned::enqueue_approved(tx, &review.queued).await?;
    jobs::enqueue_once(tx, WithdrawEmptySets {}, tx.now).await
}

/// The job that runs [`withdraw_empty_approvals`]. It is enqueued after any change to a plan.
#[derive(Serialize, Deserialize)]
pub struct WithdrawEmptySets {}

impl Job for WithdrawEmptySets {
    const KIND: JobKind = JobKind::WithdrawEmptySets;
}

/// Withdraws each pending approval of a ranked set whose tasks have all been decided or changed.
pub async fn withdraw_empty_approvals(tx: &Tx, _: WithdrawEmptySets) -> Result<()> {
    let pending = approval::Entity::find()
        .filter(Column::Status.eq(ApprovalStatus::Pending))
        .filter(Column::Kind.eq(ApprovalKind::Work));
    for approval in pending.order_by_asc(Column::Id).all(tx).await? {
        let Some((review, supervisor_id)) = approval.work.as_ref().zip(approval.supervisor_id) else {
            continue;
        };
        if approvable_subset(&GraphAnalysis::of(&TaskGraph::load(None, tx, supervisor_id).await?), review)
            .is_empty()
        {
            let because = "Every task of this set has been decided or changed.".to_owned();
            let (_, approval) = attention::lock(tx, approval.id).await?;
            approvals::settle(tx, approval, Answer::Withdraw { by: tx.actor.clone(), because }).await?;
        }
    }
    Ok(())
}

fn not_approvable_error(task_graph: &TaskGraph, review: &WorkReview, id: TaskId) -> Error {
    let Some((then, task)) = review.proposed.iter().find(|it| it.id == id).zip(task_graph.tasks.get(&id))
    else {
        return Error::invalid("args", format!("name the task {id}, which is not in this set"));
    };
    let fault = if !task.status.is_unapproved() {
        format!("is {} by now", task.status)
    } else if revision(task) != then.revision {
        "has changed since it was ranked; run a cycle".to_owned()
    } else {
        "is deferred, or depends on a task that will not be done".to_owned()
    };
    Error::conflict(format!("`{}` {fault}", task.title)).with("task_id", id)
}
