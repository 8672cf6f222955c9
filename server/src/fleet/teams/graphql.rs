use async_graphql::{ComplexObject, Context, Object, Result};
use watchbill_entity::{
    Id, Timestamp, supervisor,
    team::{self, TeamRole},
};

use super::{CreateTeamInput, UpdateTeamInput};
use crate::{
    api::{Paged, caller, object, page_cost, related},
    fleet::supervisors::graphql::Supervisor,
    paging::PageRequest,
};

object! {
    /// A group of agents under one supervisor. List its members with `agents(filter: {teamId})`.
    #[graphql(complex)]
    Team from team: team::Model {
        /// Its id.
        id: Id,
        /// Unique under its supervisor.
        name: String,
        /// What it is.
        description: Option<String>,
        /// What it is to achieve.
        objective: Option<String>,
        /// Any JSON object, for your own use.
        config: serde_json::Value = team.config.0,
        /// The supervisor it stands under.
        supervisor_id: Id,
        /// How many agents are in it.
        member_count: i32,
        /// When it was created.
        created_at: Timestamp,
        /// When it last changed.
        updated_at: Timestamp,
    }
}

#[ComplexObject]
impl Team {
    /// The supervisor it stands under.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }
}

#[derive(Default)]
pub struct TeamQuery;

#[Object]
impl TeamQuery {
    /// One team.
    async fn team(&self, ctx: &Context<'_>, id: Id) -> Result<Team> {
        Ok(caller(ctx).read::<team::Model>(id).await?.into())
    }

    /// Teams, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn teams(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only those in this supervisor's subtree.")] supervisor_id: Option<Id>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Team> {
        Ok(super::list(caller(ctx), supervisor_id, PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct TeamMutation;

#[Object]
impl TeamMutation {
    /// Creates a team under a supervisor.
    async fn create_team(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Id,
        input: CreateTeamInput,
    ) -> Result<Team> {
        Ok(super::create(caller(ctx), supervisor_id, input).await?.into())
    }

    /// Changes a team.
    async fn update_team(&self, ctx: &Context<'_>, id: Id, input: UpdateTeamInput) -> Result<Team> {
        Ok(super::update(caller(ctx), id, input).await?.into())
    }

    /// Deletes a team. Its members stay under its supervisor.
    async fn delete_team(&self, ctx: &Context<'_>, id: Id) -> Result<Id> {
        super::delete(caller(ctx), id).await?;
        Ok(id)
    }

    /// Adds an agent to a team and moves it to the team's supervisor, or changes a member's role.
    async fn add_team_member(
        &self,
        ctx: &Context<'_>,
        team_id: Id,
        agent_id: Id,
        #[graphql(default_with = "TeamRole::Member")] role: TeamRole,
    ) -> Result<Team> {
        Ok(super::add_member(caller(ctx), team_id, agent_id, role).await?.into())
    }

    /// Takes an agent out of its team.
    async fn remove_team_member(&self, ctx: &Context<'_>, team_id: Id, agent_id: Id) -> Result<Team> {
        Ok(super::remove_member(caller(ctx), team_id, agent_id).await?.into())
    }
}
