//! Adding agents to teams and removing them. An agent's row holds its current team, and `memberships` holds the
//! history.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait};
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Tx},
    error::{Error, Result},
    paging::{Order, Page, PageRequest},
    validate,
};
use watchbill_entity::{
    AgentId, Id, JsonText, TeamId, agent,
    membership::{self, Column},
    team::{self, TeamRole},
};

use super::{edit, save};
use crate::{
    agents,
    coverage::{Affected, Coverage},
};

pub async fn memberships(
    caller: &Caller,
    team_id: Option<TeamId>,
    agent_id: Option<AgentId>,
    page: PageRequest,
) -> Result<Page<membership::Model>> {
    let memberships = membership::Entity::find()
        .filter(caller.subtree(Permission::Read, None).await?.holds(Column::SupervisorId))
        .apply_if(team_id, |query, team| query.filter(Column::TeamId.eq(team)))
        .apply_if(agent_id, |query, agent| query.filter(Column::AgentId.eq(agent)));
    page.fetch(&caller.app, memberships, Column::Id, Order::Descending, |membership| membership.id).await
}

/// Adds an agent, or changes the role or metadata of one that is a member already.
pub async fn add_member(
    caller: &Caller,
    id: TeamId,
    agent_id: AgentId,
    role: Option<TeamRole>,
    metadata: Option<Value>,
) -> Result<team::Model> {
    let (tx, mut team) = edit(caller, id).await?;
    let role =
        role.or(caller.fetch::<agent::Model>(&tx, agent_id).await?.team_role).unwrap_or(TeamRole::Member);
    let coverage = Coverage::of(&tx, Affected::Agents(vec![agent_id])).await?;
    join(caller, &tx, &mut team, agent_id, role, metadata).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    let team = save(&tx, team, "members_changed").await?;
    tx.commit().await.map(|()| team)
}

pub async fn remove_member(caller: &Caller, id: TeamId, agent_id: AgentId) -> Result<team::Model> {
    let (tx, mut team) = edit(caller, id).await?;
    let agent: agent::Model = caller.fetch(&tx, agent_id).await?;
    if agent.team_id != Some(id) {
        return Err(Error::conflict(format!("`{}` is not in the team `{}`", agent.name, team.name)));
    }
    let coverage = Coverage::of(&tx, Affected::Agents(vec![agent_id])).await?;
    leave(&tx, &mut team, agent).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    let team = save(&tx, team, "members_changed").await?;
    tx.commit().await.map(|()| team)
}

/// Sets an agent's team and role to `place`, or to no team, and first removes it from any other team. `tx` must be
/// exclusive.
pub async fn set_membership(
    caller: &Caller,
    tx: &Tx,
    agent: agent::Model,
    place: Option<(TeamId, TeamRole)>,
) -> Result<()> {
    let agent_id = agent.id;
    if let Some(current) = agent.team_id.filter(|current| place.is_none_or(|(wanted, _)| wanted != *current))
    {
        let mut team = caller.fetch(tx, current).await?;
        leave(tx, &mut team, agent).await?;
        save(tx, team, "members_changed").await?;
    }
    if let Some((wanted, role)) = place {
        let mut team = caller.fetch(tx, wanted).await?;
        join(caller, tx, &mut team, agent_id, role, None).await?;
        save(tx, team, "members_changed").await?;
    }
    Ok(())
}

pub(super) async fn join(
    caller: &Caller,
    tx: &Tx,
    team: &mut team::Model,
    agent_id: AgentId,
    role: TeamRole,
    metadata: Option<Value>,
) -> Result<()> {
    let mut agent: agent::Model = caller.fetch(tx, agent_id).await?;
    if agent.retired_at.is_some() {
        return Err(Error::conflict(format!("`{}` is retired, so it cannot join a team", agent.name)));
    }
    match agent.team_id {
        Some(current) if current == team.id => {}
        Some(current) => {
            return Err(Error::conflict(format!("`{}` is already in another team", agent.name))
                .with("team_id", current));
        }
        None => {
            agents::move_to(caller, tx, &mut agent, team.supervisor_id).await?;
            team.member_count += 1;
        }
    }
    let known = current(tx, agent_id).await?;
    let kept = known.as_ref().map(|known| known.metadata.0.clone());
    let metadata = JsonText(validate::settings("metadata", metadata.or(kept))?);
    if let Some(known) = known {
        db::update(tx, &membership::Model { role, metadata, ..known }).await?;
    } else {
        let joined = membership::Model {
            id: Id::generate(),
            team_id: team.id,
            team_name: team.name.clone(),
            supervisor_id: team.supervisor_id,
            agent_id,
            role,
            metadata,
            joined_at: tx.now,
            left_at: None,
        };
        db::insert(tx, &joined).await?;
    }
    agent.team_id = Some(team.id);
    agent.team_role = Some(role);
    agents::save(tx, &mut agent, "joined_team").await
}

pub(super) async fn leave(tx: &Tx, team: &mut team::Model, mut agent: agent::Model) -> Result<()> {
    team.member_count -= 1;
    if let Some(known) = current(tx, agent.id).await? {
        db::update(tx, &membership::Model { left_at: Some(tx.now), team_name: team.name.clone(), ..known })
            .await?;
    }
    agent.team_id = None;
    agent.team_role = None;
    agents::save(tx, &mut agent, "left_team").await
}

async fn current(tx: &Tx, agent_id: AgentId) -> Result<Option<membership::Model>> {
    Ok(membership::Entity::find()
        .filter(Column::AgentId.eq(agent_id))
        .filter(Column::LeftAt.is_null())
        .one(tx)
        .await?)
}
