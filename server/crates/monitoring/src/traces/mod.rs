//! Turns trace spans into events. A span ends, and is sent, before the parent that may name its agent, so an outline
//! of each span is stored, and a span whose agent is not yet known waits.
//!
//! A span's placement is stored first, and its event then goes through the pipeline under an id derived from the
//! span. A retried request therefore completes the first attempt without duplicating anything.

mod place;
mod rows;
mod same_call;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Expr, OnConflict},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use watchbill_base::{
    api::grouped,
    app::App,
    auth::{Caller, Permission},
    bulk,
    db::{self, Lock, Tx},
    error::{Error, Kind, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AnyId, SupervisorId, TokenId,
    span::{self, Column, Outline},
};
use watchbill_fleet::agents::{self, names::Gone};
use watchbill_pipeline::{
    Pipeline,
    rejected::{self, InputKind},
};
use watchbill_policy::{Event, Usage, conversation::Role};

use self::{
    place::{WAIT_FOR_FRAMEWORK, WAIT_FOR_PARENT},
    rows::{decrypt_content, encrypt_content, events_of, row_of},
};

const ARGUMENTS_LEFT_OUT: &str =
    "a tool call was kept without its arguments, which are too large or too deep (limits.event_bytes)";
/// Bounds the work of a request whose traces never end.
const MAX_OUTLINES: u64 = 50_000;
/// What an exporter sends at once by default.
const SPANS_PER_PART: usize = 512;

pub struct Span {
    pub trace_id: String,
    pub span_id: String,
    pub outline: Outline,
    /// The span's model and total tokens, including those of its descendants.
    pub usage: Usage,
    pub args: Option<Value>,
    /// Whether the span had arguments, even if they did not fit.
    pub had_args: bool,
    pub result: Option<Value>,
    /// What the user said just before a model call, and the reply. A text that could not be read is `None`.
    pub messages: Vec<(Role, Option<String>)>,
    pub failure: Option<String>,
    /// Whether the span shows that its tool ran. Frameworks also put a span around a call that was denied.
    pub has_returned: bool,
}

/// How many spans of a request were rejected, and the error of the first.
#[derive(Default)]
pub struct RejectedSpans {
    pub count: i64,
    pub first: Option<String>,
}

/// A job that is due when spans have waited long enough for their parents.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlaceWaitingSpans {
    trace_ids: Vec<String>,
    /// The label and id of the actor that sent the spans. They were already accepted, so it does not matter if the
    /// credential has since been revoked.
    sender: (String, Option<AnyId>),
    scope: Option<SupervisorId>,
    token_id: Option<TokenId>,
}

impl Job for PlaceWaitingSpans {
    const KIND: JobKind = JobKind::PlaceWaitingSpans;
}

/// The result of placing the spans of some traces.
#[derive(Default)]
struct PlacedSpans {
    events: Vec<Event>,
    /// The ids, by trace, of spans that had been waiting and whose events are now in `events`.
    released: BTreeMap<String, Vec<String>>,
    /// The traces in which a new span waits.
    waiting: BTreeSet<String>,
    /// Whether one of those spans is a call that stands alone, whose wait is shorter.
    has_lone_call: bool,
}

/// The stored spans of these traces, and of those that may hold another instrumentation's span for one of their calls.
async fn load(tx: &Tx, source: &str, trace_ids: &[String], sent: &[span::Model]) -> Result<Vec<span::Model>> {
    let own = || span::Entity::find().filter(Column::Source.eq(source));
    let of_traces = |ids| {
        db::find_in(tx, own().order_by_desc(Column::ReceivedAt).limit(MAX_OUTLINES), Column::TraceId, ids)
    };
    let mut stored = of_traces(trace_ids).await?;
    let unplaced = sent.iter().chain(&stored).filter(|span| span.outline.placement.is_none());
    let keys: BTreeSet<String> =
        unplaced.filter_map(|span| same_call::keys(&span.outline)).flatten().collect();
    // Filtered here, or SQLite may choose to read all of the source's spans by their primary key.
    let alike =
        db::find_in(tx, span::Entity::find().limit(MAX_OUTLINES), Column::CallKey, &Vec::from_iter(keys))
            .await?;
    let known: BTreeSet<&String> = trace_ids.iter().collect();
    let others = alike.into_iter().filter(|span| span.source == source && !known.contains(&span.trace_id));
    let others = Vec::from_iter(others.map(|span| span.trace_id).collect::<BTreeSet<_>>());
    stored.extend(of_traces(&others).await?);
    Ok(stored)
}

/// Adds `sent` to the stored spans of these traces, and places every span that need not wait.
async fn merge(
    caller: &Caller,
    tx: &Tx,
    trace_ids: &[String],
    sent: Vec<span::Model>,
) -> Result<PlacedSpans> {
    let source = caller.principal_key();
    tx.lock_name(&source).await?;
    let stored = load(tx, &source, trace_ids, &sent).await?;
    let key = |span: &span::Model| (span.trace_id.clone(), span.span_id.clone());
    let before: HashMap<_, _> =
        stored.iter().map(|span| (key(span), (span.outline.clone(), span.event.is_some()))).collect();
    let mut spans: BTreeMap<_, _> =
        stored.into_iter().map(|span| (key(&span), decrypt_content(&caller.app.digest_key, span))).collect();
    for span in sent {
        let event = span.event.clone();
        let known = spans.entry(key(&span)).or_insert(span);
        known.event = known.event.take().or(event);
    }
    let mut spans: Vec<_> = spans.into_values().collect();
    place::place(&mut spans, caller.bound_agent(), tx.now);

    let mut placed = PlacedSpans::default();
    let mut changed = Vec::new();
    spans.sort_by_key(|span| span.outline.ended_at);
    for mut span in spans {
        placed.events.extend(events_of(&span));
        let before = before.get(&key(&span));
        match (&span.outline.placement, before) {
            (Some(_), Some((_, true))) => {
                placed.released.entry(span.trace_id.clone()).or_default().push(span.span_id.clone())
            }
            (Some(_), _) => span.event = None,
            (None, None) if span.event.is_some() => {
                placed.waiting.insert(span.trace_id.clone());
                placed.has_lone_call |= span.outline.parent_id.is_none();
            }
            (None, _) => {}
        }
        if before.is_none_or(|(outline, _)| *outline != span.outline) {
            changed.push(encrypt_content(&caller.app.digest_key, span)?.into_active_model());
        }
    }
    let known = OnConflict::columns([Column::Source, Column::TraceId, Column::SpanId])
        .update_column(Column::Outline)
        .to_owned();
    bulk::insert_all_or(tx, changed, known).await?;
    Ok(placed)
}

/// Clears the stored, unmasked events of spans that have now been through the pipeline.
async fn clear_stored_events(caller: &Caller, released: BTreeMap<String, Vec<String>>) -> Result<()> {
    if released.is_empty() {
        return Ok(());
    }
    let tx = caller.app.begin(Actor::system(), Lock::Shared).await?;
    tx.lock_name(&caller.principal_key()).await?;
    for (trace_id, span_ids) in released {
        for span_ids in span_ids.chunks(bulk::MAX_LIST) {
            span::Entity::update_many()
                .col_expr(Column::Event, Expr::value(None::<String>))
                .col_expr(Column::Unmasked, Expr::value(None::<String>))
                .filter(Column::Source.eq(caller.principal_key()))
                .filter(Column::TraceId.eq(&trace_id))
                .filter(Column::SpanId.is_in(span_ids))
                .exec(&tx)
                .await?;
        }
    }
    tx.commit().await
}

/// Stores spans and reports their events. Spans of an agent that the caller may not act for are rejected; if that is
/// every agent in the request, the request fails.
pub async fn take(
    pipeline: &Pipeline,
    caller: &Caller,
    spans: Vec<Result<Span, String>>,
) -> Result<RejectedSpans> {
    caller.require(Permission::ActAsAgent)?;
    watchbill_pipeline::check_count(spans.len(), &caller.app.config.limits)?;
    let mut rows = Vec::new();
    let mut refusals = RejectedSpans::default();
    let mut causes = Vec::new();
    for (index, span) in spans.into_iter().enumerate() {
        match span.and_then(|span| Ok((span.had_args, row_of(caller, span)?))) {
            Ok((had_args, row)) => {
                let has_args = row.event.as_ref().and_then(|event| event.call()?.args.as_ref()).is_some();
                causes.extend((had_args && !has_args).then(|| ARGUMENTS_LEFT_OUT.to_owned()));
                rows.push(row);
            }
            Err(fault) => {
                refusals.count += 1;
                refusals.first.get_or_insert_with(|| format!("span {index}: {fault}"));
                causes.push(fault);
            }
        }
    }
    caller.app.meters.count_events("rejected", refusals.count.unsigned_abs());
    rejected::record(caller, InputKind::Span, &causes).await;
    let mut forbidden = Vec::new();
    let parts = in_parts(rows);
    let count = parts.len();
    for part in parts {
        let size = part.len();
        match take_part(pipeline, caller, part, &mut refusals).await {
            Err(refusal) if refusal.kind == Kind::Forbidden => forbidden.push((refusal, size)),
            taken => taken?,
        }
    }
    if let Some((refusal, _)) = forbidden.first().filter(|_| forbidden.len() == count) {
        return Err(refusal.clone());
    }
    for (refusal, size) in forbidden {
        refusals.count += i64::try_from(size).unwrap_or_default();
        rejected::record(caller, InputKind::Span, &vec![refusal.message.clone(); size]).await;
        refusals.first.get_or_insert(refusal.message);
    }
    Ok(refusals)
}

/// Divides a request's spans, a whole trace at a time, so that no transaction is long.
fn in_parts(rows: Vec<span::Model>) -> Vec<Vec<span::Model>> {
    let mut traces = Vec::from_iter(grouped(rows, |row| row.trace_id.clone()).into_values());
    traces.sort_by_cached_key(|spans| {
        spans.iter().map(|span| (span.outline.ended_at, span.trace_id.clone())).min()
    });
    let mut parts: Vec<Vec<_>> = Vec::new();
    for spans in traces {
        match parts.last_mut().filter(|part| part.len() + spans.len() <= SPANS_PER_PART) {
            Some(part) => part.extend(spans),
            None => parts.push(spans),
        }
    }
    parts
}

async fn take_part(
    pipeline: &Pipeline,
    caller: &Caller,
    rows: Vec<span::Model>,
    refusals: &mut RejectedSpans,
) -> Result<()> {
    let trace_ids = Vec::from_iter(rows.iter().map(|row| row.trace_id.clone()).collect::<BTreeSet<_>>());
    let named: BTreeSet<String> = rows.iter().filter_map(|row| row.outline.agent.clone()).collect();

    let tx = caller.begin(Permission::ActAsAgent, Lock::Shared).await?;
    let PlacedSpans { mut events, released, waiting, has_lone_call } =
        merge(caller, &tx, &trace_ids, rows).await?;
    let names: BTreeSet<String> =
        named.into_iter().chain(events.iter().map(|event| event.agent.clone())).collect();
    let mut forbidden =
        agents::unauthorized(caller, &tx, &Vec::from_iter(names.iter().map(String::as_str))).await?;
    // The pipeline would refuse the whole export, with the spans of other agents that share its collector.
    for former in agents::names::renamed(&tx, &Vec::from_iter(names.iter().cloned())).await?.into_keys() {
        let refusal =
            Error::conflict(format!("the agent `{former}` has been renamed; report under its new name"));
        forbidden.insert(former, refusal);
    }
    let mut causes = Vec::new();
    if let Some(refusal) = forbidden.values().next().cloned().map(with_advice) {
        if forbidden.len() == names.len() {
            return Err(refusal);
        }
        let count = events.extract_if(.., |event| forbidden.contains_key(&event.agent)).count();
        caller.app.meters.count_events("rejected", count as u64);
        refusals.count += i64::try_from(count).unwrap_or_default();
        causes = vec![refusal.message.clone(); count];
        refusals.first.get_or_insert(refusal.message);
    }
    if !waiting.is_empty() {
        let job = PlaceWaitingSpans {
            trace_ids: waiting.into_iter().collect(),
            sender: (caller.actor.label.clone(), caller.actor.id),
            scope: caller.scope,
            token_id: caller.token.as_ref().map(|token| token.id),
        };
        if has_lone_call {
            jobs::enqueue(&tx, job.clone(), tx.now + WAIT_FOR_FRAMEWORK).await?;
        }
        jobs::enqueue(&tx, job, tx.now + WAIT_FOR_PARENT).await?;
    }
    tx.commit().await?;

    rejected::record(caller, InputKind::Span, &causes).await;
    pipeline.report(caller, events).await?;
    clear_stored_events(caller, released).await
}

fn with_advice(mut error: Error) -> Error {
    if error.kind == Kind::Forbidden {
        error.message += "; the resource attribute `watchbill.agent` names the agent of every span";
    }
    error
}

/// Assigns the spans that are still waiting to the agent named after their service.
pub async fn place_waiting_spans(app: App, pipeline: Pipeline, job: PlaceWaitingSpans) -> Result<()> {
    let mut caller = Caller::internal(&app, Actor { label: job.sender.0, id: job.sender.1 }, job.scope);
    if let Some(id) = job.token_id {
        caller.token = Some(std::sync::Arc::new(db::get(&app.db, id).await?));
    }
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    let PlacedSpans { events, released, .. } = merge(&caller, &tx, &job.trace_ids, Vec::new()).await?;
    tx.commit().await?;

    for (name, mut events) in grouped(events, |event| event.agent.clone()) {
        let count = events.len();
        // A name that was given up while its spans waited must not be registered anew by them.
        let reported = match agents::names::gone(&app.db, &name).await? {
            Some(Gone::DeletedAt(at)) if app.clock.now().since(at) <= 2 * WAIT_FOR_PARENT => {
                Err(Error::conflict(format!("the agent `{name}` was deleted while its spans waited")))
            }
            gone => {
                if let Some(Gone::RenamedTo(present)) = gone {
                    events.iter_mut().for_each(|event| event.agent.clone_from(&present));
                }
                pipeline.report(&caller, events).await
            }
        };
        match reported {
            Err(refusal) if refusal.is_refusal() => {
                app.meters.count_events("rejected", count as u64);
                rejected::record(&caller, InputKind::Span, &vec![refusal.message; count]).await;
            }
            receipt => drop(receipt?),
        }
    }
    clear_stored_events(&caller, released).await
}
