//! Compiles the source of SQLite that `libsqlite3-sys` brings.

use std::{env, error::Error, path::Path};

/// What sqlx needs, and what `libsqlite3-sys` would turn on that affects plans or safety.
const USUAL: [&str; 8] = [
    "HAVE_LOCALTIME_R",
    "HAVE_USLEEP",
    "SQLITE_ENABLE_API_ARMOR",
    "SQLITE_ENABLE_COLUMN_METADATA",
    "SQLITE_ENABLE_DBSTAT_VTAB",
    "SQLITE_ENABLE_STAT4",
    "SQLITE_ENABLE_UNLOCK_NOTIFY",
    "SQLITE_USE_URI",
];

fn main() -> Result<(), Box<dyn Error>> {
    let source = Path::new(&env::var("DEP_SQLITE3_INCLUDE")?).join("sqlite3.c");
    println!("cargo::rerun-if-changed={}", source.display());
    let mut build = cc::Build::new();
    for option in USUAL {
        build.define(option, "1");
    }
    build
        // Counting its memory has SQLite take one lock, shared by all connections, for every allocation.
        .define("SQLITE_DEFAULT_MEMSTATUS", "0")
        // Without this, a statement with `LIMIT ?` is compiled again each time that it runs.
        .define("SQLITE_ENABLE_QPSG", "1")
        // A commit need not wait for the file's times, which nothing reads.
        .define("HAVE_FDATASYNC", "1")
        .file(source)
        .warnings(false)
        .link_lib_modifier("+whole-archive")
        .try_compile("watchbill_sqlite")?;
    Ok(())
}
