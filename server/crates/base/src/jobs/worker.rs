//! Claims due jobs under a lease, and runs their handlers.

use std::{collections::HashMap, convert::Infallible, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select,
    sea_query::{ExprTrait, LockBehavior, LockType},
};
use serde_json::Value;
use tokio::task::JoinSet;
use watchbill_entity::{
    AnyId,
    job::{self, Column},
};

use super::Job;
use crate::{
    app::App,
    backoff::Backoff,
    db::{self, Lock, Tx},
    error::{Error, Result},
    feed::Actor,
};

/// How long a claimed job is reserved. If its worker dies, another takes it after this time.
const LEASE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_secs(1);
const RETRY: Backoff = Backoff { first: POLL, longest: Duration::from_secs(300) };

type InTx = Box<dyn for<'a> Fn(&'a Tx, Value) -> BoxFuture<'a, Result<()>> + Send + Sync>;
type OutsideTx = Box<dyn Fn(Value) -> BoxFuture<'static, Result<()>> + Send + Sync>;

enum Handler {
    InTx(InTx),
    /// Runs before the transaction that removes the job. A lease of `None` is the default one, renewed while the
    /// handler runs.
    OutsideTx(Option<Duration>, OutsideTx),
}

/// Runs jobs. An in-transaction handler's writes commit with the job's removal, so they happen exactly once. A job
/// that fails is retried with exponential back-off, and never dropped.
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
        self.handlers.insert(J::KIND.into(), Handler::InTx(decode_and_run));
        self
    }

    /// Registers a handler for work that cannot share the job's transaction; it occupies one of the worker's slots
    /// while it runs. The job runs again if it is not done within `lease`. With no `lease`, it may take as long as
    /// its process lives.
    pub fn handle_outside_tx<J: Job, F>(
        mut self,
        lease: Option<Duration>,
        handler: impl Fn(J) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let decode_and_run: OutsideTx = Box::new(move |payload| {
            let work = serde_json::from_value(payload).map(&handler);
            Box::pin(async move { work.map_err(Error::internal)?.await })
        });
        self.handlers.insert(J::KIND.into(), Handler::OutsideTx(lease, decode_and_run));
        self
    }

    pub async fn run_until_stopped(self: Arc<Self>, at_once: usize) {
        let mut wakes = self.app.db.wakers.jobs.subscribe();
        let mut running = JoinSet::new();
        let mut lanes = Vec::new();
        while !self.app.stopping.is_cancelled() {
            // A failure is logged where it arises, and its job comes due again.
            let claimed =
                if running.len() < at_once { self.claim(&lanes).await.ok().flatten() } else { None };
            if let Some(job) = claimed {
                let worker = self.clone();
                let lane = job.lane;
                lanes.extend(lane);
                running.spawn(async move { worker.run(job).map(|_| lane).await });
                continue;
            }
            tokio::select! {
                Some(Ok(freed)) = running.join_next() => lanes.retain(|lane| Some(*lane) != freed),
                _ = wakes.changed() => {}
                () = self.app.clock.sleep_until(self.app.clock.now() + POLL) => {}
                () = self.app.stopping.cancelled() => {}
            }
        }
        running.join_all().await;
    }

    /// Runs the job that has been due longest. Says whether there was one.
    pub async fn run_next(&self) -> Result<bool> {
        let Some(job) = self.claim(&[]).await? else { return Ok(false) };
        self.run(job).await.map(|()| true)
    }

    async fn run(&self, mut job: job::Model) -> Result<()> {
        let outcome = AssertUnwindSafe(self.perform(&job)).catch_unwind().await;
        let Err(error) = outcome.unwrap_or_else(|_| Err(Error::internal("a job panicked"))) else {
            return Ok(());
        };

        tracing::warn!(job = %job.id, kind = job.kind, attempts = job.attempts, %error, "a job failed");
        let tx = self.begin().await?;
        job.run_at = tx.now + RETRY.jittered_delay(job.attempts.unsigned_abs() - 1);
        job.last_error = Some(error.message.clone());
        db::update_if(&tx, &job, Column::Attempts.eq(job.attempts)).await?;
        tx.commit().await?;
        Err(error)
    }

    /// Selects the due jobs, oldest first. Kinds with no handler here are left for a worker or release that has one.
    fn due(&self, busy_lanes: &[AnyId]) -> Select<job::Entity> {
        job::Entity::find()
            .filter(Column::RunAt.lte(self.app.clock.now()))
            .filter(Column::Kind.is_in(self.handlers.keys().copied()))
            .filter(Column::Lane.is_null().or(Column::Lane.is_not_in(busy_lanes.iter().copied())))
            .order_by_asc(Column::RunAt)
            .order_by_asc(Column::Id)
    }

    async fn claim(&self, busy_lanes: &[AnyId]) -> Result<Option<job::Model>> {
        // Check with a read first, so that an idle server never takes the write lock.
        if self.due(busy_lanes).one(&self.app.db).await?.is_none() {
            return Ok(None);
        }
        let tx = self.begin().await?;
        let unclaimed = self.due(busy_lanes).lock_with_behavior(LockType::Update, LockBehavior::SkipLocked);
        let Some(mut job) = unclaimed.one(&tx).await? else { return Ok(None) };
        job.attempts += 1;
        job.run_at = match self.handlers.get(job.kind.as_str()) {
            Some(Handler::OutsideTx(Some(lease), _)) => tx.now + *lease,
            _ => tx.now + LEASE,
        };
        db::update(&tx, &job).await?;
        tx.commit().await?;
        Ok(Some(job))
    }

    async fn perform(&self, job: &job::Model) -> Result<()> {
        let handler =
            self.handlers.get(job.kind.as_str()).ok_or_else(|| Error::internal("a job has no handler"))?;
        if let Handler::OutsideTx(lease, handler) = handler {
            tokio::select! {
                done = handler(job.payload.0.clone()) => done?,
                never = self.keep_leased(job), if lease.is_none() => match never {},
            }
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

    async fn keep_leased(&self, job: &job::Model) -> Infallible {
        let mut renewed_at = self.app.clock.now();
        loop {
            self.app.clock.sleep_until(renewed_at + LEASE / 3).await;
            renewed_at = self.app.clock.now();
            if let Err(error) = self.renew(job).await {
                tracing::warn!(job = %job.id, %error, "a lease could not be renewed");
            }
        }
    }

    async fn renew(&self, job: &job::Model) -> Result<()> {
        let tx = self.begin().await?;
        let renewed = job::Model { run_at: tx.now + LEASE, ..job.clone() };
        db::update_if(&tx, &renewed, Column::Attempts.eq(job.attempts)).await?;
        tx.commit().await
    }

    async fn begin(&self) -> Result<Tx> {
        self.app.begin(Actor::system(), Lock::Grouped).await
    }
}
