//! The only code that names the events table. `clippy.toml` refuses that table's types anywhere else.
//!
//! A row and the snapshot that it names hold the whole context that the event was judged in.
#![expect(clippy::disallowed_types, reason = "this is the module that may use them")]

mod findings;
mod query;
mod records;
mod write;

use std::time::Duration;

pub use findings::FindingCounts;
pub use query::{Events, Receipt, find_by_number, find_by_seqs, find_checks, last_seq, seq_before, used_ids};
pub use records::{ROWS_PER_READ, RecordReader, load_history, load_with_history};
pub use write::{append, delete, rewrite_content, set_gate, set_twin};

/// How far an event's `at` may lie after its receipt, with room for nodes whose clocks differ.
pub const RECEIPT_SLACK: Duration = Duration::from_secs(300);

/// The `client_id` under which a check is stored. Event ids cannot contain control characters, so the prefix keeps
/// the two from colliding.
pub fn check_key(id: &str) -> String {
    format!("\u{1}{id}")
}
