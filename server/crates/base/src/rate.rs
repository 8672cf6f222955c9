//! Limits on how often something may be done, by the server's clock.

use std::{hash::Hash, num::NonZeroU32, time::Duration};

use governor::{Quota, RateLimiter, middleware::NoOpMiddleware, state::keyed::HashMapStateStore};

use crate::{
    clock::Clock,
    error::{Error, Result},
};

/// Above this many keys, those whose quota has fully refilled are forgotten.
const KEYS_BEFORE_SWEEP: usize = 10_000;

pub struct Limiter<K: Hash + Eq + Clone> {
    what: &'static str,
    burst: NonZeroU32,
    limiter: RateLimiter<K, HashMapStateStore<K>, Clock, NoOpMiddleware<Duration>>,
}

impl<K: Hash + Eq + Clone> Limiter<K> {
    /// `what` completes "too many …".
    pub fn new(what: &'static str, quota: Quota, clock: &Clock) -> Self {
        Self {
            what,
            burst: quota.burst_size(),
            limiter: RateLimiter::hashmap_with_clock(quota, clock.clone()),
        }
    }

    pub fn admit(&self, key: &K) -> Result<()> {
        self.admit_many(key, 1)
    }

    /// Takes `count` from the key's quota. A count above the burst size takes the whole burst, so that it can still
    /// be admitted.
    pub fn admit_many(&self, key: &K, count: usize) -> Result<()> {
        let count =
            NonZeroU32::new(count.try_into().unwrap_or(u32::MAX)).unwrap_or(NonZeroU32::MIN).min(self.burst);
        if self.limiter.len() > KEYS_BEFORE_SWEEP {
            self.limiter.retain_recent();
        }
        self.limiter.check_key_n(key, count).map_err(Error::internal)?.map_err(|refusal| {
            let now = governor::clock::Clock::now(self.limiter.clock());
            Error::rate_limited(self.what, refusal.wait_time_from(now))
        })
    }
}
