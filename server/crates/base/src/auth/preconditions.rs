//! Conditions that a request asks to have checked before it changes anything, and idempotency keys.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Set, SqlErr};
use serde_json::json;
use watchbill_entity::idempotency_key::{self, Column};
use watchbill_policy::Digest;

use super::Caller;
use crate::{
    db::Tx,
    error::{Error, Result},
};

const KEYS_KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default)]
pub struct Preconditions {
    /// The version of the record that the caller saw.
    pub based_on: Option<String>,
    /// If set, a change that would free an agent from a rule is refused with a list of those rules, so that the
    /// caller can confirm it.
    pub asks_before_lifting: bool,
    /// The request's idempotency key, which its first transaction takes and stores.
    pub idempotency_key: Option<Arc<Mutex<Option<String>>>>,
}

impl Caller {
    /// Stores the request's idempotency key, and refuses one that has been used. The key commits with the change, so
    /// the key of a failed request can be used again.
    pub(super) async fn use_idempotency_key(&self, tx: &Tx) -> Result<()> {
        let unused = self.preconditions.idempotency_key.as_ref();
        let Some(key) = unused.and_then(|key| key.lock().take()) else {
            return Ok(());
        };
        idempotency_key::Entity::delete_many()
            .filter(Column::UsedAt.lt(tx.now - KEYS_KEPT_FOR))
            .exec(tx)
            .await?;
        let digest = Digest::of(&json!([self.principal_key(), key])).to_string();
        let row = idempotency_key::ActiveModel { digest: Set(digest), used_at: Set(tx.now) };
        match idempotency_key::Entity::insert(row).exec_without_returning(tx).await {
            Err(error) if matches!(error.sql_err(), Some(SqlErr::UniqueConstraintViolation(_))) => {
                Err(Error::conflict("this has been done already, and was not done again")
                    .with("repeated", true))
            }
            inserted => Ok(inserted.map(drop)?),
        }
    }
}
