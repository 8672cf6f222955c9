//! Drafts policy documents from a single call. Nothing is saved: the text is for a person to review and edit.

use async_graphql::{Enum, InputObject};
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    error::{Error, Result},
};
use watchbill_entity::{
    ApprovalId, PolicyId,
    approval::{self, ApprovalKind},
};
use watchbill_pipeline::history;
use watchbill_policy::{Originals, Policy, Tool, clip};
use watchbill_supervision::policies;

const MAX_SLUG_CHARS: usize = 60;

/// How another call's argument must stand to this call's.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
pub enum ArgumentComparison {
    /// It is the same.
    Equal,
    /// It is a number that is at least as large.
    AtLeast,
    /// It is a number that is no larger.
    AtMost,
}

/// An argument that counts in a drafted rule.
#[derive(InputObject)]
pub struct ArgumentTest {
    /// Its name in the call.
    pub argument: String,
    /// How it counts.
    pub comparison: ArgumentComparison,
}

/// A new guard that holds the calls of this event's tool whose arguments pass `tests`.
pub async fn rule_from_call(
    caller: &Caller,
    agent: &str,
    number: u64,
    tests: Vec<ArgumentTest>,
) -> Result<String> {
    caller.require(Permission::Operate)?;
    let event = history::get(caller, agent, number).await?.body.0;
    let tool = event.call().ok_or_else(|| Error::invalid("number", "must name a tool call"))?;
    let slug: String =
        tool.name.chars().take(MAX_SLUG_CHARS).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let mut name = format!("review-{slug}");
    for attempt in 2.. {
        if policies::named(&caller.app.db, &name).await?.is_none() {
            break;
        }
        name = format!("review-{slug}-{attempt}");
    }
    // The agent chose this text. JSON string quoting is also valid CEL, so the text cannot inject an expression.
    let mut parts = vec![format!("tool.name == {}", json!(tool.name))];
    for test in &tests {
        parts.push(expression(tool, test)?);
    }
    policies::to_source(&json!({
        "name": name,
        "policy_type": "GUARD",
        "description": format!("Drafted from event {number} of {}.", event.agent),
        "definition": {
            "condition": parts.join(" && "),
            "actions": [{"type": "require_approval", "reason": "A call of ${tool.name} needs a second look."}],
        },
    }))
}

fn expression(tool: &Tool, ArgumentTest { argument, comparison }: &ArgumentTest) -> Result<String> {
    let refusal = |why: &str| Error::invalid("tests", format!("name `{}`, which {why}", clip(argument, 100)));
    let value = tool.args.as_ref().and_then(|args| args.get(argument));
    let value = value.ok_or_else(|| refusal("is no argument of this call"))?;
    let operator = match comparison {
        _ if !Originals::placeholders(&json!([argument, value])).is_empty() => {
            return Err(refusal("is masked"));
        }
        ArgumentComparison::Equal => "==",
        _ if !value.is_number() => return Err(refusal("is not a number")),
        ArgumentComparison::AtLeast => ">=",
        ArgumentComparison::AtMost => "<=",
    };
    let is_identifier = argument.starts_with(|c: char| c.is_ascii_alphabetic())
        && argument.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["in", "null", "true", "false"].contains(&argument.as_str());
    let access = if is_identifier { format!(".{argument}") } else { format!("[{}]", json!(argument)) };
    Ok(format!("tool.args{access} {operator} {value}"))
}

/// The next version of a guard that held this call, with an exception for the same agent calling the same tool
/// with exactly the same arguments.
pub async fn exception_for_call(
    caller: &Caller,
    approval_id: ApprovalId,
    policy_id: Option<PolicyId>,
) -> Result<String> {
    caller.require(Permission::Operate)?;
    let approval: approval::Model = caller.fetch(&caller.app.db, approval_id).await?;
    let held = approval.held_call.zip(approval.agent_id).filter(|_| approval.kind == ApprovalKind::Call);
    let (call, agent_id) = held.ok_or_else(|| Error::invalid("approval_id", "must name a held call"))?;
    let holder = call.policies.iter().find(|holder| policy_id.is_none_or(|wanted| holder.id == wanted));
    let holder =
        holder.ok_or_else(|| Error::invalid("policy_id", "must name a policy that held this call"))?;
    let stored = policies::get(caller, holder.id).await?;
    let refusal = |why: &str| Error::conflict(format!("no exception can be drafted, since {why}"));
    if policies::compile_stored(&stored.source)?.denies() {
        return Err(refusal(&format!(
            "`{}` denies calls, and held this one because it could not decide",
            stored.name
        )));
    }
    let args = call.edited_args.as_ref().or(call.args.as_ref());
    if args.is_some_and(|args| !Originals::placeholders(args).is_empty()) {
        return Err(refusal("the call has a masked value, which a policy cannot name"));
    }
    if args.is_some_and(watchbill_base::encoding::has_inexact_number) {
        return Err(refusal("the call has a number that is too large to compare exactly"));
    }

    // Test that `tool.args` exists, so that the exception is never unknown, which would make the whole guard
    // unknown.
    let has_args = json!({"type": "field_comparison", "field": "tool.args", "operator": "exists"});
    let mut tests = vec![equals("agent.id", &json!(agent_id)), equals("tool.name", &json!(call.tool))];
    tests.extend(match args {
        Some(args) => vec![has_args, equals("tool.args", args)],
        None => vec![composite("NOT", [has_args])],
    });
    let exception = composite("NOT", [composite("AND", tests)]);
    let mut document = watchbill_policy::read_value(&stored.source).map_err(Error::internal)?;
    let condition = &mut document["definition"]["condition"];
    let is_and = condition.get("operator").is_some_and(|operator| operator == "AND");
    match condition.get_mut("conditions").and_then(Value::as_array_mut).filter(|_| is_and) {
        Some(parts) => parts.push(exception),
        None => {
            *condition =
                composite("AND", [condition.take(), exception].into_iter().filter(|it| !it.is_null()))
        }
    }
    let source = policies::to_source(&document)?;
    let limits = &caller.app.config.limits;
    let is_faithful = source.len() <= limits.policy_bytes
        && Policy::parse(&source, limits.for_policies()).is_ok()
        && watchbill_policy::read_value(&source).is_ok_and(|read| read == document);
    if is_faithful { Ok(source) } else { Err(refusal("the call's arguments do not fit in a policy")) }
}

fn equals(field: &str, value: &Value) -> Value {
    json!({"type": "field_comparison", "field": field, "operator": "==", "value": literal(value)})
}

/// Escapes `${` in every string, so that a policy does not read it as a placeholder.
fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace("${", "\\${").into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(object) => object.iter().map(|(key, item)| (key.clone(), literal(item))).collect(),
        other => other.clone(),
    }
}

fn composite(operator: &str, parts: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "composite", "operator": operator, "conditions": Vec::from_iter(parts)})
}
