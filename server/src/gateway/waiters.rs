//! Tracks the requests on this node that wait for a held call. A client may give up without disconnecting, so only
//! the latest request for each call keeps waiting.

use std::collections::HashMap;

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<String, Waiter>>);

struct Waiter {
    request: String,
    stop: CancellationToken,
}

/// Keeps a request registered as a waiter until the guard is dropped.
pub struct WaiterGuard<'a> {
    waiters: &'a Waiters,
    call: &'a str,
    stop: CancellationToken,
}

impl Waiters {
    fn by_call(&self) -> MutexGuard<'_, HashMap<String, Waiter>> {
        self.0.lock()
    }

    pub fn join<'a>(&'a self, call: &'a str, request: String, stop: CancellationToken) -> WaiterGuard<'a> {
        if let Some(earlier) = self.by_call().insert(call.to_owned(), Waiter { request, stop: stop.clone() })
        {
            earlier.stop.cancel();
        }
        WaiterGuard { waiters: self, call, stop }
    }

    pub fn cancel(&self, request: &str) {
        self.by_call()
            .values()
            .filter(|waiter| waiter.request == request)
            .for_each(|waiter| waiter.stop.cancel());
    }
}

impl Drop for WaiterGuard<'_> {
    fn drop(&mut self) {
        let mut waiters = self.waiters.by_call();
        if waiters.get(self.call).is_some_and(|waiter| waiter.stop == self.stop) {
            waiters.remove(self.call);
        }
    }
}
