//! A time series of prefix sums, from which window totals are read.

use super::Total;

/// Inserting a late event rewrites the rest of one block, and one total in each later block.
const BLOCK_POINTS: usize = 512;

/// Each event's contribution in time order, stored as running totals, so that any time span is summed with binary
/// searches.
#[derive(Default)]
pub(super) struct Series {
    /// None is empty.
    blocks: Vec<Block>,
}

struct Block {
    /// What to add to a point's `running` to get the series' running total.
    base: Total,
    /// The block's running total before its first point.
    start: Total,
    points: Vec<Point>,
}

struct Point {
    at: i64,
    number: u64,
    running: Total,
}

impl Point {
    fn key(&self) -> (i64, u64) {
        (self.at, self.number)
    }
}

impl Block {
    fn before(&self, place: usize) -> Total {
        self.points[..place].last().map_or(self.start, |point| point.running)
    }

    fn split_off(&mut self, place: usize) -> Self {
        let later = Self { base: self.base, start: self.before(place), points: self.points.split_off(place) };
        self.points.shrink_to_fit();
        later
    }
}

impl Series {
    /// The total of the points after `from`, up to and including `to`.
    pub fn between(&self, from: i64, to: i64) -> Total {
        self.through(to) - self.through(from)
    }

    pub fn insert(&mut self, at: i64, number: u64, contribution: Total) {
        if self.blocks.is_empty() {
            // Most series never exceed one point, so allocate no spare capacity at first.
            let points = Vec::with_capacity(1);
            self.blocks = vec![Block { base: Total::default(), start: Total::default(), points }];
        }
        let (index, place) = self.find(|point| point.key() < (at, number));
        let block = &mut self.blocks[index];
        block.points.insert(place, Point { at, number, running: block.before(place) });
        self.add_from(index, place, contribution);
        let block = &mut self.blocks[index];
        if block.points.len() == BLOCK_POINTS {
            // A block that is filled in order stays nearly full.
            let later = block.split_off(place.max(BLOCK_POINTS / 2));
            self.blocks.insert(index + 1, later);
        }
    }

    pub fn remove(&mut self, at: i64, number: u64) {
        let (index, after) = self.find(|point| point.key() <= (at, number));
        let Some((block, place)) = self.blocks.get_mut(index).zip(after.checked_sub(1)) else { return };
        if block.points[place].key() != (at, number) {
            return;
        }
        let change = block.before(place) - block.points.remove(place).running;
        self.add_from(index, place, change);
        if self.blocks[index].points.is_empty() {
            self.blocks.remove(index);
        }
    }

    /// Drops the points up to and including `at`, and returns how many remain.
    pub fn prune_until(&mut self, at: i64) -> usize {
        let (index, place) = self.find(|point| point.at <= at);
        self.blocks.drain(..index);
        if let Some(first) = self.blocks.first_mut() {
            first.start = first.before(place);
            first.points.drain(..place);
        }
        self.blocks.retain(|block| !block.points.is_empty());
        self.blocks.iter().map(|block| block.points.len()).sum()
    }

    fn through(&self, at: i64) -> Total {
        let (index, place) = self.find(|point| point.at <= at);
        self.blocks.get(index).map(|block| block.base + block.before(place)).unwrap_or_default()
    }

    /// The block, and the place in it, just after the last point that `is_before`.
    fn find(&self, is_before: impl Fn(&Point) -> bool) -> (usize, usize) {
        let begun = self.blocks.partition_point(|block| block.points.first().is_some_and(&is_before));
        let index = begun.saturating_sub(1);
        (index, self.blocks.get(index).map_or(0, |block| block.points.partition_point(is_before)))
    }

    fn add_from(&mut self, index: usize, place: usize, change: Total) {
        self.blocks[index].points[place..]
            .iter_mut()
            .for_each(|point| point.running = point.running + change);
        self.blocks[index + 1..].iter_mut().for_each(|block| block.base = block.base + change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_equal_a_plain_sum_whatever_is_inserted_late_removed_or_pruned() {
        let mut dice = fastrand::Rng::with_seed(7420);
        let (mut series, mut plain, mut floor) = (Series::default(), Vec::<(i64, u64, i128)>::new(), 0);
        for number in 0..6_000 {
            let now = number as i64;
            let at = if dice.bool() { now + 1 } else { dice.i64(floor + 1..=now + 1) };
            let amount = dice.i128(-50..100);
            series.insert(at, number, (amount, 0).into());
            plain.push((at, number, amount));
            if dice.u8(..4) == 0 {
                let (at, number, _) = plain.swap_remove(dice.usize(..plain.len()));
                series.remove(at, number);
                series.remove(at, number);
            }
            if number % 2_500 == 2_499 {
                floor = now - 1_200;
                plain.retain(|(at, ..)| *at > floor);
                assert_eq!(series.prune_until(floor), plain.len());
            }
            let from = dice.i64(floor..=now);
            let to = dice.i64(from..=now + 1);
            let sum: i128 =
                plain.iter().filter(|(at, ..)| from < *at && *at <= to).map(|point| point.2).sum();
            assert_eq!(series.between(from, to), (sum, 0).into());
        }
        assert!(series.blocks.len() > 3);
    }
}
