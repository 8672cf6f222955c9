//! Input validation that all operations share.

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

use serde_json::Value;

use crate::{
    config::Limits,
    error::{Error, Result},
};

/// Free-form settings are copied into the feed, so they stay small.
const MAX_SETTINGS_BYTES: usize = 64 * 1024;
/// Well inside the depth at which stored JSON could no longer be read back.
const MAX_SETTINGS_DEPTH: usize = 32;
const MAX_STORABLE_CHARS: usize = 2_000;

impl Limits {
    pub fn name(&self, field: &str, name: String) -> Result<String> {
        watchbill_policy::check_name(&name, self.name_chars).map_err(|rule| Error::invalid(field, rule))?;
        Ok(name)
    }

    pub fn text(&self, field: &str, text: String) -> Result<String> {
        if text.contains('\0') {
            return Err(Error::invalid(field, "must not contain a NUL character"));
        }
        if text.chars().nth(self.text_chars).is_some() {
            return Err(Error::invalid(
                field,
                format!("must be at most {} characters long", self.text_chars),
            ));
        }
        Ok(text)
    }

    pub fn required_text(&self, field: &str, text: String) -> Result<String> {
        self.optional_text(field, Some(text))?.ok_or_else(|| Error::invalid(field, "must not be blank"))
    }

    /// Validates optional text, and turns blank text into `None`.
    pub fn optional_text(&self, field: &str, text: Option<String>) -> Result<Option<String>> {
        text.filter(|text| !text.trim().is_empty()).map(|text| self.text(field, text)).transpose()
    }
}

/// A free-form JSON object; an empty one if none is given.
pub fn settings(field: &str, value: Option<Value>) -> Result<Value> {
    let value = value.filter(|value| !value.is_null()).unwrap_or_else(|| Value::Object(Default::default()));
    if value.is_object() {
        bounded_json(field, value)
    } else {
        Err(Error::invalid(field, "must be an object"))
    }
}

/// Validates that any JSON value is small and shallow enough to store.
pub fn bounded_json(field: &str, value: Value) -> Result<Value> {
    if !is_shallow(&value) {
        Err(Error::invalid(field, format!("must be nested at most {MAX_SETTINGS_DEPTH} deep")))
    } else if crate::encoding::json_size(&value) > MAX_SETTINGS_BYTES {
        Err(Error::invalid(field, format!("must be at most {MAX_SETTINGS_BYTES} bytes")))
    } else {
        Ok(value)
    }
}

pub fn within<T: PartialOrd + Display>(field: &str, value: T, allowed: RangeInclusive<T>) -> Result<T> {
    if allowed.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(field, format!("must be between {} and {}", allowed.start(), allowed.end())))
}

/// Validates a `wait` parameter: how many seconds a request may be held open.
pub fn wait(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| Error::invalid("wait", "must be a number of seconds, from 0"))
}

/// Clips text from another party and replaces its NULs, so that it can be stored. Such text is never refused,
/// because what it reports has already happened.
pub fn storable_text(text: &str) -> String {
    watchbill_policy::clip(text, MAX_STORABLE_CHARS).replace('\0', "\u{fffd}")
}

/// Whether `value` is shallow enough to be stored inside other JSON and still be read back.
pub fn is_shallow(value: &Value) -> bool {
    depth(value) <= MAX_SETTINGS_DEPTH
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_are_a_small_shallow_object() {
        let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
        assert_eq!(settings("config", Some(Value::Null)).unwrap(), json!({}));
        assert!(settings("config", Some(nested(MAX_SETTINGS_DEPTH))).is_ok());
        for (value, constraint) in [
            (json!([]), "must be an object"),
            (nested(MAX_SETTINGS_DEPTH + 1), "must be nested at most 32 deep"),
            (json!({"a": "b".repeat(MAX_SETTINGS_BYTES)}), "must be at most 65536 bytes"),
        ] {
            assert_eq!(settings("config", Some(value)).unwrap_err().message, format!("config {constraint}"));
        }
    }

    #[test]
    fn a_wait_is_a_finite_number_of_seconds() {
        assert_eq!(wait(0.5).unwrap(), Duration::from_millis(500));
        assert!([-1.0, f64::NAN, f64::INFINITY].into_iter().all(|seconds| wait(seconds).is_err()));
    }
}
