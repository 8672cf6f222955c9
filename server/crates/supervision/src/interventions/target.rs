//! An intervention's target, and validation of a request against that target.

use std::collections::BTreeMap;

use sea_orm::{ColumnTrait, QueryFilter};
use serde::de::DeserializeOwned;
use serde_json::json;
use watchbill_base::{
    db::Tx,
    error::{Error, Result},
};
use watchbill_entity::{
    AnyId, SupervisorId, TeamId,
    agent::{self, AgentStatus},
    intervention::{ActionDetails, InterventionType, TargetType},
    policy, task, team,
};
use watchbill_fleet::agents;
use watchbill_policy::MAX_CAPACITY;

use super::{Request, holds, team::Stagger};
use crate::{policies, tasks};

pub enum Target<'a> {
    /// An agent, whose lock the transaction must hold.
    Agent(&'a mut agent::Model),
    Team(Box<team::Model>),
    Task(Box<task::Model>),
    Policy(Box<policy::Model>),
}

/// Parses one key of `action_details`. `wanted` completes the error message "must be …".
pub(super) fn parse_detail<T: DeserializeOwned>(
    details: &ActionDetails,
    key: &str,
    wanted: &str,
) -> Result<Option<T>> {
    let given = details.other.get(key).filter(|value| !value.is_null());
    given
        .map(T::deserialize)
        .transpose()
        .map_err(|_| Error::invalid(&format!("action_details.{key}"), format!("must be {wanted}")))
}

pub(super) fn required_number(details: &ActionDetails, key: &str) -> Result<i32> {
    parse_detail(details, key, "a whole number")?
        .ok_or_else(|| Error::invalid(&format!("action_details.{key}"), "is required"))
}

pub(super) fn capacities(details: &ActionDetails) -> Result<Option<BTreeMap<String, i32>>> {
    parse_detail(details, "capacities", "an object of agents' names and whole numbers")
}

/// The agent that a task is to be given to, if one is named.
pub(super) async fn assignee(
    tx: &Tx,
    task: &task::Model,
    details: &ActionDetails,
) -> Result<Option<agent::Model>> {
    let Some(named) = parse_detail::<String>(details, "agent", "an agent's id or name")? else {
        return Ok(None);
    };
    let agent = agents::identified(tx, &named).await?;
    tasks::require_eligible(tx, task, &agent).await.map(|()| Some(agent))
}

/// A team's members, locked.
pub(super) async fn members(tx: &Tx, team_id: TeamId) -> Result<Vec<agent::Model>> {
    Ok(agents::select_for_update().filter(agent::Column::TeamId.eq(team_id)).all(tx).await?)
}

impl Target<'_> {
    pub fn describe(&self) -> (TargetType, AnyId, &str) {
        match self {
            Self::Agent(agent) => (TargetType::Agent, agent.id.untyped(), &agent.name),
            Self::Team(team) => (TargetType::Team, team.id.untyped(), &team.name),
            Self::Task(task) => (TargetType::Task, task.id.untyped(), &task.title),
            Self::Policy(policy) => (TargetType::Policy, policy.id.untyped(), &policy.name),
        }
    }

    /// The supervisor that the target belongs to. `None` for a policy that belongs to the whole server.
    pub fn owning_supervisor_id(&self) -> Option<SupervisorId> {
        match self {
            Self::Agent(agent) => Some(agent.supervisor_id),
            Self::Team(team) => Some(team.supervisor_id),
            Self::Task(task) => Some(task.supervisor_id),
            Self::Policy(policy) => policy.supervisor_id,
        }
    }

    /// Refuses a request that does not apply to this target. Also writes defaults into the request's details, so
    /// that an approval covers exactly what will be done.
    pub(super) async fn validate_request(&self, tx: &Tx, request: &mut Request) -> Result<()> {
        let Request { kind, details, reason, authority, origin, .. } = request;
        match (self, *kind) {
            (Self::Agent(_), InterventionType::CapacityReallocate) => {
                agents::check_capacity("action_details.capacity", required_number(details, "capacity")?)?;
            }
            (Self::Agent(agent), kind) => {
                holds::check(tx, agent, kind, *authority, origin.is_manual()).await?;
                if kind == InterventionType::AgentSteer {
                    details.message.get_or_insert_with(|| reason.clone());
                }
            }
            (Self::Team(team), InterventionType::CapacityReallocate) => {
                let capacity_shares =
                    capacity_shares(team, &members(tx, team.id).await?, capacities(details)?)?;
                details.other.insert("capacities".to_owned(), json!(capacity_shares));
            }
            (Self::Team(team), _) if team.member_count == 0 => {
                return Err(Error::conflict(format!("the team `{}` has no members", team.name)));
            }
            (Self::Team(_), kind) => Stagger::of(kind, details)?.write_to(details),
            (Self::Task(task), kind) => {
                tasks::require_open(task)?;
                // The run's policies were checked only for the original agent, and a second attempt could repeat a
                // side effect.
                if kind == InterventionType::TaskReassign && task.run_id.is_some() {
                    return Err(Error::conflict(
                        "a run gave this task to one agent, so it cannot be reassigned; cancel the task or its run",
                    ));
                }
                if kind == InterventionType::TaskReprioritize {
                    tasks::check_priority("action_details.priority", required_number(details, "priority")?)?;
                }
                if let Some(agent) = assignee(tx, task, details).await? {
                    details.other.insert("agent".to_owned(), json!(agent.name));
                }
            }
            (Self::Policy(policy), InterventionType::PolicyRollback) => {
                let (version, _) = policies::rollback_source(
                    tx,
                    policy,
                    parse_detail(details, "version", "a whole number")?,
                )
                .await?;
                details.other.insert("version".to_owned(), json!(version));
            }
            (Self::Policy(policy), kind) if policy.is_active == (kind == InterventionType::PolicyEnable) => {
                let state = if policy.is_active { "active" } else { "deactivated" };
                return Err(Error::conflict(format!("the policy `{}` is {state} already", policy.name)));
            }
            (Self::Policy(_), _) => {}
        }
        Ok(())
    }
}

/// Each member's new capacity: as requested, or by default with the capacity of out-of-service members divided among
/// the healthy ones.
fn capacity_shares(
    team: &team::Model,
    members: &[agent::Model],
    asked: Option<BTreeMap<String, i32>>,
) -> Result<BTreeMap<String, i32>> {
    if let Some(asked) = asked {
        for (name, capacity) in &asked {
            let field = format!("action_details.capacities.{name}");
            agents::check_capacity(&field, *capacity)?;
            if members.iter().all(|member| member.name != *name) {
                return Err(Error::invalid(&field, format!("is not a member of `{}`", team.name)));
            }
        }
        return Ok(asked);
    }
    let with =
        |statuses: [AgentStatus; 3]| members.iter().filter(move |member| statuses.contains(&member.status));
    let spare: i32 = with(AgentStatus::OUT_OF_SERVICE).map(|member| member.capacity).sum();
    let takers = with(AgentStatus::HEALTHY).count() as i32;
    if spare == 0 || takers == 0 {
        return Err(Error::conflict(format!(
            "`{}` has no idle capacity to share, or no healthy member to take it",
            team.name
        )));
    }
    let share = |place: i32| spare / takers + i32::from(place < spare % takers);
    let raised =
        with(AgentStatus::HEALTHY).zip(0..).map(|(member, place)| (member, member.capacity + share(place)));
    let all = raised.chain(with(AgentStatus::OUT_OF_SERVICE).map(|member| (member, 0)));
    Ok(all
        .map(|(member, capacity)| (member.name.clone(), capacity.min(MAX_CAPACITY.cast_signed())))
        .collect())
}
