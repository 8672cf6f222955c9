//! Checks on what callers type, the same for every operation.

use std::path::Path;

use anyhow::{Context, anyhow};
use serde_json::Value;

use crate::{
    config::Limits,
    error::{Error, Result},
};

/// Free-form settings are copied into the feed, so they stay small.
const MAX_SETTINGS_BYTES: usize = 64 * 1024;
/// Well inside the depth at which stored JSON could no longer be read back.
const MAX_SETTINGS_DEPTH: usize = 32;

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

    /// Blank text is no text.
    pub(crate) fn optional_text(&self, field: &str, text: Option<String>) -> Result<Option<String>> {
        text.filter(|text| !text.trim().is_empty()).map(|text| self.text(field, text)).transpose()
    }
}

/// A free-form JSON object; an empty one if none is given.
pub fn settings(field: &str, value: Option<Value>) -> Result<Value> {
    let value = value.filter(|value| !value.is_null()).unwrap_or_else(|| Value::Object(Default::default()));
    if !value.is_object() {
        Err(Error::invalid(field, "must be an object"))
    } else if depth(&value) > MAX_SETTINGS_DEPTH {
        Err(Error::invalid(field, format!("must be nested at most {MAX_SETTINGS_DEPTH} deep")))
    } else if value.to_string().len() > MAX_SETTINGS_BYTES {
        Err(Error::invalid(field, format!("must be at most {MAX_SETTINGS_BYTES} bytes")))
    } else {
        Ok(value)
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => 1 + object.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Bytes as text: UTF-8, or UTF-16 as Windows tools write it. A byte order mark is dropped.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, odd_byte) = bytes.as_chunks();
        let text = String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>()).ok();
        text.filter(|_| odd_byte.is_empty()).ok_or_else(|| "is not valid UTF-16".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let line = 1 + rest[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            format!("is not UTF-8 (see line {line}); save it as UTF-8")
        }),
    }
}

pub fn read_text_file(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("{}: cannot be read", path.display()))?;
    decode_text(&bytes).map_err(|fault| anyhow!("{}: the file {fault}", path.display()))
}
