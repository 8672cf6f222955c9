//! What a policy's action is aimed at. It must lie in the subtree that the policy is assigned to.

use std::collections::HashMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, sea_query::LockType};
use watchbill_entity::{Id, agent, assignment, policy, task, team};
use watchbill_policy::{Action, Effect, TargetType};

use super::effects::Effects;
use crate::{
    auth::Subtree,
    db,
    error::{Error, Result},
    fleet::agents,
    policies, tasks,
};

/// The transaction's agents, by name.
pub(super) type Locked = HashMap<String, agent::Model>;

pub(super) enum Aim {
    /// One of the locked agents. It may speak for its team, whose id is then `cools`.
    Agent {
        name: String,
        cools: Id,
    },
    Team(Box<team::Model>),
    Task(Box<task::Model>),
    Policy(Box<policy::Model>),
}

impl Aim {
    /// What the policy's cooldown is kept under.
    pub fn cools(&self) -> Id {
        match self {
            Self::Agent { cools, .. } => *cools,
            Self::Team(team) => team.id,
            Self::Task(task) => task.id,
            Self::Policy(policy) => policy.id,
        }
    }
}

impl Effects<'_> {
    /// An agent that is not among `locked` joins them.
    pub async fn aims(&self, locked: &mut Locked, action: &Action) -> Result<Vec<Aim>> {
        if action.unresolved {
            return Err(Error::conflict("its target or instance names a field that is missing"));
        }
        let named = action.target.as_deref().filter(|target| *target != self.agent_id.to_string());
        let for_team = action.concerns_team(self.binding.policy.policy_type);
        let own_team = locked.get(&self.record.event.agent).and_then(|agent| agent.team_id);
        let (target_type, intervenes) = match action.effect {
            Effect::Intervene { kind, .. } => (kind.target_type(), true),
            _ => (TargetType::Agent, false),
        };
        Ok(match (target_type, named) {
            (TargetType::Task, Some(id)) => vec![self.task(id).await?],
            (TargetType::Task, None) => self.own_tasks().await?,
            (TargetType::Policy, _) => vec![self.policy(named.unwrap_or_default()).await?],
            _ if for_team && intervenes => vec![Aim::Team(Box::new(self.team(named, own_team).await?))],
            (_, Some(other)) if own_team.is_none_or(|team| other != team.to_string()) => {
                vec![self.agent(locked, other).await?]
            }
            _ => {
                let team = own_team.filter(|_| for_team || (named.is_some() && !intervenes));
                if named.is_some() && team.is_none() {
                    return Err(Error::conflict("its target is a team, and it acts on an agent"));
                }
                vec![Aim::Agent {
                    name: self.record.event.agent.clone(),
                    cools: team.unwrap_or(self.agent_id),
                }]
            }
        })
    }

    async fn require_inside(&self, home: Id) -> Result<()> {
        if Subtree(Some(self.binding.supervisor_id)).covers(self.tx, Some(home)).await? {
            return Ok(());
        }
        Err(Error::forbidden("its target lies outside the subtree that the policy is assigned to"))
    }

    async fn agent(&self, locked: &mut Locked, id_or_name: &str) -> Result<Aim> {
        let found = agents::identified(self.tx, id_or_name).await?;
        self.require_inside(found.supervisor_id).await?;
        if !locked.contains_key(&found.name) {
            // Out of id order. Should two nodes deadlock here, one batch is told to try again.
            locked.insert(found.name.clone(), agents::lock(self.tx, found.id).await?);
        }
        Ok(Aim::Agent { name: found.name, cools: found.id })
    }

    /// Locked, so that two members' events cannot both find its cooldown over.
    async fn team(&self, named: Option<&str>, own: Option<Id>) -> Result<team::Model> {
        let wanted = match named.map(|named| (named, named.parse::<Id>())) {
            None => team::Column::Id.eq(own.ok_or_else(|| Error::conflict("the agent is in no team"))?),
            Some((_, Ok(id))) => team::Column::Id.eq(id),
            Some((name, _)) => team::Column::Name.eq(name.replace('\0', "")),
        };
        let inside = Subtree(Some(self.binding.supervisor_id)).holds(team::Column::SupervisorId);
        let mut found = team::Entity::find()
            .filter(wanted)
            .filter(inside)
            .lock(LockType::NoKeyUpdate)
            .all(self.tx)
            .await?;
        match (found.pop(), found.is_empty()) {
            (Some(team), true) => Ok(team),
            (Some(team), false) => {
                Err(Error::conflict(format!("several teams are named `{}`; give an id", team.name)))
            }
            (None, _) => {
                Err(Error::not_found("no such team lies in the subtree that the policy is assigned to"))
            }
        }
    }

    async fn task(&self, id: &str) -> Result<Aim> {
        let id = id.parse().map_err(|_| Error::not_found(format!("`{id}` is not the id of a task")))?;
        let task: task::Model = db::get(self.tx, id).await?;
        self.require_inside(task.supervisor_id).await.map(|()| Aim::Task(Box::new(task)))
    }

    async fn own_tasks(&self) -> Result<Vec<Aim>> {
        let mut held = tasks::held_by(self.tx, &[self.agent_id]).await?;
        let inside = Some(self.binding.supervisor_id);
        held.retain(|task| self.rules.find(task.supervisor_id).is_some_and(|home| home.is_within(inside)));
        if held.is_empty() {
            return Err(Error::conflict(
                "the agent holds no task of the subtree that the policy is assigned to",
            ));
        }
        Ok(held.into_iter().map(Box::new).map(Aim::Task).collect())
    }

    /// A policy lies where it is assigned.
    async fn policy(&self, id_or_name: &str) -> Result<Aim> {
        let policy = policies::identified(self.tx, id_or_name).await?;
        let assigned = policies::assignments::in_force().filter(assignment::Column::PolicyId.eq(policy.id));
        let homes: Vec<Id> = assigned.all(self.tx).await?.iter().map(|each| each.supervisor_id).collect();
        if homes.is_empty() {
            return Err(Error::conflict(format!("the policy `{}` is not assigned", policy.name)));
        }
        for home in homes {
            self.require_inside(home).await?;
        }
        Ok(Aim::Policy(Box::new(policy)))
    }
}
