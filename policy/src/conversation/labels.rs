//! A conversation's labels, such as its customer.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{check_name, clip, field::describe, template::plain};

pub(super) const MAX_LABELS: usize = 64;
const MAX_LABEL_CHARS: usize = 255;

/// A value that is not text becomes text, and a null one is passed over.
pub(crate) fn read_labels(labels: &Value) -> Result<BTreeMap<String, String>, String> {
    let given = match labels {
        Value::Null => return Ok(BTreeMap::new()),
        Value::Object(given) if given.len() > MAX_LABELS => {
            return Err(format!("may be at most {MAX_LABELS}"));
        }
        Value::Object(given) => given,
        other => return Err(format!("must be a mapping, not {}", describe(other))),
    };
    let read = |(key, value): (&String, &Value)| {
        check_name(key, MAX_LABEL_CHARS).map_err(|rule| format!("a key {rule}"))?;
        let value = plain(value);
        if value.contains('\0') || value.chars().count() > MAX_LABEL_CHARS {
            return Err(format!(
                "`{}` may have at most {MAX_LABEL_CHARS} characters, and no NUL",
                clip(key, 60)
            ));
        }
        Ok((key.clone(), value.into_owned()))
    };
    given.iter().filter(|(_, value)| !value.is_null()).map(read).collect()
}
