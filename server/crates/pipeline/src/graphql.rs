//! GraphQL types and resolvers for events and their decisions.

use std::collections::BTreeMap;

use async_graphql::{ComplexObject, Context, Enum, Object, Result};
use serde_json::{Value, json};
use watchbill_base::{
    api::{Long, Paged, caller, object, page_cost, related},
    paging::PageRequest,
};
use watchbill_entity::{
    AgentId, PolicyId, Timestamp, agent,
    event::{self, ActionRecord, EventKind},
};
use watchbill_fleet::agents::graphql::Agent;
use watchbill_macros::boxed_resolvers;
use watchbill_policy::CallPhase;
use watchbill_supervision::policies::graphql::Truth;

use super::{Pipeline, Receipt, gate::graphql::CheckState, history};

object! {
    /// An immutable fact about an agent.
    #[graphql(complex)]
    Event from event: event::Model {
        /// The agent that it is about.
        agent_id: AgentId,
        /// Its place among that agent's events, from 1.
        number: Long = event.number.into(),
        /// The `id` that it was sent with.
        client_id: Option<String> = event.body.id.clone(),
        /// What it reports.
        kind: EventKind,
        /// When it happened, by the sender's word.
        at: Timestamp,
        /// When the server received it.
        received_at: Timestamp,
        /// The job that it belongs to.
        conversation: Option<String> = event.body.conversation.clone(),
        /// For a tool call, the tool and its arguments.
        tool: Option<ToolCall> = event.body.tool.clone().map(Into::into),
        /// The model and the tokens that it reports.
        usage: Option<Usage> = event.body.usage.clone().map(Into::into),
        /// Whether what it reports worked.
        ok: Option<bool> = event.body.ok,
        /// How long that took.
        duration_ms: Option<f64> = event.body.duration_ms.as_ref().and_then(|took| took.as_f64()),
        /// What it says. Null for viewers.
        text: Option<String> = event.body.text.clone(),
        /// The labels that it gave its conversation or its cost.
        labels: Option<BTreeMap<String, String>> = event.body.labels.clone(),
        /// The OpenTelemetry trace that it came from, or that also told of it.
        trace_id: Option<String> = [&event.body.id, &event.twin].into_iter().flatten().find_map(|id| trace_of(id)),
        /// The part that it plays in a call through the gate.
        call_part: Option<CallPart> = CallPart::of(event.facts.part),
        /// For a check, where it stands now.
        check: Option<CheckState> = event.gate.map(|gate| gate.0.into()),
        /// What it cost, in the server's currency.
        cost: Option<f64> = event.body.usage.as_ref().and_then(|usage| usage.cost.as_ref()?.as_f64()),
        /// Where that figure is from.
        cost_source: Option<CostSource> =
            event.body.usage.as_ref().and_then(|usage| usage.cost.as_ref()).map(|_| event.facts.cost_source.into()),
        /// The paths at which it holds placeholders for masked values.
        masked: Vec<String> = event.facts.0.masked,
        /// The whole event, in the form of `POST /api/v1/events`. Viewers get it without its content.
        body: Value = json!(event.body),
        /// What the policies said about it.
        decision: Decision = event.decision.0.into(),
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Event {
    /// The agent that it is about.
    async fn agent(&self, ctx: &Context<'_>) -> Result<Option<Agent>> {
        related::<agent::Model, _>(ctx, Some(self.agent_id)).await
    }
}

fn trace_of(event_id: &str) -> Option<String> {
    Some(event_id.strip_prefix(crate::span_dedup::SPAN_PREFIX)?.split_once(':')?.0.to_owned())
}

object! {
    /// A tool, and what it is called with.
    ToolCall from tool: watchbill_policy::Tool {
        /// The tool's name.
        name: String,
        /// Masked as they are stored. Null for viewers.
        args: Option<Value>,
    }
}

object! {
    /// What a model call used.
    #[graphql(name = "EventUsage")]
    Usage from usage: watchbill_policy::Usage {
        /// The model's name.
        model: Option<String>,
        /// All of its input.
        input_tokens: Option<Long> = usage.input_tokens.map(Long),
        /// All of its output.
        output_tokens: Option<Long> = usage.output_tokens.map(Long),
        /// The part of the input that was read from a cache.
        cached_input_tokens: Option<Long> = usage.cached_input_tokens.map(Long),
        /// The part of the input that was written to a cache.
        cache_write_tokens: Option<Long> = usage.cache_write_tokens.map(Long),
        /// The part of the output that was reasoning.
        reasoning_tokens: Option<Long> = usage.reasoning_tokens.map(Long),
    }
}

/// The part that an event plays in a call through the gate.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
pub enum CallPart {
    /// The agent asked.
    Check,
    /// A held call was let through. The server writes it, and `eventCount` leaves it out.
    Release,
    /// The agent said how it went.
    Result,
    /// A second report added to what was known. The server writes it, and `eventCount` leaves it out.
    Merge,
}

/// Where an event's cost is from.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
#[graphql(remote = "watchbill_policy::CostSource")]
pub enum CostSource {
    /// Its sender gave it.
    Reported,
    /// Its tokens at its model's price.
    Priced,
    /// Its tokens at the fallback rate, since its model had no price.
    Estimated,
}

impl CallPart {
    fn of(part: CallPhase) -> Option<Self> {
        match part {
            CallPhase::Report => None,
            CallPhase::Check | CallPhase::Admission => Some(Self::Check),
            CallPhase::Release => Some(Self::Release),
            CallPhase::Result(_) => Some(Self::Result),
            CallPhase::Merge(_) => Some(Self::Merge),
        }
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
    #[graphql(complex)]
    Finding from finding: event::Finding {
        /// The policy.
        policy_id: PolicyId,
        /// Its name.
        policy_name: String,
        /// Its version at the time.
        policy_version: i32,
        /// TRUE or UNKNOWN.
        result: Truth = finding.result.into(),
        /// Whether it was assigned in shadow mode.
        shadow: bool,
        /// Where there is a trace, a sentence for each comparison that decided it.
        evidence: Vec<String> = finding.trace.iter().flat_map(|trace| trace.evidence()).collect(),
        /// For a match or a guard, each condition with the values it saw. See also `explainDecision`.
        trace: Option<Value> = finding.trace.map(|trace| json!(trace)),
        /// The actions that it called for.
        actions: Vec<ActionRecord>,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Finding {
    /// The policy, as of its latest version.
    async fn policy(
        &self,
        ctx: &Context<'_>,
    ) -> Result<Option<watchbill_supervision::policies::graphql::Policy>> {
        watchbill_supervision::policies::graphql::linked_policy(ctx, Some(self.policy_id)).await
    }
}

#[derive(Default)]
pub struct EventQuery;

#[boxed_resolvers]
#[Object]
impl EventQuery {
    /// One event of the agent with this name.
    async fn event(&self, ctx: &Context<'_>, agent: String, number: Long) -> Result<Event> {
        Ok(history::get(caller(ctx), &agent, number.0).await?.into())
    }

    /// The events of the agent with this name, latest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    #[expect(clippy::too_many_arguments, reason = "they are the field's")]
    async fn events(
        &self,
        ctx: &Context<'_>,
        agent: String,
        kinds: Option<Vec<EventKind>>,
        #[graphql(desc = "Only among this many of its latest, which bounds the search for a rare kind.")]
        among_latest: Option<u32>,
        #[graphql(desc = "Only the one with this number, and those before it.")] up_to: Option<Long>,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Event> {
        Ok(history::list(
            caller(ctx),
            &agent,
            kinds,
            among_latest,
            up_to.map(|number| number.0),
            PageRequest { first, after },
        )
        .await?
        .into_connection())
    }
}

#[derive(Default)]
pub struct EventMutation;

#[boxed_resolvers]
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
