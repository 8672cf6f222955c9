//! GraphQL types and resolvers for teams and memberships.

use async_graphql::{ComplexObject, Context, Object, OutputType, Result};
use watchbill_base::{
    api::{Paged, Relatives, batched, caller, editor, object, page_cost, related},
    edits::{EditVersion, Editable},
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, MembershipId, SupervisorId, TeamId, Timestamp, agent, kind, membership, supervisor,
    team::{self, TeamRole},
};
use watchbill_macros::boxed_resolvers;
use watchbill_policy::vitals;

use super::{CreateTeamInput, UpdateTeamInput};
use crate::{
    agents::graphql::Agent,
    supervisors::{Health, TeamHealth, graphql::Supervisor},
};

object! {
    /// A group of agents under one supervisor. List its members with `agents(filter: {teamId})`.
    #[graphql(complex)]
    Team from team: team::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = team.edit_version(),
        /// Its id.
        id: TeamId,
        /// Unique under its supervisor.
        name: String,
        /// What it is.
        description: Option<String>,
        /// What it is to achieve.
        objective: Option<String>,
        /// Any JSON object, for your own use.
        config: serde_json::Value = team.config.0,
        /// The supervisor it stands under.
        supervisor_id: SupervisorId,
        /// How many agents are in it.
        member_count: i32,
        /// Whether it works as one, as of the last evaluation.
        coherence: Coherence = team.coherence.0.into(),
        /// When it was created.
        created_at: Timestamp,
        /// When it last changed.
        updated_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Team {
    #[graphql(flatten)]
    async fn relatives(&self) -> Relatives<kind::Team> {
        Relatives(self.id)
    }
    /// The supervisor it stands under.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// Counts over its members, alerts and tasks.
    async fn health(&self, ctx: &Context<'_>) -> Result<Health> {
        Ok(batched::<TeamHealth>(ctx, self.id).await?.map(|team| team.0).unwrap_or_default())
    }
}

object! {
    /// Whether a team works as one. Each figure is from 0 to 1.
    Coherence from work: vitals::Coherence {
        /// `team.coherence`: alignment × load balance × (1 − duplicated work).
        score: f64 = work.coherence,
        /// The mean over the members for whom a model has judged it.
        alignment: Option<f64>,
        /// 1 when recent calls and held tasks are spread evenly.
        load_balance: f64,
        /// The share of recent work that another member has done too.
        duplicated_work: f64,
        /// Up to five of those pieces of work.
        duplicates: Vec<DuplicatedWork> = work.duplicates.into_iter().map(Into::into).collect(),
    }
}

object! {
    /// The same call or task, done by several members.
    DuplicatedWork from duplicate: vitals::Duplicate {
        /// The tool's name, or the task's title.
        work: String,
        /// The names of up to ten of them.
        agents: Vec<String>,
    }
}

object! {
    /// An agent's time in a team.
    #[graphql(complex)]
    Membership from membership: membership::Model {
        /// Its id.
        id: MembershipId,
        /// The team, which may have been deleted since.
        team_id: TeamId,
        /// The team's name when the agent left, or else when it joined.
        team_name: String,
        /// The agent.
        agent_id: AgentId,
        /// Its latest role.
        role: TeamRole,
        /// Any JSON object, for your own use.
        metadata: serde_json::Value = membership.metadata.0,
        /// When it joined.
        joined_at: Timestamp,
        /// When it left.
        left_at: Option<Timestamp>,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Membership {
    /// The agent.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, Some(self.agent_id)).await
    }
}

#[derive(Default)]
pub struct TeamQuery;

#[boxed_resolvers]
#[Object]
impl TeamQuery {
    /// One team.
    async fn team(&self, ctx: &Context<'_>, id: TeamId) -> Result<Team> {
        Ok(caller(ctx).read::<team::Model>(id).await?.into())
    }

    /// Who is and has been in which team, latest to join first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn memberships(
        &self,
        ctx: &Context<'_>,
        team_id: Option<TeamId>,
        agent_id: Option<AgentId>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Membership> {
        Ok(super::memberships(caller(ctx), team_id, agent_id, PageRequest { first, after })
            .await?
            .into_connection())
    }

    /// Teams, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn teams(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only those in this supervisor's subtree.")] supervisor_id: Option<SupervisorId>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Team> {
        Ok(super::list(caller(ctx), supervisor_id, PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct TeamMutation;

#[boxed_resolvers]
#[Object]
impl TeamMutation {
    /// Creates a team under a supervisor.
    async fn create_team(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        input: CreateTeamInput,
    ) -> Result<Team> {
        Ok(super::create(caller(ctx), supervisor_id, input).await?.into())
    }

    /// Changes a team.
    async fn update_team(
        &self,
        ctx: &Context<'_>,
        id: TeamId,
        input: UpdateTeamInput,
        based_on: Option<EditVersion>,
    ) -> Result<Team> {
        Ok(super::update(&editor(ctx, based_on), id, input).await?.into())
    }

    /// Deletes a team that has no unfinished tasks. Its members stay under its supervisor.
    async fn delete_team(&self, ctx: &Context<'_>, id: TeamId) -> Result<TeamId> {
        super::delete(caller(ctx), id).await?;
        Ok(id)
    }

    /// Adds an agent to a team and moves it to the team's supervisor, or changes a member's role or metadata.
    async fn add_team_member(
        &self,
        ctx: &Context<'_>,
        team_id: TeamId,
        agent_id: AgentId,
        #[graphql(desc = "The default is the role it has, or else MEMBER.")] role: Option<TeamRole>,
        #[graphql(desc = "Any JSON object, for your own use.")] metadata: Option<serde_json::Value>,
    ) -> Result<Team> {
        Ok(super::add_member(caller(ctx), team_id, agent_id, role, metadata).await?.into())
    }

    /// Takes an agent out of its team.
    async fn remove_team_member(
        &self,
        ctx: &Context<'_>,
        team_id: TeamId,
        agent_id: AgentId,
    ) -> Result<Team> {
        Ok(super::remove_member(caller(ctx), team_id, agent_id).await?.into())
    }
}
