//! Equality tests that a condition depends on, which let `PolicyIndex` skip policies that cannot match.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{eval_input::Scope, field::Field};

/// A test that `field` equals one of `texts`. If the test fails, the whole condition is false.
#[derive(Clone, Debug)]
pub(crate) struct RequiredMatch {
    pub field: Field,
    pub texts: BTreeSet<String>,
}

impl RequiredMatch {
    /// Returns `None` if any value is not text, or if the field is under `variables`, which differ between policies.
    pub fn new<'a>(field: &Field, texts: impl IntoIterator<Item = Option<&'a str>>) -> Option<Self> {
        let texts = texts.into_iter().map(|text| text.map(str::to_owned)).collect::<Option<_>>()?;
        (!field.overlaps("variables")).then(|| Self { field: field.clone(), texts })
    }

    /// The tests required by an OR: one for each field that every alternative tests, accepting any of their values.
    pub fn common_to(alternatives: impl Iterator<Item = Vec<Self>>) -> Vec<Self> {
        let both = |one: Vec<Self>, other: Vec<Self>| {
            let widen = |mut required_match: Self| {
                let theirs = other.iter().find(|theirs| theirs.field.path == required_match.field.path)?;
                required_match.texts.extend(theirs.texts.iter().cloned());
                Some(required_match)
            };
            one.into_iter().filter_map(widen).collect()
        };
        alternatives.reduce(both).unwrap_or_default()
    }

    /// Whether the test definitely fails. A field that is missing, masked or not text rules nothing out, since
    /// comparing it is unknown.
    pub fn rules_out(&self, scope: Scope<'_>) -> bool {
        scope.get(&self.field).and_then(Value::as_str).is_some_and(|text| !self.texts.contains(text))
    }
}
