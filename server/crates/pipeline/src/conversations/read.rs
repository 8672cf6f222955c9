//! Reads a stored conversation back. Nothing here checks a permission.

use std::ops::Range;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use watchbill_base::{
    error::{Error, Result},
    paging::Order,
};
use watchbill_entity::{AgentId, JsonText, chat_log, conversation, conversation_part};
use watchbill_policy::{
    Record,
    conversation::{ChatLog, Conversation, MAX_EVENTS, Step, Transcript},
};

use crate::event_store::Events;

/// An event may be a megabyte.
const EVENTS_PER_READ: usize = 128;
/// How far back the latest messages are looked for, in a conversation that is too long to read whole.
pub(super) const LATEST_EVENTS: usize = 50;

pub async fn find(
    db: &impl ConnectionTrait,
    agent_id: AgentId,
    name: &str,
) -> Result<Option<conversation::Model>> {
    // No name holds a NUL, and PostgreSQL would fail on one.
    if name.contains('\0') {
        return Ok(None);
    }
    Ok(conversation::Entity::find_by_id((name.to_owned(), agent_id)).one(db).await?)
}

/// The numbers of its events within `range`, in ascending order. If there are more than `limit`, `order` says whether
/// they are the first or the last.
pub async fn numbers(
    db: &impl ConnectionTrait,
    row: &conversation::Model,
    range: Range<i64>,
    order: Order,
    limit: usize,
) -> Result<Vec<i64>> {
    use conversation_part::Column;
    if row.events == 0 || range.start > row.last_number || range.end <= row.first_number {
        return Ok(Vec::new());
    }
    let parts = conversation_part::Entity::find()
        .select_only()
        .column(Column::Numbers)
        .filter(Column::Name.eq(&row.name))
        .filter(Column::AgentId.eq(row.agent_id))
        .filter(Column::LastNumber.gte(range.start))
        .filter(Column::FirstNumber.lt(range.end))
        .order_by(
            Column::LastNumber,
            if order == Order::Ascending { sea_orm::Order::Asc } else { sea_orm::Order::Desc },
        );
    let parts: Vec<JsonText<Vec<i64>>> = parts.limit(limit as u64 + 1).into_tuple().all(db).await?;
    let mut numbers =
        Vec::from_iter(parts.into_iter().flat_map(|part| part.0).filter(|number| range.contains(number)));
    numbers.sort_unstable();
    match order {
        Order::Ascending => numbers.truncate(limit),
        Order::Descending => drop(numbers.drain(..numbers.len().saturating_sub(limit))),
    }
    Ok(numbers)
}

/// The steps that were imported. `None` if they are no longer kept.
pub async fn imported_steps(
    db: &impl ConnectionTrait,
    row: &conversation::Model,
) -> Result<Option<Vec<Step>>> {
    if !row.is_imported {
        return Ok(Some(Vec::new()));
    }
    let read = |stored: chat_log::Model| ChatLog::from_json(&stored.log, usize::MAX).map(|log| log.steps);
    chat_log::Entity::find_by_id(row.key()).one(db).await?.map(read).transpose().map_err(Error::internal)
}

/// The conversation as it stood before its first event.
pub(super) async fn beginning(db: &impl ConnectionTrait, row: &conversation::Model) -> Result<Conversation> {
    let Some(steps) = imported_steps(db, row).await? else { return Ok(Conversation::without_start()) };
    let mut conversation =
        if row.is_imported { Conversation::of_log(&row.labels) } else { Conversation::default() };
    steps.into_iter().for_each(|step| conversation.add_step(step));
    Ok(conversation)
}

/// Adds the events with these numbers, which must have their keys.
pub(super) async fn add_events(
    db: &impl ConnectionTrait,
    agent_id: AgentId,
    conversation: &mut Conversation,
    numbers: &[i64],
) -> Result<()> {
    for some in numbers.chunks(EVENTS_PER_READ) {
        let events = Events::with_numbers(db, agent_id, some).contents(db).await?;
        if events.len() < some.len() {
            *conversation = Conversation::without_start();
        }
        events.iter().for_each(|event| conversation.add_event(event.as_stored()));
    }
    Ok(())
}

/// The conversation as policies saw it before the event with this number.
pub async fn before(
    db: &impl ConnectionTrait,
    row: &conversation::Model,
    number: i64,
) -> Result<Conversation> {
    let mut numbers = numbers(db, row, 0..number, Order::Descending, MAX_EVENTS as usize).await?;
    let has_start = numbers
        .first()
        .map_or(row.events == 0 || number <= row.first_number, |first| *first == row.first_number);
    let mut conversation = if has_start { beginning(db, row).await? } else { Conversation::without_start() };
    if !has_start {
        numbers.drain(..numbers.len().saturating_sub(LATEST_EVENTS));
    }
    add_events(db, row.agent_id, &mut conversation, &numbers).await?;
    Ok(conversation)
}

/// The conversation as policies saw it when they judged this record of an agent.
pub async fn at(
    db: &impl ConnectionTrait,
    agent_id: AgentId,
    record: &Record,
) -> Result<Option<Conversation>> {
    let Some(name) = &record.event.conversation else { return Ok(None) };
    let Some(row) = find(db, agent_id, name).await? else { return Ok(None) };
    let mut conversation = before(db, &row, record.number.cast_signed()).await?;
    conversation.open(record.into());
    Ok(Some(conversation))
}

/// The steps that are kept, or those of its first `max_events` events.
pub async fn steps(
    db: &impl ConnectionTrait,
    row: &conversation::Model,
    max_events: usize,
) -> Result<Vec<Step>> {
    let mut transcript = Transcript::default();
    for step in imported_steps(db, row).await?.into_iter().flatten() {
        transcript.add(step);
    }
    for some in numbers(db, row, 0..i64::MAX, Order::Ascending, max_events).await?.chunks(EVENTS_PER_READ) {
        for event in Events::with_numbers(db, row.agent_id, some).contents(db).await? {
            transcript.add_event(event.as_stored());
        }
    }
    Ok(transcript.steps)
}
