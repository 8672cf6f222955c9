//! The task that drains the request queue, and commits each batch in one transaction.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};
use watchbill_base::{
    app::App,
    db::{self, Lock},
    error::{Error, Kind, Result},
    feed::Actor,
};
use watchbill_fleet::supervisors;
use watchbill_supervision::policies::RuleCache;

use super::{
    Outcome, Submission, admit, agent_cache::AgentCache, agent_windows::WindowCache, batch::Batch,
    queue::Queue, snapshots::Snapshots,
};

/// A batch takes no further request once it has this many events.
const BATCH_EVENTS: usize = 1_000;
/// Limits how long a batch may take, so that a dead database connection cannot block the pipeline forever.
const BATCH_DEADLINE: Duration = Duration::from_secs(120);

/// Commits whatever is waiting as one transaction, so that many requests share one sync to disk.
pub struct Batcher {
    app: App,
    queue: Arc<Queue>,
    rules: RuleCache,
    window_cache: WindowCache,
    agent_cache: AgentCache,
    snapshots: Snapshots,
}

impl Batcher {
    pub(super) fn new(app: App, queue: Arc<Queue>, rules: RuleCache) -> Self {
        Self {
            app,
            queue,
            rules,
            window_cache: WindowCache::default(),
            agent_cache: AgentCache::default(),
            snapshots: Snapshots::default(),
        }
    }

    /// Runs the batcher until the returned guard is dropped. It gets its own thread, so that it does not wait behind
    /// request and subscriber tasks after each database call.
    pub fn start(self) -> DropGuard {
        let stop = CancellationToken::new();
        let runtime = Handle::current();
        let work = stop.clone().run_until_cancelled_owned(self.run());
        tokio::task::spawn_blocking(move || runtime.block_on(work));
        stop.drop_guard()
    }

    async fn run(mut self) {
        loop {
            let batch = self.queue.take(BATCH_EVENTS).await;
            let (submissions, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            for (reply, outcome) in replies.into_iter().zip(self.process_batch(&submissions).await) {
                // The client may have gone; its events are stored all the same.
                drop(reply.send(outcome));
            }
        }
    }

    async fn process_batch(&mut self, submissions: &[Submission]) -> Vec<Result<Outcome>> {
        match self.commit_guarded(submissions).await {
            Ok(outcomes) => outcomes,
            // Retry each request alone, so that one bad request does not fail the others in its batch.
            Err(error) if error.kind != Kind::Unavailable && submissions.len() > 1 => {
                let mut outcomes = Vec::new();
                for alone in submissions.chunks(1) {
                    outcomes
                        .extend(self.commit_guarded(alone).await.unwrap_or_else(|error| vec![Err(error)]));
                }
                outcomes
            }
            Err(error) => submissions.iter().map(|_| Err(error.clone())).collect(),
        }
    }

    async fn commit_guarded(&mut self, submissions: &[Submission]) -> Result<Vec<Result<Outcome>>> {
        // Boxed, because a debug build copies this large future into every calling frame and overflows the stack.
        let commit = self.commit(submissions).boxed();
        let outcome = AssertUnwindSafe(db::with_deadline(BATCH_DEADLINE, commit)).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Error::internal("the pipeline panicked")))
    }

    async fn commit(&mut self, submissions: &[Submission]) -> Result<Vec<Result<Outcome>>> {
        loop {
            let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
            let rules = self.rules.current(&tx).await?;
            if let Some(mut admitted) = admit::admit(&tx, &rules, &mut self.agent_cache, submissions).await? {
                let mut checked_out =
                    self.window_cache.check_out(&tx, &rules, &admitted, submissions).await?;
                let mut snapshots = std::mem::take(&mut self.snapshots).at(tx.now);
                let outcomes = Batch::run(
                    &tx,
                    &rules,
                    &self.app.digest_key,
                    &mut checked_out,
                    &mut snapshots,
                    &mut admitted,
                    submissions,
                )
                .await?;
                let now = tx.now;
                tx.commit().await?;
                let events = submissions.iter().map(Submission::size).sum();
                self.app.meters.count_batch(events, self.app.clock.now().since(now));
                self.window_cache.check_in(checked_out, now);
                self.agent_cache.check_in(admitted.agents);
                self.snapshots = snapshots;
                return Ok(outcomes);
            }
            // A new agent needs the default root. Creating that changes the tree, which takes the exclusive lock.
            drop(tx);
            let tx = self.app.begin(Actor::system(), Lock::Exclusive).await?;
            supervisors::default_root(&tx).await?;
            tx.commit().await?;
        }
    }
}

impl Drop for Batcher {
    fn drop(&mut self) {
        self.queue.close();
    }
}
