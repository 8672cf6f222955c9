//! GraphQL resolvers for policy outcomes, proposals and drafts.

use async_graphql::{Context, Object, Result};
use watchbill_base::{
    api::{Long, Paged, caller, editor, page_cost},
    edits::EditVersion,
    paging::PageRequest,
};
use watchbill_entity::{ApprovalId, PolicyId, SupervisorId};
use watchbill_macros::boxed_resolvers;
use watchbill_supervision::{
    interventions::graphql::Intervention,
    policies::{proposals, report::Proposal},
};

use super::drafts;
use crate::replay::Backtests;

#[derive(Default)]
pub struct LearningQuery;

#[boxed_resolvers]
#[Object]
impl LearningQuery {
    /// A policy's verified interventions, latest first: its effectiveness over time.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn policy_outcomes(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Intervention> {
        Ok(super::outcomes(caller(ctx), policy_id, PageRequest { first, after }).await?.into_connection())
    }

    /// The changes put forward for a policy, its own adjustments included, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn policy_proposals(
        &self,
        ctx: &Context<'_>,
        policy_id: PolicyId,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Proposal> {
        Ok(proposals::list(caller(ctx), policy_id, PageRequest { first, after }).await?.into_connection())
    }

    /// The document of a guard that would hold calls like the one in this event. It saves nothing.
    async fn draft_rule(
        &self,
        ctx: &Context<'_>,
        agent: String,
        number: Long,
        #[graphql(default, desc = "The arguments that count. With none, it holds every call of the tool.")]
        tests: Vec<drafts::ArgumentTest>,
    ) -> Result<String> {
        Ok(drafts::rule_from_call(caller(ctx), &agent, number.0, tests).await?)
    }

    /// The document of a guard that held this call, changed to let the same agent make exactly that call. It saves nothing.
    async fn draft_exception(
        &self,
        ctx: &Context<'_>,
        approval_id: ApprovalId,
        #[graphql(desc = "Which guard, if several held it. The default is the first.")] policy_id: Option<
            PolicyId,
        >,
    ) -> Result<String> {
        Ok(drafts::exception_for_call(caller(ctx), approval_id, policy_id).await?)
    }
}

#[derive(Default)]
pub struct LearningMutation;

#[boxed_resolvers]
#[Object]
impl LearningMutation {
    /// Backtests a document over the last week and asks an admin to adopt it. The answer is the
    /// approval's id. Operators and admins only.
    async fn propose_policy(
        &self,
        ctx: &Context<'_>,
        source: String,
        reason: String,
        #[graphql(desc = "For a new policy, its owner, where it will be assigned in shadow mode.")]
        supervisor_id: Option<SupervisorId>,
        based_on: Option<EditVersion>,
    ) -> Result<Option<ApprovalId>> {
        Ok(super::propose(&editor(ctx, based_on), ctx.data::<Backtests>()?, source, supervisor_id, reason)
            .await?
            .approval_id)
    }
}
