use serde_json::{Value, json};
use watchbill_policy::{JSON_SCHEMA, Limits, Policy, read_value};

/// Each document that comes of putting an unknown key into one of this one's mappings.
fn with_a_stray_key(value: &Value) -> Vec<Value> {
    let children: Vec<(Value, &Value)> = match value {
        Value::Object(object) => object.iter().map(|(key, child)| (json!(key), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (json!(index), child)).collect(),
        _ => return Vec::new(),
    };
    let put = |place: &Value, child: Value| {
        let mut copy = value.clone();
        match place.as_str() {
            Some(key) => copy[key] = child,
            None => copy[place.as_u64().unwrap() as usize] = child,
        }
        copy
    };
    let deeper = children
        .iter()
        .flat_map(|(place, child)| with_a_stray_key(child).into_iter().map(|each| put(place, each)));
    deeper.chain(value.is_object().then(|| put(&json!("stray"), json!(1)))).collect()
}

#[test]
fn the_schema_and_the_parser_agree_on_the_examples_and_on_stray_keys() {
    let schema = jsonschema::validator_for(&serde_json::from_str(JSON_SCHEMA).unwrap()).unwrap();
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/policies")).unwrap();
    let documents =
        files.map(|file| read_value(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap());
    let policies: Vec<Value> = documents.filter(Value::is_object).collect();
    assert!(policies.len() > 5);
    for policy in policies {
        assert!(schema.is_valid(&policy), "{policy}");
        for damaged in with_a_stray_key(&policy) {
            assert_eq!(
                schema.is_valid(&damaged),
                Policy::parse(&damaged.to_string(), Limits::default()).is_ok(),
                "{damaged}"
            );
        }
    }
}
