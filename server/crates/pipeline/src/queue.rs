//! The queue of requests waiting for the batcher. Senders are served round-robin, so that a noisy one delays only
//! itself.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;
use watchbill_base::{
    auth::Credential,
    error::{Error, Result},
};

use crate::submission::{Reply, Submission};

/// One sender may fill only one part in this many of the queue.
const MIN_SENDERS_TO_FILL: usize = 4;
/// Once a sender has this many requests waiting, those whose client has stopped waiting are dropped.
const PRUNE_THRESHOLD: usize = 8;

/// The gate counts as not answering once a batch has taken this long, and for this long after one has failed.
const STUCK_AFTER: Duration = Duration::from_secs(2);

type QueuedRequest = (Submission, Reply);

pub(super) struct Queue {
    capacity: usize,
    state: Mutex<State>,
    arrivals: Notify,
    depth: Gauge,
}

#[derive(Default)]
struct State {
    lanes: HashMap<Credential, VecDeque<QueuedRequest>>,
    sender_order: VecDeque<Credential>,
    waiting: usize,
    is_closed: bool,
    /// By the monotonic clock: when the batch at work began, and when the last one failed.
    busy_since: Option<Duration>,
    failed_at: Option<Duration>,
}

pub(super) fn stopping() -> Error {
    Error::unavailable("the server is stopping; try again")
}

impl Queue {
    pub fn new(capacity: usize, depth: Gauge) -> Self {
        Self { capacity, depth, state: Mutex::default(), arrivals: Notify::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn push(&self, submission: Submission, reply: Reply) -> Result<()> {
        let State { lanes, sender_order, waiting, is_closed, .. } = &mut *self.state();
        if *is_closed {
            return Err(stopping());
        }
        let sender = &submission.caller.credential;
        let lane = lanes.entry(sender.clone()).or_insert_with(|| {
            sender_order.push_back(sender.clone());
            VecDeque::new()
        });
        // Abandoned requests no longer count against `limits.bytes_in_flight`, so they must not pile up here.
        if lane.len() >= PRUNE_THRESHOLD {
            *waiting -= lane.len();
            lane.retain(|(_, reply)| !reply.is_closed());
            *waiting += lane.len();
        }
        if lane.len() >= self.capacity.div_ceil(MIN_SENDERS_TO_FILL) && *sender != Credential::Internal {
            return Err(Error::rate_limited(
                "requests of this token are waiting (limits.waiting_requests)",
                Duration::ZERO,
            ));
        }
        if *waiting >= self.capacity {
            return Err(Error::unavailable(
                "too many requests are waiting (limits.waiting_requests); try again",
            ));
        }
        lane.push_back((submission, reply));
        *waiting += 1;
        self.depth.set(*waiting as i64);
        self.arrivals.notify_one();
        Ok(())
    }

    /// Waits for at least one request, then takes requests until they hold `events` events or the queue is empty.
    pub async fn take(&self, events: usize) -> Vec<QueuedRequest> {
        loop {
            let batch = {
                let mut state = self.state();
                let batch = state.take(events);
                self.depth.set(state.waiting as i64);
                batch
            };
            if !batch.is_empty() {
                return batch;
            }
            self.arrivals.notified().await;
        }
    }

    pub fn note_start(&self, now: Duration) {
        self.state().busy_since = Some(now);
    }

    pub fn note_end(&self, failed_at: Option<Duration>) {
        let state = &mut *self.state();
        (state.busy_since, state.failed_at) = (None, failed_at);
    }

    pub fn is_moving(&self, now: Duration) -> bool {
        let state = self.state();
        !state.is_closed
            && state.busy_since.is_none_or(|since| now < since + STUCK_AFTER)
            && state.failed_at.is_none_or(|at| now >= at + STUCK_AFTER)
    }

    pub fn close(&self) {
        *self.state() = State { is_closed: true, ..State::default() };
    }
}

impl State {
    fn take(&mut self, mut capacity: usize) -> Vec<QueuedRequest> {
        let mut batch = Vec::new();
        while capacity > 0
            && let Some(sender) = self.sender_order.pop_front()
        {
            let Some(lane) = self.lanes.get_mut(&sender) else { continue };
            if let Some(next) = lane.pop_front() {
                capacity = capacity.saturating_sub(next.0.work.size());
                batch.push(next);
            }
            if lane.is_empty() {
                self.lanes.remove(&sender);
            } else {
                self.sender_order.push_back(sender);
            }
        }
        self.waiting -= batch.len();
        batch
    }
}
