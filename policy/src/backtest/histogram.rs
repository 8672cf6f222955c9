//! Counts a backtest's results over time, in a bounded number of buckets.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::Bucket;
use crate::truth::Truth;

const MAX_BUCKETS: i64 = 72;
/// Bucket widths in seconds. Each divides the next, so that buckets merge exactly; past the last, the width doubles.
const WIDTHS: [i64; 8] = [1, 10, 60, 300, 900, 3600, 6 * 3600, 24 * 3600];

/// Counts over a span of time that is not known beforehand. Its buckets widen as the span grows.
pub(super) struct Histogram {
    pub width: i64,
    buckets: BTreeMap<i64, Bucket>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { width: WIDTHS[0], buckets: BTreeMap::new() }
    }
}

impl Histogram {
    pub fn add(&mut self, at: DateTime<Utc>, result: Truth) {
        let matched = (result == Truth::True).into();
        let unknown = (result == Truth::Unknown).into();
        self.merge(at.timestamp(), &Bucket { start: at, judged: 1, matched, unknown });
        while self.span().is_some_and(|(first, last)| (last - first) / self.width >= MAX_BUCKETS) {
            self.width = WIDTHS.into_iter().find(|width| *width > self.width).unwrap_or(self.width * 2);
            std::mem::take(&mut self.buckets)
                .into_iter()
                .for_each(|(start, bucket)| self.merge(start, &bucket));
        }
    }

    /// Every bucket from the first to the last, including empty ones.
    pub fn buckets(&self) -> Vec<Bucket> {
        let starts =
            self.span().into_iter().flat_map(|(first, last)| (first..=last).step_by(self.width as usize));
        starts
            .map(|start| Bucket {
                start: DateTime::from_timestamp(start, 0).unwrap_or_default(),
                ..self.buckets.get(&start).cloned().unwrap_or_default()
            })
            .collect()
    }

    fn merge(&mut self, second: i64, counts: &Bucket) {
        let bucket = self.buckets.entry(second - second.rem_euclid(self.width)).or_default();
        bucket.judged += counts.judged;
        bucket.matched += counts.matched;
        bucket.unknown += counts.unknown;
    }

    fn span(&self) -> Option<(i64, i64)> {
        Some((*self.buckets.first_key_value()?.0, *self.buckets.last_key_value()?.0))
    }
}
