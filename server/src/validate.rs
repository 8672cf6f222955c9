//! Checks on what callers type, the same for every operation.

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
