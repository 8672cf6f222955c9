//! SQLite, compiled with the options in `build.rs`. A crate that names this one is linked with it, in place of the
//! copy in `libsqlite3-sys`.
//!
//! That crate takes options only from the environment, and `cargo install --git` ignores a repository's settings for
//! that. So this is the one way to give every build the same SQLite.

use libsqlite3_sys as _;
