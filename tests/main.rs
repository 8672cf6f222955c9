//! Black-box tests, in one binary so that they link once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "in a test, these are assertions")]

/// Makes each `async fn(Engine)` or `async fn(TestServer)` a test on SQLite and one on PostgreSQL.
/// A function left off the list is dead code, which the linter refuses.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        on_both_databases!(@engine sqlite Sqlite $($test)+);
        on_both_databases!(@engine postgres Postgres $($test)+);
    };
    (@engine $module:ident $engine:ident $($test:ident)+) => {
        mod $module {$(
            #[test]
            fn $test() {
                use crate::support::{Engine, assert_other_fields, block_on, prepare};
                block_on(Box::pin(async { super::$test(prepare(Engine::$engine).await).await }));
                assert_other_fields(module_path!(), stringify!($test));
            }
        )+}
    };
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

mod api;
mod browser;
mod clients;
mod docs;
mod process;
mod support;
