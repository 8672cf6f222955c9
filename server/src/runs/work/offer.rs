//! The tools that one model is offered, under names that every provider accepts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_policy::{JsonSchema, Originals, clip};

use super::team::Team;
use crate::{
    feed::sha256,
    models::{self, Call},
    toolbox::{DELEGATE_PREFIX, Described},
};

const MAX_NAME_CHARS: usize = 64;
const SUFFIX_CHARS: usize = 8;
const MAX_DESCRIPTION_CHARS: usize = 1_000;

/// What a call turned out to be. It is stored with the reply, since the offer may change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Tool(String),
    Delegate(String),
    /// With what the model is told.
    Malformed(String),
}

struct Item {
    wire_name: String,
    target: Target,
    description: String,
    schema: Arc<JsonSchema>,
    /// An agent that routing left out is still known, so that calling it is a violation.
    is_shown: bool,
}

#[derive(Default)]
pub struct Offer {
    items: Vec<Item>,
    one_delegate_at_a_time: bool,
}

impl Offer {
    pub fn new(team: Option<&Team>, tools: Vec<Described>) -> Self {
        let mut offer =
            Self { items: Vec::new(), one_delegate_at_a_time: team.is_some_and(Team::is_iterative) };
        let text = |description: &str| json!({"type": "string", "description": description});
        let mut schema = json!({
            "type": "object",
            "properties": {"task": {"type": "string", "minLength": 1, "description": "What the agent is to do, with every fact that it needs."}},
            "required": ["task"],
        });
        if offer.one_delegate_at_a_time {
            schema["properties"]["context"] = text("What has been learnt so far that it needs.");
            schema["properties"]["expected_output"] = text("What it should hand back.");
            schema["properties"]["quality_criteria"] = text("What its response will be scored on.");
        }
        if let Some((team, schema)) = team.zip(JsonSchema::compile(schema).ok().map(Arc::new)) {
            for member in &team.members {
                let (target, is_shown) =
                    (Target::Delegate(member.name.clone()), team.eligible.contains(&member.name));
                let wire_name = format!("{DELEGATE_PREFIX}{}", member.name);
                offer.items.push(Item {
                    wire_name,
                    target,
                    description: member.in_words(),
                    schema: schema.clone(),
                    is_shown,
                });
            }
        }
        offer.items.extend(tools.into_iter().map(|Described { identity, description, schema }| Item {
            wire_name: identity.clone(),
            target: Target::Tool(identity),
            description,
            schema,
            is_shown: true,
        }));
        offer.clean_names();
        offer
    }

    /// A name that is too long, or that cleaning makes the same as another, ends in a digest of the real one.
    fn clean_names(&mut self) {
        let clean = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let cleaned: Vec<String> = self.items.iter().map(|item| clean(&item.wire_name)).collect();
        for (item, name) in self.items.iter_mut().zip(&cleaned) {
            let is_shared =
                *name != item.wire_name && cleaned.iter().filter(|other| *other == name).count() > 1;
            item.wire_name = if is_shared || name.len() > MAX_NAME_CHARS {
                let stem = &name[..name.len().min(MAX_NAME_CHARS - SUFFIX_CHARS - 1)];
                format!("{stem}_{:.SUFFIX_CHARS$}", sha256(&item.wire_name))
            } else {
                name.clone()
            };
        }
    }

    pub fn tools(&self) -> Vec<models::Tool> {
        let tool = |item: &Item| models::Tool {
            name: item.wire_name.clone(),
            description: clip(&item.description, MAX_DESCRIPTION_CHARS).into_owned(),
            parameters: item.schema.source().clone(),
        };
        self.items.iter().filter(|item| item.is_shown).map(tool).collect()
    }

    pub fn resolve(&self, calls: &[Call]) -> Vec<Target> {
        let mut has_delegated = false;
        let resolve = |call: &Call| match self.resolve_one(call) {
            Ok(Target::Delegate(_))
                if self.one_delegate_at_a_time && std::mem::replace(&mut has_delegated, true) =>
            {
                Target::Malformed("Not run: delegate to one agent at a time.".to_owned())
            }
            resolved => resolved.unwrap_or_else(|fault| Target::Malformed(format!("Not run: {fault}."))),
        };
        calls.iter().map(resolve).collect()
    }

    fn resolve_one(&self, call: &Call) -> Result<Target, String> {
        let item = self.items.iter().find(|item| item.wire_name == call.name).ok_or_else(|| {
            let names: Vec<String> = self.tools().into_iter().map(|tool| tool.name).collect();
            format!(
                "there is no such tool. You have: {}",
                if names.is_empty() { "none".to_owned() } else { names.join(", ") }
            )
        })?;
        let arguments = call.arguments.as_ref().map_err(|_| "the arguments are not one JSON object")?;
        item.schema.check(arguments).map_err(|fault| format!("the arguments do not fit: {fault}"))?;
        if matches!(item.target, Target::Tool(_)) && !Originals::placeholders(arguments).is_empty() {
            return Err("the arguments hold a masked value, which is not the real one. Ask the user for it"
                .to_owned());
        }
        Ok(item.target.clone())
    }
}
