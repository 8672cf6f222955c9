//! Reads JSON as JavaScript and Python really write it.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

/// Replaces the first group of each match. The other alternatives only step over what must stay.
fn replace_group<'a>(pattern: &Option<Regex>, text: &'a str, with: &str) -> Cow<'a, str> {
    let mend = |found: &Captures| if found.get(1).is_some() { with.to_owned() } else { found[0].to_owned() };
    pattern.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, mend))
}

/// Replaces each escaped lone surrogate in JSON with U+FFFD. JavaScript leaves one when it cuts a string inside a
/// surrogate pair.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(\\u(?i:d[89a-f][0-9a-f]{2}))")
            .ok()
    });
    replace_group(&ESCAPE, json, r"\ufffd")
}

/// As `serde_json` does, except that a lone surrogate is U+FFFD, and a number that is not finite is null.
pub fn parse_lenient_json(json: &str) -> Option<Value> {
    static NOT_FINITE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity|-?[0-9.]+[eE]\+?(?:309|3[1-9][0-9]|[4-9][0-9]{2}))"#)
            .ok()
    });
    let mended = || serde_json::from_str(&replace_group(&NOT_FINITE, &replace_lone_surrogates(json), "null"));
    serde_json::from_str(json).or_else(|_| mended()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        assert_eq!(replace_lone_surrogates(r"\ud83d\ude00 \ud83d \\ud83d"), r"\ud83d\ude00 \ufffd \\ud83d");
    }

    #[test]
    fn numbers_that_are_not_finite_are_null_and_text_is_left_alone() {
        let parsed = parse_lenient_json(r#"[NaN, -Infinity, 1e400, 1e300, "NaN \" NaN", "\ud83d"]"#);
        assert_eq!(parsed, Some(json!([null, null, null, 1e300, "NaN \" NaN", "\u{fffd}"])));
        assert_eq!(parse_lenient_json(r#"{"a": 1"#), None);
    }
}
