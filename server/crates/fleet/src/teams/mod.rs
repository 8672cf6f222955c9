//! Teams and their members. An agent is in one team at a time, under that team's supervisor.

pub mod graphql;
mod members;

use async_graphql::{InputObject, MaybeUndefined};
pub use members::{add_member, memberships, remove_member, set_membership};
use members::{join, leave};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Deserialize;
use serde_json::Value;
use watchbill_base::{
    auth::{Caller, Permission},
    db::{self, Lock, Tx},
    error::{Error, OrDuplicate, Result},
    paging::{Order, Page, PageRequest},
    validate,
};
use watchbill_entity::{
    AgentId, Id, JsonText, SupervisorId, TeamId, agent, assignment, task,
    team::{self, Column, TeamRole},
};

use super::supervisors;
use crate::{
    coverage::{Affected, Coverage},
    renames::{Renamed, require_rules_follow},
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
    pub agent_ids: Option<Vec<AgentId>>,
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

pub async fn list(
    caller: &Caller,
    under: Option<SupervisorId>,
    page: PageRequest,
) -> Result<Page<team::Model>> {
    let subtree = caller.subtree(Permission::Read, under).await?;
    let teams = team::Entity::find().filter(subtree.holds(Column::SupervisorId));
    page.fetch(&caller.app, teams, Column::Id, Order::Ascending, |team| team.id).await
}

pub async fn create(
    caller: &Caller,
    supervisor_id: SupervisorId,
    input: CreateTeamInput,
) -> Result<team::Model> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let coverage = Coverage::of(&tx, Affected::Agents(input.agent_ids.clone().unwrap_or_default())).await?;
    let team = create_in(caller, &tx, supervisor_id, input).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    tx.commit().await.map(|()| team)
}

pub async fn create_in(
    caller: &Caller,
    tx: &Tx,
    supervisor_id: SupervisorId,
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
        coherence: Default::default(),
        created_at: tx.now,
        updated_at: tx.now,
    };
    db::insert(tx, &team).await.or_duplicate("name", || name_taken(&team))?;
    for agent_id in input.agent_ids.unwrap_or_default() {
        join(caller, tx, &mut team, agent_id, TeamRole::Member, None).await?;
    }
    save(tx, team, "created").await
}

pub async fn update(caller: &Caller, id: TeamId, input: UpdateTeamInput) -> Result<team::Model> {
    let (tx, team) = edit(caller, id).await?;
    caller.require_version(&tx, id, &team).await?;
    let coverage = Coverage::of(&tx, Affected::Team(id)).await?;
    let former = team.name.clone();
    let team = update_in(&tx, team, input).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    require_rules_follow(&tx, &former, Renamed::Team(id)).await?;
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
pub async fn delete(caller: &Caller, id: TeamId) -> Result<()> {
    let (tx, team) = edit(caller, id).await?;
    let coverage = Coverage::of(&tx, Affected::Team(id)).await?;
    delete_in(&tx, team).await?;
    coverage.check_lifted_rules(caller, &tx).await?;
    tx.commit().await
}

pub async fn delete_in(tx: &Tx, mut team: team::Model) -> Result<()> {
    let id = team.id;
    for member in agent::Entity::find().filter(agent::Column::TeamId.eq(id)).all(tx).await? {
        leave(tx, &mut team, member).await?;
    }
    let selecting = assignment::Entity::find().filter(assignment::Column::UntilRevision.is_null());
    if selecting.all(tx).await?.iter().any(|assignment| assignment.selector.team_id == Some(id)) {
        return Err(Error::conflict(format!(
            "policies are assigned to the team `{}`; unassign them first",
            team.name
        )));
    }
    super::refuse_open_tasks(tx, task::Column::TeamId.eq(id), &team.name).await?;
    super::drop_budgets(tx, id.untyped()).await?;
    team::Entity::delete_by_id(id).exec(tx).await?;
    tx.record("deleted", &team);
    Ok(())
}

async fn edit(caller: &Caller, id: TeamId) -> Result<(Tx, team::Model)> {
    let tx = caller.begin(Permission::Operate, Lock::Exclusive).await?;
    let team = caller.fetch(&tx, id).await?;
    Ok((tx, team))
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
