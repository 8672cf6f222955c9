//! Reads stored events back as the records that the policy evaluator takes.

use std::{collections::HashMap, sync::Arc};

use quick_cache::unsync::Cache;
use sea_orm::{ConnectionTrait, DerivePartialModel, EntityTrait};
use serde::Deserialize;
use watchbill_base::{
    db,
    error::{Error, Result},
};
use watchbill_entity::{AgentId, JsonText, Timestamp, event, snapshot};
use watchbill_policy::{Event, Facts, Record, Surroundings, conversation::StoredEvent};

use super::Events;

pub const ROWS_PER_READ: u64 = 500;
const MAX_SNAPSHOTS: usize = 30_000;

/// The columns needed to judge an event again.
#[derive(DerivePartialModel)]
#[sea_orm(entity = "event::Entity")]
struct RecordColumns {
    agent_id: AgentId,
    number: i64,
    received_at: Timestamp,
    body: JsonText<Event>,
    facts: JsonText<Facts>,
    surroundings: String,
}

/// The columns that an event's conversation is made from.
#[derive(DerivePartialModel)]
#[sea_orm(entity = "event::Entity")]
pub struct EventContent {
    pub agent_id: AgentId,
    number: i64,
    pub received_at: Timestamp,
    body: JsonText<Event>,
    facts: JsonText<Facts>,
}

impl EventContent {
    pub fn as_stored(&self) -> StoredEvent<'_> {
        StoredEvent { number: self.number.unsigned_abs(), event: &self.body, facts: &self.facts }
    }
}

impl Events {
    /// Oldest first.
    pub async fn contents(self, db: &impl ConnectionTrait) -> Result<Vec<EventContent>> {
        Ok(self.oldest_first().select.into_partial_model().all(db).await?)
    }
}

/// Turns rows into records, caching the snapshots that they name.
pub struct RecordReader {
    snapshots: Cache<String, Arc<Surroundings>>,
    names: HashMap<AgentId, String>,
}

impl Default for RecordReader {
    fn default() -> Self {
        Self::under_present_names(HashMap::new())
    }
}

impl RecordReader {
    /// An event holds the name that its agent had at the time. This reader gives it the one in `names`.
    pub fn under_present_names(names: HashMap<AgentId, String>) -> Self {
        Self { snapshots: Cache::new(MAX_SNAPSHOTS), names }
    }
    pub async fn records(&mut self, db: &impl ConnectionTrait, events: Events) -> Result<Vec<Record>> {
        let rows = events.select.into_partial_model::<RecordColumns>().all(db).await?;
        // Held apart from the cache, which may evict one of them to make room for another.
        let mut named: HashMap<String, Option<Arc<Surroundings>>> = HashMap::new();
        for row in &rows {
            if !named.contains_key(&row.surroundings) {
                named.insert(row.surroundings.clone(), self.snapshots.get(&row.surroundings).cloned());
            }
        }
        let missing: Vec<&String> =
            named.iter().filter(|(_, found)| found.is_none()).map(|(digest, _)| digest).collect();
        for found in db::find_in(db, snapshot::Entity::find(), snapshot::Column::Digest, &missing).await? {
            let surroundings = Arc::new(Surroundings::deserialize(&found.body.0).map_err(Error::internal)?);
            self.snapshots.insert(found.digest.clone(), surroundings.clone());
            named.insert(found.digest, Some(surroundings));
        }
        let record = |mut row: RecordColumns| {
            if let Some(name) = self.names.get(&row.agent_id).filter(|name| **name != row.body.agent) {
                row.body.agent.clone_from(name);
            }
            let surroundings = named.get(&row.surroundings).cloned().flatten();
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
