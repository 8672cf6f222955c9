//! Renders a generated policy document as YAML, with its keys in the order a person would write them.

use serde::{Serialize, Serializer};
use serde_json::Value;
use watchbill_base::{encoding::to_yaml, error::Result};

#[rustfmt::skip]
const KEY_ORDER: &[&str] = &[
    "name", "policy_type", "description", "variables", "definition", "kinds", "type", "aggregate", "field",
    "where", "per", "within", "operator", "value", "conditions", "condition", "actions",
];

pub fn to_source(document: &Value) -> Result<String> {
    to_yaml(&OrderedKeys(document))
}

struct OrderedKeys<'a>(&'a Value);

impl Serialize for OrderedKeys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Object(object) => {
                let mut entries: Vec<_> = object.iter().map(|(key, value)| (key, Self(value))).collect();
                entries.sort_by_key(|(key, _)| {
                    KEY_ORDER.iter().position(|known| known == key).unwrap_or(usize::MAX)
                });
                serializer.collect_map(entries)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
