//! From a file's text to what it asks for.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use watchbill_entity::policy;
use watchbill_policy::clip;

use super::{Manifest, PolicyText, merge::Merge};
use crate::{
    config::Limits,
    error::{Error, Kind, Result},
    policies::{Draft, to_source},
};

pub(super) fn at(place: &str) -> impl Fn(Error) -> Error {
    move |error| error.at(place)
}

/// All of a file's documents as one. A policy may be a document by itself.
pub(super) fn manifest(source: &str, mut merge: Option<&mut Merge<'_>>) -> Result<Manifest> {
    let documents = watchbill_policy::read_values(source)
        .map_err(|fault| Error::invalid("file", format!("is not valid YAML: {fault}")))?;
    let is_alone = documents.len() == 1;
    if documents.is_empty() {
        return Err(Error::invalid("file", "is empty"));
    }
    let mut whole = Manifest {
        prices: Vec::new(),
        tools: Default::default(),
        policies: Vec::new(),
        supervisors: Vec::new(),
    };
    for mut document in documents {
        if document.get("policy_type").or(document.get("definition")).is_some() {
            whole.policies.push(if is_alone { json!({"source": source}) } else { document });
            continue;
        }
        if let Some(merge) = &mut merge {
            decode::<Manifest>(document.clone())?;
            merge.fill(&mut document);
        }
        let Manifest { prices, tools, policies, supervisors } = decode(document)?;
        for (name, tool) in tools {
            if whole.tools.insert(name.clone(), tool).is_some() {
                return Err(at(&format!("tool `{name}`"))(Error::invalid("name", "is given twice")));
            }
        }
        whole.prices.extend(prices);
        whole.policies.extend(policies);
        whole.supervisors.extend(supervisors);
    }
    Ok(whole)
}

fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    if !value.is_object() {
        return Err(Error::invalid(
            "file",
            "must hold mappings with `supervisors`, `policies`, `tools` or `prices`",
        ));
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        Error::invalid(
            &error.path().to_string(),
            format!("is not valid: {}", clip(&error.inner().to_string(), 500)),
        )
    })
}

pub(super) struct WantedPolicy {
    pub draft: Draft,
    pub active: bool,
    /// Whether the file gave its text, and so its comments and layout too.
    is_text: bool,
}

impl WantedPolicy {
    pub fn is_met_by(&self, known: &policy::Model) -> bool {
        let (Draft { source, policy }, known_source) = (&self.draft, &known.source);
        let same_meaning = known.policy_type == policy.policy_type.into()
            && (&known.description, &*known.definition, &*known.variables)
                == (&policy.description, &policy.definition, &policy.variables);
        // Not by bytes, or a checkout with other line ends would make a new version of everything.
        if self.is_text { source.trim().lines().eq(known_source.trim().lines()) } else { same_meaning }
    }
}

pub(super) fn policy(limits: &Limits, entry: Value) -> Result<WantedPolicy> {
    let is_text = entry.get("source").is_some();
    let PolicyText { source, active } =
        if is_text { decode(entry)? } else { PolicyText { source: to_source(&entry)?, active: None } };
    let draft = Draft::read(limits, source).map_err(|error| match error.details.get("diagnostics") {
        // The lines would be those of a text that nobody wrote.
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
