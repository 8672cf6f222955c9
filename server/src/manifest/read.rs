//! Parses a manifest file and the policies in it.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use watchbill_base::{
    config::Limits,
    encoding::without_rust_types,
    error::{Error, Kind, Result},
};
use watchbill_entity::policy;
use watchbill_policy::clip;
use watchbill_supervision::policies::{Draft, to_source};

use super::{Manifest, PolicyText, merge::ManifestMerger};

pub(super) fn at(place: &str) -> impl Fn(Error) -> Error {
    move |error| error.at(place)
}

/// Says which of the file's YAML documents a refusal is about, by numbers that start at 1.
pub(super) fn in_document(index: usize) -> impl Fn(Error) -> Error {
    move |error| {
        let mut numbers =
            error.details.get("documents").and_then(Value::as_array).cloned().unwrap_or_default();
        numbers.push(json!(index + 1));
        numbers.dedup();
        error.with("documents", numbers)
    }
}

/// Parses each of a file's YAML documents. One may also be a single policy. With `merge`, omitted values are filled
/// in from the current fleet.
pub(super) fn manifests(source: &str, mut merge: Option<&mut ManifestMerger<'_>>) -> Result<Vec<Manifest>> {
    let documents = watchbill_policy::read_values(source)
        .map_err(|fault| Error::invalid("file", format!("is not valid YAML: {fault}")))?;
    let is_alone = documents.len() == 1;
    if documents.is_empty() {
        return Err(Error::invalid("file", "is empty"));
    }
    let mut manifest = |mut document: Value| {
        if document.get("policy_type").or(document.get("definition")).is_some() {
            document = json!({"policies": [if is_alone { json!({"source": source}) } else { document }]});
        } else if let Some(merge) = &mut merge {
            check_shape(&document)?;
            merge.fill(&mut document);
        }
        decode(document)
    };
    let documents = documents.into_iter().enumerate();
    documents.map(|(index, document)| manifest(document).map_err(in_document(index))).collect()
}

/// Refuses a document with an unknown key, a missing one, or a value of the wrong type.
pub fn check_shape(document: &Value) -> Result<()> {
    decode::<Manifest>(document.clone()).map(drop)
}

fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    if !value.is_object() {
        return Err(Error::invalid(
            "file",
            "must hold mappings with `supervisors`, `policies`, `tools`, `prices` or `renames`",
        ));
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        Error::invalid(
            &error.path().to_string(),
            format!("is not valid: {}", clip(&without_rust_types(&error.inner().to_string()), 500)),
        )
    })
}

pub(super) struct WantedPolicy {
    pub draft: Draft,
    pub active: bool,
    /// Whether the file gave the policy's source text, in which case comments and layout count as changes too.
    is_text: bool,
}

impl WantedPolicy {
    pub fn matches_stored(&self, known: &policy::Model) -> bool {
        let Draft { source, policy } = &self.draft;
        let known_source = &known.source;
        let same_meaning = known.policy_type == policy.policy_type.into()
            && (&known.description, &*known.definition, &*known.variables)
                == (&policy.description, &policy.definition, &policy.variables);
        // Compared line by line, or a checkout with other line endings would create a new version of every policy.
        if self.is_text { source.trim().lines().eq(known_source.trim().lines()) } else { same_meaning }
    }
}

pub(super) fn policy(limits: &Limits, entry: Value) -> Result<WantedPolicy> {
    let is_text = entry.get("source").is_some();
    let PolicyText { source, active } =
        if is_text { decode(entry)? } else { PolicyText { source: to_source(&entry)?, active: None } };
    let draft = Draft::read(limits, source).map_err(|error| match error.details.get("diagnostics") {
        // Line numbers are left out, since they would refer to generated text that the user never wrote.
        Some(Value::Array(faults)) if !is_text => {
            let in_words = |fault: &Value| {
                let hint = fault["suggestion"].as_str().map(|hint| format!(" ({hint})")).unwrap_or_default();
                format!("{}{hint}", fault["message"].as_str().unwrap_or_default())
            };
            Error::new(Kind::Invalid, faults.iter().map(in_words).collect::<Vec<_>>().join("; "))
                .with("field", "document")
        }
        _ => error,
    })?;
    Ok(WantedPolicy { draft, active: active.unwrap_or(true), is_text })
}
