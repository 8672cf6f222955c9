//! Renders a generated policy document as YAML, with its keys in the order a person would write them.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use watchbill_base::{
    encoding::to_yaml,
    error::{Error, Result},
};

#[rustfmt::skip]
const KEY_ORDER: &[&str] = &[
    "name", "policy_type", "description", "variables", "definition", "kinds", "type", "aggregate", "field",
    "where", "per", "within", "operator", "value", "conditions", "condition", "actions",
];

pub fn to_source(document: &Value) -> Result<String> {
    to_yaml(&OrderedKeys(document))
}

/// The document under another name. Its comments and layout stay, unless the name shares a line with something else.
pub(super) fn with_name(source: &str, name: &str) -> Result<String> {
    let mut wanted = watchbill_policy::read_value(source).map_err(Error::internal)?;
    wanted["name"] = name.into();
    for (place, line) in source.split_inclusive('\n').enumerate() {
        let Some((key, old)) =
            line.split_once(':').filter(|(key, _)| key.trim().trim_matches(['"', '\'']) == "name")
        else {
            continue;
        };
        let value = old.split(" #").next().unwrap_or(old).trim_end().trim_end_matches(',');
        for spelling in [name.to_owned(), json!(name).to_string()] {
            let line = format!("{key}: {spelling}{}", &old[value.len()..]);
            let lines = source
                .split_inclusive('\n')
                .enumerate()
                .map(|(at, own)| if at == place { &line } else { own });
            let renamed = String::from_iter(lines);
            if watchbill_policy::read_value(&renamed).is_ok_and(|read| read == wanted) {
                return Ok(renamed);
            }
        }
    }
    to_source(&wanted)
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
