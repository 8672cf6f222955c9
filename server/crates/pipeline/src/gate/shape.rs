//! Detects whether an approver's edit changes the keys or types of a call's arguments. Such an edit is usually a
//! mistake, which the tool would refuse after the approval has been used up.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;
use watchbill_policy::clip;

/// Describes each key that was added or dropped, and each value whose type changed.
pub fn changes(original: &Value, edited: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", original, edited, &mut found);
    found
}

fn compare(path: &str, original: &Value, edited: &Value, found: &mut Vec<String>) {
    let below =
        |key: &str| if path.is_empty() { clip(key, 60).into() } else { format!("{path}.{}", clip(key, 60)) };
    match (original, edited) {
        (Value::Object(original), Value::Object(edited)) => {
            for (key, value) in original {
                match edited.get(key) {
                    Some(edited) => compare(&below(key), value, edited, found),
                    None => found.push(format!("drop `{}`", below(key))),
                }
            }
            let added = edited.keys().filter(|key| !original.contains_key(*key));
            found.extend(added.map(|key| format!("add `{}`", below(key))));
        }
        // Items may be added, removed and reordered, so accept any item that has the shape of some original item.
        (Value::Array(original), Value::Array(edited)) => {
            let signatures: HashSet<String> = original.iter().map(type_signature).collect();
            for (index, item) in
                edited.iter().enumerate().filter(|(_, item)| !signatures.contains(&type_signature(item)))
            {
                if let Some(nearest) = original.get(index).or(original.last()) {
                    compare(&below(&index.to_string()), nearest, item, found);
                }
            }
        }
        _ if kind(original) != kind(edited) => {
            found.push(format!("turn `{path}` from {} into {}", kind(original), kind(edited)));
        }
        _ => {}
    }
}

/// The value's type or, for an object, its keys and their types.
fn type_signature(value: &Value) -> String {
    let Value::Object(object) = value else { return kind(value).to_owned() };
    format!("{:?}", object.iter().map(|(key, item)| (key, kind(item))).collect::<BTreeMap<_, _>>())
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::changes;

    #[test]
    fn new_values_and_fewer_items_keep_the_shape() {
        let original = json!({"amount": 900, "lines": [{"sku": "a", "note": "x"}, {"sku": "b"}]});
        assert!(changes(&original, &json!({"amount": 4.5, "lines": [{"sku": "b"}]})).is_empty());
    }

    #[test]
    fn each_slip_is_named() {
        let original = json!({"amount": 900, "to": {"iban": "x"}, "ids": [1]});
        let mut found = changes(&original, &json!({"amount": "450", "to": {"ibam": "x"}, "ids": [1, "2"]}));
        found.sort();
        let expected = [
            "add `to.ibam`",
            "drop `to.iban`",
            "turn `amount` from a number into text",
            "turn `ids.1` from a number into text",
        ];
        assert_eq!(found, expected);
    }
}
