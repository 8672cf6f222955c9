//! Works out which file a refusal is about. The server sees all the files as one text, so it cannot say.

use std::collections::BTreeSet;

use serde_json::Value;
use watchbill_client::{Client, ClientError};

use super::{Part, send};
use crate::cli::{each, files, policy::find};

/// Each list of a fleet file, the key that names its items, and the server's words before that name in a refusal.
const LISTS: [(&str, &str, &str); 6] = [
    ("supervisors", "name", "supervisor"),
    ("teams", "name", "team"),
    ("agents", "name", "agent"),
    ("policies", "name", "policy"),
    ("assignments", "policy", "assignment of"),
    ("prices", "model", "price"),
];

pub(super) async fn name_the_file(client: &Client, parts: &[Part], error: anyhow::Error) -> anyhow::Error {
    // The server could not be reached, or it refused the request before it read the files.
    if error.is::<ClientError>() {
        return error;
    }
    let message = error.to_string();
    if is_about_an_unreadable_policy(&message)
        && let Err(faults) = files::gather(parts.iter().map(|part| find::policies(&part.file)))
    {
        return faults;
    }
    let mut at_fault = if parts.len() == 1 { vec![&parts[0]] } else { most_mentioned(parts, &message) };
    if at_fault.is_empty() {
        // An unknown key or a wrong type is refused with no name, and is refused alike when its file is sent alone.
        for part in parts.iter().filter(|part| !part.documents.iter().all(find::is_policy)) {
            if send(client, &part.source, true, false).await.is_err_and(|alone| alone.to_string() == message)
            {
                at_fault.push(part);
            }
        }
    }
    let names = Vec::from_iter(at_fault.iter().map(|part| part.file.name.as_str()));
    if names.is_empty() { error } else { error.context(names.join(" and ")) }
}

/// The server calls a policy that it cannot read by its number, as in "policy 3: ".
fn is_about_an_unreadable_policy(message: &str) -> bool {
    message
        .split("policy ")
        .skip(1)
        .any(|rest| rest.split_once(": ").is_some_and(|(number, _)| number.parse::<usize>().is_ok()))
}

/// The files that define the most of the things that the message names. A name given twice is in two.
fn most_mentioned<'a>(parts: &'a [Part], message: &str) -> Vec<&'a Part> {
    let count = |part: &Part| things_in(&part.documents).iter().filter(|it| message.contains(*it)).count();
    let counts = Vec::from_iter(parts.iter().map(count));
    let most = counts.iter().copied().max().filter(|most| *most > 0);
    parts.iter().zip(counts).filter(|(_, count)| Some(*count) == most).map(|(part, _)| part).collect()
}

/// What the documents define, in the server's words, such as "agent `billing`".
fn things_in(documents: &[Value]) -> BTreeSet<String> {
    let mut things = BTreeSet::new();
    let mut add =
        |words: &str, name: Option<&str>| things.extend(name.map(|name| format!("{words} `{name}`")));
    let mut owners = Vec::from_iter(documents);
    while let Some(owner) = owners.pop() {
        if find::is_policy(owner) {
            add("policy", owner["name"].as_str());
        }
        for (list, key, words) in LISTS {
            each(&owner[list]).for_each(|item| add(words, item[key].as_str()));
        }
        for source in each(&owner["policies"]).filter_map(|entry| entry["source"].as_str()) {
            add("policy", watchbill_policy::read_value(source).unwrap_or_default()["name"].as_str());
        }
        owner["tools"].as_object().into_iter().flatten().for_each(|(name, _)| add("tool", Some(name)));
        owners.extend(each(&owner["supervisors"]));
    }
    things
}
