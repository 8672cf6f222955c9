use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Outcome, Submission, admit, batch::Batch, copies::Copies, memory::Memories, queue::Queue,
    snapshots::Snapshots,
};
use crate::{
    app::App,
    db::{self, Lock},
    error::{Error, Kind, Result},
    feed::Actor,
    fleet::supervisors,
    policies::RuleCache,
};

/// A batch takes no further request once it has this many events.
const BATCH_EVENTS: usize = 1_000;
/// So that one dead connection cannot stop the gate for good.
const BATCH_DEADLINE: Duration = Duration::from_secs(120);

/// Commits whatever is waiting as one transaction, so that many requests share one sync to disk.
pub struct Batcher {
    app: App,
    queue: Arc<Queue>,
    rules: RuleCache,
    memories: Memories,
    copies: Copies,
    snapshots: Snapshots,
}

impl Batcher {
    pub(super) fn new(app: App, queue: Arc<Queue>, rules: RuleCache) -> Self {
        Self {
            app,
            queue,
            rules,
            memories: Memories::default(),
            copies: Copies::default(),
            snapshots: Snapshots::default(),
        }
    }

    /// It runs until the guard is dropped. With a thread of its own, it does not queue behind
    /// requests and subscribers each time that the database answers it.
    pub fn start(self) -> DropGuard {
        let (stop, runtime) = (CancellationToken::new(), Handle::current());
        let work = stop.clone().run_until_cancelled_owned(self.run());
        tokio::task::spawn_blocking(move || runtime.block_on(work));
        stop.drop_guard()
    }

    async fn run(mut self) {
        loop {
            let batch = self.queue.take(BATCH_EVENTS).await;
            let (submissions, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            for (reply, outcome) in replies.into_iter().zip(self.answer(&submissions).await) {
                // The client may have gone; its events are stored all the same.
                drop(reply.send(outcome));
            }
        }
    }

    async fn answer(&mut self, submissions: &[Submission]) -> Vec<Result<Outcome>> {
        match self.commit_guarded(submissions).await {
            Ok(outcomes) => outcomes,
            // One request's fault must not sink those that happened to share its batch.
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
        // Boxed, or an unoptimised build copies it into every frame above, until the stack is full.
        let commit = self.commit(submissions).boxed();
        let outcome = AssertUnwindSafe(db::in_time(BATCH_DEADLINE, commit)).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Error::internal("the pipeline panicked")))
    }

    async fn commit(&mut self, submissions: &[Submission]) -> Result<Vec<Result<Outcome>>> {
        loop {
            let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
            let rules = self.rules.current(&tx).await?;
            if let Some(mut admitted) = admit::admit(&tx, &rules, &mut self.copies, submissions).await? {
                let mut lent = self.memories.lend(&tx, &rules, &admitted, submissions).await?;
                let mut snapshots = std::mem::take(&mut self.snapshots).at(tx.now);
                let outcomes = Batch::run(
                    &tx,
                    &rules,
                    &self.app.digest_key,
                    &mut lent,
                    &mut snapshots,
                    &mut admitted,
                    submissions,
                )
                .await?;
                let now = tx.now;
                tx.commit().await?;
                self.app.meters.batch_seconds.observe(self.app.clock.now().since(now).as_secs_f64());
                self.memories.take_back(lent, now);
                self.copies.take_back(admitted.agents);
                self.snapshots = snapshots;
                return Ok(outcomes);
            }
            // An agent needs the default root, and changing the tree takes the exclusive lock.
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
