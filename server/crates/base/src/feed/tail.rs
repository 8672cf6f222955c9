//! An in-memory cache of the feed's latest entries.

use std::{collections::VecDeque, sync::Arc};

use watchbill_entity::{SupervisorId, feed_entry};

/// Enough for subscribers that a burst has put many seconds behind, since each would otherwise read the database.
const MAX_ENTRIES: usize = 4_096;
const MAX_BYTES: usize = 4 << 20;

/// A feed entry with the ids of its supervisor and that supervisor's ancestors, for filtering by subtree.
pub struct TailEntry {
    pub entry: feed_entry::Model,
    pub lineage: Vec<SupervisorId>,
}

/// The feed's latest entries, read once for all of a node's subscribers.
#[derive(Default)]
pub struct Tail {
    /// The cursor of the latest entry. `None` while there are no subscribers.
    pub head: Option<i64>,
    entries: VecDeque<Arc<TailEntry>>,
    bytes: usize,
}

impl Tail {
    pub fn from_cursor(head: i64) -> Self {
        Self { head: Some(head), ..Self::default() }
    }

    /// Appends an entry, whose cursor must directly follow `head`, and evicts the oldest entries beyond the limits.
    pub fn push(&mut self, tail_entry: TailEntry) {
        let size = |tail_entry: &TailEntry| tail_entry.entry.payload.as_ref().map_or(0, String::len);
        self.head = Some(tail_entry.entry.seq);
        self.bytes += size(&tail_entry);
        self.entries.push_back(Arc::new(tail_entry));
        while self.entries.len() > MAX_ENTRIES || self.bytes > MAX_BYTES {
            self.bytes -= self.entries.pop_front().map_or(0, |oldest| size(&oldest));
        }
    }

    /// Returns the entries after `cursor`, or `None` if the tail does not hold all of them.
    pub fn after(&self, cursor: i64) -> Option<impl Iterator<Item = &Arc<TailEntry>>> {
        let unread = usize::try_from(self.head? - cursor).unwrap_or(0);
        Some(self.entries.range(self.entries.len().checked_sub(unread)?..))
    }
}
