//! Finds the policies that can match, without asking the others.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use crate::{
    condition::Pin,
    document::Policy,
    field::Field,
    situation::{Scope, Situation},
};

/// Policies by a test such as `tool.name == 'refund'` that each cannot match without.
#[derive(Debug, Default)]
pub struct PolicyIndex {
    /// Those with no such test.
    unpinned: Vec<usize>,
    by_field: BTreeMap<String, Pinned>,
}

#[derive(Debug)]
struct Pinned {
    field: Field,
    all: Vec<usize>,
    by_text: HashMap<String, Vec<usize>>,
}

impl PolicyIndex {
    /// Each policy comes with a number by which the caller knows it.
    pub fn new<'a>(policies: impl IntoIterator<Item = (usize, &'a Policy)>) -> Self {
        let pins: Vec<_> =
            policies.into_iter().map(|(place, policy)| (place, policy.condition.pins())).collect();
        let mut texts: HashMap<&str, HashSet<&String>> = HashMap::new();
        for pin in pins.iter().flat_map(|(_, pins)| pins) {
            texts.entry(&pin.field.path).or_default().extend(&pin.texts);
        }
        let mut index = Self::default();
        for (place, pins) in &pins {
            // The field that tells the most policies apart.
            match pins.iter().max_by_key(|pin| texts.get(pin.field.path.as_str()).map(HashSet::len)) {
                Some(pin) => index.add(*place, pin),
                None => index.unpinned.push(*place),
            }
        }
        index
    }

    fn add(&mut self, place: usize, Pin { field, texts }: &Pin) {
        let empty = || Pinned { field: field.clone(), all: Vec::new(), by_text: HashMap::new() };
        let pinned = self.by_field.entry(field.path.clone()).or_insert_with(empty);
        pinned.all.push(place);
        texts.iter().for_each(|text| pinned.by_text.entry(text.clone()).or_default().push(place));
    }

    /// The numbers of those that must be asked, from the lowest. All the others are false.
    pub fn candidates<'a>(&self, situation: impl Into<Situation<'a>>) -> Vec<usize> {
        let scope = Scope { situation: situation.into(), variables: &Value::Null };
        let mut places = self.unpinned.clone();
        for Pinned { field, all, by_text } in self.by_field.values() {
            match scope.get(field).and_then(Value::as_str) {
                Some(text) => places.extend(by_text.get(text).into_iter().flatten()),
                None => places.extend(all),
            }
        }
        places.sort_unstable();
        places
    }
}
