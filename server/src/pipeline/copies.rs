//! Copies of agents' rows, kept between batches. One is used only if the locked row still has its version.

use std::{collections::HashMap, mem::take};

use sea_orm::{FromQueryResult, QuerySelect, Value};
use watchbill_entity::agent::{self, Column};

use crate::{
    bulk,
    db::{self, Tx},
    error::Result,
    fleet::agents,
};

/// Past this many, those that are left are dropped for the ones in use.
const MAX_COPIES: usize = 20_000;

pub(super) type ByName = HashMap<String, agent::Model>;

#[derive(Default)]
pub(super) struct Copies(ByName);

#[derive(FromQueryResult)]
struct Version {
    name: String,
    version: i64,
}

impl Copies {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Locks the agents that exist, and lends them. If the batch fails they are lost, and its changes with them.
    pub async fn lock(&mut self, tx: &Tx, names: &[&str]) -> Result<ByName> {
        let versions = agents::locking().select_only().columns([Column::Name, Column::Version]);
        let mut copies: ByName = names.iter().filter_map(|name| self.0.remove_entry(*name)).collect();
        let (mut lent, mut stale) = (HashMap::with_capacity(names.len()), Vec::new());
        for Version { name, version } in db::find_in_as(tx, versions, Column::Name, names).await? {
            match copies.remove(&name).filter(|copy| copy.version == version) {
                Some(copy) => drop(lent.insert(name, copy)),
                None => stale.push(name),
            }
        }
        let fresh = db::find_in(tx, agents::locking(), Column::Name, &stale).await?;
        lent.extend(fresh.into_iter().map(|agent| (agent.name.clone(), agent)));
        Ok(lent)
    }

    pub fn take_back(&mut self, lent: ByName) {
        if self.0.len() > MAX_COPIES {
            self.0.clear();
        }
        self.0.extend(lent);
    }
}

/// All of an agent but what every event changes.
pub(super) fn outline(agent: &mut agent::Model) -> agent::Model {
    let (state, watch) = (take(&mut agent.state), take(&mut agent.watch));
    let outline = agent::Model { last_event_number: 0, last_seen_at: None, ..agent.clone() };
    (agent.state, agent.watch) = (state, watch);
    outline
}

/// Stores agents, each given with its outline as it was lent. Where that has not changed, no index is written.
pub(super) async fn save(tx: &Tx, changed: Vec<(&mut agent::Model, agent::Model)>) -> Result<()> {
    let text = |json: serde_json::Result<String>| Value::from(json.ok());
    let mut rows = Vec::with_capacity(changed.len());
    for (agent, before) in changed {
        if outline(agent) == before {
            let (state, watch) =
                (text(serde_json::to_string(&agent.state)), text(serde_json::to_string(&agent.watch)));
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
