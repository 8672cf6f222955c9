//! The times at which each distinct call was attempted.

use std::collections::BTreeMap;

/// Attempts are kept for a day, so pruning moves them into a list, where each takes a third of the memory.
#[derive(Default)]
pub(super) struct Attempts {
    /// Keyed by the call's digest and the time. It is a tree, because a hash table of millions would stop the gate
    /// each time that it grew. Each value is a running count of that call's attempts.
    recent: BTreeMap<(u64, i64), Count>,
    /// In order, with an item for each attempt.
    older: Vec<(u64, i64)>,
}

#[derive(Clone, Copy)]
struct Count {
    before: u32,
    through: u32,
}

impl Attempts {
    pub fn add(&mut self, call: u64, at: i64) {
        let before = self.through(call, at);
        let count = self.recent.entry((call, at)).or_insert(Count { before, through: before });
        count.through = count.through.wrapping_add(1);
        for (_, later) in self.recent.range_mut((call, at)..=(call, i64::MAX)).skip(1) {
            *later = Count { before: later.before.wrapping_add(1), through: later.through.wrapping_add(1) };
        }
    }

    /// How many attempts lie after `from`, up to and including `to`.
    pub fn between(&self, call: u64, from: i64, to: i64) -> u64 {
        let older_through = |at| self.older.partition_point(|attempt| *attempt <= (call, at)) as u64;
        let recent = self.through(call, to).wrapping_sub(self.through(call, from));
        older_through(to) - older_through(from) + u64::from(recent)
    }

    /// Drops the attempts up to and including `at`, and returns the bytes that the rest take.
    pub fn prune_until(&mut self, at: i64) -> usize {
        for (attempt, Count { before, through }) in std::mem::take(&mut self.recent) {
            self.older.extend(std::iter::repeat_n(attempt, through.wrapping_sub(before) as usize));
        }
        self.older.retain(|(_, time)| *time > at);
        // This sort merges the two runs in one pass.
        self.older.sort();
        self.older.shrink_to_fit();
        size_of_val(self.older.as_slice())
    }

    fn through(&self, call: u64, at: i64) -> u32 {
        let earlier =
            self.recent.range((call, i64::MIN)..=(call, at)).next_back().map(|(_, count)| count.through);
        let first = || self.recent.range((call, at)..=(call, i64::MAX)).next().map(|(_, count)| count.before);
        earlier.or_else(first).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_equal_a_plain_count_whatever_is_late_simultaneous_or_pruned() {
        let mut dice = fastrand::Rng::with_seed(7420);
        let (mut attempts, mut plain, mut floor) = (Attempts::default(), Vec::new(), 0);
        for now in 1..2_000 {
            let (call, at) = (dice.u64(..3), dice.i64(floor + 1..=now));
            attempts.add(call, at);
            plain.push((call, at));
            if now % 300 == 0 {
                floor = now - 100;
                attempts.prune_until(floor);
            }
            let from = dice.i64(floor..=now);
            let to = dice.i64(from..=now);
            let count = plain.iter().filter(|(each, at)| *each == call && from < *at && *at <= to).count();
            assert_eq!(attempts.between(call, from, to), count as u64);
        }
    }
}
