//! Stored events as the pure core's records.
//!
//! A row and the snapshot that it names hold the whole context that the event was judged in.

mod judged;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use judged::{Found, judged_by};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DerivePartialModel, EntityTrait, QueryFilter, QueryOrder, QuerySelect,
    Select,
};
use serde::Deserialize;
use watchbill_entity::{
    Id, JsonText, Timestamp,
    event::{self, Column},
    snapshot,
};
use watchbill_policy::{Event, Facts, History, Policy, Record, Surroundings, Tracking};

use crate::{
    db,
    error::{Error, Result},
};

/// How far an event's `at` may lie after its receipt, with room for nodes whose clocks differ.
pub const RECEIPT_SLACK: Duration = Duration::from_secs(300);
pub const ROWS_PER_READ: u64 = 500;
const MAX_SNAPSHOTS: usize = 30_000;

/// All of a row that judging it again takes.
#[derive(DerivePartialModel)]
#[sea_orm(entity = "event::Entity")]
struct Context {
    number: i64,
    received_at: Timestamp,
    body: JsonText<Event>,
    facts: JsonText<Facts>,
    surroundings: String,
}

/// Turns rows into records, fetching each snapshot once.
#[derive(Default)]
pub struct Reader {
    surroundings: HashMap<String, Arc<Surroundings>>,
}

impl Reader {
    pub async fn records(
        &mut self,
        db: &impl ConnectionTrait,
        events: Select<event::Entity>,
    ) -> Result<Vec<Record>> {
        let rows = events.into_partial_model::<Context>().all(db).await?;
        let mut wanted: Vec<&str> = rows.iter().map(|row| row.surroundings.as_str()).collect();
        if self.surroundings.len() > MAX_SNAPSHOTS {
            self.surroundings.clear();
        }
        wanted.retain(|digest| !self.surroundings.contains_key(*digest));
        wanted.sort_unstable();
        wanted.dedup();
        for found in db::find_in(db, snapshot::Entity::find(), snapshot::Column::Digest, &wanted).await? {
            let surroundings = Surroundings::deserialize(&found.body.0).map_err(Error::internal)?;
            self.surroundings.insert(found.digest, Arc::new(surroundings));
        }
        let record = |row: Context| {
            let surroundings = self.surroundings.get(&row.surroundings).cloned();
            Ok(Record {
                number: row.number.unsigned_abs(),
                received_at: row.received_at.into(),
                event: row.body.0,
                facts: row.facts.0,
                surroundings: surroundings
                    .ok_or_else(|| Error::internal("an event's snapshot is missing"))?,
            })
        };
        rows.into_iter().map(record).collect()
    }
}

pub async fn numbered(db: &impl ConnectionTrait, agent_id: Id, number: i64) -> Result<Option<event::Model>> {
    Ok(of_agent(agent_id).filter(Column::Number.eq(number)).one(db).await?)
}

pub fn of_agent(agent_id: Id) -> Select<event::Entity> {
    event::Entity::find().filter(Column::AgentId.eq(agent_id))
}

/// An agent's history as it stood after its event `until`, complete for times after `floor`.
pub async fn recall(
    db: &impl ConnectionTrait,
    agent_id: Id,
    tracking: Arc<Tracking>,
    floor: Timestamp,
    until: i64,
) -> Result<History> {
    let mut history = History::new(tracking);
    if history.tracking().reach().is_zero() || until == 0 {
        return Ok(history);
    }
    let earlier = || of_agent(agent_id).filter(Column::Number.lte(until));
    let too_old =
        earlier().filter(Column::ReceivedAt.lt(floor - RECEIPT_SLACK)).order_by_desc(Column::Number);
    let mut done: i64 = too_old.select_only().column(Column::Number).into_tuple().one(db).await?.unwrap_or(0);
    let mut reader = Reader::default();
    loop {
        let next = earlier()
            .filter(Column::Number.gt(done))
            .filter(Column::At.gt(floor))
            .order_by_asc(Column::Number);
        let records = reader.records(db, next.limit(ROWS_PER_READ)).await?;
        let Some(last) = records.last() else { return Ok(history) };
        done = last.number.cast_signed();
        records.iter().for_each(|record| history.absorb(record));
    }
}

/// A stored event, opened in the history that `policies` would have had for it.
pub async fn revisit<'a>(
    db: &impl ConnectionTrait,
    row: event::Model,
    policies: impl IntoIterator<Item = &'a Policy>,
) -> Result<(History, Record)> {
    let tracking = Arc::new(Tracking::of(policies));
    let floor = row.at - tracking.reach();
    let mut history = recall(db, row.agent_id, tracking, floor, row.number - 1).await?;
    let record = Reader::default().records(db, event::Entity::find_by_id(row.seq)).await?.pop();
    let record = record.ok_or_else(|| Error::not_found("the event is no longer kept"))?;
    history.open(&record);
    Ok((history, record))
}

/// The latest event's place in the whole table.
pub async fn last_seq(db: &impl ConnectionTrait) -> Result<i64> {
    let last = event::Entity::find().select_only().column(Column::Seq).order_by_desc(Column::Seq);
    Ok(last.into_tuple().one(db).await?.unwrap_or(0))
}

/// A place in the table before which no event has an `at`, or was received, at or after `time`.
/// It is found by halving, since no index holds times.
pub async fn seq_before(db: &impl ConnectionTrait, time: Timestamp) -> Result<i64> {
    let (mut low, mut high) = (0, last_seq(db).await?);
    while low < high {
        let middle = low + (high - low + 1) / 2;
        let up_to = event::Entity::find().filter(Column::Seq.lte(middle)).order_by_desc(Column::Seq);
        let received: Option<Timestamp> =
            up_to.select_only().column(Column::ReceivedAt).into_tuple().one(db).await?;
        if received.is_none_or(|received| received < time - RECEIPT_SLACK) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Ok(low)
}
