//! What is let go of: old events by themselves, and history or a conversation when an admin says.
//!
//! All of it goes in small transactions, so that the gate never waits long. Every node prunes; the
//! steps take turns by a lock, and doing one again changes nothing.

mod erase;
mod events;
pub mod graphql;
mod heartbeats;
mod history;

use std::{convert::Infallible, time::Duration};

use sea_orm::{EntityTrait, QuerySelect};
use serde::Serialize;
use watchbill_entity::{Id, Timestamp, feed_entry::Topic, retention};

use crate::{
    app::App,
    db::{Lock, Tx},
    error::{Error, Result},
    feed::{Actor, Audited},
    policies::RuleCache,
};

const ROWS_AT_ONCE: u64 = 250;
const EVERY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Retention {
    app: App,
    rules: RuleCache,
}

/// The audit log's record of a pruning or an erasure.
#[derive(Serialize)]
struct Deed {
    id: Id,
    supervisor_id: Option<Id>,
    #[serde(flatten)]
    details: serde_json::Value,
}

impl Audited for Deed {
    const TOPIC: Topic = Topic::Data;

    fn subject(&self) -> Id {
        self.id
    }

    fn owner(&self) -> Option<Id> {
        self.supervisor_id
    }
}

impl Retention {
    pub fn new(app: App, rules: RuleCache) -> Self {
        Self { app, rules }
    }

    pub async fn run(self) -> Infallible {
        loop {
            self.app.clock.sleep_until(self.app.clock.now() + EVERY).await;
            // A failure is logged where it arises, and the next round carries on from there.
            drop(self.catch_up().await);
        }
    }

    pub async fn catch_up(&self) -> Result<()> {
        let kept = &self.app.config.retention;
        heartbeats::roll_up(&self.app, self.horizon(kept.heartbeats).await?).await?;
        events::prune(&self.app, self.horizon(kept.events).await?).await
    }

    /// Nothing goes that a policy's window still holds, or a restart would change its answer.
    async fn horizon(&self, kept_for: Duration) -> Result<Timestamp> {
        let window = self.rules.latest(&self.app).await?.longest_window();
        Ok(self.app.clock.now() - kept_for.max(window + crate::journal::RECEIPT_SLACK))
    }
}

async fn step(app: &App) -> Result<(Tx, retention::Model)> {
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    let progress = retention::Entity::find().lock_exclusive().one(&tx).await?;
    Ok((tx, progress.ok_or_else(|| Error::internal("the retention row is missing"))?))
}
