//! Checks on what callers type, the same for every operation.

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
const MAX_REMARK_CHARS: usize = 2_000;

impl Limits {
    pub(crate) fn name(&self, field: &str, name: String) -> Result<String> {
        watchbill_policy::check_name(&name, self.name_chars).map_err(|rule| Error::invalid(field, rule))?;
        Ok(name)
    }

    pub(crate) fn text(&self, field: &str, text: String) -> Result<String> {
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

    pub(crate) fn required_text(&self, field: &str, text: String) -> Result<String> {
        self.optional_text(field, Some(text))?.ok_or_else(|| Error::invalid(field, "must not be blank"))
    }

    /// Blank text is no text.
    pub(crate) fn optional_text(&self, field: &str, text: Option<String>) -> Result<Option<String>> {
        text.filter(|text| !text.trim().is_empty()).map(|text| self.text(field, text)).transpose()
    }
}

/// A free-form JSON object; an empty one if none is given.
pub fn settings(field: &str, value: Option<Value>) -> Result<Value> {
    let value = value.filter(|value| !value.is_null()).unwrap_or_else(|| Value::Object(Default::default()));
    if value.is_object() { bounded(field, value) } else { Err(Error::invalid(field, "must be an object")) }
}

/// Any JSON that is small enough to keep.
pub fn bounded(field: &str, value: Value) -> Result<Value> {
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

/// How long a request may be held open.
pub fn wait(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| Error::invalid("wait", "must be a number of seconds, from 0"))
}

/// What another party said, fit to keep. It is never refused: the thing it reports has happened.
pub fn remark(text: &str) -> String {
    watchbill_policy::clip(text, MAX_REMARK_CHARS).replace('\0', "\u{fffd}")
}

/// Whether it could be stored inside other JSON, and still be read back.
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
