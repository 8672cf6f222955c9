use super::Total;

/// Events' shares in order of time, as running totals, so that any span is summed by two searches.
#[derive(Default)]
pub(super) struct Series {
    /// The running total before the first entry.
    forgotten: Total,
    entries: Vec<Entry>,
}

struct Entry {
    at: i64,
    number: u64,
    running: Total,
}

impl Series {
    /// The total of those after `from`, up to and including `to`.
    pub fn between(&self, from: i64, to: i64) -> Total {
        self.before(self.place_after(to)) - self.before(self.place_after(from))
    }

    pub fn insert(&mut self, at: i64, number: u64, share: Total) {
        let place = self.entries.partition_point(|entry| (entry.at, entry.number) < (at, number));
        // Most series stay at one entry, so they get no room to spare.
        if self.entries.is_empty() {
            self.entries.reserve_exact(1);
        }
        self.entries.insert(place, Entry { at, number, running: self.before(place) });
        self.entries[place..].iter_mut().for_each(|entry| entry.running = entry.running + share);
    }

    pub fn remove(&mut self, at: i64, number: u64) {
        let Ok(place) = self.entries.binary_search_by_key(&(at, number), |entry| (entry.at, entry.number))
        else {
            return;
        };
        let share = self.entries.remove(place).running - self.before(place);
        self.entries[place..].iter_mut().for_each(|entry| entry.running = entry.running - share);
    }

    /// Says whether any entry is left.
    pub fn forget_until(&mut self, at: i64) -> bool {
        let place = self.place_after(at);
        self.forgotten = self.before(place);
        self.entries.drain(..place);
        !self.entries.is_empty()
    }

    fn place_after(&self, at: i64) -> usize {
        self.entries.partition_point(|entry| entry.at <= at)
    }

    fn before(&self, place: usize) -> Total {
        self.entries[..place].last().map_or(self.forgotten, |entry| entry.running)
    }
}
