//! The GraphQL API for halts.

use async_graphql::{ComplexObject, Context, Object, Result};
use watchbill_base::{
    api::{Paged, caller, in_scope, object, page_cost, related},
    auth::Permission,
    paging::PageRequest,
};
use watchbill_entity::{HaltId, SupervisorId, Timestamp, halt, supervisor};
use watchbill_fleet::supervisors::graphql::Supervisor;
use watchbill_macros::boxed_resolvers;

use super::HaltInput;

object! {
    /// An order to deny every check in a subtree, or those for one tool.
    #[graphql(complex)]
    Halt from halt: halt::Model {
        /// Its id.
        id: HaltId,
        /// The root of the subtree; null is the whole server.
        supervisor_id: Option<SupervisorId>,
        /// Null is every tool.
        tool: Option<String>,
        /// What agents are told.
        reason: Option<String>,
        /// Who imposed it.
        created_by: String,
        /// When they did.
        created_at: Timestamp,
        /// Who lifted it.
        lifted_by: Option<String>,
        /// When they did.
        lifted_at: Option<Timestamp>,
        #[graphql(skip)]
        authority: Option<SupervisorId>,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Halt {
    /// Whether the caller may lift it.
    async fn can_lift(&self, ctx: &Context<'_>) -> Result<bool> {
        Ok(caller(ctx).require(Permission::Operate).is_ok()
            && self.lifted_at.is_none()
            && in_scope(ctx, self.supervisor_id).await?
            && in_scope(ctx, self.authority).await?)
    }
    /// Null for the whole server, and where it lies above the caller's scope.
    async fn supervisor(&self, ctx: &Context<'_>) -> Result<Option<Supervisor>> {
        related::<supervisor::Model, _>(ctx, self.supervisor_id).await
    }
}

#[derive(Default)]
pub struct HaltQuery;

#[boxed_resolvers]
#[Object]
impl HaltQuery {
    /// The standing halts that bind any part of the caller's subtree, oldest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn halts(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<Halt> {
        Ok(super::list(caller(ctx), PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct HaltMutation;

#[boxed_resolvers]
#[Object]
impl HaltMutation {
    /// Denies every such check, from the next one until the halt is lifted.
    async fn halt(&self, ctx: &Context<'_>, input: HaltInput) -> Result<Halt> {
        Ok(super::impose(caller(ctx), input).await?.into())
    }

    /// Lifts a halt. It needs an operator whose scope covers that of whoever imposed it.
    async fn lift_halt(&self, ctx: &Context<'_>, id: HaltId) -> Result<Halt> {
        Ok(super::lift(caller(ctx), id).await?.into())
    }
}
