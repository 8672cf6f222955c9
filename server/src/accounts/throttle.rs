use std::{hash::Hash, net::IpAddr, num::NonZeroU32, time::Duration};

use governor::{Quota, RateLimiter, middleware::NoOpMiddleware, state::keyed::HashMapStateStore};

use crate::{
    clock::Clock,
    error::{Error, Result},
    feed::sha256,
};

/// Past this many keys, those that have fully recovered are forgotten.
const KEYS_BEFORE_SWEEP: usize = 10_000;

type Limiter<K> = RateLimiter<K, HashMapStateStore<K>, Clock, NoOpMiddleware<Duration>>;

/// Slows password guessing, both at one account and from one address.
pub struct SignInThrottle {
    by_username: Limiter<String>,
    by_address: Limiter<IpAddr>,
}

impl SignInThrottle {
    pub fn new(clock: &Clock) -> Self {
        let quota = |per_minute, burst| {
            let count = |n| NonZeroU32::new(n).unwrap_or(NonZeroU32::MIN);
            Quota::per_minute(count(per_minute)).allow_burst(count(burst))
        };
        Self {
            by_username: RateLimiter::hashmap_with_clock(quota(2, 10), clock.clone()),
            by_address: RateLimiter::hashmap_with_clock(quota(30, 50), clock.clone()),
        }
    }

    pub(super) fn admit_address(&self, address: IpAddr) -> Result<()> {
        admit(&self.by_address, &address)
    }

    pub(super) fn admit_username(&self, username: &str) -> Result<()> {
        // Hashed, so that a very long name costs no more memory than any other.
        admit(&self.by_username, &sha256(username))
    }
}

fn admit<K: Hash + Eq + Clone>(limiter: &Limiter<K>, key: &K) -> Result<()> {
    if limiter.len() > KEYS_BEFORE_SWEEP {
        limiter.retain_recent();
    }
    limiter.check_key(key).map_err(|refusal| {
        Error::rate_limited(
            "sign-in attempts",
            refusal.wait_time_from(governor::clock::Clock::now(limiter.clock())),
        )
    })
}
