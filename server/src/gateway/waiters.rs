//! The requests that wait for a held call on this node. A client may give up without hanging up,
//! so only the latest for each call goes on waiting: it is the one that is still listened to.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<String, Waiter>>);

struct Waiter {
    request: String,
    stop: CancellationToken,
}

/// A place among the waiters, until it is dropped.
pub struct Turn<'a> {
    waiters: &'a Waiters,
    call: &'a str,
    stop: CancellationToken,
}

impl Waiters {
    fn by_call(&self) -> MutexGuard<'_, HashMap<String, Waiter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn join<'a>(&'a self, call: &'a str, request: String, stop: CancellationToken) -> Turn<'a> {
        if let Some(earlier) = self.by_call().insert(call.to_owned(), Waiter { request, stop: stop.clone() })
        {
            earlier.stop.cancel();
        }
        Turn { waiters: self, call, stop }
    }

    pub fn cancel(&self, request: &str) {
        self.by_call()
            .values()
            .filter(|waiter| waiter.request == request)
            .for_each(|waiter| waiter.stop.cancel());
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut waiters = self.waiters.by_call();
        if waiters.get(self.call).is_some_and(|waiter| waiter.stop == self.stop) {
            waiters.remove(self.call);
        }
    }
}
