//! GraphQL queries and mutations for heartbeat summaries, erasure and pruning.

use async_graphql::{Context, Object, Result};
use serde_json::{Value, json};
use watchbill_base::{
    api::{Long, Paged, caller, object, page_cost},
    paging::PageRequest,
};
use watchbill_entity::{Timestamp, heartbeat_hour};
use watchbill_macros::boxed_resolvers;

use super::{
    erase::{self, Erasure},
    heartbeats,
    history::{self, PrunedHistory},
};

object! {
    /// What is left of an hour's plain heartbeats.
    HeartbeatHour from row: heartbeat_hour::Model {
        /// When the hour began.
        hour: Timestamp = Timestamp::from_micros(row.hour.saturating_mul(heartbeat_hour::HOUR_MICROS)),
        /// How many there were.
        count: Long = row.count.into(),
        /// For each metric, its `count`, `min`, `mean` and `max`.
        metrics: Value = json!(row.metrics),
    }
}

#[derive(Default)]
pub struct RetentionQuery;

#[boxed_resolvers]
#[Object]
impl RetentionQuery {
    /// The heartbeats of the agent with this name that have been rolled up, latest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn heartbeat_hours(
        &self,
        ctx: &Context<'_>,
        agent: String,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<HeartbeatHour> {
        Ok(heartbeats::list(caller(ctx), &agent, PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct RetentionMutation;

#[boxed_resolvers]
#[Object]
impl RetentionMutation {
    /// Erases what was said in a conversation, and the copies that its kept events and its runs lead to. It cannot be undone. Admins only.
    async fn erase_conversation(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "As events name it, or a run's `conversationId`.")] conversation: String,
        #[graphql(desc = "Only in the events of the agent with this name, where others use the same id.")]
        agent: Option<String>,
    ) -> Result<Erasure> {
        Ok(erase::conversation(ctx.data::<watchbill_pipeline::Pipeline>()?, caller(ctx), conversation, agent)
            .await?)
    }

    /// Deletes the audit log up to a time, and the interventions, approvals and runs that had ended by then.
    /// It cannot be undone. Admins of the whole server only.
    async fn prune_history(&self, ctx: &Context<'_>, before: Timestamp) -> Result<PrunedHistory> {
        Ok(history::prune(caller(ctx), before).await?)
    }
}
