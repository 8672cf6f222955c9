use std::collections::BTreeSet;

use serde_json::Value;

use crate::{field::Field, situation::Scope};

/// An equality test without which a condition is false.
#[derive(Clone, Debug)]
pub(crate) struct Pin {
    pub field: Field,
    pub texts: BTreeSet<String>,
}

impl Pin {
    /// `None` unless all the values are text, and the field is the same for every policy.
    pub fn new<'a>(field: &Field, texts: impl IntoIterator<Item = Option<&'a str>>) -> Option<Self> {
        let texts = texts.into_iter().map(|text| text.map(str::to_owned)).collect::<Option<_>>()?;
        (!field.touches("variables")).then(|| Self { field: field.clone(), texts })
    }

    /// The pins that hold whichever of some alternatives is true.
    pub fn common_to(alternatives: impl Iterator<Item = Vec<Self>>) -> Vec<Self> {
        let both = |one: Vec<Self>, other: Vec<Self>| {
            let widen = |mut pin: Self| {
                let theirs = other.iter().find(|theirs| theirs.field.path == pin.field.path)?;
                pin.texts.extend(theirs.texts.iter().cloned());
                Some(pin)
            };
            one.into_iter().filter_map(widen).collect()
        };
        alternatives.reduce(both).unwrap_or_default()
    }

    /// A field that is missing, masked or no text rules nothing out, since comparing it is unknown.
    pub fn rules_out(&self, scope: Scope<'_>) -> bool {
        scope.get(&self.field).and_then(Value::as_str).is_some_and(|text| !self.texts.contains(text))
    }
}
