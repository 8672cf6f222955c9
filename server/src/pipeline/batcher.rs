use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::sync::mpsc;

use super::{Outcome, Reply, Submission, admit, batch::Batch, memory::Memories};
use crate::{
    app::App,
    db::Lock,
    error::{Error, Kind, Result},
    feed::Actor,
    fleet::supervisors,
    policies::RuleCache,
};

/// A batch takes no further request once it has this many events.
const BATCH_EVENTS: usize = 1_000;

/// Commits whatever is waiting as one transaction, so that many requests share one sync to disk.
pub struct Batcher {
    app: App,
    waiting: mpsc::Receiver<(Submission, Reply)>,
    rules: RuleCache,
    memories: Memories,
}

impl Batcher {
    pub(super) fn new(app: App, waiting: mpsc::Receiver<(Submission, Reply)>, rules: RuleCache) -> Self {
        Self { app, waiting, rules, memories: Memories::default() }
    }

    /// Runs until every [`super::Pipeline`] has been dropped.
    pub async fn run(mut self) {
        while let Some(first) = self.waiting.recv().await {
            let mut events = first.0.size();
            let mut batch = vec![first];
            while events < BATCH_EVENTS
                && let Ok(next) = self.waiting.try_recv()
            {
                events += next.0.size();
                batch.push(next);
            }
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
        let outcome = AssertUnwindSafe(self.commit(submissions)).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Error::internal("the pipeline panicked")))
    }

    async fn commit(&mut self, submissions: &[Submission]) -> Result<Vec<Result<Outcome>>> {
        loop {
            let tx = self.app.begin(Actor::system(), Lock::Shared).await?;
            let rules = self.rules.current(&tx).await?;
            if let Some(admitted) = admit::admit(&tx, &rules, submissions).await? {
                let mut lent = self.memories.lend(&tx, &rules, &admitted, submissions).await?;
                let outcomes =
                    Batch::run(&tx, &rules, &self.app.digest_key, &mut lent, admitted, submissions).await?;
                let now = tx.now;
                tx.commit().await?;
                self.app.meters.batch_seconds.observe(self.app.clock.now().since(now).as_secs_f64());
                self.memories.take_back(lent, now);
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
