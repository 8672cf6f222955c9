//! Spending that was counted at the fallback rate, kept so that it can be priced again.

use serde::{Deserialize, Serialize};

/// Tokens by what they are charged as, and what they were counted at. No sum can overflow floats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// Neither read from a cache nor written to one.
    pub fresh_input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
    pub cost: f64,
}

impl Estimate {
    pub fn tokens(&self) -> f64 {
        self.fresh_input + self.cache_read + self.cache_write + self.output
    }

    /// Adds `other` this many times. -1 takes it away.
    pub fn add(&mut self, other: &Self, times: f64) {
        self.fresh_input += other.fresh_input * times;
        self.cache_read += other.cache_read * times;
        self.cache_write += other.cache_write * times;
        self.output += other.output * times;
        self.cost += other.cost * times;
    }
}
