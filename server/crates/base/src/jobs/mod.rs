//! The durable job queue. A job is written in the transaction that causes it.

mod kind;
mod worker;

pub use kind::{JobKind, JobSubject, subjects};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, sea_query::LockType};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use watchbill_entity::{AnyId, BudgetId, Id, JsonText, RunId, Timestamp, job};
pub use worker::Worker;

use crate::{
    db::{self, Tx, Wake},
    error::Result,
};

pub trait Job: Serialize + DeserializeOwned + Send + 'static {
    /// The name stored with each queued job, so it must never change.
    const KIND: JobKind;

    /// A worker runs the jobs of one lane one at a time, so that a slow lane delays only its own jobs.
    fn lane(&self) -> Option<AnyId> {
        None
    }
}

/// Tells a run that something it may be waiting for has happened.
#[derive(Serialize, Deserialize)]
pub struct NudgeRun {
    pub id: RunId,
}

impl Job for NudgeRun {
    const KIND: JobKind = JobKind::NudgeRun;
}

/// Queues a [`NudgeRun`] for a record that may belong to a run.
pub async fn nudge(tx: &Tx, run_id: Option<RunId>) -> Result<()> {
    match run_id {
        Some(id) => enqueue(tx, NudgeRun { id }, tx.now).await,
        None => Ok(()),
    }
}

/// As [`enqueue`], but does nothing if an identical job is due by `run_at` and has not been started.
pub async fn enqueue_once<J: Job>(tx: &Tx, job: J, run_at: Timestamp) -> Result<()> {
    let waiting = job::Entity::find()
        .filter(job::Column::RunAt.lte(run_at))
        .filter(job::Column::Kind.eq(J::KIND.to_string()))
        .filter(job::Column::Payload.eq(JsonText(serde_json::json!(job))))
        .filter(job::Column::Attempts.eq(0));
    // Lock the waiting job, so that no worker starts it before this transaction's writes are visible.
    if waiting.lock(LockType::Share).one(tx).await?.is_some() {
        Ok(())
    } else {
        enqueue(tx, job, run_at).await
    }
}

/// Queues `job` to run at `run_at`, or soon after.
pub async fn enqueue<J: Job>(tx: &Tx, job: J, run_at: Timestamp) -> Result<()> {
    let row = job::Model {
        id: Id::generate(),
        kind: J::KIND.to_string(),
        payload: JsonText(serde_json::json!(job)),
        lane: job.lane(),
        run_at,
        attempts: 0,
        last_error: None,
        created_at: tx.now,
    };
    db::insert(tx, &row).await?;
    tx.wake(Wake::Jobs);
    Ok(())
}

/// A job that ends the alerts of a deleted budget.
#[derive(Serialize, Deserialize)]
pub struct BudgetDeleted {
    pub id: BudgetId,
}

impl Job for BudgetDeleted {
    const KIND: JobKind = JobKind::BudgetDeleted;
}
