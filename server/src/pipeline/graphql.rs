use async_graphql::{Context, Object, Result};
use serde_json::{Value, json};
use watchbill_entity::{
    Id, Timestamp,
    event::{self, ActionRecord, EventKind},
};

use super::{Pipeline, Receipt, history};
use crate::{
    api::{Long, Paged, caller, object, page_cost},
    paging::PageRequest,
    policies::graphql::Truth,
};

object! {
    /// An immutable fact about an agent.
    Event from event: event::Model {
        /// The agent that it is about.
        agent_id: Id,
        /// Its place among that agent's events, from 1.
        number: Long = event.number.into(),
        /// The `id` that it was sent with.
        client_id: Option<String>,
        /// What it reports.
        kind: EventKind,
        /// When it happened, by the sender's word.
        at: Timestamp,
        /// When the server received it.
        received_at: Timestamp,
        /// The whole event, in the form of `POST /api/v1/events`.
        body: Value = json!(event.body),
        /// What the policies said about it.
        decision: Decision = event.decision.0.into(),
    }
}

object! {
    /// What the policies said about one event.
    Decision from decision: event::Decision {
        /// The revision of the tree and its policies that was in force.
        revision: Long = decision.revision.into(),
        /// How many policies judged the event.
        evaluated: u32,
        /// How long they took, in microseconds.
        duration_us: Long = Long(decision.duration_us),
        /// Those that matched or were unknown, in the order they acted. The rest were false.
        findings: Vec<Finding> = decision.findings.into_iter().map(Finding::from).collect(),
    }
}

object! {
    /// A policy that matched an event, or could not be decided.
    Finding from finding: event::Finding {
        /// The policy.
        policy_id: Id,
        /// Its name.
        policy_name: String,
        /// Its version at the time.
        policy_version: i32,
        /// TRUE or UNKNOWN.
        result: Truth = finding.result.into(),
        /// For a match, a sentence for each comparison that made it one.
        evidence: Vec<String> = finding.trace.iter().flat_map(|trace| trace.evidence()).collect(),
        /// For a match, each condition with the values it saw.
        trace: Option<Value> = finding.trace.map(|trace| json!(trace)),
        /// The actions that it called for.
        actions: Vec<ActionRecord>,
    }
}

#[derive(Default)]
pub struct EventQuery;

#[Object]
impl EventQuery {
    /// One event of the agent with this name.
    async fn event(&self, ctx: &Context<'_>, agent: String, number: Long) -> Result<Event> {
        Ok(history::get(caller(ctx), &agent, number.0).await?.into())
    }

    /// The events of the agent with this name, latest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn events(
        &self,
        ctx: &Context<'_>,
        agent: String,
        kinds: Option<Vec<EventKind>>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Event> {
        Ok(history::list(caller(ctx), &agent, kinds, PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct EventMutation;

#[Object]
impl EventMutation {
    /// Stores and judges events. They are on disk, with their effects, before it answers.
    async fn report_events(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Each in the form of `POST /api/v1/events`, the same that policies read.")]
        events: Vec<Value>,
    ) -> Result<Receipt> {
        Ok(ctx.data::<Pipeline>()?.ingest(caller(ctx), events.into_iter().map(Ok).collect()).await?)
    }
}
