//! GraphQL mutations that evaluate a supervisor now and reset an agent's baseline.

use async_graphql::{Context, Object, Result};
use watchbill_base::api::caller;
use watchbill_entity::{AgentId, SupervisorId};
use watchbill_fleet::{agents::graphql::Agent, supervisors::graphql::Supervisor};
use watchbill_macros::boxed_resolvers;

use super::Monitor;

#[derive(Default)]
pub struct MonitorMutation;

#[boxed_resolvers]
#[Object]
impl MonitorMutation {
    /// Looks over the agents, teams and tasks of a subtree now, as each evaluation interval does.
    async fn evaluate_supervisor(&self, ctx: &Context<'_>, id: SupervisorId) -> Result<Supervisor> {
        Ok(ctx.data::<Monitor>()?.evaluate(caller(ctx), id).await?.into())
    }

    /// Forgets what is usual for an agent, so that it is learnt again.
    async fn reset_baseline(&self, ctx: &Context<'_>, agent_id: AgentId) -> Result<Agent> {
        Ok(super::reset_baseline(caller(ctx), agent_id).await?.into())
    }
}
