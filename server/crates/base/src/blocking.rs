//! Keeps long computations from holding up the other requests of their thread.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Parsing this many bytes takes about a millisecond.
const LARGE_BYTES: usize = 64 * 1024;

/// Runs `work` on an input of `bytes`. If that is large, the thread first hands its other tasks over.
pub fn if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < LARGE_BYTES { work() } else { run(work) }
}

/// Hands the thread's other tasks over, and runs `work`.
pub fn run<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}
