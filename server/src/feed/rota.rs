//! Wakes a node's subscribers a few at a time. All at once, they would fill the runtime's queue,
//! and each step of each write would wait behind them.

use std::convert::Infallible;

use tokio::sync::{Notify, watch};

use super::Tail;

const AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Rota {
    news: Notify,
    /// It wakes those who have waited longest, so a round passes nobody over.
    turns: Notify,
}

impl Rota {
    /// Asks for a round, once the tail has changed.
    pub fn announce(&self) {
        self.news.notify_one();
    }

    /// Ends when `tail` has something that it has not seen.
    pub async fn wait(&self, tail: &watch::Receiver<Tail>) {
        loop {
            let mut turn = std::pin::pin!(self.turns.notified());
            turn.as_mut().enable();
            if tail.has_changed().unwrap_or_default() {
                return;
            }
            turn.await;
        }
    }

    pub async fn run(&self, tail: &watch::Sender<Tail>) -> Infallible {
        loop {
            self.news.notified().await;
            for woken in 1..=tail.receiver_count() {
                self.turns.notify_one();
                if woken % AT_ONCE == 0 {
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}
