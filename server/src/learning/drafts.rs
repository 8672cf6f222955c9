//! First drafts of policies, made from one call. They are text for a person to read and change.

use serde_json::{Value, json};
use watchbill_entity::{Id, approval};
use watchbill_policy::{Originals, Tool, clip};

use crate::{
    auth::{Caller, Permission},
    error::{Error, Result},
    pipeline::history,
    policies,
};

const MAX_ARGUMENTS: usize = 8;
const MAX_TEXT_CHARS: usize = 60;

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
        .map(|(key, value)| format!("{} >= {value}", field(key)));
    let tests: Vec<String> = [is_tool(tool)].into_iter().chain(amounts).collect();
    policies::to_source(&json!({
        "name": name,
        "policy_type": "GUARD",
        "description": format!("Drafted from event {number} of {}.", event.agent),
        "definition": {
            "condition": tests.join(" && "),
            "actions": [{"type": "require_approval", "reason": "A call of ${tool.name} needs a second look."}],
        },
    }))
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
    let alike = arguments(&tool).map(|(key, value)| {
        // Without the first test, a call that lacks this argument would make the whole guard unknown.
        let present = if is_identifier(key) {
            format!("has({})", field(key))
        } else {
            format!("{} in tool.args", json!(key))
        };
        format!("{present} && {} {} {value}", field(key), if value.is_number() { "<=" } else { "==" })
    });
    let exception =
        composite("NOT", [composite("AND", [is_tool(&tool)].into_iter().chain(alike).map(Value::from))]);
    let mut document = watchbill_policy::read_value(&policy.source).map_err(Error::internal)?;
    let condition = &mut document["definition"]["condition"];
    let is_and = condition.get("operator").is_some_and(|operator| operator == "AND");
    match condition.get_mut("conditions").and_then(Value::as_array_mut).filter(|_| is_and) {
        Some(parts) => parts.push(exception),
        None => *condition = composite("AND", [condition.take(), exception]),
    }
    policies::to_source(&document)
}

/// The arguments that are short and plain.
fn arguments(tool: &Tool) -> impl Iterator<Item = (&str, &Value)> {
    let is_plain = |value: &Value| match value {
        Value::String(text) => {
            clip(text, MAX_TEXT_CHARS) == *text && Originals::placeholders(value).is_empty()
        }
        other => other.is_i64() || other.is_f64() || other.is_boolean(),
    };
    let entries = tool.args.iter().filter_map(Value::as_object).flatten();
    let usable = entries.filter(move |(key, value)| is_plain(&key.as_str().into()) && is_plain(value));
    usable.take(MAX_ARGUMENTS).map(|(key, value)| (key.as_str(), value))
}

// An agent chose these words. JSON's way of quoting them is CEL's too, so they stay text.
fn is_tool(tool: &Tool) -> String {
    format!("tool.name == {}", json!(tool.name))
}

fn field(key: &str) -> String {
    if is_identifier(key) { format!("tool.args.{key}") } else { format!("tool.args[{}]", json!(key)) }
}

fn is_identifier(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["in", "null", "true", "false"].contains(&key)
}

fn composite(operator: &str, parts: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "composite", "operator": operator, "conditions": Vec::from_iter(parts)})
}
