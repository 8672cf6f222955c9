//! Limits on how often something may be done, by the server's clock.

use std::{hash::Hash, time::Duration};

use governor::{Quota, RateLimiter, middleware::NoOpMiddleware, state::keyed::HashMapStateStore};

use crate::{
    clock::Clock,
    error::{Error, Result},
};

/// Past this many keys, those that have fully recovered are forgotten.
const KEYS_BEFORE_SWEEP: usize = 10_000;

pub struct Limiter<K: Hash + Eq + Clone> {
    what: &'static str,
    limiter: RateLimiter<K, HashMapStateStore<K>, Clock, NoOpMiddleware<Duration>>,
}

impl<K: Hash + Eq + Clone> Limiter<K> {
    /// `what` completes "too many …".
    pub fn new(what: &'static str, quota: Quota, clock: &Clock) -> Self {
        Self { what, limiter: RateLimiter::hashmap_with_clock(quota, clock.clone()) }
    }

    pub fn admit(&self, key: &K) -> Result<()> {
        if self.limiter.len() > KEYS_BEFORE_SWEEP {
            self.limiter.retain_recent();
        }
        self.limiter.check_key(key).map_err(|refusal| {
            let now = governor::clock::Clock::now(self.limiter.clock());
            Error::rate_limited(self.what, refusal.wait_time_from(now))
        })
    }
}
