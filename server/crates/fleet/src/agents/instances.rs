//! The processes or pods of agents, and which of them are alive.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder,
    sea_query::OnConflict,
};
use watchbill_base::{
    api::grouped,
    bulk,
    db::{self, Tx},
    error::Result,
};
use watchbill_entity::{
    AgentId, Id, InstanceId, Timestamp,
    instance::{self, Column},
};

/// How often `last_polled_at` is written for an executor that is waiting for commands.
pub const POLL_RECORD_INTERVAL: Duration = Duration::from_secs(10);

/// Whether an executor has recently polled for this instance's commands.
pub fn is_connected(instance: &instance::Model, now: Timestamp) -> bool {
    instance.last_polled_at.is_some_and(|polled| now.since(polled) < POLL_RECORD_INTERVAL * 3)
}

/// Whether the agent has had instances, and all of them have signed off or expired.
pub async fn have_all_expired(tx: &Tx, agent_id: AgentId) -> Result<bool> {
    let known = instance::Entity::find().filter(Column::AgentId.eq(agent_id));
    Ok(known.order_by_desc(Column::ExpiresAt).one(tx).await?.is_some_and(|last| last.expires_at <= tx.now))
}

/// The live instances of a set of agents, changed in memory and then saved together.
pub struct LiveInstances {
    now: Timestamp,
    by_agent: HashMap<AgentId, Vec<instance::Model>>,
    changed: BTreeSet<InstanceId>,
}

impl LiveInstances {
    pub async fn load(db: &impl ConnectionTrait, agents: &[AgentId], now: Timestamp) -> Result<Self> {
        let live = instance::Entity::find().filter(Column::ExpiresAt.gt(now));
        let mut live = db::find_in(db, live, Column::AgentId, agents).await?;
        live.sort_by_key(|instance| instance.id);
        let by_agent = grouped(live, |instance| instance.agent_id);
        Ok(Self { now, by_agent, changed: BTreeSet::new() })
    }

    pub fn live(&self, agent_id: AgentId) -> impl Iterator<Item = &instance::Model> {
        self.by_agent.get(&agent_id).into_iter().flatten().filter(|instance| instance.expires_at > self.now)
    }

    /// Records that the instance was just seen, which keeps it live for `lifetime`. Adds the instance if it is new.
    pub fn mark_seen(&mut self, agent_id: AgentId, name: &str, lifetime: Duration) -> &mut instance::Model {
        let instances = self.by_agent.entry(agent_id).or_default();
        let index = instances.iter().position(|instance| instance.name == name).unwrap_or_else(|| {
            instances.push(instance::Model {
                id: Id::generate(),
                agent_id,
                name: name.to_owned(),
                pid: None,
                created_at: self.now,
                last_seen_at: self.now,
                expires_at: self.now,
                last_polled_at: None,
            });
            instances.len() - 1
        });
        let instance = &mut instances[index];
        instance.last_seen_at = self.now;
        instance.expires_at = self.now + lifetime;
        self.changed.insert(instance.id);
        instance
    }

    /// Stores the changes. `tx` must hold the agents' locks.
    pub async fn save(self, tx: &Tx) -> Result<()> {
        let changed =
            self.by_agent.into_values().flatten().filter(|instance| self.changed.contains(&instance.id));
        let columns = [Column::Pid, Column::LastSeenAt, Column::ExpiresAt, Column::LastPolledAt];
        let revive = OnConflict::columns([Column::AgentId, Column::Name]).update_columns(columns).to_owned();
        Ok(bulk::insert_all_or(tx, changed.map(IntoActiveModel::into_active_model).collect(), revive).await?)
    }
}
