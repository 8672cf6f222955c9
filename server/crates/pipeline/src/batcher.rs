//! The task that drains the request queue, and commits each batch in one transaction.

use std::{panic::AssertUnwindSafe, time::Duration};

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
use watchbill_supervision::budgets::{BudgetLocking, is_budget_race};

use crate::{
    Pipeline, admit,
    agent_cache::AgentCache,
    batch::{Batch, BatchSetup},
    conversations::ConversationCache,
    event_store::Tail,
    snapshots::Snapshots,
    submission::{Outcome, Submission, Work},
    windows::WindowCache,
};

/// A batch takes no further request once it has this many events.
const BATCH_EVENTS: usize = 256;
/// Limits how long a batch may take, so that a dead database connection cannot block the pipeline forever.
const BATCH_DEADLINE: Duration = Duration::from_secs(120);

/// Commits whatever is waiting as one transaction, so that many requests share one sync to disk.
///
/// A batch takes what it needs out of the caches, and only a committed one puts it back.
pub struct Batcher {
    app: App,
    pipeline: Pipeline,
    window_cache: WindowCache,
    agent_cache: AgentCache,
    snapshots: Snapshots,
    tail: Tail,
    /// `None` while a batch has it, and after one has failed.
    conversations: Option<ConversationCache>,
}

impl Batcher {
    pub(super) fn new(app: App, pipeline: Pipeline) -> Self {
        Self {
            app,
            window_cache: WindowCache::new(pipeline.window_builds.clone()),
            pipeline,
            agent_cache: AgentCache::default(),
            snapshots: Snapshots::default(),
            tail: Tail::default(),
            conversations: None,
        }
    }

    /// Runs the batcher and the builder of windows until the returned guard is dropped. Each gets its own thread, so
    /// that it neither waits behind request and subscriber tasks nor holds them up.
    pub fn start(self) -> DropGuard {
        let stop = CancellationToken::new();
        let building = self.pipeline.window_builds.clone().run(self.app.clone());
        for work in [self.run().boxed(), building.boxed()] {
            let (runtime, work) = (Handle::current(), stop.clone().run_until_cancelled_owned(work));
            tokio::task::spawn_blocking(move || runtime.block_on(work));
        }
        stop.drop_guard()
    }

    async fn run(mut self) {
        loop {
            let batch = self.pipeline.queue.take(BATCH_EVENTS).await;
            let (submissions, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            self.pipeline.queue.note_start(self.app.clock.monotonic());
            let outcomes = self.process_batch(&submissions).await;
            let has_failed = matches!(outcomes.first(), Some(Err(error)) if error.kind == Kind::Unavailable);
            self.pipeline.queue.note_end(has_failed.then(|| self.app.clock.monotonic()));
            for (reply, answer) in replies.into_iter().zip(submissions.into_iter().zip(outcomes)) {
                // The client may have gone; its events are stored all the same.
                drop(reply.send(answer));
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
        let commit = async {
            match self.commit(submissions, BudgetLocking::LateIfSafe).boxed().await {
                Err(error) if is_budget_race(&error) => {
                    self.commit(submissions, BudgetLocking::Early).boxed().await
                }
                outcomes => outcomes,
            }
        };
        let outcome = AssertUnwindSafe(db::with_deadline(BATCH_DEADLINE, commit)).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Error::internal("the pipeline panicked")))
    }

    async fn commit(
        &mut self,
        submissions: &[Submission],
        budget_locking: BudgetLocking,
    ) -> Result<Vec<Result<Outcome>>> {
        let flush_through = submissions.iter().filter_map(|submission| match submission.work {
            Work::Flush(through) => Some(through),
            _ => None,
        });
        let flush_through = flush_through.max();
        loop {
            let tx = self.app.begin(Actor::system(), Lock::Grouped).await?;
            let mut tail = std::mem::take(&mut self.tail);
            let (revision, has_changed) = tail.refresh(&tx).await?;
            if has_changed {
                // Another process may have added events without changing their agents' versions.
                self.agent_cache = AgentCache::default();
            }
            let rules = self.pipeline.rules.at_revision(&tx, revision).await?;
            let mut overdue = tail.overdue(flush_through);
            for submission in submissions {
                if let Work::Save(agents) = &submission.work {
                    overdue.extend(agents.iter().filter(|id| tail.holds(**id)));
                }
            }
            let overdue = Box::pin(crate::agent_cache::names_of(&tx, &overdue)).await?;
            if let Some(mut admitted) =
                admit::admit(&tx, &rules, &mut self.agent_cache, &tail, &overdue, submissions).await?
            {
                let mut windows =
                    self.window_cache.check_out(&tx, &tail, &rules, &admitted, submissions).await?;
                let mut snapshots = std::mem::take(&mut self.snapshots).at(tx.now);
                let mut conversations = self.conversations.take().unwrap_or_default();
                conversations.start_batch(revision);
                let setup = BatchSetup {
                    conversations: &mut conversations,
                    risk_models: &self.pipeline.risk_models,
                    tx: &tx,
                    rules: &rules,
                    key: &self.app.digest_key,
                    windows: &mut windows,
                    snapshots: &mut snapshots,
                    tail: &mut tail,
                    overdue: &overdue,
                    is_flush: flush_through.is_some(),
                    budget_locking,
                };
                let outcomes = Batch::run(setup, &mut admitted, submissions).await?;
                let now = tx.now;
                tx.commit().await?;
                let events = submissions.iter().map(|submission| submission.work.size()).sum();
                if events > 0 {
                    self.app.meters.count_batch(events, self.app.clock.now().since(now));
                }
                self.pipeline.traced.note(admitted.agents.values());
                self.window_cache.check_in(&self.app, windows, now);
                self.agent_cache.check_in(admitted.agents);
                conversations.end_batch();
                (self.snapshots, self.tail, self.conversations) = (snapshots, tail, Some(conversations));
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
        self.pipeline.queue.close();
    }
}
