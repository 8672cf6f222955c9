//! A conversation as a person reads it: its messages, calls, results, verdicts and cost, in order.

use std::{collections::HashMap, sync::Arc};

use async_graphql::{ComplexObject, Context, Enum, SimpleObject};
use serde::Serialize;
use serde_json::Value;
use watchbill_base::{
    api::{Long, related},
    auth::Caller,
    error::Result,
    paging::{Order, Page, PageRequest},
};
use watchbill_entity::{
    AgentId, ApprovalId, Timestamp,
    approval::{self, HeldCall},
    conversation,
    event::{self, EventKind},
};
use watchbill_macros::boxed_resolvers;
use watchbill_policy::{
    CallPhase, Usage, clip,
    conversation::{NOT_KEPT, Role, Step},
};

use super::read;
use crate::{Pipeline, event_store::Events, gate::graphql::Verdict, inbox::graphql::Approval};

const LAST_TURNS: usize = 6;
const EVENTS_SEARCHED_FOR_TURNS: usize = 24;
const CHARS_OF_A_TURN: usize = 1_000;

/// What an entry of a timeline tells of.
#[derive(Clone, Copy, Default, PartialEq, Eq, Enum, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[graphql(name = "TimelineEntryKind")]
pub enum EntryKind {
    /// The user said something.
    UserMessage,
    /// The agent said something.
    AssistantMessage,
    /// The agent asked to call a tool, or reported a call.
    Call,
    /// A held call was let through.
    Release,
    /// A tool answered.
    Result,
    /// The agent called a model.
    ModelCall,
    /// The agent raised an alert.
    Alert,
    /// Any other event.
    #[default]
    Other,
}

/// One thing that happened in a conversation. Viewers get no `text`, `args` or `result`.
#[derive(Default, SimpleObject, Serialize)]
#[graphql(complex)]
pub struct TimelineEntry {
    /// What it tells of.
    kind: EntryKind,
    /// Its event's place among the agent's events. Null if it was imported.
    event_number: Option<Long>,
    /// When it happened. Null if it was imported.
    at: Option<Timestamp>,
    /// What was said, an alert's summary, or why a call failed.
    text: Option<String>,
    /// The name of the tool, the model or the alert.
    name: Option<String>,
    /// A call's arguments.
    args: Option<Value>,
    /// What the tool returned.
    result: Option<Value>,
    /// Whether only the beginning of `text` or `result` is here, or none of it.
    cut: bool,
    /// Whether it worked.
    ok: Option<bool>,
    /// For a check, where it stands now.
    verdict: Option<Verdict>,
    /// Why it was denied or held, or who approved it.
    reason: Option<String>,
    /// The names of the policies that matched, or that denied or held the call.
    policies: Vec<String>,
    /// The approval, if the call was held.
    approval_id: Option<ApprovalId>,
    /// The tokens that it adds to the conversation's.
    tokens: Option<Long>,
    /// The cost that it adds, in the server's currency.
    cost: Option<f64>,
}

#[boxed_resolvers]
#[ComplexObject]
impl TimelineEntry {
    /// The approval, if the call was held.
    async fn approval(&self, ctx: &Context<'_>) -> async_graphql::Result<Option<Approval>> {
        related::<approval::Model, _>(ctx, self.approval_id).await
    }
}

fn kind_of(role: Role) -> EntryKind {
    if role == Role::User { EntryKind::UserMessage } else { EntryKind::AssistantMessage }
}

impl TimelineEntry {
    fn of_event(row: event::Model) -> Self {
        let (event, facts, gate) = (row.body.0, row.facts.0, row.gate.map(|gate| gate.0));
        let kind = match (row.kind, facts.part) {
            _ if let Some(role) = event.role => kind_of(role),
            (EventKind::ToolCall, CallPhase::Report | CallPhase::Check) => EntryKind::Call,
            (EventKind::ToolCall, CallPhase::Release) => EntryKind::Release,
            (EventKind::ToolCall, _) => EntryKind::Result,
            (EventKind::ModelCall, _) => EntryKind::ModelCall,
            (EventKind::Alert, _) => EntryKind::Alert,
            _ => EntryKind::Other,
        };
        let (tool, args) = event.tool.map(|tool| (tool.name, tool.args)).unzip();
        let (alert, summary) = event.alert.map(|alert| (alert.name, alert.summary)).unzip();
        let (usage, replaced) = (event.usage.unwrap_or_default(), *facts.replaced_usage.unwrap_or_default());
        let cost = |usage: &Usage| usage.cost.as_ref()?.as_f64();
        let findings =
            row.decision.0.findings.into_iter().filter(|finding| finding.trace.is_some() && !finding.shadow);
        Self {
            kind,
            event_number: Some(row.number.into()),
            at: Some(row.at),
            text: event.text.or(summary.flatten()),
            args: args.flatten().filter(|_| kind != EntryKind::Result),
            result: event.result,
            cut: event.cut,
            ok: event.ok,
            verdict: gate.as_ref().map(|gate| gate.verdict.into()),
            approval_id: gate.as_ref().and_then(|gate| gate.approval_id),
            reason: gate.and_then(|gate| gate.reason),
            policies: findings.map(|finding| finding.policy_name).collect(),
            tokens: usage
                .tokens()
                .map(|tokens| Long(tokens.saturating_sub(replaced.tokens().unwrap_or_default()))),
            cost: cost(&usage).map(|total| total - cost(&replaced).unwrap_or_default()),
            name: tool.or(alert).or(usage.model).or(event.model_request.map(|request| request.model)),
        }
    }

    fn of_steps(steps: Vec<Step>) -> Vec<Self> {
        let mut tools = Vec::new();
        let entry = |step| match step {
            Step::Message { role, text } => {
                let cut = text == NOT_KEPT;
                Self { kind: kind_of(role), cut, text: (!cut).then_some(text), ..Self::default() }
            }
            Step::Call { name, args } => {
                tools.push(name.clone());
                Self { kind: EntryKind::Call, name: Some(name), args: Some(args), ..Self::default() }
            }
            Step::Result { call, ok, value } => {
                let (name, cut) = (tools.get(call).cloned(), value == NOT_KEPT);
                Self {
                    kind: EntryKind::Result,
                    name,
                    ok,
                    cut,
                    result: (!cut).then_some(value),
                    ..Self::default()
                }
            }
        };
        steps.into_iter().map(entry).collect()
    }

    fn shown_to(self, caller: &Caller) -> Self {
        if caller.reads_content() { self } else { Self { text: None, args: None, result: None, ..self } }
    }

    fn shortened(mut self) -> Self {
        let mut is_cut = |whole: &str| {
            let short = Some(clip(whole, CHARS_OF_A_TURN).into_owned()).filter(|short| short != whole);
            self.cut |= short.is_some();
            short
        };
        if let Some(short) = self.text.as_deref().and_then(&mut is_cut) {
            self.text = Some(short);
        }
        for value in [&mut self.args, &mut self.result].into_iter().flatten() {
            if let Some(short) = is_cut(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)) {
                *value = short.into();
            }
        }
        self
    }
}

async fn entries(caller: &Caller, agent_id: AgentId, numbers: &[i64]) -> Result<Vec<(i64, TimelineEntry)>> {
    let db = &caller.app.db;
    let rows = Events::with_numbers(db, agent_id, numbers).oldest_first().all(db).await?;
    // Neither adds anything: an admission that no policy had a word on, and the second check of a proxied call.
    let is_routine = |row: &event::Model| match row.facts.part {
        CallPhase::Admission => row.gate.is_none() && row.decision.findings.is_empty(),
        CallPhase::Merge(_) => row.gate.is_some(),
        _ => false,
    };
    Ok(rows
        .into_iter()
        .filter(|row| !is_routine(row))
        .map(|row| (row.number, TimelineEntry::of_event(row)))
        .collect())
}

/// One page, oldest first. The caller must have been found to be allowed to read the conversation.
pub async fn page(
    caller: &Caller,
    row: &conversation::Model,
    page: PageRequest,
) -> Result<Page<TimelineEntry>> {
    let (app, after) = (&caller.app, page.after_key::<i64>()?.unwrap_or(i64::MIN));
    let size = page.size(app.config.limits.page_size)?;
    // Imported steps come before any event, so they count up to -1.
    let steps =
        if after < -1 { read::imported_steps(&app.db, row).await?.unwrap_or_default() } else { Vec::new() };
    let places = -(steps.len() as i64)..0;
    let mut by_place = HashMap::<_, _>::from_iter(places.clone().zip(TimelineEntry::of_steps(steps)));
    let numbers =
        read::numbers(&app.db, row, after.saturating_add(1)..i64::MAX, Order::Ascending, size + 1).await?;
    let mut page = page.page_in_memory(app, places.chain(numbers).collect())?;
    by_place.extend(
        entries(caller, row.agent_id, &Vec::from_iter(page.rows.iter().map(|(_, place)| *place))).await?,
    );
    let counted = Arc::new((app.clone(), row.clone()));
    page.total = watchbill_base::paging::Total::counted_by(move || {
        let counted = counted.clone();
        Box::pin(async move {
            let (app, row) = &*counted;
            let imported = read::imported_steps(&app.db, row).await?.unwrap_or_default();
            let stored = read::numbers(
                &app.db,
                row,
                0..i64::MAX,
                Order::Ascending,
                row.events.unsigned_abs() as usize,
            )
            .await?;
            Ok((TimelineEntry::of_steps(imported).len() + stored.len()) as u64)
        })
    });
    Ok(page.filter_map(|place| Some(by_place.remove(&place)?.shown_to(caller))))
}

/// The last messages, calls and results before a held call, with long ones cut short.
pub async fn last_turns(
    pipeline: &Pipeline,
    caller: &Caller,
    agent_id: AgentId,
    call: &HeldCall,
) -> Result<Vec<TimelineEntry>> {
    let (db, Some(name)) = (&caller.app.db, &call.conversation) else { return Ok(Vec::new()) };
    // The agent may have moved since it asked.
    match caller.read::<watchbill_entity::agent::Model>(agent_id).await {
        Err(refusal) if refusal.is_refusal() => return Ok(Vec::new()),
        Ok(agent) if agent.last_event_number < call.event_number => {
            pipeline.save_conversations(&caller.app, Some(agent_id)).await
        }
        agent => drop(agent?),
    }
    let Some(row) = read::find(db, agent_id, name).await? else { return Ok(Vec::new()) };
    let numbers =
        read::numbers(db, &row, 0..call.event_number, Order::Descending, EVENTS_SEARCHED_FOR_TURNS).await?;
    let mut turns =
        Vec::from_iter(entries(caller, agent_id, &numbers).await?.into_iter().map(|(_, entry)| entry));
    turns.retain(|entry| !matches!(entry.kind, EntryKind::Release | EntryKind::ModelCall | EntryKind::Other));
    let last = turns.split_off(turns.len().saturating_sub(LAST_TURNS));
    Ok(last.into_iter().map(|entry| entry.shown_to(caller).shortened()).collect())
}
