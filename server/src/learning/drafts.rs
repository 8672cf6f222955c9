//! First drafts of policies, made from one call. They are text for a person to read and change.

use serde::Serialize;
use serde_json::{Value, json};
use watchbill_entity::{Id, approval};
use watchbill_policy::{Originals, Tool, clip};

use crate::{
    auth::{Caller, Permission},
    encoding::to_yaml,
    error::{Error, Result},
    pipeline::history,
    policies,
};

const MAX_ARGUMENTS: usize = 8;
const MAX_TEXT_CHARS: usize = 60;

/// In the order that people write them.
#[derive(Serialize)]
struct Document {
    name: String,
    policy_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variables: Option<Value>,
    definition: Value,
}

/// A new guard that holds calls like the one in this event: of its tool, with numbers at least as large.
pub async fn rule_from_call(caller: &Caller, agent: &str, number: u64) -> Result<String> {
    caller.require(Permission::Operate)?;
    let event = history::get(caller, agent, number).await?.body.0;
    let tool = event.call().ok_or_else(|| Error::invalid("number", "must name a tool call"))?;
    let slug: String =
        tool.name.chars().take(MAX_TEXT_CHARS).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let mut name = format!("review-{slug}");
    for attempt in 2.. {
        if policies::named(&caller.db, &name).await?.is_none() {
            break;
        }
        name = format!("review-{slug}-{attempt}");
    }
    let amounts = arguments(tool)
        .filter(|(_, value)| value.is_number())
        .map(|(field, value)| compare(&field, ">=", value));
    to_yaml(&Document {
        name,
        policy_type: "GUARD",
        description: Some(format!("Drafted from event {number} of {}.", event.agent)),
        variables: None,
        definition: json!({
            "condition": all([compare("tool.name", "==", &tool.name.as_str().into())].into_iter().chain(amounts)),
            "actions": [{"type": "require_approval", "reason": "A call of ${tool.name} needs a second look."}],
        }),
    })
}

/// The next version of a guard that held this call, with an exception for calls of the same tool
/// whose text is the same and whose numbers are no larger.
pub async fn exception_for_call(caller: &Caller, approval_id: Id, policy_id: Option<Id>) -> Result<String> {
    caller.require(Permission::Operate)?;
    let approval: approval::Model = caller.fetch(&caller.db, approval_id).await?;
    let call = approval.held_call.ok_or_else(|| Error::invalid("approval_id", "must name a held call"))?.0;
    let holder = call.policies.iter().find(|holder| policy_id.is_none_or(|wanted| holder.id == wanted));
    let holder =
        holder.ok_or_else(|| Error::invalid("policy_id", "must name a policy that held this call"))?;
    let policy = policies::get(caller, holder.id).await?;

    let tool = Tool { name: call.tool.clone(), args: call.edited_args.or(call.args) };
    let mut alike = vec![compare("tool.name", "==", &tool.name.as_str().into())];
    for (field, value) in arguments(&tool) {
        // Or a call without this argument would make the whole guard unknown.
        alike.push(json!({"type": "field_comparison", "field": field, "operator": "exists"}));
        alike.push(compare(&field, if value.is_number() { "<=" } else { "==" }, value));
    }
    let mut definition = policy.definition.0;
    let exception = json!({"type": "composite", "operator": "NOT", "conditions": [all(alike)]});
    definition["condition"] = match definition["condition"].take() {
        mut and if and["operator"] == "AND" => {
            and["conditions"].as_array_mut().into_iter().for_each(|parts| parts.push(exception.clone()));
            and
        }
        other => all([other, exception]),
    };
    let variables = Some(policy.variables.0).filter(|variables| *variables != json!({}));
    to_yaml(&Document {
        name: policy.name,
        policy_type: "GUARD",
        description: policy.description,
        variables,
        definition,
    })
}

/// The short, plain arguments that a path can name, each with that path.
fn arguments(tool: &Tool) -> impl Iterator<Item = (String, &Value)> {
    let nameable =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let plain = |value: &Value| match value {
        Value::String(text) => {
            clip(text, MAX_TEXT_CHARS) == *text && Originals::placeholders(value).is_empty()
        }
        other => other.is_number() || other.is_boolean(),
    };
    let entries = tool.args.iter().filter_map(Value::as_object).flatten();
    let usable = entries.filter(move |(key, value)| nameable(key) && plain(value));
    usable.take(MAX_ARGUMENTS).map(|(key, value)| (format!("tool.args.{key}"), value))
}

fn compare(field: &str, operator: &str, value: &Value) -> Value {
    // An agent's text must not become a placeholder.
    let value = value.as_str().map_or_else(|| value.clone(), |text| text.replace("${", "\\${").into());
    json!({"type": "field_comparison", "field": field, "operator": operator, "value": value})
}

fn all(parts: impl IntoIterator<Item = Value>) -> Value {
    match <[Value; 1]>::try_from(Vec::from_iter(parts)) {
        Ok([only]) => only,
        Err(parts) => json!({"type": "composite", "operator": "AND", "conditions": parts}),
    }
}
