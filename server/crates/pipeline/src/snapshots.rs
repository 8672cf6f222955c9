//! Stores what many events share (an agent's surroundings, a list of policies) once, under its digest.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use quick_cache::unsync::Cache;
use sea_orm::{IntoActiveModel, sea_query::OnConflict};
use serde_json::{Value, json};
use watchbill_base::{bulk, db::Tx, error::Result};
use watchbill_entity::{
    AgentId, JsonText, Timestamp,
    snapshot::{self, Column},
};
use watchbill_policy::{Digest, Surroundings};
use watchbill_supervision::policies::PolicySet;

/// How long a written snapshot is assumed to still exist. Retention keeps one far longer than this after its last
/// write.
const CACHE_TTL: Duration = Duration::from_secs(3600);
const MAX_POLICY_SETS: usize = 10_000;

/// Caches the digests already written. Discard it when a batch rolls back, or later rows would point at snapshots
/// that do not exist.
pub(super) struct Snapshots {
    since: Option<Timestamp>,
    surroundings: HashMap<AgentId, (Arc<Surroundings>, String)>,
    policy_set_digests: Cache<String, ()>,
    /// Sorted by digest, so that two nodes writing the same snapshots lock them in the same order and cannot
    /// deadlock.
    unstored: BTreeMap<String, Value>,
}

impl Default for Snapshots {
    fn default() -> Self {
        Self {
            since: None,
            surroundings: HashMap::new(),
            policy_set_digests: Cache::new(MAX_POLICY_SETS),
            unstored: BTreeMap::new(),
        }
    }
}

impl Snapshots {
    /// Returns this cache, or an empty one if it has expired.
    pub fn at(self, now: Timestamp) -> Self {
        let is_recent = self.since.is_some_and(|since| now.since(since) < CACHE_TTL);
        if is_recent { self } else { Self { since: Some(now), ..Self::default() } }
    }

    pub fn of_surroundings(&mut self, agent_id: AgentId, surroundings: Arc<Surroundings>) -> String {
        if let Some((_, digest)) = self.surroundings.get(&agent_id).filter(|(last, _)| *last == surroundings)
        {
            return digest.clone();
        }
        let body = json!(*surroundings);
        let digest = Digest::of(&body).to_string();
        self.unstored.insert(digest.clone(), body);
        self.surroundings.insert(agent_id, (surroundings, digest.clone()));
        digest
    }

    pub fn of_policy_set(&mut self, policy_set: &PolicySet) -> String {
        if self.policy_set_digests.get(&policy_set.digest).is_none() {
            self.policy_set_digests.insert(policy_set.digest.clone(), ());
            self.unstored.insert(policy_set.digest.clone(), policy_set.list.clone());
        }
        policy_set.digest.clone()
    }

    pub async fn save(&mut self, tx: &Tx) -> Result<()> {
        let row = |(digest, body)| {
            snapshot::Model { digest, body: JsonText(body), used_at: Some(tx.now) }.into_active_model()
        };
        let rows = std::mem::take(&mut self.unstored).into_iter().map(row).collect();
        Ok(bulk::insert_all_or(
            tx,
            rows,
            OnConflict::column(Column::Digest).update_column(Column::UsedAt).to_owned(),
        )
        .await?)
    }
}
