//! Teams and their members. An agent is in one team at a time, under that team's supervisor.

pub mod graphql;

use async_graphql::{InputObject, MaybeUndefined};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Deserialize;
use serde_json::Value;
use watchbill_entity::{
    Id, JsonText, agent, assignment,
    team::{self, Column, TeamRole},
};

use super::{agents, supervisors};
use crate::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    paging::{Order, Page, PageRequest},
    validate,
};

/// A new team.
#[derive(Deserialize, InputObject)]
#[serde(deny_unknown_fields)]
pub struct CreateTeamInput {
    /// Unique under its supervisor.
    pub name: String,
    /// What it is.
    pub description: Option<String>,
    /// What it is to achieve.
    pub objective: Option<String>,
    /// Any JSON object, for your own use.
    pub config: Option<Value>,
    /// Its first members. They move to the team's supervisor.
    pub agent_ids: Option<Vec<Id>>,
}

/// Changes to a team. What is left out stays as it is.
#[derive(InputObject)]
pub struct UpdateTeamInput {
    /// Unique under its supervisor.
    pub name: Option<String>,
    /// Null removes it.
    pub description: MaybeUndefined<String>,
    /// Null removes it.
    pub objective: MaybeUndefined<String>,
    /// Replaces the whole object.
    pub config: Option<Value>,
}

pub async fn list(caller: &Caller, under: Option<Id>, page: PageRequest) -> Result<Page<team::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let teams = team::Entity::find().filter(subtree.holds(Column::SupervisorId));
    page.fetch(caller, teams, Column::Id, Order::Ascending, |team| team.id).await
}

pub async fn create(caller: &Caller, supervisor_id: Id, input: CreateTeamInput) -> Result<team::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let team = create_in(caller, &tx, supervisor_id, input).await?;
    tx.commit().await.map(|()| team)
}

pub async fn create_in(
    caller: &Caller,
    tx: &Tx,
    supervisor_id: Id,
    input: CreateTeamInput,
) -> Result<team::Model> {
    supervisors::open_for_additions(caller, tx, supervisor_id).await?;
    let limits = &tx.config.limits;
    let mut team = team::Model {
        id: Id::generate(),
        supervisor_id,
        name: limits.name("name", input.name)?,
        description: limits.optional_text("description", input.description)?,
        objective: limits.optional_text("objective", input.objective)?,
        config: JsonText(validate::settings("config", input.config)?),
        member_count: 0,
        created_at: tx.now,
        updated_at: tx.now,
    };
    db::insert(tx, &team).await.or_duplicate("name", || name_taken(&team))?;
    for agent_id in input.agent_ids.unwrap_or_default() {
        join(caller, tx, &mut team, agent_id, TeamRole::Member).await?;
    }
    save(tx, team, "created").await
}

pub async fn update(caller: &Caller, id: Id, input: UpdateTeamInput) -> Result<team::Model> {
    let (tx, team) = edit(caller, id).await?;
    let team = update_in(&tx, team, input).await?;
    tx.commit().await.map(|()| team)
}

pub async fn update_in(tx: &Tx, mut team: team::Model, input: UpdateTeamInput) -> Result<team::Model> {
    let limits = &tx.config.limits;
    team.name = limits.name("name", input.name.unwrap_or(team.name))?;
    input.description.update_to(&mut team.description);
    team.description = limits.optional_text("description", team.description)?;
    input.objective.update_to(&mut team.objective);
    team.objective = limits.optional_text("objective", team.objective)?;
    team.config = JsonText(validate::settings("config", input.config.or(Some(team.config.0)))?);
    save(tx, team, "updated").await
}

/// Deletes a team. Its members stay under its supervisor.
pub async fn delete(caller: &Caller, id: Id) -> Result<()> {
    let (tx, mut team) = edit(caller, id).await?;
    for member in agent::Entity::find().filter(agent::Column::TeamId.eq(id)).all(&tx).await? {
        leave(&tx, &mut team, member).await?;
    }
    let selecting = assignment::Entity::find().filter(assignment::Column::UntilRevision.is_null());
    if selecting.all(&tx).await?.iter().any(|assignment| assignment.selector.team_id == Some(id)) {
        return Err(Error::conflict(format!(
            "policies are assigned to the team `{}`; unassign them first",
            team.name
        )));
    }
    super::drop_budgets(&tx, id).await?;
    team::Entity::delete_by_id(id).exec(&tx).await?;
    tx.record("deleted", &team);
    tx.commit().await
}

/// Adds an agent, or changes the role of one that is a member already.
pub async fn add_member(caller: &Caller, id: Id, agent_id: Id, role: TeamRole) -> Result<team::Model> {
    let (tx, mut team) = edit(caller, id).await?;
    join(caller, &tx, &mut team, agent_id, role).await?;
    let team = save(&tx, team, "members_changed").await?;
    tx.commit().await.map(|()| team)
}

pub async fn remove_member(caller: &Caller, id: Id, agent_id: Id) -> Result<team::Model> {
    let (tx, mut team) = edit(caller, id).await?;
    let agent: agent::Model = caller.fetch(&tx, agent_id).await?;
    if agent.team_id != Some(id) {
        return Err(Error::conflict(format!("`{}` is not in the team `{}`", agent.name, team.name)));
    }
    leave(&tx, &mut team, agent).await?;
    let team = save(&tx, team, "members_changed").await?;
    tx.commit().await.map(|()| team)
}

/// Puts an agent in a team, or in none, taking it out of any other. `tx` must be exclusive.
pub async fn seat(
    caller: &Caller,
    tx: &Tx,
    agent: agent::Model,
    place: Option<(Id, TeamRole)>,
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
        join(caller, tx, &mut team, agent_id, role).await?;
        save(tx, team, "members_changed").await?;
    }
    Ok(())
}

async fn edit(caller: &Caller, id: Id) -> Result<(Tx, team::Model)> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let team = caller.fetch(&tx, id).await?;
    Ok((tx, team))
}

async fn join(caller: &Caller, tx: &Tx, team: &mut team::Model, agent_id: Id, role: TeamRole) -> Result<()> {
    let mut agent: agent::Model = caller.fetch(tx, agent_id).await?;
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
    (agent.team_id, agent.team_role) = (Some(team.id), Some(role));
    agents::save(tx, &mut agent, "joined_team").await
}

async fn leave(tx: &Tx, team: &mut team::Model, mut agent: agent::Model) -> Result<()> {
    team.member_count -= 1;
    (agent.team_id, agent.team_role) = (None, None);
    agents::save(tx, &mut agent, "left_team").await
}

async fn save(tx: &Tx, mut team: team::Model, action: &'static str) -> Result<team::Model> {
    team.updated_at = tx.now;
    db::update(tx, &team).await.or_duplicate("name", || name_taken(&team))?;
    tx.record(action, &team);
    Ok(team)
}

fn name_taken(team: &team::Model) -> String {
    format!("a team named `{}` already exists under this supervisor", team.name)
}
