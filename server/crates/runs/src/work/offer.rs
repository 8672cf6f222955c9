//! The tools that one model is offered, under names that every provider accepts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use watchbill_base::feed::sha256;
use watchbill_llm::{Call, wire::flatten_root};
use watchbill_policy::{JsonSchema, Originals, clip};

use super::team::Team;
use crate::toolbox::{DELEGATE_PREFIX, ToolDefinition};

const MAX_NAME_CHARS: usize = 64;
const SUFFIX_CHARS: usize = 8;
const MAX_DESCRIPTION_CHARS: usize = 1_000;

/// What a model's call resolved to. It is stored with the reply, because the tools on offer may change before a
/// replay.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallTarget {
    Tool(String),
    Delegate(String),
    /// The call cannot be made. Carries the error text for the model.
    Malformed(String),
}

struct OfferedTool {
    wire_name: String,
    target: CallTarget,
    description: String,
    schema: Arc<JsonSchema>,
    /// False for an agent that routing excluded. It is hidden from the model but still resolved, so that calling it
    /// counts as a policy violation.
    is_shown: bool,
}

#[derive(Default)]
pub struct ToolOffer {
    items: Vec<OfferedTool>,
    one_delegate_at_a_time: bool,
}

impl ToolOffer {
    pub fn new(team: Option<&Team>, tools: Vec<ToolDefinition>) -> Self {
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
                let target = CallTarget::Delegate(member.name.clone());
                let is_shown = team.eligible.contains(&member.name);
                let wire_name = format!("{DELEGATE_PREFIX}{}", member.name);
                offer.items.push(OfferedTool {
                    wire_name,
                    target,
                    description: member.describe(),
                    schema: schema.clone(),
                    is_shown,
                });
            }
        }
        offer.items.extend(tools.into_iter().map(|ToolDefinition { identity, description, schema }| {
            OfferedTool {
                wire_name: identity.clone(),
                target: CallTarget::Tool(identity),
                description,
                schema,
                is_shown: true,
            }
        }));
        offer.sanitize_names();
        offer
    }

    /// Replaces characters that providers reject. A name that is too long, or that then collides with another, gets
    /// a digest of the original as a suffix.
    fn sanitize_names(&mut self) {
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

    pub fn tools(&self) -> Vec<watchbill_llm::Tool> {
        let tool = |item: &OfferedTool| watchbill_llm::Tool {
            name: item.wire_name.clone(),
            description: clip(&item.description, MAX_DESCRIPTION_CHARS).into_owned(),
            parameters: flatten_root(item.schema.source())
                .map_or_else(|| item.schema.source().clone(), |(_, flat)| flat),
        };
        self.items.iter().filter(|item| item.is_shown).map(tool).collect()
    }

    pub fn resolve(&self, calls: &[Call]) -> Vec<CallTarget> {
        let mut has_delegated = false;
        let resolve = |call: &Call| match self.resolve_one(call) {
            Ok(CallTarget::Delegate(_))
                if self.one_delegate_at_a_time && std::mem::replace(&mut has_delegated, true) =>
            {
                CallTarget::Malformed("Not run: delegate to one agent at a time.".to_owned())
            }
            resolved => resolved.unwrap_or_else(|fault| CallTarget::Malformed(format!("Not run: {fault}."))),
        };
        calls.iter().map(resolve).collect()
    }

    fn resolve_one(&self, call: &Call) -> Result<CallTarget, String> {
        let item = self.items.iter().find(|item| item.wire_name == call.name).ok_or_else(|| {
            let names: Vec<String> = self.tools().into_iter().map(|tool| tool.name).collect();
            format!(
                "there is no such tool. You have: {}",
                if names.is_empty() { "none".to_owned() } else { names.join(", ") }
            )
        })?;
        let arguments = call.arguments.as_ref().map_err(|_| "the arguments are not one JSON object")?;
        item.schema.check(arguments).map_err(|fault| format!("the arguments do not fit: {fault}"))?;
        if matches!(item.target, CallTarget::Tool(_)) && !Originals::placeholders(arguments).is_empty() {
            return Err("the arguments hold a masked value, which is not the real one. Ask the user for it"
                .to_owned());
        }
        Ok(item.target.clone())
    }
}
