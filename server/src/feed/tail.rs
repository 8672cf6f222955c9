use std::{collections::VecDeque, sync::Arc};

use watchbill_entity::{Id, feed_entry};

const MAX_ENTRIES: usize = 256;
const MAX_BYTES: usize = 2 << 20;

/// An entry, with its supervisor and all above that.
pub struct Placed {
    pub entry: feed_entry::Model,
    pub lineage: Vec<Id>,
}

/// The feed's latest entries, read once for all of a node's subscribers.
#[derive(Default)]
pub struct Tail {
    /// The cursor of the last of them. `None` while nobody listens.
    pub head: Option<i64>,
    entries: VecDeque<Arc<Placed>>,
    bytes: usize,
}

impl Tail {
    pub fn from_cursor(head: i64) -> Self {
        Self { head: Some(head), ..Self::default() }
    }

    /// The entry that comes next. Cursors have no gaps.
    pub fn push(&mut self, placed: Placed) {
        let size = |placed: &Placed| placed.entry.payload.as_ref().map_or(0, String::len);
        (self.head, self.bytes) = (Some(placed.entry.seq), self.bytes + size(&placed));
        self.entries.push_back(Arc::new(placed));
        while self.entries.len() > MAX_ENTRIES || self.bytes > MAX_BYTES {
            self.bytes -= self.entries.pop_front().map_or(0, |oldest| size(&oldest));
        }
    }

    /// Those after `cursor`, unless some of them are not held here.
    pub fn after(&self, cursor: i64) -> Option<impl Iterator<Item = &Arc<Placed>>> {
        let unread = usize::try_from(self.head? - cursor).unwrap_or(0);
        Some(self.entries.range(self.entries.len().checked_sub(unread)?..))
    }
}
