//! Wakes a node's subscribers a few at a time. Waking them all at once would fill the runtime's queue, and each step
//! of every write would wait behind them.

use std::convert::Infallible;

use tokio::sync::{Notify, watch};

use super::Tail;

const WAKES_PER_YIELD: usize = 32;

#[derive(Default)]
pub struct Fanout {
    tail_changed: Notify,
    /// `Notify` wakes the longest waiter first, so one round reaches every subscriber.
    subscribers: Notify,
}

impl Fanout {
    /// Requests a round of wake-ups. Call it after changing the tail.
    pub fn notify_subscribers(&self) {
        self.tail_changed.notify_one();
    }

    /// Waits until `tail` has a change that this receiver has not seen.
    pub async fn wait(&self, tail: &watch::Receiver<Tail>) {
        loop {
            let mut wake = std::pin::pin!(self.subscribers.notified());
            wake.as_mut().enable();
            if tail.has_changed().unwrap_or_default() {
                return;
            }
            wake.await;
        }
    }

    pub async fn run(&self, tail: &watch::Sender<Tail>) -> Infallible {
        loop {
            self.tail_changed.notified().await;
            for woken in 1..=tail.receiver_count() {
                self.subscribers.notify_one();
                if woken % WAKES_PER_YIELD == 0 {
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}
