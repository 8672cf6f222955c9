//! Rebuilds an agent's history from its events, a slice at a time, using the slices that are stored already.

use std::sync::Arc;

use sea_orm::{ConnectionTrait, EntityTrait};
use watchbill_base::error::{Error, Result};
use watchbill_entity::{AgentId, Timestamp, event, window_slice};
use watchbill_policy::{History, HistorySpec, Policy, Record};

use super::{Events, RecordReader, query::position_before};

/// Slices are stored under their last number, so changing this needs a new seed in `HistorySpec::digest`.
pub const SLICE_EVENTS: i64 = 1_000;

pub struct HistoryLoader {
    agent_id: AgentId,
    pub history: History,
    /// The number of the last event in `history`.
    pub number: i64,
    /// What events received before this add to a window may depend on events that were not read. `None` is never.
    exact_from: Option<Timestamp>,
    reader: RecordReader,
}

impl HistoryLoader {
    /// Begins a history that will be complete for times after `floor`. `until` is the agent's last event's number.
    pub async fn start(
        db: &impl ConnectionTrait,
        agent_id: AgentId,
        spec: Arc<HistorySpec>,
        floor: Timestamp,
        until: i64,
    ) -> Result<Self> {
        let too_old = position_before(db, Events::of_agent(agent_id), until, floor).await?;
        let number = too_old - too_old % SLICE_EVENTS;
        let mut loader = Self::resume(agent_id, History::new(spec), number);
        loader.exact_from = loader.exact_from.or(Some(floor + loader.history.spec().warm_up()));
        if number > 0 {
            loader.history.prune_until(floor.into());
        }
        Ok(loader)
    }

    /// Goes on with a history that holds the events up to `number`.
    pub fn resume(agent_id: AgentId, history: History, number: i64) -> Self {
        let exact_from = history.spec().warm_up().is_zero().then(|| Timestamp::from_micros(0));
        Self { agent_id, history, number, exact_from, reader: RecordReader::default() }
    }

    /// Adds the next slice, or as much of it as lies up to `until`. Returns a slice that is worth storing.
    pub async fn step(
        &mut self,
        db: &impl ConnectionTrait,
        until: i64,
    ) -> Result<Option<window_slice::Model>> {
        let last_number = until.min(self.number - self.number % SLICE_EVENTS + SLICE_EVENTS);
        let is_whole = last_number - self.number == SLICE_EVENTS;
        let spec = self.history.spec().digest().to_string();
        if is_whole
            && let Some(stored) =
                window_slice::Entity::find_by_id((self.agent_id, spec.clone(), last_number)).one(db).await?
        {
            self.history.replay(serde_json::from_str(&stored.changes).map_err(Error::internal)?);
            self.number = last_number;
            return Ok(None);
        }
        let events = Events::of_agent(self.agent_id).numbers(self.number + 1..=last_number);
        let records = self.reader.records(db, events.oldest_first()).await?;
        let slice = self.history.add_records(&records);
        self.number = last_number;
        let is_exact = |first: &&Record| self.exact_from.is_some_and(|from| from <= first.received_at.into());
        let Some((_, last)) = records.first().filter(is_exact).zip(records.last()).filter(|_| is_whole)
        else {
            return Ok(None);
        };
        let changes = serde_json::to_string(&slice).map_err(Error::internal)?;
        let last_received_at = last.received_at.into();
        Ok(Some(window_slice::Model {
            agent_id: self.agent_id,
            spec,
            last_number,
            last_received_at,
            changes,
        }))
    }

    pub async fn finish(mut self, db: &impl ConnectionTrait, until: i64) -> Result<History> {
        while self.number < until && !self.history.spec().lookback().is_zero() {
            self.step(db, until).await?;
        }
        Ok(self.history)
    }
}

/// Loads a stored event with the history that `policies` need to judge it again.
pub async fn load_with_history<'a>(
    db: &impl ConnectionTrait,
    row: event::Model,
    policies: impl IntoIterator<Item = &'a Policy>,
) -> Result<(History, Record)> {
    let spec = Arc::new(HistorySpec::of(policies));
    let floor = row.at.min(row.received_at) - spec.lookback();
    let mut history = if spec.lookback().is_zero() {
        History::new(spec)
    } else {
        HistoryLoader::start(db, row.agent_id, spec, floor, row.number - 1)
            .await?
            .finish(db, row.number - 1)
            .await?
    };
    let record =
        RecordReader::default().records(db, Events::of_all_agents().seqs(row.seq..=row.seq)).await?.pop();
    let record = record.ok_or_else(|| Error::not_found("the event is no longer kept"))?;
    history.open(&record);
    Ok((history, record))
}
