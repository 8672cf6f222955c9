//! GraphQL types and resolvers for conversations.

use async_graphql::{ComplexObject, Context, Object, Result};
use watchbill_base::{
    api::{Paged, caller, object, page_cost, related},
    auth::Permission,
    blocking,
    paging::PageRequest,
};
use watchbill_entity::{Timestamp, agent, conversation::ConversationOutcome};
use watchbill_fleet::agents::graphql::Agent;
use watchbill_macros::boxed_resolvers;
use watchbill_pipeline::{
    Pipeline,
    conversations::{
        RiskSummary,
        timeline::{self, TimelineEntry},
    },
};
use watchbill_risk::Accuracy;

use super::{Conversation, ConversationFilter, outcome, risk};

#[boxed_resolvers]
#[ComplexObject]
impl Conversation {
    /// Its agent.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, Some(self.agent_id)).await
    }

    /// Its messages, calls, results and model calls, oldest first. Those that have left retention are left out.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn timeline(
        &self,
        ctx: &Context<'_>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<TimelineEntry> {
        caller(ctx).require(Permission::Read)?;
        Ok(timeline::page(caller(ctx), &self.row, PageRequest { first, after }).await?.into_connection())
    }

    /// The three things that raise its risk most. They quote it, so viewers get none.
    #[graphql(complexity = 100)]
    async fn risk_reasons(&self, ctx: &Context<'_>) -> Result<Vec<String>> {
        let app = &caller(ctx).app;
        let models = ctx.data::<Pipeline>()?.risk_models.current(&app.db).await?;
        let Some(model) =
            models.whole.as_ref().filter(|_| self.risk.is_some() && caller(ctx).reads_content())
        else {
            return Ok(Vec::new());
        };
        let steps = risk::steps(app, &self.row).await?;
        Ok(blocking::run(|| model.score(&steps).reasons))
    }
}

object! {
    /// What the server has learned from conversations' outcomes.
    RiskModel from summary: RiskSummary {
        /// When it last learned. Null until there has been an outcome.
        trained_at: Option<Timestamp>,
        /// The model behind a conversation's `risk`.
        whole: RiskAccuracy = summary.whole.into(),
        /// The model behind `conversation.risk` in policies, which knows only what came before a call.
        before_call: RiskAccuracy = summary.before_call.into(),
    }
}

object! {
    /// How well a model orders conversations that it has not learned from.
    RiskAccuracy from accuracy: Accuracy {
        /// Why it gives no scores, if it gives none.
        silent_because: Option<String> = accuracy.reason_for_silence(),
        /// How many failed conversations it has learned from.
        failed: usize,
        /// How many successful ones.
        succeeded: usize,
        /// How often a failed conversation scores above a successful one, both held out. One half is chance.
        held_out_auroc: Option<f64>,
    }
}

#[derive(Default)]
pub struct ConversationQuery;

#[boxed_resolvers]
#[Object]
impl ConversationQuery {
    /// One conversation of the agent with this name.
    async fn conversation(&self, ctx: &Context<'_>, agent: String, name: String) -> Result<Conversation> {
        Ok(super::get(ctx.data::<Pipeline>()?, caller(ctx), &agent, &name).await?)
    }

    /// Conversations, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn conversations(
        &self,
        ctx: &Context<'_>,
        filter: Option<ConversationFilter>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Conversation> {
        let (filter, page) = (filter.unwrap_or_default(), PageRequest { first, after });
        Ok(super::list(ctx.data::<Pipeline>()?, caller(ctx), filter, page).await?.into_connection())
    }

    /// How far conversations' risks can be trusted. There is one model for the whole server.
    async fn risk_model(&self, ctx: &Context<'_>) -> Result<RiskModel> {
        caller(ctx).require(Permission::Read)?;
        Ok(RiskSummary::read(&caller(ctx).app.db).await?.into())
    }
}

#[derive(Default)]
pub struct ConversationMutation;

#[boxed_resolvers]
#[Object]
impl ConversationMutation {
    /// Says whether a conversation did what it was for. Null takes that back. Operators and admins may, and so may the
    /// agent's own token until one of them has.
    async fn set_outcome(
        &self,
        ctx: &Context<'_>,
        agent: String,
        conversation: String,
        outcome: Option<ConversationOutcome>,
    ) -> Result<Conversation> {
        Ok(outcome::set(ctx.data::<Pipeline>()?, caller(ctx), &agent, &conversation, outcome).await?)
    }
}
