//! Loads the secret that keys the digests of calls and masked values.

use std::sync::Arc;

use sea_orm::{EntityTrait, IntoActiveModel, sea_query::OnConflict};
use watchbill_entity::digest_key;
use watchbill_policy::DigestKey;

use crate::{
    bulk,
    clock::Clock,
    config::{Config, DIGEST_KEY},
    db::{Db, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
};

/// Returns the key from the environment, or else the one in the database. If the database has none yet, `fresh` is
/// stored as its key.
pub async fn load(db: &Db, clock: &Clock, config: &Arc<Config>, fresh: String) -> Result<DigestKey> {
    if let Some(secret) = config.secret(DIGEST_KEY) {
        return Ok(DigestKey::new(secret));
    }
    let tx = Tx::begin(db, clock, config.clone(), Actor::system(), Lock::Shared).await?;
    let keep_first = OnConflict::column(digest_key::Column::Id).do_nothing().to_owned();
    let row = digest_key::Model { id: 1, secret: fresh }.into_active_model();
    bulk::insert_all_or(&tx, vec![row], keep_first).await?;
    let stored = digest_key::Entity::find()
        .one(&tx)
        .await?
        .ok_or_else(|| Error::internal("the digest key is missing"))?;
    tx.commit().await.map(|()| DigestKey::new(&stored.secret))
}
