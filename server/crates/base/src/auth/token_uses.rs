//! Notes when each token's secret was last used, without making its request wait for a write.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, sea_query::Expr};
use watchbill_entity::{Timestamp, older_secret, token};

use crate::{app::App, db::Lock, error::Result, feed::Actor};

const PRECISION: Duration = Duration::from_secs(60);

/// The uses that this node has seen in the last minute, by the secret's hash.
#[derive(Default)]
pub struct TokenUses(Mutex<HashMap<String, Timestamp>>);

impl TokenUses {
    /// The later of the stored time and one that may still be on its way to the database.
    pub fn latest(&self, hash: &str, stored: Option<Timestamp>) -> Option<Timestamp> {
        self.0.lock().get(hash).copied().max(stored)
    }

    pub(super) fn note(app: &App, hash: &str, stored: Option<Timestamp>) {
        let now = app.clock.now();
        if app.token_uses.latest(hash, stored).is_some_and(|at| now.since(at) < PRECISION) {
            return;
        }
        let mut recent = app.token_uses.0.lock();
        recent.retain(|_, at| now.since(*at) < PRECISION);
        recent.insert(hash.to_owned(), now);
        // A failure is logged where it arises, and a later use tries again.
        tokio::spawn(Box::pin(store(app.clone(), hash.to_owned(), now)));
    }
}

async fn store(app: App, hash: String, at: Timestamp) -> Result<()> {
    let tx = app.begin(Actor::system(), Lock::Grouped).await?;
    let present = token::Entity::update_many().col_expr(token::Column::LastUsedAt, Expr::value(at));
    if present.filter(token::Column::SecretHash.eq(&hash)).exec(&tx).await?.rows_affected == 0 {
        let older =
            older_secret::Entity::update_many().col_expr(older_secret::Column::LastUsedAt, Expr::value(at));
        older.filter(older_secret::Column::SecretHash.eq(&hash)).exec(&tx).await?;
    }
    tx.commit().await
}
