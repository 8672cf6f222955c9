//! Resolves the target of a policy's action. A target must be in the subtree that the policy is assigned to.

use std::collections::HashMap;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, sea_query::LockType};
use watchbill_base::{
    auth::Subtree,
    db,
    error::{Error, Result},
};
use watchbill_entity::{AnyId, Id, SupervisorId, TeamId, agent, assignment, policy, task, team};
use watchbill_fleet::agents;
use watchbill_policy::{Action, Effect, TargetType};
use watchbill_supervision::{policies, tasks};

use super::effects::Effects;

/// The agents that the transaction has locked, by name.
pub(super) type LockedAgents = HashMap<String, agent::Model>;

pub(super) enum ActionTarget {
    /// One of the locked agents. When the action concerns its team, `cooldown_key` is the team's id.
    Agent {
        name: String,
        cooldown_key: AnyId,
    },
    Team(Box<team::Model>),
    Task(Box<task::Model>),
    Policy(Box<policy::Model>),
}

impl ActionTarget {
    /// The id under which the policy's cooldown for this target is stored.
    pub fn cooldown_key(&self) -> AnyId {
        match self {
            Self::Agent { cooldown_key, .. } => *cooldown_key,
            Self::Team(team) => team.id.untyped(),
            Self::Task(task) => task.id.untyped(),
            Self::Policy(policy) => policy.id.untyped(),
        }
    }
}

impl Effects<'_> {
    /// Resolves an action's targets. A target agent that is not yet in `locked` is locked and added.
    pub async fn targets(&self, locked: &mut LockedAgents, action: &Action) -> Result<Vec<ActionTarget>> {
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
            _ if for_team && intervenes => {
                vec![ActionTarget::Team(Box::new(self.team(named, own_team).await?))]
            }
            (_, Some(other)) if own_team.is_none_or(|team| other != team.to_string()) => {
                vec![self.agent(locked, other).await?]
            }
            _ => {
                let team = own_team.filter(|_| for_team || (named.is_some() && !intervenes));
                if named.is_some() && team.is_none() {
                    return Err(Error::conflict("its target is a team, and it acts on an agent"));
                }
                vec![ActionTarget::Agent {
                    name: self.record.event.agent.clone(),
                    cooldown_key: team.map_or(self.agent_id.untyped(), Id::untyped),
                }]
            }
        })
    }

    async fn require_inside(&self, home: SupervisorId) -> Result<()> {
        if Subtree(Some(self.binding.supervisor_id)).covers(self.tx, Some(home)).await? {
            return Ok(());
        }
        Err(Error::forbidden("its target lies outside the subtree that the policy is assigned to"))
    }

    async fn agent(&self, locked: &mut LockedAgents, id_or_name: &str) -> Result<ActionTarget> {
        let found = agents::identified(self.tx, id_or_name).await?;
        self.require_inside(found.supervisor_id).await?;
        if !locked.contains_key(&found.name) {
            // This breaks the rule of locking agents in id order. If two nodes deadlock here, one batch's requests
            // are told to retry.
            locked.insert(found.name.clone(), agents::lock(self.tx, found.id).await?);
        }
        Ok(ActionTarget::Agent { name: found.name, cooldown_key: found.id.untyped() })
    }

    /// Finds and locks the target team, so that events from two of its members cannot both see the cooldown as over.
    async fn team(&self, named: Option<&str>, own: Option<TeamId>) -> Result<team::Model> {
        let wanted = match named.map(|named| (named, named.parse::<AnyId>())) {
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

    async fn task(&self, id: &str) -> Result<ActionTarget> {
        let id = id.parse().map_err(|_| Error::not_found(format!("`{id}` is not the id of a task")))?;
        let task: task::Model = db::get(self.tx, id).await?;
        self.require_inside(task.supervisor_id).await.map(|()| ActionTarget::Task(Box::new(task)))
    }

    async fn own_tasks(&self) -> Result<Vec<ActionTarget>> {
        let mut held = tasks::held_by(self.tx, &[self.agent_id]).await?;
        let inside = Some(self.binding.supervisor_id);
        held.retain(|task| self.rules.find(task.supervisor_id).is_some_and(|home| home.is_within(inside)));
        if held.is_empty() {
            return Err(Error::conflict(
                "the agent holds no task of the subtree that the policy is assigned to",
            ));
        }
        Ok(held.into_iter().map(Box::new).map(ActionTarget::Task).collect())
    }

    /// A target policy counts as inside the subtree only if all of its assignments are.
    async fn policy(&self, id_or_name: &str) -> Result<ActionTarget> {
        let policy = policies::identified(self.tx, id_or_name).await?;
        let assigned = policies::assignments::in_force().filter(assignment::Column::PolicyId.eq(policy.id));
        let homes: Vec<SupervisorId> =
            assigned.all(self.tx).await?.iter().map(|each| each.supervisor_id).collect();
        if homes.is_empty() {
            return Err(Error::conflict(format!("the policy `{}` is not assigned", policy.name)));
        }
        for home in homes {
            self.require_inside(home).await?;
        }
        Ok(ActionTarget::Policy(Box::new(policy)))
    }
}
