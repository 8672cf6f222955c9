//! Caches agents between batches. A cached agent is used only if the locked database row has the same version.
//!
//! On SQLite the row is a checkpoint: the tool calls in the log's tail are folded into it when it is read.

use std::{collections::HashMap, mem::take};

use quick_cache::unsync::Cache;
use sea_orm::{EntityTrait, FromQueryResult, QuerySelect, Value};
use watchbill_base::{
    bulk,
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    AgentId,
    agent::{self, Column},
};
use watchbill_fleet::agents;
use watchbill_policy::{CallPhase, EventKind, Record};

use crate::event_store::{Events, RecordReader, Tail};

const MAX_CACHED_AGENTS: usize = 20_000;

pub(super) type AgentsByName = HashMap<String, agent::Model>;

pub(super) struct AgentCache(Cache<String, agent::Model>);

impl Default for AgentCache {
    fn default() -> Self {
        Self(Cache::new(MAX_CACHED_AGENTS))
    }
}

#[derive(FromQueryResult)]
struct Version {
    id: AgentId,
    name: String,
    version: i64,
}

impl AgentCache {
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Locks the named agents that exist, and takes their rows out of the cache, reloading stale ones. A failed
    /// batch never checks them in, which discards its changes.
    pub async fn lock(&mut self, tx: &Tx, tail: &Tail, names: &[&str]) -> Result<AgentsByName> {
        let versions =
            agents::select_for_update().select_only().columns([Column::Id, Column::Name, Column::Version]);
        let mut copies: AgentsByName = names.iter().filter_map(|name| self.0.remove(*name)).collect();
        let mut checked_out = HashMap::with_capacity(names.len());
        let mut stale = Vec::new();
        for Version { id, name, version } in db::find_in_as(tx, versions, Column::Name, names).await? {
            // A name can pass to another agent, which may be at the same version.
            match copies.remove(&name).filter(|copy| (copy.id, copy.version) == (id, version)) {
                Some(copy) => drop(checked_out.insert(name, copy)),
                None => stale.push(name),
            }
        }
        let fresh = db::find_in(tx, agents::select_for_update(), Column::Name, &stale).await?;
        let unfolded =
            Vec::from_iter(fresh.iter().flat_map(|agent| tail.after(agent.id, agent.last_event_number)));
        checked_out.extend(fresh.into_iter().map(|agent| (agent.name.clone(), agent)));
        if !unfolded.is_empty() {
            let events = Events::with_seqs(tx, &unfolded).oldest_first();
            let names = checked_out.values().map(|agent| (agent.id, agent.name.clone())).collect();
            for record in RecordReader::under_present_names(names).records(tx, events).await? {
                checked_out.get_mut(&record.event.agent).into_iter().for_each(|agent| fold(agent, &record));
            }
        }
        Ok(checked_out)
    }

    pub fn check_in(&mut self, checked_out: AgentsByName) {
        checked_out.into_iter().for_each(|(name, agent)| self.0.insert(name, agent));
    }
}

pub(super) async fn names_of(tx: &Tx, ids: &[AgentId]) -> Result<Vec<String>> {
    let agents = agent::Entity::find().select_only().columns([Column::Id, Column::Name, Column::Version]);
    Ok(db::find_in_as::<Version, _, _>(tx, agents, Column::Id, ids)
        .await?
        .into_iter()
        .map(|row| row.name)
        .collect())
}

/// Whether [`fold`] does all that this record does to its agent, so that the agent's row need not be written with it.
pub(super) fn is_foldable(Record { event, facts, .. }: &Record) -> bool {
    event.kind == EventKind::ToolCall
        && matches!(facts.part, CallPhase::Check | CallPhase::Report | CallPhase::Result(_))
        && event.usage.is_none()
        && event.metrics.is_none()
}

fn fold(agent: &mut agent::Model, record: &Record) {
    agent.last_event_number = record.number.cast_signed();
    agent.last_seen_at = Some(record.received_at.into());
    agent.watch.received_at = agent.last_seen_at;
    agent.state.observe(&record.event);
    let vitals = &mut agent.watch.vitals;
    // A hold or a restart may have moved it on since.
    vitals.heard_at = vitals.heard_at.max(Some(record.received_at));
    vitals.observe(record);
}

/// A copy of the agent without the fields that every event changes.
pub(super) fn stable_fields(agent: &mut agent::Model) -> agent::Model {
    let state = take(&mut agent.state);
    let watch = take(&mut agent.watch);
    let stable_fields = agent::Model { last_event_number: 0, last_seen_at: None, ..agent.clone() };
    agent.state = state;
    agent.watch = watch;
    stable_fields
}

/// Saves agents, each given with whether its `stable_fields` are unchanged. If they are, only the per-event columns
/// are updated, which writes no index.
pub(super) async fn save(tx: &Tx, changed: Vec<(&mut agent::Model, bool)>) -> Result<()> {
    let text = |json: serde_json::Result<String>| Value::from(json.ok());
    let mut rows = Vec::with_capacity(changed.len());
    for (agent, is_stable) in changed {
        if is_stable {
            let state = text(serde_json::to_string(&agent.state));
            let watch = text(serde_json::to_string(&agent.watch));
            rows.push([
                agent.id.into(),
                state,
                watch,
                agent.last_event_number.into(),
                agent.last_seen_at.into(),
            ]);
        } else {
            db::update(tx, agent).await?;
        }
        agent.version += 1;
    }
    let columns = [Column::Id, Column::State, Column::Watch, Column::LastEventNumber, Column::LastSeenAt];
    Ok(bulk::update_all(tx, agent::Entity, columns, Some(Column::Version), rows).await?)
}
