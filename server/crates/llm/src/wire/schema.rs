//! Rewrites a tool's schema into a form that providers accept.

use serde_json::{Map, Value, json};

use super::items;

/// Anthropic and OpenAI refuse a whole request if a tool's schema has one of these at its root.
const REFUSED_AT_ROOT: [&str; 6] = ["anyOf", "oneOf", "allOf", "not", "enum", "$ref"];
/// Bounds the work on a schema whose references form a cycle.
const MAX_BRANCHES: usize = 256;

/// If providers would refuse the schema, returns the keyword at fault and one object with the properties of all its
/// branches. That allows more than the original, so arguments must still be checked against the original.
pub fn flatten_root(schema: &Value) -> Option<(&'static str, Value)> {
    let keyword = REFUSED_AT_ROOT.into_iter().find(|keyword| schema.get(keyword).is_some())?;
    let mut forms: Vec<(&String, Vec<&Value>)> = Vec::new();
    let mut required = Vec::new();
    let mut branches = vec![(schema, true)];
    let mut next = 0;
    while let Some(&(branch, always_applies)) = branches.get(next).filter(|_| next < MAX_BRANCHES) {
        next += 1;
        for (name, form) in branch["properties"].as_object().into_iter().flatten() {
            match forms.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) if known.contains(&form) => {}
                Some((_, known)) => known.push(form),
                None => forms.push((name, vec![form])),
            }
        }
        for name in items(&branch["required"]).filter(|_| always_applies) {
            required.extend((!required.contains(&name)).then_some(name));
        }
        let referred = branch["$ref"].as_str().and_then(|to| schema.pointer(to.strip_prefix('#')?));
        branches.extend(items(&branch["allOf"]).chain(referred).map(|part| (part, always_applies)));
        branches.extend(items(&branch["anyOf"]).chain(items(&branch["oneOf"])).map(|part| (part, false)));
    }
    let property = |(name, forms): (&String, Vec<&Value>)| match forms[..] {
        [only] => (name.clone(), only.clone()),
        _ => (name.clone(), json!({"anyOf": forms})),
    };
    let mut flat = Value::from(super::other_fields(schema, &REFUSED_AT_ROOT));
    flat["properties"] = forms.into_iter().map(property).collect::<Map<_, _>>().into();
    flat["required"] = json!(required);
    Some((keyword, flat))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_are_joined_and_only_what_always_applies_stays_required() {
        let by_id = json!({"properties": {"by": {"const": "id"}, "id": {}}, "required": ["id"]});
        let schema = json!({
            "type": "object", "$defs": {"by_id": by_id}, "allOf": [{"properties": {"shop": {}}, "required": ["shop"]}],
            "anyOf": [{"properties": {"by": {"const": "mail"}}}, {"$ref": "#/$defs/by_id"}, {"$ref": "#"}],
        });
        let properties = json!({"shop": {}, "by": {"anyOf": [{"const": "mail"}, {"const": "id"}]}, "id": {}});
        let flat = json!({"type": "object", "$defs": {"by_id": by_id}, "properties": properties, "required": ["shop"]});
        assert_eq!(flatten_root(&schema), Some(("anyOf", flat.clone())));
        assert_eq!(flatten_root(&flat), None);
    }
}
