//! Rate limits on sign-in attempts.

use std::{net::IpAddr, num::NonZeroU32};

use governor::Quota;
use watchbill_base::{clock::Clock, error::Result, feed::sha256, rate::Limiter};

/// Slows password guessing. Attempts on a username are counted per address, so that an attacker elsewhere cannot
/// lock the user out.
pub struct SignInThrottle {
    by_username: Limiter<(String, Option<IpAddr>)>,
    by_address: Limiter<IpAddr>,
}

impl SignInThrottle {
    pub fn new(clock: &Clock) -> Self {
        let quota = |per_minute, burst| {
            let count = |n| NonZeroU32::new(n).unwrap_or(NonZeroU32::MIN);
            Quota::per_minute(count(per_minute)).allow_burst(count(burst))
        };
        Self {
            by_username: Limiter::new("sign-in attempts", quota(2, 10), clock),
            by_address: Limiter::new("sign-in attempts", quota(30, 50), clock),
        }
    }

    pub fn admit_address(&self, address: IpAddr) -> Result<()> {
        self.by_address.admit(&network(address))
    }

    /// `address` is `None` for a user who is signed in.
    pub(super) fn admit_username(&self, username: &str, address: Option<IpAddr>) -> Result<()> {
        // Hashed, so that a very long name costs no more memory than any other.
        self.by_username.admit(&(sha256(username), address.map(network)))
    }
}

/// Reduces an IPv6 address to its /64, because one client commonly has that whole network to pick addresses from.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((u128::from(address) >> 64 << 64).into()),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_client_is_known_by_its_network() {
        let of = |address: &str| network(address.parse().unwrap()).to_string();
        assert_eq!(of("2001:db8:1:2:3:4:5:6"), "2001:db8:1:2::");
        assert_eq!(of("::ffff:192.0.2.7"), "192.0.2.7");
    }
}
