//! The requests that wait for the batcher. Senders take turns, so that a noisy one delays only itself.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::Notify;

use super::{Reply, Submission};
use crate::{
    auth::Credential,
    error::{Error, Result},
};

/// So many senders can fill the queue, and no fewer.
const SHARES: usize = 4;
/// With this many of a sender's requests waiting, those that it has given up on are dropped.
const BACKLOG: usize = 8;

type Waiting = (Submission, Reply);

pub(super) struct Queue {
    room: usize,
    state: Mutex<State>,
    arrivals: Notify,
}

#[derive(Default)]
struct State {
    lanes: HashMap<Credential, VecDeque<Waiting>>,
    turns: VecDeque<Credential>,
    waiting: usize,
    is_closed: bool,
}

pub(super) fn stopping() -> Error {
    Error::unavailable("the server is stopping; try again")
}

impl Queue {
    pub fn new(room: usize) -> Self {
        Self { room, state: Mutex::default(), arrivals: Notify::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, submission: Submission, reply: Reply) -> Result<()> {
        let State { lanes, turns, waiting, is_closed } = &mut *self.state();
        if *is_closed {
            return Err(stopping());
        }
        let sender = &submission.caller.credential;
        let lane = lanes.entry(sender.clone()).or_insert_with(|| {
            turns.push_back(sender.clone());
            VecDeque::new()
        });
        // Their bodies no longer count against `limits.bytes_in_flight`, so they must not pile up here.
        if lane.len() >= BACKLOG {
            *waiting -= lane.len();
            lane.retain(|(_, reply)| !reply.is_closed());
            *waiting += lane.len();
        }
        if lane.len() >= self.room.div_ceil(SHARES) && *sender != Credential::Internal {
            return Err(Error::rate_limited(
                "requests of this token are waiting (limits.waiting_requests)",
                Duration::ZERO,
            ));
        }
        if *waiting >= self.room {
            return Err(Error::unavailable(
                "too many requests are waiting (limits.waiting_requests); try again",
            ));
        }
        lane.push_back((submission, reply));
        *waiting += 1;
        self.arrivals.notify_one();
        Ok(())
    }

    /// Waits for requests, and takes no further one once it has `events` events.
    pub async fn take(&self, events: usize) -> Vec<Waiting> {
        loop {
            let batch = self.state().take(events);
            if !batch.is_empty() {
                return batch;
            }
            self.arrivals.notified().await;
        }
    }

    pub fn close(&self) {
        *self.state() = State { is_closed: true, ..State::default() };
    }
}

impl State {
    fn take(&mut self, mut room: usize) -> Vec<Waiting> {
        let mut batch = Vec::new();
        while room > 0
            && let Some(sender) = self.turns.pop_front()
        {
            let Some(lane) = self.lanes.get_mut(&sender) else { continue };
            if let Some(next) = lane.pop_front() {
                room = room.saturating_sub(next.0.size());
                batch.push(next);
            }
            if lane.is_empty() {
                self.lanes.remove(&sender);
            } else {
                self.turns.push_back(sender);
            }
        }
        self.waiting -= batch.len();
        batch
    }
}
