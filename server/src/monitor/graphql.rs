use async_graphql::{Context, Object, Result};
use watchbill_entity::Id;

use super::Monitor;
use crate::{
    api::caller,
    fleet::{agents::graphql::Agent, supervisors::graphql::Supervisor},
};

#[derive(Default)]
pub struct MonitorMutation;

#[Object]
impl MonitorMutation {
    /// Looks over the agents, teams and tasks of a subtree now, as each evaluation interval does.
    async fn evaluate_supervisor(&self, ctx: &Context<'_>, id: Id) -> Result<Supervisor> {
        Ok(ctx.data::<Monitor>()?.evaluate(caller(ctx), id).await?.into())
    }

    /// Forgets what is usual for an agent, so that it is learnt again.
    async fn reset_baseline(&self, ctx: &Context<'_>, agent_id: Id) -> Result<Agent> {
        Ok(super::reset_baseline(caller(ctx), agent_id).await?.into())
    }
}
