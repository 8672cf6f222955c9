//! Deletes data: old events automatically, and history or a conversation at an admin's request.
//!
//! The work is done in small transactions, so that checks never wait long. Every node prunes; a lock serializes the
//! batches, and repeating one changes nothing.

mod calls;
mod conversations;
mod ended;
mod erase;
mod events;
pub mod graphql;
mod heartbeats;
mod history;
mod proxy;

use std::{convert::Infallible, time::Duration};

use sea_orm::{EntityTrait, QuerySelect};
use serde::Serialize;
use watchbill_base::{
    app::App,
    db::{Lock, Tx},
    error::{Error, Result},
    feed::{Actor, Audited},
};
use watchbill_entity::{AnyId, SupervisorId, Timestamp, feed_entry::Topic, retention};
use watchbill_pipeline::{Pipeline, event_store::RECEIPT_SLACK};

const BATCH_SIZE: u64 = 250;
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Retention {
    app: App,
    pipeline: Pipeline,
}

/// The audit log's record of a pruning or an erasure.
#[derive(Serialize)]
struct DeletionRecord {
    id: AnyId,
    supervisor_id: Option<SupervisorId>,
    #[serde(flatten)]
    details: serde_json::Value,
}

impl Audited for DeletionRecord {
    const TOPIC: Topic = Topic::Data;

    fn subject(&self) -> AnyId {
        self.id
    }

    fn owner(&self) -> Option<SupervisorId> {
        self.supervisor_id
    }
}

impl Retention {
    pub fn new(app: App, pipeline: Pipeline) -> Self {
        Self { app, pipeline }
    }

    pub async fn run(self) -> Infallible {
        loop {
            self.app.clock.sleep_until(self.app.clock.now() + PRUNE_INTERVAL).await;
            // A failure is logged where it arises, and the next round carries on from there.
            drop(self.catch_up().await);
        }
    }

    pub async fn catch_up(&self) -> Result<()> {
        let kept = &self.app.config.retention;
        // An event must not go before its agent's row counts it.
        self.pipeline.flush(&self.app).await?;
        heartbeats::roll_up(&self.app, self.horizon(kept.heartbeats).await?).await?;
        let horizon = self.horizon(kept.events).await?;
        events::prune(&self.app, horizon).await?;
        calls::prune(&self.app, horizon.min(self.app.clock.now() - kept.calls)).await?;
        events::prune_costs(&self.app, horizon.min(self.app.clock.now() - kept.spending)).await?;
        conversations::prune(&self.app, horizon).await?;
        proxy::prune(&self.app, horizon).await?;
        ended::prune(&self.app).await
    }

    /// The time before which events may be deleted. Events inside any policy's window are kept, or rebuilding that
    /// window after a restart would change the policy's answer.
    async fn horizon(&self, kept_for: Duration) -> Result<Timestamp> {
        let window = self.pipeline.rules().latest(&self.app).await?.longest_window();
        Ok(self.app.clock.now() - kept_for.max(window + RECEIPT_SLACK))
    }
}

/// Begins the transaction for one batch of pruning, and locks the progress row so that nodes take turns.
async fn begin_batch(app: &App) -> Result<(Tx, retention::Model)> {
    let tx = app.begin(Actor::system(), Lock::Shared).await?;
    let progress = retention::Entity::find().lock_exclusive().one(&tx).await?;
    Ok((tx, progress.ok_or_else(|| Error::internal("the retention row is missing"))?))
}
