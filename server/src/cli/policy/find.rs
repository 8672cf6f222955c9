//! Finds the policies in a file, whether it holds only policies or a whole fleet.

use anyhow::{anyhow, bail};
use serde_json::Value;
use watchbill_policy::{Diagnostic, Limits, Policy};
use watchbill_supervision::policies::to_source;

use crate::cli::{
    files::{self, TextFile},
    printable,
};

const FLEET_KEYS: [&str; 5] = ["supervisors", "policies", "tools", "prices", "renames"];

pub struct FoundPolicy {
    pub policy: Policy,
    /// The policy by itself, as a server takes it.
    pub source: String,
    /// Each starts with the file's name.
    pub warnings: Vec<String>,
}

/// The server tells a policy from a fleet's description by the same two keys.
pub fn is_policy(document: &Value) -> bool {
    document.get("policy_type").or(document.get("definition")).is_some()
}

pub fn is_fleet(document: &Value) -> bool {
    !is_policy(document) && FLEET_KEYS.iter().any(|key| document.get(key).is_some())
}

pub fn policies(file: &TextFile) -> anyhow::Result<Vec<FoundPolicy>> {
    let documents = file.documents()?;
    if documents.iter().any(is_fleet) {
        let mut entries = Vec::new();
        for document in &documents {
            if is_fleet(document) {
                list_entries(file, document, &mut entries)?
            } else {
                entries.push(document)
            }
        }
        return files::gather(
            entries.iter().enumerate().map(|(index, entry)| read_entry(file, index, entry)),
        );
    }
    let parsed = file.parse(|text| Policy::parse_all(text, Limits::default()).map_err(|faults| faults.0))?;
    let found = parsed.into_iter().zip(&documents).map(|(policy, document)| {
        let source = if documents.len() == 1 { file.text.clone() } else { to_source(document)? };
        let warn = |it: &Diagnostic| {
            format!("{}:{}:{}: warning: {}{}", file.name, it.line, it.column, it.message, files::help(it))
        };
        Ok(FoundPolicy { warnings: policy.warnings().iter().map(warn).collect(), policy, source })
    });
    found.collect()
}

/// Adds the entries under `policies`, of a fleet and of every supervisor in it.
fn list_entries<'a>(file: &TextFile, fleet: &'a Value, entries: &mut Vec<&'a Value>) -> anyhow::Result<()> {
    let list = |owner: &'a Value, key: &str| match &owner[key] {
        Value::Null => Ok(&[][..]),
        Value::Array(items) => Ok(items.as_slice()),
        _ => bail!("{}: `{key}` must be a list", file.name),
    };
    let mut owners = vec![fleet];
    while let Some(owner) = owners.pop() {
        entries.extend(list(owner, "policies")?);
        owners.extend(list(owner, "supervisors")?.iter().rev());
    }
    Ok(())
}

/// Faults name the policy and not a line, because the text that is parsed is not the file's own.
fn read_entry(file: &TextFile, index: usize, entry: &Value) -> anyhow::Result<FoundPolicy> {
    let source = match entry["source"].as_str() {
        Some(source) => source.to_owned(),
        None => to_source(entry)?,
    };
    let place = match watchbill_policy::read_value(&source).unwrap_or_default()["name"].as_str() {
        Some(name) => format!("{}: policy `{}`", file.name, printable(name)),
        None => format!("{}: policy {}", file.name, index + 1),
    };
    let describe = |kind: &str, faults: &[Diagnostic]| -> Vec<String> {
        faults.iter().map(|it| format!("{place}: {kind}{}{}", it.message, files::help(it))).collect()
    };
    let policy = Policy::parse(&source, Limits::default())
        .map_err(|faults| anyhow!(describe("", &faults.0).join("\n")))?;
    Ok(FoundPolicy { warnings: describe("warning: ", &policy.warnings()), policy, source })
}
