//! The GraphQL API for searching calls, and for following decisions.

use async_graphql::{ComplexObject, Context, Object, Result, SimpleObject, Subscription};
use futures_util::Stream;
use serde::Serialize;
use serde_json::Value;
use watchbill_base::{
    api::{Long, Paged, caller, object, page_cost, related},
    error::Error,
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, ApprovalId, SupervisorId, Timestamp, agent, approval,
    event::{self, DenialCause},
    feed_entry::Topic,
};
use watchbill_fleet::{
    agents::graphql::Agent,
    audit::graphql::{Change, subscribe},
};
use watchbill_macros::boxed_resolvers;

use super::{CallDecision, CallFilter};
use crate::{gate::graphql::Verdict, inbox::graphql::Approval};

object! {
    /// A tool call that an agent asked about or reported, or a model call that the proxy refused.
    #[derive(Serialize)]
    #[graphql(complex)]
    Call from call: event::Model {
        /// When the server received it.
        at: Timestamp = call.received_at,
        /// The agent that made it.
        agent_id: AgentId,
        /// That agent's name at the time.
        #[serde(rename = "agent")]
        agent_name: String = call.body.agent.clone(),
        /// Its place among that agent's events.
        number: Long = call.number.into(),
        /// The job that it belongs to.
        conversation: Option<String> = call.body.conversation.clone(),
        /// Null for a model call.
        tool: Option<String> = call.body.tool.as_ref().map(|tool| tool.name.clone()),
        /// For a model call, the model.
        model: Option<String> = call.body.model_request.as_ref().map(|asked| asked.model.clone()),
        /// What the agent asked to call the tool with, masked as it is stored. Null for viewers.
        args: Option<Value> = call.body.tool.as_ref().and_then(|tool| tool.args.clone()),
        /// What an approver changed that to.
        edited_args: Option<Value> = call.gate.as_ref().and_then(|gate| Some(gate.edit.as_ref()?.args.clone())),
        /// Where it stands now. Null if the agent reported it without asking.
        verdict: Option<Verdict> = call.gate.as_ref().map(|gate| gate.verdict.into()),
        /// For a deny, what kind it is.
        cause: Option<DenialCause> = call.gate.as_ref().and_then(|gate| gate.cause),
        /// Why it was denied or held, or who approved it.
        reason: Option<String> = call.gate.as_ref().and_then(|gate| gate.reason.clone()),
        /// The names, at the time, of the policies that denied or held it.
        policies: Vec<String> = call.gate.as_ref().map(|gate| gate.policies.clone()).unwrap_or_default(),
        /// Whether it waited for a person.
        held: bool = call.gate.as_ref().is_some_and(|gate| gate.approval_id.is_some()),
        /// The approval that it waited for, or whose allowance let it through.
        approval_id: Option<ApprovalId> = call.gate.as_ref().and_then(|gate| gate.approval_id.or(gate.allowance_id)),
        /// Whether it worked, if that has been reported.
        ok: Option<bool> = call.gate.as_ref().map_or(call.body.ok, |gate| gate.result.as_ref()?.ok),
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Call {
    /// The agent that made it.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, Some(self.agent_id)).await
    }

    /// The approval that it waited for, or whose allowance let it through. Null once that has been pruned.
    async fn approval(&self, ctx: &Context<'_>) -> Result<Option<Approval>> {
        related::<approval::Model, _>(ctx, self.approval_id).await
    }
}

/// A call being denied or held, or let through by a person or an allowance.
#[derive(SimpleObject)]
#[graphql(complex)]
struct DecisionUpdate {
    #[graphql(flatten)]
    change: Change,
    #[graphql(flatten)]
    decision: CallDecision,
}

#[boxed_resolvers]
#[ComplexObject]
impl DecisionUpdate {
    /// The agent that asked, as it is now.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, Some(self.decision.agent_id)).await
    }
}

#[derive(Default)]
pub struct CallQuery;

#[boxed_resolvers]
#[Object]
impl CallQuery {
    /// The calls of all agents, newest first. Those that were denied or held outlast the other events.
    #[graphql(complexity = "200 + page_cost(first, child_complexity)")]
    async fn calls(
        &self,
        ctx: &Context<'_>,
        filter: Option<CallFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Call> {
        Ok(super::list(caller(ctx), filter.unwrap_or_default(), PageRequest { first, after }, false)
            .await?
            .into_connection())
    }
}

#[derive(Default)]
pub struct CallSubscription;

#[Subscription]
impl CallSubscription {
    /// Calls in a subtree as they are denied, held and let through, after a cursor or from now on. A call that no guard
    /// stops is left out.
    async fn decisions(
        &self,
        ctx: &Context<'_>,
        supervisor_id: Option<SupervisorId>,
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<DecisionUpdate>> + use<>> {
        subscribe(ctx, supervisor_id, after, Topic::Call.into(), |entry| {
            let decision = serde_json::from_str(entry.payload.as_deref().unwrap_or_default())
                .map_err(Error::internal)?;
            Ok(DecisionUpdate { change: entry.into(), decision })
        })
        .await
    }
}
