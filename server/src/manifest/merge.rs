//! Fills in the values that a manifest omits from the current fleet, so that applying it removes nothing.

use std::collections::HashMap;

use serde_json::{Value, json};
use watchbill_entity::{cycle::CycleSettings, hosting::Hosting, run_setup::RunSettings};

const SUPERVISOR_KEYS: [&str; 6] = ["description", "config", "masking", "capture", "runs", "cycle"];
const TEAM_KEYS: [&str; 3] = ["description", "objective", "config"];
const AGENT_KEYS: [&str; 6] = ["description", "labels", "capabilities", "capacity", "cost_tier", "hosted"];
/// Agent keys that are filled in only if the agent stays under its current supervisor, and in its current team.
const MEMBERSHIP_KEYS: [&str; 2] = ["team", "role"];

pub(super) struct ManifestMerger<'a> {
    /// Each exported agent by name, with its supervisor.
    agents: HashMap<&'a str, (&'a Value, &'a Value)>,
    export: &'a Value,
    /// A description of each value that was filled in, for the report.
    pub filled: Vec<String>,
}

fn list<'a>(parent: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    parent[key].as_array().into_iter().flatten()
}

fn list_mut<'a>(parent: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

fn name(thing: &Value) -> &str {
    thing["name"].as_str().unwrap_or_default()
}

fn find_same_name<'a>(parent: &'a Value, key: &str, wanted: &Value) -> &'a Value {
    list(parent, key).find(|known| name(known) == name(wanted)).unwrap_or(&Value::Null)
}

impl<'a> ManifestMerger<'a> {
    pub fn with(export: &'a Value) -> Self {
        let mut agents = HashMap::new();
        let mut supervisors = vec![export];
        while let Some(supervisor) = supervisors.pop() {
            agents.extend(list(supervisor, "agents").map(|agent| (name(agent), (agent, supervisor))));
            supervisors.extend(list(supervisor, "supervisors"));
        }
        Self { agents, export, filled: Vec::new() }
    }

    /// Fills in `document`, which must already have been validated.
    pub fn fill(&mut self, document: &mut Value) {
        self.fill_children(document, self.export);
    }

    fn fill_children(&mut self, wanted: &mut Value, known: &'a Value) {
        for child in list_mut(wanted, "supervisors") {
            self.supervisor(child, find_same_name(known, "supervisors", child));
        }
    }

    fn supervisor(&mut self, wanted: &mut Value, known: &'a Value) {
        self.keys("supervisor", wanted, known, &SUPERVISOR_KEYS);
        for team in list_mut(wanted, "teams") {
            self.keys("team", team, find_same_name(known, "teams", team), &TEAM_KEYS);
        }
        for agent in list_mut(wanted, "agents") {
            let Some(&(stored, home)) = self.agents.get(name(agent)) else { continue };
            self.keys("agent", agent, stored, &AGENT_KEYS);
            if std::ptr::eq(home, known) && (agent["team"].is_null() || agent["team"] == stored["team"]) {
                self.keys("agent", agent, stored, &MEMBERSHIP_KEYS);
            }
        }
        self.fill_children(wanted, known);
    }

    fn keys(&mut self, kind: &str, wanted: &mut Value, known: &Value, keys: &[&str]) {
        let owner = format!("{kind} `{}`", name(wanted));
        for key in keys.iter().filter(|key| !known[**key].is_null()) {
            let defaults = match *key {
                _ if wanted[*key].is_null() => Value::Null,
                "runs" => json!(RunSettings::default()),
                "cycle" => json!(CycleSettings::default()),
                "hosted" => json!(Hosting::default()),
                _ => Value::Null,
            };
            self.fill_value(&owner, key, &mut wanted[*key], &known[*key], &defaults);
        }
    }

    fn fill_value(&mut self, owner: &str, path: &str, wanted: &mut Value, known: &Value, defaults: &Value) {
        match (wanted, known) {
            (wanted @ Value::Null, _) => {
                *wanted = known.clone();
                self.filled.push(format!("`{path}` of {owner}"));
            }
            (Value::Object(wanted), Value::Object(known)) => {
                for (key, known) in
                    known.iter().filter(|(key, known)| !known.is_null() && **known != defaults[*key])
                {
                    self.fill_value(
                        owner,
                        &format!("{path}.{key}"),
                        wanted.entry(key).or_insert(Value::Null),
                        known,
                        &defaults[key],
                    );
                }
            }
            // Masking rules are merged. Any other list replaces the stored one whole, since it may state an order,
            // as delegates do.
            (Value::Array(wanted), Value::Array(known)) if path.starts_with("masking.") => {
                let missing: Vec<Value> =
                    known.iter().filter(|rule| !wanted.contains(rule)).cloned().collect();
                self.filled.extend(missing.iter().map(|rule| format!("{rule} in `{path}` of {owner}")));
                wanted.extend(missing);
            }
            _ => {}
        }
    }
}
