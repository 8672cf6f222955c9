//! A time series of prefix sums, from which window totals are read.

use super::Total;

/// Each event's contribution in time order, stored as running totals, so that any time span is summed with two
/// binary searches.
#[derive(Default)]
pub(super) struct Series {
    /// The running total before the first entry.
    pruned_total: Total,
    entries: Vec<SeriesPoint>,
}

struct SeriesPoint {
    at: i64,
    number: u64,
    running: Total,
}

impl Series {
    /// The total of the entries after `from`, up to and including `to`.
    pub fn between(&self, from: i64, to: i64) -> Total {
        self.before(self.place_after(to)) - self.before(self.place_after(from))
    }

    pub fn insert(&mut self, at: i64, number: u64, contribution: Total) {
        let place = self.entries.partition_point(|entry| (entry.at, entry.number) < (at, number));
        // Most series never exceed one entry, so allocate no spare capacity at first.
        if self.entries.is_empty() {
            self.entries.reserve_exact(1);
        }
        self.entries.insert(place, SeriesPoint { at, number, running: self.before(place) });
        self.entries[place..].iter_mut().for_each(|entry| entry.running = entry.running + contribution);
    }

    pub fn remove(&mut self, at: i64, number: u64) {
        let Ok(place) = self.entries.binary_search_by_key(&(at, number), |entry| (entry.at, entry.number))
        else {
            return;
        };
        let contribution = self.entries.remove(place).running - self.before(place);
        self.entries[place..].iter_mut().for_each(|entry| entry.running = entry.running - contribution);
    }

    /// Drops the entries up to and including `at`, and returns whether any remain.
    pub fn prune_until(&mut self, at: i64) -> bool {
        let place = self.place_after(at);
        self.pruned_total = self.before(place);
        self.entries.drain(..place);
        !self.entries.is_empty()
    }

    fn place_after(&self, at: i64) -> usize {
        self.entries.partition_point(|entry| entry.at <= at)
    }

    fn before(&self, place: usize) -> Total {
        self.entries[..place].last().map_or(self.pruned_total, |entry| entry.running)
    }
}
