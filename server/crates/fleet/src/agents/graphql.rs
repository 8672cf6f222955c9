//! GraphQL types and resolvers for agents and their instances.

use std::collections::{BTreeMap, HashMap};

use async_graphql::{ComplexObject, Context, Object, OutputType, Result, SimpleObject};
use watchbill_base::{
    api::{Batched, Long, Paged, Relatives, batched, caller, editor, object, page_cost, related},
    app::App,
    edits::{EditVersion, Editable},
    error::Error,
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, SupervisorId, TeamId, Timestamp,
    agent::{self, AgentStatus},
    kind, supervisor,
    team::{self, TeamRole},
};
use watchbill_macros::boxed_resolvers;

use super::{
    AgentFilter, RegisterAgentInput,
    edit::{self, UpdateAgentInput},
    instances::{LiveInstances, is_connected},
    lifecycle,
    progress::Progress,
    vitals::Vitals,
};
use crate::{supervisors::graphql::Supervisor, teams::graphql::Team};

object! {
    /// A supervised agent.
    #[graphql(complex)]
    Agent from agent: agent::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = agent.edit_version(),
        /// Its id.
        id: AgentId,
        /// What monitoring has found of it.
        vitals: Vitals = (&agent).into(),
        /// Unique on the server.
        name: String,
        /// What it does.
        description: Option<String>,
        /// The supervisor it stands under.
        supervisor_id: SupervisorId,
        /// The team it is in.
        team_id: Option<TeamId>,
        /// Its place in that team.
        team_role: Option<TeamRole>,
        /// Text values that policies can read.
        labels: BTreeMap<String, String> = agent.labels.0,
        /// What it can do.
        capabilities: Vec<String> = agent.capabilities.0,
        /// How many tasks it may hold at once.
        capacity: i32,
        /// What its work costs. Tasks go to the cheapest capable agent first.
        cost_tier: agent::CostTier,
        /// The strongest hold on it, or else what its events say.
        status: AgentStatus,
        #[graphql(skip)]
        event_count: Long = Long(agent.state.event_count),
        /// The greater of its computed score and the last that it reported, from 0 to 1.
        anomaly_score: f64 = agent.state.anomaly_score,
        /// How many readings in a row have been 0.8 or more.
        consecutive_anomalous_readings: Long = Long(agent.state.consecutive_anomalous_readings),
        /// The sum over its events.
        input_tokens: Long = Long(agent.state.input_tokens),
        /// The sum over its events.
        output_tokens: Long = Long(agent.state.output_tokens),
        /// The last value it reported for each metric, for up to 64 metrics.
        metrics: serde_json::Value = serde_json::json!(agent.state.metrics),
        #[graphql(skip)]
        last_seen_at: Option<Timestamp>,
        /// Whether it is paused, even if a stronger hold is its status.
        is_paused: bool = agent.paused,
        /// When it was retired or deleted.
        retired_at: Option<Timestamp>,
        /// When it was deleted. Its name then says so.
        deleted_at: Option<Timestamp>,
        /// When it was registered.
        created_at: Timestamp,
        /// When it last changed, other than by reporting.
        updated_at: Timestamp,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Agent {
    /// How many events it has reported.
    async fn event_count(&self, ctx: &Context<'_>) -> Result<Long> {
        let latest = batched::<Progress>(ctx, self.id).await?.and_then(|latest| latest.event_count);
        Ok(latest.map_or(self.event_count, Long::from))
    }

    /// When its last event was received.
    async fn last_seen_at(&self, ctx: &Context<'_>) -> Result<Option<Timestamp>> {
        Ok(batched::<Progress>(ctx, self.id).await?.map_or(self.last_seen_at, |latest| latest.last_seen_at))
    }
    /// The supervisor it stands under.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, Some(self.supervisor_id)).await
    }

    /// The team it is in.
    async fn team(&self, ctx: &Context<'_>) -> Result<Option<Team>> {
        related::<team::Model, _>(ctx, self.team_id).await
    }

    #[graphql(flatten)]
    async fn relatives(&self) -> Relatives<kind::Agent> {
        Relatives(self.id)
    }

    /// Its live instances.
    async fn instances(&self, ctx: &Context<'_>) -> Result<Vec<Instance>> {
        Ok(batched::<Instances>(ctx, self.id).await?.map(|instances| instances.0).unwrap_or_default())
    }
}

/// One process or pod of an agent.
#[derive(Clone, SimpleObject)]
pub struct Instance {
    /// What its events call it.
    name: String,
    /// The process id that it last reported as `data.pid`.
    pid: Option<Long>,
    /// Whether an executor is taking its commands.
    connected: bool,
    /// When it was first seen.
    created_at: Timestamp,
    /// When it last reported or asked for commands.
    last_seen_at: Timestamp,
}

#[derive(Clone)]
struct Instances(Vec<Instance>);

impl Batched for Instances {
    type Kind = kind::Agent;

    async fn load(app: &App, ids: &[AgentId]) -> watchbill_base::error::Result<HashMap<AgentId, Self>> {
        let now = app.clock.now();
        let live_instances = LiveInstances::load(&app.db, ids, now).await?;
        let view = |instance: &watchbill_entity::instance::Model| Instance {
            name: instance.name.clone(),
            pid: instance.pid.map(Long::from),
            connected: is_connected(instance, now),
            created_at: instance.created_at,
            last_seen_at: instance.last_seen_at,
        };
        Ok(ids.iter().map(|id| (*id, Self(live_instances.live(*id).map(view).collect()))).collect())
    }
}

#[derive(Default)]
pub struct AgentQuery;

#[boxed_resolvers]
#[Object]
impl AgentQuery {
    /// One agent, by its name or by its id.
    async fn agent(&self, ctx: &Context<'_>, name: Option<String>, id: Option<AgentId>) -> Result<Agent> {
        Ok(match (name, id) {
            (Some(name), None) => super::get(caller(ctx), &name).await?.into(),
            (None, Some(id)) => super::get_by_id(caller(ctx), id).await?.into(),
            _ => return Err(Error::invalid("name", "or `id` must be given, and not both").into()),
        })
    }

    /// Agents, by name.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn agents(
        &self,
        ctx: &Context<'_>,
        filter: Option<AgentFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Agent> {
        Ok(super::list(caller(ctx), filter.unwrap_or_default(), PageRequest { first, after })
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct AgentMutation;

#[boxed_resolvers]
#[Object]
impl AgentMutation {
    /// Registers an agent ahead of its first event.
    async fn register_agent(&self, ctx: &Context<'_>, input: RegisterAgentInput) -> Result<Agent> {
        Ok(super::register(caller(ctx), input).await?.into())
    }

    /// Renames an agent, which keeps its history and its own tokens. What reports under the old name is refused. Admins only.
    async fn rename_agent(&self, ctx: &Context<'_>, id: AgentId, name: String) -> Result<Agent> {
        Ok(lifecycle::rename(caller(ctx), id, name).await?.into())
    }

    /// Takes an agent out of its team, of lists and of monitoring. Its checks are denied, and its history stays.
    async fn retire_agent(&self, ctx: &Context<'_>, id: AgentId) -> Result<Agent> {
        Ok(lifecycle::retire(caller(ctx), id).await?.into())
    }

    /// Puts a retired agent back in service.
    async fn restore_agent(&self, ctx: &Context<'_>, id: AgentId) -> Result<Agent> {
        Ok(lifecycle::restore(caller(ctx), id).await?.into())
    }

    /// Retires an agent for good, revokes its own tokens and frees its name. Its history stays. Admins only.
    async fn delete_agent(&self, ctx: &Context<'_>, id: AgentId) -> Result<AgentId> {
        Ok(lifecycle::delete(caller(ctx), id).await?.id)
    }

    /// Changes an agent, or moves it to another supervisor.
    async fn update_agent(
        &self,
        ctx: &Context<'_>,
        id: AgentId,
        input: UpdateAgentInput,
        based_on: Option<EditVersion>,
    ) -> Result<Agent> {
        Ok(edit::update(&editor(ctx, based_on), id, input).await?.into())
    }
}
