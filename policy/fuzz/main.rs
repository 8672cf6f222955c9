//! Fuzzes the parser that `PARSER` names. `scripts/fuzz` builds and runs it.
#![no_main]

mod checks;
#[path = "../../server/crates/proxy-wire/tests/wire/checks.rs"]
mod proxy_checks;

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(parser) = PARSER.strip_prefix("proxy-") {
        proxy_checks::check(parser, bytes);
    } else if let Ok(text) = std::str::from_utf8(bytes) {
        checks::check(&PARSER, text);
    }
});
