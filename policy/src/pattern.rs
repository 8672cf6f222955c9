//! Compiles user-supplied regular expressions under a size limit.

use regex::{Regex, RegexBuilder};

const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Compiles a pattern. Saving a policy and evaluating it both use this, so they accept the same patterns.
pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
        // The regex crate draws the pattern over several lines; the cause is the last one.
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("bad regular expression: {cause}")
    })
}
