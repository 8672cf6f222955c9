use std::{collections::HashMap, panic::AssertUnwindSafe, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select,
    sea_query::{LockBehavior, LockType},
};
use serde_json::Value;
use watchbill_entity::job::{self, Column};

use super::Job;
use crate::{
    app::App,
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
};

/// How long a dead worker's job waits for another.
const LEASE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);

type InTx = Box<dyn for<'a> Fn(&'a Tx, Value) -> BoxFuture<'a, Result<()>> + Send + Sync>;
type Slow = Box<dyn Fn(Value) -> BoxFuture<'static, Result<()>> + Send + Sync>;

enum Handler {
    InTx(InTx),
    /// With its lease.
    Slow(Duration, Slow),
}

/// Runs jobs. A handler's writes commit with the job's removal, so they happen exactly once.
/// A job that fails is tried again, ever more slowly, and never dropped.
pub struct Worker {
    app: App,
    handlers: HashMap<&'static str, Handler>,
}

impl Worker {
    pub fn new(app: App) -> Self {
        Self { app, handlers: HashMap::new() }
    }

    pub fn handle<J: Job>(mut self, handler: for<'a> fn(&'a Tx, J) -> BoxFuture<'a, Result<()>>) -> Self {
        let decode_and_run: InTx = Box::new(move |tx, payload| {
            Box::pin(
                async move { handler(tx, serde_json::from_value(payload).map_err(Error::internal)?).await },
            )
        });
        self.handlers.insert(J::KIND, Handler::InTx(decode_and_run));
        self
    }

    /// For work that cannot share the job's transaction. It runs again if it is not done within
    /// `lease`, and holds up this worker's other jobs meanwhile.
    pub fn handle_slowly<J: Job, F>(
        mut self,
        lease: Duration,
        handler: impl Fn(J) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let decode_and_run: Slow = Box::new(move |payload| {
            let work = serde_json::from_value(payload).map(&handler);
            Box::pin(async move { work.map_err(Error::internal)?.await })
        });
        self.handlers.insert(J::KIND, Handler::Slow(lease, decode_and_run));
        self
    }

    pub async fn run_until_stopped(&self) {
        let mut wakes = self.app.db.wakers.jobs.subscribe();
        while !self.app.stopping.is_cancelled() {
            // A failure is logged where it arises, and its job comes due again.
            if self.run_next().await.is_ok_and(|ran| ran) {
                continue;
            }
            tokio::select! {
                _ = wakes.changed() => {}
                () = self.app.clock.sleep_until(self.app.clock.now() + POLL) => {}
                () = self.app.stopping.cancelled() => {}
            }
        }
    }

    /// Runs the job that has been due longest. Says whether there was one.
    pub async fn run_next(&self) -> Result<bool> {
        let Some(mut job) = self.claim().await? else { return Ok(false) };
        let outcome = AssertUnwindSafe(self.perform(&job)).catch_unwind().await;
        let Err(error) = outcome.unwrap_or_else(|_| Err(Error::internal("a job panicked"))) else {
            return Ok(true);
        };

        tracing::warn!(job = %job.id, kind = job.kind, attempts = job.attempts, %error, "a job failed");
        let tx = self.begin().await?;
        job.run_at = tx.now + (POLL * 2u32.saturating_pow(job.attempts.unsigned_abs() - 1)).min(MAX_BACKOFF);
        job.last_error = Some(error.message.clone());
        db::update_if(&tx, &job, Column::Attempts.eq(job.attempts)).await?;
        tx.commit().await?;
        Err(error)
    }

    /// Kinds that this version does not know are left for a node that does.
    fn due(&self) -> Select<job::Entity> {
        job::Entity::find()
            .filter(Column::RunAt.lte(self.app.clock.now()))
            .filter(Column::Kind.is_in(self.handlers.keys().copied()))
            .order_by_asc(Column::RunAt)
            .order_by_asc(Column::Id)
    }

    async fn claim(&self) -> Result<Option<job::Model>> {
        // Looking first keeps an idle server off the write lock.
        if self.due().one(&self.app.db).await?.is_none() {
            return Ok(None);
        }
        let tx = self.begin().await?;
        let unclaimed = self.due().lock_with_behavior(LockType::Update, LockBehavior::SkipLocked);
        let Some(mut job) = unclaimed.one(&tx).await? else { return Ok(None) };
        job.attempts += 1;
        job.run_at = match self.handlers.get(job.kind.as_str()) {
            Some(Handler::Slow(lease, _)) => tx.now + *lease,
            _ => tx.now + LEASE,
        };
        db::update(&tx, &job).await?;
        tx.commit().await?;
        Ok(Some(job))
    }

    async fn perform(&self, job: &job::Model) -> Result<()> {
        let handler =
            self.handlers.get(job.kind.as_str()).ok_or_else(|| Error::internal("a job has no handler"))?;
        if let Handler::Slow(_, handler) = handler {
            handler(job.payload.0.clone()).await?;
        }
        let tx = self.begin().await?;
        let still_ours = job::Entity::delete_many()
            .filter(Column::Id.eq(job.id))
            .filter(Column::Attempts.eq(job.attempts));
        if still_ours.exec(&tx).await?.rows_affected == 0 {
            return Ok(());
        }
        if let Handler::InTx(handler) = handler {
            handler(&tx, job.payload.0.clone()).await?;
        }
        tx.commit().await
    }

    async fn begin(&self) -> Result<Tx> {
        self.app.begin(Actor::system(), Lock::Shared).await
    }
}
