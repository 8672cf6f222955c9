//! Streams and requests of each API, cut and broken in every way.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod checks;
mod requests;
mod streams;
