//! What many events have in common, stored once under its digest.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use sea_orm::{IntoActiveModel, sea_query::OnConflict};
use serde_json::{Value, json};
use watchbill_entity::{
    Id, JsonText, Timestamp,
    snapshot::{self, Column},
};
use watchbill_policy::{Digest, Surroundings};

use crate::{bulk, db::Tx, error::Result, policies::Jury};

/// Retention spares a snapshot for far longer than this after it was last stored.
const TRUSTED_FOR: Duration = Duration::from_secs(3600);
const MAX_LISTS: usize = 10_000;

/// It remembers what it has stored, so a batch that fails must drop it.
#[derive(Default)]
pub(super) struct Snapshots {
    since: Option<Timestamp>,
    surroundings: HashMap<Id, (Arc<Surroundings>, String)>,
    lists: HashSet<String>,
    /// In order of digest, so that two nodes storing the same ones wait for each other in one order.
    unstored: BTreeMap<String, Value>,
}

impl Snapshots {
    /// What may still be trusted at `now`.
    pub fn at(self, now: Timestamp) -> Self {
        let is_recent = self.since.is_some_and(|since| now.since(since) < TRUSTED_FOR);
        if is_recent && self.lists.len() < MAX_LISTS {
            self
        } else {
            Self { since: Some(now), ..Self::default() }
        }
    }

    pub fn of_surroundings(&mut self, agent_id: Id, surroundings: Arc<Surroundings>) -> String {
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

    pub fn of_jury(&mut self, jury: &Jury) -> String {
        if !self.lists.contains(&jury.digest) {
            self.lists.insert(jury.digest.clone());
            self.unstored.insert(jury.digest.clone(), jury.list.clone());
        }
        jury.digest.clone()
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
