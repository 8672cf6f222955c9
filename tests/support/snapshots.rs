//! Assertions that state a part of a value. The rest goes in a snapshot, so that no field appears unnoticed.

use std::{cell::RefCell, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

thread_local! {
    /// A line for each of this test's values that had more than was stated.
    static OTHER_FIELDS: RefCell<Vec<String>> = RefCell::default();
}

/// The later items of a long list have the same fields.
const LISTED_ITEMS: usize = 3;

/// What differs from run to run, and what stands for it.
static CHANGING: LazyLock<[(Regex, &str); 7]> = LazyLock::new(|| {
    [
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[id]"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[time]"),
        (r"127\.0\.0\.1:\d+", "[address]"),
        (r"masked:[0-9a-f]+", "masked"),
        (r"found-[0-9a-f]{16}|[0-9a-f]{32,}", "[digest]"),
        (r#""edit_version":"\w+""#, r#""edit_version":"[digest]""#),
        (r#""(\w*(micros|_us|_ms|seconds_taken))":[\d.e-]+"#, r#""$1":"[duration]""#),
    ]
    .map(|(pattern, placeholder)| (Regex::new(pattern).unwrap(), placeholder))
});

/// Asserts that `actual` has each field of `expected`, at every depth. Lists must match in length. Its other fields
/// are kept for [`assert_other_fields`].
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(has(actual, &expected), "expected\n  {expected}\nin\n  {actual}");
    if let Some(others) = without(actual, Some(&expected)) {
        let line = CHANGING.iter().fold(others.to_string(), |line, (pattern, placeholder)| {
            pattern.replace_all(&line, *placeholder).into_owned()
        });
        OTHER_FIELDS.with_borrow_mut(|lines| lines.push(line));
    }
}

/// Compares all that a test's calls of [`assert_has`] left unstated with its snapshot, which both databases share.
/// Only the API tests have one, since their clock stands still.
pub fn assert_other_fields(module: &str, test: &str) {
    let mut lines = OTHER_FIELDS.take();
    lines.dedup();
    let Some(file) = module.strip_prefix("blackbox::api::").and_then(|path| Some(path.rsplit_once("::")?.0))
    else {
        return;
    };
    if !lines.is_empty() {
        let mut settings = insta::Settings::new();
        settings.set_snapshot_path(super::in_checkout("tests/snapshots").join(file.replace("::", "/")));
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.bind(|| insta::allow_duplicates!(insta::assert_snapshot!(test, lines.join("\n"))));
    }
}

fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| actual.get(key).is_some_and(|actual| has(actual, expected)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(actual, expected)| has(actual, expected))
        }
        _ => actual == expected,
    }
}

/// The value without what is stated of it, and without what is null or empty.
fn without(actual: &Value, stated: Option<&Value>) -> Option<Value> {
    match actual {
        Value::Object(fields) => {
            let other = |(key, value): (&String, _)| {
                Some((key.clone(), without(value, stated.and_then(|it| it.get(key)))?))
            };
            Some(serde_json::Map::from_iter(fields.iter().filter_map(other)))
                .filter(|it| !it.is_empty())
                .map(Value::from)
        }
        Value::Array(items) => {
            let other = |(place, item): (usize, _)| without(item, stated.and_then(|it| it.get(place)));
            let mut others = Vec::from_iter(items.iter().enumerate().filter_map(other));
            others.dedup();
            others.truncate(LISTED_ITEMS);
            Some(others).filter(|it| !it.is_empty()).map(Value::from)
        }
        _ => (stated.is_none() && !actual.is_null()).then(|| actual.clone()),
    }
}
