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
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                super::$test(crate::support::prepare(crate::support::Engine::$engine).await).await;
            }
        )+}
    };
}

mod api;
mod browser;
mod clients;
mod docs;
mod layers;
mod process;
mod support;
