//! Runs branches of a run's work concurrently.

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};

use super::Work;
use crate::flow::{Flow, StepLocation, Stop};

impl Work<'_> {
    /// Runs `count` branches under `place` until each has finished or is waiting. No branch is ever dropped, since
    /// it may be in a tool call; when one ends the work, the others are signalled to start nothing new.
    pub(super) async fn run_concurrently<'f, T: Send>(
        &self,
        place: &StepLocation,
        count: usize,
        branch: impl Fn(usize) -> BoxFuture<'f, Flow<T>> + Send + Sync,
    ) -> Flow<Vec<T>> {
        let mut signals = self.journal.signals.subscribe();
        let start = |index: usize| {
            let nudges = self.journal.signals.borrow().nudges;
            let working = branch(index);
            async move {
                let outcome = working.await;
                // Its siblings may take long, and what it has done must not wait for them.
                let saved = if count > 1 && self.journal.has_staged() { self.save().await } else { Ok(()) };
                (index, nudges, saved.and(outcome))
            }
        };
        let mut running: FuturesUnordered<_> = (0..count).map(start).collect();
        let mut done = Vec::new();
        let mut waiting = Vec::new();
        let mut stops = Vec::new();
        while !running.is_empty() {
            tokio::select! {
                Some((index, nudges, outcome)) = running.next() => match outcome {
                    Ok(value) => done.push((index, value)),
                    Err(Stop::Waiting) => waiting.push((index, nudges)),
                    Err(stop) => {
                        if let Stop::Ended(ending) = &stop {
                            let key = if ending.reason.is_fatal() { "" } else { &place.key };
                            self.journal.signals.send_modify(|signals| signals.abandoned.push(key.to_owned()));
                        }
                        stops.push(stop);
                    }
                },
                _ = signals.changed() => {}
            }
            // Restart waiting branches after each nudge, so that an approved branch does not wait for a slow
            // sibling.
            let nudges = signals.borrow_and_update().nudges;
            running
                .extend(waiting.extract_if(.., |(_, seen)| *seen != nudges).map(|(index, _)| start(index)));
        }
        stops.extend(waiting.first().map(|_| Stop::Waiting));
        done.sort_by_key(|(index, _)| *index);
        stops
            .into_iter()
            .rev()
            .max_by_key(Stop::priority)
            .map_or_else(|| Ok(done.into_iter().map(|(_, value)| value).collect()), Err)
    }
}
