//! An index that finds the policies that can match a context, without evaluating the others.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use crate::{
    condition::RequiredMatch,
    document::Policy,
    eval_input::{EvalInput, Scope},
    field::Field,
};

/// Indexes each policy by an equality test that it requires, such as `tool.name == 'refund'`.
#[derive(Debug, Default)]
pub struct PolicyIndex {
    /// Policies with no such test, which are always candidates.
    unindexed: Vec<usize>,
    by_field: BTreeMap<String, FieldIndex>,
}

#[derive(Debug)]
struct FieldIndex {
    field: Field,
    all: Vec<usize>,
    by_text: HashMap<String, Vec<usize>>,
}

impl PolicyIndex {
    /// Builds the index. Each policy is paired with the number that [`Self::candidates`] returns for it.
    pub fn new<'a>(policies: impl IntoIterator<Item = (usize, &'a Policy)>) -> Self {
        let required_matches: Vec<_> = policies
            .into_iter()
            .map(|(place, policy)| (place, policy.condition.required_matches()))
            .collect();
        let mut texts: HashMap<&str, HashSet<&String>> = HashMap::new();
        for required_match in required_matches.iter().flat_map(|(_, required_matches)| required_matches) {
            texts.entry(&required_match.field.path).or_default().extend(&required_match.texts);
        }
        let mut index = Self::default();
        for (place, required_matches) in &required_matches {
            // Index by the field with the most distinct values, since it tells the most policies apart.
            match required_matches
                .iter()
                .max_by_key(|required_match| texts.get(required_match.field.path.as_str()).map(HashSet::len))
            {
                Some(required_match) => index.add(*place, required_match),
                None => index.unindexed.push(*place),
            }
        }
        index
    }

    fn add(&mut self, place: usize, RequiredMatch { field, texts }: &RequiredMatch) {
        let empty = || FieldIndex { field: field.clone(), all: Vec::new(), by_text: HashMap::new() };
        let field_index = self.by_field.entry(field.path.clone()).or_insert_with(empty);
        field_index.all.push(place);
        texts.iter().for_each(|text| field_index.by_text.entry(text.clone()).or_default().push(place));
    }

    /// The numbers of the policies that must be evaluated, in ascending order. Every other policy is false.
    pub fn candidates<'a>(&self, eval_input: impl Into<EvalInput<'a>>) -> Vec<usize> {
        let scope = Scope { eval_input: eval_input.into(), variables: &Value::Null };
        let mut places = self.unindexed.clone();
        for FieldIndex { field, all, by_text } in self.by_field.values() {
            match scope.get(field).and_then(Value::as_str) {
                Some(text) => places.extend(by_text.get(text).into_iter().flatten()),
                None => places.extend(all),
            }
        }
        places.sort_unstable();
        places
    }
}
