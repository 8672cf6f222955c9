//! Validates and creates tasks that go straight into the queue.

use std::collections::BTreeSet;

use async_graphql::InputObject;
use sea_orm::IntoActiveModel;
use serde::Deserialize;
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    bulk,
    db::{self, Lock, Tx},
    error::{Error, Result},
    validate,
};
use watchbill_entity::{
    AgentId, Id, JsonText, SupervisorId, TaskId, TeamId, Timestamp, dependency,
    task::{self, TaskStatus},
    team,
};
use watchbill_fleet::supervisors::{self, masking::SecretMasker};

use super::{lock, masking, transitions};

pub const DEFAULT_PRIORITY: i32 = 50;
const MAX_DEPENDENCIES: usize = 100;

/// A new task.
#[derive(Default, Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateTaskInput {
    /// Any agent in this supervisor's subtree may claim it. The default is the team's.
    pub supervisor_id: Option<SupervisorId>,
    /// Only this team's members may claim it.
    pub team_id: Option<TeamId>,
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
    pub depends_on: Option<Vec<TaskId>>,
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

/// Creates a task within `tx`. If the caller acts for a run, the task belongs to that run.
pub async fn create_in(
    caller: &Caller,
    tx: &Tx,
    input: CreateTaskInput,
    reserved_for: Option<AgentId>,
) -> Result<task::Model> {
    let supervisor_id = owning_supervisor(caller, tx, &input).await?;
    if input.deadline.is_some_and(|deadline| deadline <= tx.now) {
        return Err(Error::invalid(
            "deadline",
            format!("must be after the server's clock, which reads {}", tx.now),
        ));
    }
    let depends_on: BTreeSet<TaskId> = input.depends_on.into_iter().flatten().collect();
    if depends_on.len() > MAX_DEPENDENCIES {
        return Err(Error::invalid("depends_on", format!("must name at most {MAX_DEPENDENCIES} tasks")));
    }
    // A new task can depend only on tasks that exist already, so there can be no cycle.
    for id in &depends_on {
        caller.fetch::<task::Model>(tx, *id).await?;
    }
    let waits_for = unfinished(tx, depends_on.clone()).await?;
    let limits = &tx.config.limits;
    let usual = default_task(supervisor_id, tx.actor.label.clone(), tx.now);
    let mut task = task::Model {
        team_id: input.team_id,
        title: limits.name("title", input.title)?,
        description: limits.optional_text("description", input.description)?,
        payload: JsonText(validate::settings("payload", input.payload)?),
        priority: check_priority("priority", input.priority.unwrap_or(usual.priority))?,
        deadline: input.deadline,
        required_capability: input
            .required_capability
            .map(|name| limits.name("required_capability", name))
            .transpose()?,
        depends_on: JsonText(depends_on.into_iter().collect()),
        status: if waits_for.is_empty() { TaskStatus::Queued } else { TaskStatus::Blocked },
        max_attempts: validate::within(
            "max_attempts",
            input.max_attempts.unwrap_or(usual.max_attempts),
            1..=100,
        )?,
        lease_seconds: validate::within(
            "lease_seconds",
            input.lease_seconds.unwrap_or(usual.lease_seconds),
            10..=86_400,
        )?,
        reserved_for,
        run_id: caller.run.as_ref().map(|run| run.id),
        ..usual
    };
    task.rank = transitions::rank(&task);
    masking::mask(&SecretMasker::under(&caller.app, tx, supervisor_id).await?, &mut task)?;
    db::insert(tx, &task).await?;
    insert_dependencies(tx, task.id, waits_for).await?;
    tx.record("created", &task);
    Ok(task)
}

/// A task with every default, and no title yet.
pub fn default_task(supervisor_id: SupervisorId, created_by: String, now: Timestamp) -> task::Model {
    task::Model {
        id: Id::generate(),
        supervisor_id,
        team_id: None,
        title: String::new(),
        description: None,
        payload: JsonText(Value::Object(Default::default())),
        priority: DEFAULT_PRIORITY,
        deadline: None,
        required_capability: None,
        depends_on: JsonText::default(),
        status: TaskStatus::Queued,
        rank: now,
        available_at: now,
        attempts: 0,
        max_attempts: 3,
        lease_seconds: 300,
        agent_id: None,
        lease_id: None,
        holder: None,
        leased_until: None,
        reserved_for: None,
        run_id: None,
        key: None,
        roadmap_id: None,
        planning: None,
        carried_by: None,
        taken_from: None,
        overdue: false,
        result: None,
        error: None,
        created_by,
        unmasked: None,
        created_at: now,
        updated_at: now,
        finished_at: None,
    }
}

pub(super) async fn insert_dependencies(tx: &Tx, task_id: TaskId, earlier: Vec<TaskId>) -> Result<()> {
    let wait = |waits_for| dependency::Model { id: Id::generate(), task_id, waits_for }.into_active_model();
    Ok(bulk::insert_all(tx, earlier.into_iter().map(wait).collect()).await?)
}

/// The supervisor that a new task belongs to: the one that is named, or else the team's.
async fn owning_supervisor(caller: &Caller, tx: &Tx, input: &CreateTaskInput) -> Result<SupervisorId> {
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

/// Locks the prerequisites, and returns those that have not completed yet. Fails if one has ended without
/// completing.
pub(super) async fn unfinished(tx: &Tx, depends_on: BTreeSet<TaskId>) -> Result<Vec<TaskId>> {
    let mut unfinished = Vec::new();
    for id in depends_on {
        let earlier = lock(tx, id).await?;
        match earlier.status {
            TaskStatus::Completed => {}
            status if status.has_ended() => {
                return Err(Error::conflict(format!(
                    "it would depend on `{}`, which is {}",
                    earlier.title, earlier.status
                )));
            }
            _ => unfinished.push(id),
        }
    }
    Ok(unfinished)
}
