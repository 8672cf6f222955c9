//! GraphQL types and resolvers for hosted agents and run settings.

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use watchbill_base::{
    api::{Paged, caller, editor, object, page_cost, referenced, related},
    auth::Permission,
    db,
    edits::{EditVersion, Editable},
    paging::{Order, PageRequest},
};
use watchbill_entity::{
    AgentId, SupervisorId, agent,
    hosting::{self, Hosting},
    run_setup::{self, RunSettings},
    supervisor,
};
use watchbill_fleet::{
    agents::{RegisterAgentInput, graphql::Agent},
    supervisors::graphql::Supervisor,
};
use watchbill_macros::boxed_resolvers;

use super::setups;

/// An agent that the server runs itself.
#[derive(SimpleObject)]
#[graphql(complex)]
struct HostedAgent {
    /// The agent.
    agent: Agent,
}

impl From<agent::Model> for HostedAgent {
    fn from(agent: agent::Model) -> Self {
        Self { agent: agent.into() }
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl HostedAgent {
    /// Pass it as `basedOn` to `hostAgent`.
    async fn edit_version(&self, ctx: &Context<'_>) -> Result<EditVersion> {
        let row = referenced::<hosting::Model, hosting::Model>(ctx, Some(self.agent.id)).await?;
        Ok(row.map(|row| row.edit_version()).unwrap_or_default())
    }

    /// Its prompt, model and tools.
    async fn hosting(&self, ctx: &Context<'_>) -> Result<Hosting> {
        let row = referenced::<hosting::Model, hosting::Model>(ctx, Some(self.agent.id)).await?;
        Ok(row.map(|row| row.settings.0).unwrap_or_default())
    }
}

object! {
    /// A supervisor that takes runs.
    #[graphql(complex)]
    RunSetup from setup: run_setup::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = setup.edit_version(),
        /// The supervisor's id.
        supervisor_id: SupervisorId = setup.id,
        /// The agent whose events are the supervisor's own model and tool calls.
        agent_id: AgentId,
        /// How it carries runs out.
        settings: RunSettings = setup.settings.0,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl RunSetup {
    /// The supervisor.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// Those that it can give work to now.
    async fn delegates(&self, ctx: &Context<'_>) -> Result<Vec<String>> {
        let db = &caller(ctx).app.db;
        let (found, _) =
            super::delegates(db, &db::get(db, self.supervisor_id).await?, &self.settings).await?;
        Ok(found.into_iter().map(|delegate| delegate.name).collect())
    }
}

#[derive(Default)]
pub struct HostedQuery;

#[boxed_resolvers]
#[Object]
impl HostedQuery {
    /// The agents that the server runs itself, by name.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn hosted_agents(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only those in this supervisor's subtree.")] supervisor_id: Option<SupervisorId>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<HostedAgent> {
        let subtree = caller(ctx).subtree(Permission::Read, supervisor_id).await?;
        let ids = hosting::Entity::find().select_only().column(hosting::Column::Id).into_query();
        let hosted = watchbill_fleet::agents::in_service()
            .filter(agent::Column::Id.in_subquery(ids))
            .filter(subtree.holds(agent::Column::SupervisorId));
        let page = PageRequest { first, after }.fetch(
            &caller(ctx).app,
            hosted,
            agent::Column::Name,
            Order::Ascending,
            |agent| agent.name.clone(),
        );
        Ok(page.await?.into_connection())
    }

    /// The supervisors that take runs, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn run_setups(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only those in this supervisor's subtree.")] supervisor_id: Option<SupervisorId>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<RunSetup> {
        let subtree = caller(ctx).subtree(Permission::Read, supervisor_id).await?;
        let setups = run_setup::Entity::find().filter(subtree.holds(run_setup::Column::Id));
        let page = PageRequest { first, after }.fetch(
            &caller(ctx).app,
            setups,
            run_setup::Column::Id,
            Order::Ascending,
            |setup| setup.id,
        );
        Ok(page.await?.into_connection())
    }
}

#[derive(Default)]
pub struct HostedMutation;

#[boxed_resolvers]
#[Object]
impl HostedMutation {
    /// Registers an agent and has the server run it. If either is refused, nothing is made. Admins only.
    async fn add_hosted_agent(
        &self,
        ctx: &Context<'_>,
        input: RegisterAgentInput,
        hosting: Hosting,
    ) -> Result<Agent> {
        Ok(super::add(caller(ctx), input, hosting).await?.into())
    }
    /// Has the server run an agent. Admins only.
    async fn host_agent(
        &self,
        ctx: &Context<'_>,
        agent_id: AgentId,
        #[graphql(desc = "Null makes it an external agent again.")] hosting: Option<Hosting>,
        based_on: Option<EditVersion>,
    ) -> Result<Agent> {
        Ok(super::host(&editor(ctx, based_on), agent_id, hosting).await?.into())
    }

    /// Has a supervisor take runs. Those under way keep the settings that they began with. Admins only.
    async fn set_run_settings(
        &self,
        ctx: &Context<'_>,
        supervisor_id: SupervisorId,
        #[graphql(desc = "Null has it take no more.")] settings: Option<RunSettings>,
        based_on: Option<EditVersion>,
    ) -> Result<Supervisor> {
        Ok(setups::set(&editor(ctx, based_on), supervisor_id, settings).await?.into())
    }
}
