//! Turns trace spans into events. A span ends, and is sent, before the parent that may name its agent, so an outline
//! of each span is stored, and a span whose agent is not yet known waits.
//!
//! A span's placement is stored first, and its event then goes through the pipeline under an id derived from the
//! span. A retried request therefore completes the first attempt without duplicating anything.

mod place;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Expr, OnConflict},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    api::grouped,
    app::App,
    auth::{Caller, Permission},
    bulk,
    db::{self, Lock, Tx},
    encryption,
    error::{Error, Kind, Result},
    feed::Actor,
    jobs::{self, Job, JobKind},
};
use watchbill_entity::{
    AnyId, JsonText, SupervisorId, TokenId,
    span::{self, Column, Outline, Role},
};
use watchbill_fleet::agents;
use watchbill_pipeline::{Pipeline, RETURNED, SPAN_PREFIX};
use watchbill_policy::{DigestKey, Event, Usage, check_name};

/// How long a span waits for the parent that may name its agent. Short enough that its event is not too old to act
/// on.
const WAIT_FOR_PARENT: Duration = Duration::from_secs(300);
const UNNAMED_SERVICE: &str = "unknown_service";
const SPAN_RETENTION: Duration = Duration::from_secs(24 * 3600);
/// Bounds the work of a request whose traces never end.
const MAX_OUTLINES: u64 = 50_000;

pub struct Span {
    pub trace_id: String,
    pub span_id: String,
    pub outline: Outline,
    /// The span's model and total tokens, including those of its descendants.
    pub usage: Usage,
    pub args: Option<Value>,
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
#[derive(Serialize, Deserialize)]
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

/// Validates a span and builds its row, with as much of its event as is known without its ancestors.
fn row_of(caller: &Caller, span: Span) -> Result<span::Model, String> {
    let Span { trace_id, span_id, mut outline, usage, args, failure, has_returned } = span;
    // Every program that sets no service name gets the same default. Use the token's name instead, so that different
    // tokens do not share an agent.
    if let Some(token) = caller.token.as_ref().filter(|_| outline.service.starts_with(UNNAMED_SERVICE)) {
        outline.service.clone_from(&token.name);
    }
    let limits = &caller.app.config.limits;
    let now = caller.app.clock.now();
    let names = [("agent", outline.agent.as_ref()), ("conversation", outline.conversation.as_ref())];
    for (field, name) in names.into_iter().chain([("service.name", Some(&outline.service))]) {
        name.map_or(Ok(()), |name| check_name(name, limits.name_chars))
            .map_err(|rule| format!("its {field} {rule}"))?;
    }
    let event = |args: Option<Value>| {
        let (kind, tool) = match &outline.role {
            Role::Agent => ("task", None),
            Role::Tool(name) => ("tool_call", Some(json!({"name": name, "args": args}))),
            Role::Model | Role::Other => ("model_call", None),
        };
        let event = json!({
            "id": format!("{SPAN_PREFIX}{trace_id}:{span_id}"), "agent": outline.service, "kind": kind, "tool": tool,
            "at": outline.ended_at, "duration_ms": outline.ended_at.since(outline.started_at).as_millis() as u64,
            "ok": failure.is_none(), "text": failure.as_ref().filter(|text| !text.is_empty()),
            "usage": Some(&usage).filter(|usage| **usage != Usage::default()),
            "data": has_returned.then(|| json!({RETURNED: true})),
        });
        watchbill_pipeline::check_one(event, limits, now)
    };
    // Arguments that are too large or too deep to keep must not hide the call.
    let event =
        place::can_become_event(&outline).then(|| event(args).or_else(|_| event(None))).transpose()?;
    let source = caller.principal_key();
    let event = event.map(JsonText);
    Ok(span::Model {
        source,
        trace_id,
        span_id,
        outline: JsonText(outline),
        event,
        unmasked: None,
        received_at: now,
    })
}

/// Encrypts the event of a waiting span, and removes the content from the plain copy. The masks to apply are not
/// known until the agent is.
fn encrypt_content(key: &DigestKey, mut span: span::Model) -> Result<span::Model> {
    span.unmasked = span.event.as_ref().map(|event| encryption::encrypt(key, &event.0)).transpose()?;
    if let Some(JsonText(event)) = &mut span.event {
        event.text = None;
        event.tool.iter_mut().for_each(|tool| tool.args = None);
    }
    Ok(span)
}

/// Restores a waiting span's content. If the key has changed, the event is still reported, without its content.
fn decrypt_content(key: &DigestKey, span: span::Model) -> span::Model {
    let whole = span.unmasked.as_ref().and_then(|stored| encryption::decrypt(key, stored));
    span::Model { event: whole.map(JsonText).or(span.event), ..span }
}

fn event_of(span: &span::Model) -> Option<Event> {
    let placed = span.outline.placement.clone().filter(|placed| placed.is_event)?;
    let event = span.event.clone()?.0;
    let [input_tokens, output_tokens] = placed.counted;
    let whole = event.usage.clone().unwrap_or_default();
    let has_usage =
        placed.counted != [None; 2] || (whole.model.is_some() && span.outline.role == Role::Model);
    // If descendants have claimed some of the span's tokens, scale its cached and reasoning tokens down in
    // proportion.
    let share = |part: Option<u64>, counted: Option<u64>, of: Option<u64>| {
        let share = (u128::from(part?) * u128::from(counted?)).checked_div(of?.into())?;
        u64::try_from(share).ok().filter(|share| *share > 0)
    };
    let usage = Usage {
        input_tokens,
        output_tokens,
        cached_input_tokens: share(whole.cached_input_tokens, input_tokens, whole.input_tokens),
        cache_write_tokens: share(whole.cache_write_tokens, input_tokens, whole.input_tokens),
        reasoning_tokens: share(whole.reasoning_tokens, output_tokens, whole.output_tokens),
        ..whole
    };
    Some(Event {
        agent: placed.agent,
        conversation: placed.conversation.or(Some(span.trace_id.clone())),
        usage: has_usage.then_some(usage),
        ..event
    })
}

/// The result of placing the spans of some traces.
#[derive(Default)]
struct PlacedSpans {
    events: Vec<Event>,
    /// The ids, by trace, of spans that had been waiting and whose events are now in `events`.
    released: BTreeMap<String, Vec<String>>,
    /// The traces in which a new span waits.
    waiting: BTreeSet<String>,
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
    let own = span::Entity::find().filter(Column::Source.eq(&source));
    let stored = db::find_in(
        tx,
        own.order_by_desc(Column::ReceivedAt).limit(MAX_OUTLINES),
        Column::TraceId,
        trace_ids,
    )
    .await?;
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
    for trace in spans.chunk_by_mut(|a, b| a.trace_id == b.trace_id) {
        place::place(trace, caller.bound_agent(), |span| span.received_at + WAIT_FOR_PARENT <= tx.now);
    }

    let mut placed = PlacedSpans::default();
    let mut changed = Vec::new();
    spans.sort_by_key(|span| span.outline.ended_at);
    for mut span in spans {
        placed.events.extend(event_of(&span));
        let before = before.get(&key(&span));
        match (&span.outline.placement, before) {
            (Some(_), Some((_, true))) => {
                placed.released.entry(span.trace_id.clone()).or_default().push(span.span_id.clone())
            }
            (Some(_), _) => span.event = None,
            (None, None) if span.event.is_some() => drop(placed.waiting.insert(span.trace_id.clone())),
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
    for (index, span) in spans.into_iter().enumerate() {
        match span.and_then(|span| row_of(caller, span)) {
            Ok(row) => rows.push(row),
            Err(fault) => {
                refusals.count += 1;
                refusals.first.get_or_insert_with(|| format!("span {index}: {fault}"));
            }
        }
    }
    caller.app.meters.count_events("rejected", refusals.count.unsigned_abs());
    if rows.is_empty() {
        return Ok(refusals);
    }
    let trace_ids = Vec::from_iter(rows.iter().map(|row| row.trace_id.clone()).collect::<BTreeSet<_>>());
    let named: BTreeSet<String> = rows.iter().filter_map(|row| row.outline.agent.clone()).collect();

    let tx = caller.begin(Permission::ActAsAgent, Lock::Shared).await?;
    let PlacedSpans { mut events, released, waiting } = merge(caller, &tx, &trace_ids, rows).await?;
    let names: BTreeSet<String> =
        named.into_iter().chain(events.iter().map(|event| event.agent.clone())).collect();
    let forbidden =
        agents::unauthorized(caller, &tx, &Vec::from_iter(names.iter().map(String::as_str))).await?;
    if let Some(refusal) = forbidden.values().next().cloned().map(with_advice) {
        if forbidden.len() == names.len() {
            return Err(refusal);
        }
        let count = events.extract_if(.., |event| forbidden.contains_key(&event.agent)).count();
        caller.app.meters.count_events("rejected", count as u64);
        refusals.count += i64::try_from(count).unwrap_or_default();
        refusals.first.get_or_insert(refusal.message);
    }
    if !waiting.is_empty() {
        let job = PlaceWaitingSpans {
            trace_ids: waiting.into_iter().collect(),
            sender: (caller.actor.label.clone(), caller.actor.id),
            scope: caller.scope,
            token_id: caller.token.as_ref().map(|token| token.id),
        };
        jobs::enqueue(&tx, job, tx.now + WAIT_FOR_PARENT).await?;
    }
    span::Entity::delete_many()
        .filter(Column::ReceivedAt.lt(tx.now - SPAN_RETENTION))
        .filter(Column::Event.is_null())
        .exec(&tx)
        .await?;
    tx.commit().await?;

    pipeline.report(caller, events).await?;
    clear_stored_events(caller, released).await.map(|()| refusals)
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

    for (agent, events) in grouped(events, |event| event.agent.clone()) {
        let count = events.len();
        match pipeline.report(&caller, events).await {
            Err(refusal) if refusal.is_refusal() => {
                app.meters.count_events("rejected", count as u64);
                tracing::warn!(agent, %refusal, "spans that waited were dropped")
            }
            receipt => drop(receipt?),
        }
    }
    clear_stored_events(&caller, released).await
}
