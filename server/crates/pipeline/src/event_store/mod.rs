//! The only code that names the events table. `clippy.toml` refuses that table's types anywhere else.
//!
//! A row and the snapshot that it names hold the whole context that the event was judged in.
#![expect(clippy::disallowed_types, reason = "this is the module that may use them")]

mod calls;
mod findings;
mod history;
pub mod kept_calls;
mod query;
mod records;
mod tail;
mod write;

use std::time::Duration;

pub use calls::{CallPosition, CallSearch};
pub use findings::FindingCounts;
pub use history::{HistoryLoader, SLICE_EVENTS, load_with_history};
pub use query::{Events, Receipt, find_by_number, find_by_seqs, find_check, last_seq, seq_before};
pub use records::{ROWS_PER_READ, RecordReader};
pub use tail::Tail;
pub use write::{delete, rewrite_content, set_gates, set_twins};

/// How far an event's `at` may lie after its receipt, with room for nodes whose clocks differ.
pub const RECEIPT_SLACK: Duration = Duration::from_secs(300);

/// The `client_id` under which a check is stored. Event ids cannot contain control characters, so the prefix keeps
/// the two from colliding.
pub fn check_key(id: &str) -> String {
    format!("\u{1}{id}")
}
