//! GraphQL's rule for a field that fails: it is null, or if it may not be, so is the nearest position above it that
//! may. async-graphql leaves the field out instead, which gives clients data that breaks the schema.

use std::{cmp::Reverse, collections::HashMap, sync::LazyLock};

use async_graphql::{
    Name, PathSegment, Response, Value,
    parser::{
        parse_query, parse_schema,
        types::{
            BaseType, ExecutableDocument, Field, Selection, SelectionSet, Type, TypeKind,
            TypeSystemDefinition,
        },
    },
};

/// Each field's type, by the name of its object and its own.
static FIELD_TYPES: LazyLock<HashMap<(Name, Name), Type>> = LazyLock::new(|| {
    let mut types = HashMap::new();
    for definition in parse_schema(super::sdl()).into_iter().flat_map(|schema| schema.definitions) {
        let TypeSystemDefinition::Type(definition) = definition else { continue };
        let TypeKind::Object(object) = definition.node.kind else { continue };
        for field in object.fields {
            types.insert((definition.node.name.node.clone(), field.node.name.node), field.node.ty.node);
        }
    }
    types
});

/// The text of a request, which is parsed again only if a field has failed.
pub(super) struct Operation {
    pub query: String,
    pub name: Option<String>,
}

impl Operation {
    pub fn propagate_nulls(&self, mut response: Response) -> Response {
        let paths = Vec::from_iter(
            response.errors.iter().map(|error| &error.path[..]).filter(|path| !path.is_empty()),
        );
        if paths.is_empty() {
            return response;
        }
        let Ok(document) = parse_query(&self.query) else { return response };
        let mut nulls =
            Vec::from_iter(paths.into_iter().filter_map(|path| self.nearest_nullable(&document, path)));
        nulls.sort_by_key(|path| Reverse(path.len()));
        nulls.into_iter().for_each(|path| set_null(&mut response.data, path));
        response
    }

    /// The longest prefix of `path` that may be null. The empty one stands for `data`.
    fn nearest_nullable<'a>(
        &self,
        document: &ExecutableDocument,
        path: &'a [PathSegment],
    ) -> Option<&'a [PathSegment]> {
        let mut operations = document.operations.iter();
        let (_, operation) = operations
            .find(|(name, _)| self.name.is_none() || name.map(Name::as_str) == self.name.as_deref())?;
        // The root types are named as the kinds of operation are.
        let root = Type::new(&format!("{:?}", operation.node.ty))?;
        let mut position = &root;
        let mut selections = vec![&operation.node.selection_set.node];
        let mut length = 0;
        for (depth, segment) in path.iter().enumerate() {
            position = match (segment, &position.base) {
                (PathSegment::Index(_), BaseType::List(item)) => item,
                (PathSegment::Field(key), BaseType::Named(object)) => {
                    let mut fields = Vec::new();
                    selections.iter().for_each(|set| collect(document, set, object, key, &mut fields));
                    selections = fields.iter().map(|(_, field)| &field.selection_set.node).collect();
                    fields.iter().find_map(|&(object, field)| {
                        FIELD_TYPES.get(&(object.clone(), field.name.node.clone()))
                    })?
                }
                _ => return None,
            };
            length = if position.nullable { depth + 1 } else { length };
        }
        Some(&path[..length])
    }
}

/// Finds the fields that answer under `key`, each with the type that it is selected on. Validation has refused
/// fragments that form a cycle.
fn collect<'a>(
    document: &'a ExecutableDocument,
    set: &'a SelectionSet,
    on: &'a Name,
    key: &str,
    found: &mut Vec<(&'a Name, &'a Field)>,
) {
    for selection in &set.items {
        match &selection.node {
            Selection::Field(field) => {
                found.extend((field.node.response_key().node == key).then_some((on, &field.node)))
            }
            Selection::InlineFragment(fragment) => {
                let on =
                    fragment.node.type_condition.as_ref().map_or(on, |condition| &condition.node.on.node);
                collect(document, &fragment.node.selection_set.node, on, key, found);
            }
            Selection::FragmentSpread(spread) => {
                if let Some(fragment) = document.fragments.get(&spread.node.fragment_name.node) {
                    collect(
                        document,
                        &fragment.node.selection_set.node,
                        &fragment.node.type_condition.node.on.node,
                        key,
                        found,
                    );
                }
            }
        }
    }
}

fn set_null(value: &mut Value, path: &[PathSegment]) {
    match (path.split_first(), value) {
        (None, value) => *value = Value::Null,
        // The library gives null for an object whose every field has failed, even where those may be null.
        (Some((PathSegment::Field(_), _)), value @ Value::Null) => {
            *value = Value::Object(Default::default());
            set_null(value, path);
        }
        (Some((PathSegment::Field(key), rest)), Value::Object(fields)) => {
            set_null(fields.entry(Name::new(key)).or_default(), rest)
        }
        (Some((PathSegment::Index(index), rest)), Value::List(items)) => {
            items.get_mut(*index).into_iter().for_each(|item| set_null(item, rest))
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use async_graphql::{ServerError, value};

    use super::*;

    fn completed(query: &str, data: Value, path: serde_json::Value) -> Value {
        let mut response = Response::new(data);
        response
            .errors
            .push(ServerError { path: serde_json::from_value(path).unwrap(), ..ServerError::new("", None) });
        Operation { query: query.to_owned(), name: None }.propagate_nulls(response).data
    }

    #[test]
    fn a_failure_is_null_at_the_nearest_position_that_may_be() {
        let query =
            "{ halts { nodes { id ...Owner } } } fragment Owner on Halt { by: supervisor { id name } }";
        let data = value!({"halts": {"nodes": [{"id": "1", "by": {"id": "2"}}]}});
        let failed = serde_json::json!(["halts", "nodes", 0, "by", "name"]);
        assert_eq!(
            completed(query, data.clone(), failed),
            value!({"halts": {"nodes": [{"id": "1", "by": null}]}})
        );
        assert_eq!(completed(query, data, serde_json::json!(["halts", "nodes", 0, "id"])), Value::Null);
        let alone = completed("{ defaultModel }", Value::Null, serde_json::json!(["defaultModel"]));
        assert_eq!(alone, value!({"defaultModel": null}));
    }
}
