use std::collections::BTreeSet;

use async_graphql::InputObject;
use sea_orm::IntoActiveModel;
use serde::Deserialize;
use serde_json::Value;
use watchbill_entity::{
    Id, JsonText, Timestamp, dependency,
    task::{self, TaskStatus},
    team,
};

use super::{lock, moves};
use crate::{
    auth::{Caller, Permission},
    bulk,
    db::{self, Lock, Tx},
    error::{Error, Result},
    fleet::supervisors,
    validate,
};

const MAX_DEPENDENCIES: usize = 100;

/// A new task.
#[derive(Default, Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateTaskInput {
    /// Any agent in this supervisor's subtree may claim it. The default is the team's.
    pub supervisor_id: Option<Id>,
    /// Only this team's members may claim it.
    pub team_id: Option<Id>,
    /// What is to be done, in a line.
    pub title: String,
    /// What is to be done, in full.
    pub description: Option<String>,
    /// Any JSON object, for the agent.
    pub payload: Option<Value>,
    /// 0 to 100; the default is 50. Each point is worth a minute of waiting.
    pub priority: Option<i32>,
    /// It goes first as this nears, and raises an alert if it passes.
    pub deadline: Option<Timestamp>,
    /// Only agents with this capability may claim it.
    pub required_capability: Option<String>,
    /// Tasks that must complete first.
    pub depends_on: Option<Vec<Id>>,
    /// 1 to 100; the default is 3.
    pub max_attempts: Option<i32>,
    /// How long a claim or a renewal holds: 10 to 86400; the default is 300.
    pub lease_seconds: Option<i32>,
}

pub fn check_priority(field: &str, priority: i32) -> Result<i32> {
    validate::within(field, priority, 0..=watchbill_policy::MAX_PRIORITY.cast_signed())
}

pub async fn create(caller: &Caller, input: CreateTaskInput) -> Result<task::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Shared).await?;
    let task = create_in(caller, &tx, input, None).await?;
    tx.commit().await.map(|()| task)
}

/// A caller that acts for a run makes a task of that run.
pub async fn create_in(
    caller: &Caller,
    tx: &Tx,
    input: CreateTaskInput,
    reserved_for: Option<Id>,
) -> Result<task::Model> {
    let supervisor_id = home(caller, tx, &input).await?;
    if input.deadline.is_some_and(|deadline| deadline <= tx.now) {
        return Err(Error::invalid(
            "deadline",
            format!("must be after the server's clock, which reads {}", tx.now),
        ));
    }
    let depends_on: BTreeSet<Id> = input.depends_on.into_iter().flatten().collect();
    let waits_for = unfinished(caller, tx, &depends_on).await?;
    let limits = &tx.config.limits;
    let mut task = task::Model {
        id: Id::generate(),
        supervisor_id,
        team_id: input.team_id,
        title: limits.name("title", input.title)?,
        description: limits.optional_text("description", input.description)?,
        payload: JsonText(validate::settings("payload", input.payload)?),
        priority: check_priority("priority", input.priority.unwrap_or(50))?,
        deadline: input.deadline,
        required_capability: input
            .required_capability
            .map(|name| limits.name("required_capability", name))
            .transpose()?,
        depends_on: JsonText(depends_on.into_iter().collect()),
        status: if waits_for.is_empty() { TaskStatus::Queued } else { TaskStatus::Blocked },
        rank: tx.now,
        available_at: tx.now,
        attempts: 0,
        max_attempts: validate::within("max_attempts", input.max_attempts.unwrap_or(3), 1..=100)?,
        lease_seconds: validate::within("lease_seconds", input.lease_seconds.unwrap_or(300), 10..=86_400)?,
        agent_id: None,
        lease_id: None,
        holder: None,
        leased_until: None,
        reserved_for,
        run_id: caller.run.as_ref().map(|run| run.id),
        taken_from: None,
        overdue: false,
        result: None,
        error: None,
        created_by: tx.actor.label.clone(),
        created_at: tx.now,
        updated_at: tx.now,
        finished_at: None,
    };
    task.rank = moves::rank(&task);
    db::insert(tx, &task).await?;
    let wait =
        |waits_for| dependency::Model { id: Id::generate(), task_id: task.id, waits_for }.into_active_model();
    bulk::insert_all(tx, waits_for.into_iter().map(wait).collect()).await?;
    tx.record("created", &task);
    Ok(task)
}

async fn home(caller: &Caller, tx: &Tx, input: &CreateTaskInput) -> Result<Id> {
    let of_team = match input.team_id {
        Some(id) => Some(caller.fetch::<team::Model>(tx, id).await?.supervisor_id),
        None => None,
    };
    let id = input
        .supervisor_id
        .or(of_team)
        .ok_or_else(|| Error::invalid("supervisor_id", "or `team_id` is required"))?;
    if of_team.is_some_and(|own| own != id) {
        return Err(Error::invalid("supervisor_id", "must be the team's own, or be left out"));
    }
    Ok(supervisors::open_for_additions(caller, tx, id).await?.id)
}

/// A task can depend only on tasks that exist already, so there can be no cycle.
async fn unfinished(caller: &Caller, tx: &Tx, depends_on: &BTreeSet<Id>) -> Result<Vec<Id>> {
    if depends_on.len() > MAX_DEPENDENCIES {
        return Err(Error::invalid("depends_on", format!("must name at most {MAX_DEPENDENCIES} tasks")));
    }
    let mut unfinished = Vec::new();
    for id in depends_on {
        let earlier = lock(tx, *id).await?;
        caller.require_scope(tx, Some(earlier.supervisor_id)).await?;
        match earlier.status {
            TaskStatus::Completed => {}
            TaskStatus::Failed | TaskStatus::Cancelled => {
                return Err(Error::conflict(format!(
                    "it would depend on `{}`, which is {}",
                    earlier.title, earlier.status
                )));
            }
            _ => unfinished.push(*id),
        }
    }
    Ok(unfinished)
}
