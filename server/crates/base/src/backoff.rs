//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Delays that double from `first` up to `longest`.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The exact delay after this many earlier retries, for schedules that the docs state.
    pub fn delay(self, retries: u32) -> Duration {
        self.nth(self.builder(), retries)
    }

    /// Between half of [`Self::delay`] and all of it, so that those who failed together do not retry together.
    pub fn jittered_delay(self, retries: u32) -> Duration {
        // The library's jitter adds up to as much again.
        self.nth(self.builder().with_jitter(), retries) / 2
    }

    fn builder(self) -> ExponentialBuilder {
        ExponentialBuilder::new().with_min_delay(self.first).with_max_delay(self.longest).with_max_times(64)
    }

    fn nth(self, builder: ExponentialBuilder, retries: u32) -> Duration {
        builder.build().take(retries as usize + 1).last().unwrap_or(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_secs(600) };

    #[test]
    fn delays_double_up_to_the_longest() {
        assert_eq!(
            [0, 1, 5, 6, u32::MAX].map(|retries| BACKOFF.delay(retries).as_secs()),
            [10, 20, 320, 600, 600]
        );
    }

    #[test]
    fn jitter_never_makes_a_delay_longer() {
        for retries in 0..100 {
            let exact = BACKOFF.delay(retries);
            assert!((exact / 2..=exact).contains(&BACKOFF.jittered_delay(retries)));
        }
    }
}
