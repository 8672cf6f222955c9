//! The policy language, through the crate's public API.
#![allow(clippy::unwrap_used, reason = "in a test, it is an assertion")]

mod anomalies;
mod conditions;
mod conversations;
mod documents;
mod expressions;
mod fuzzed;
mod guards;
mod learning;
mod masks;
mod properties;
mod runs;
mod schema;
mod windows;

use serde_json::{Value, json};
use watchbill_policy::{Diagnostics, Limits, Policy, Truth};

fn compare(field: &str, operator: &str, value: Value) -> Value {
    json!({"type": "field_comparison", "field": field, "operator": operator, "value": value})
}

fn composite(operator: &str, conditions: &[Value]) -> Value {
    json!({"type": "composite", "operator": operator, "conditions": conditions})
}

fn parse(condition: &Value) -> Result<Policy, Diagnostics> {
    let document = json!({"name": "p", "policy_type": "INTERVENTION", "definition": {"condition": condition, "actions": [{"type": "alert"}]}});
    Policy::parse(&document.to_string(), Limits::default())
}

/// The condition's result for these `tool.args`, checked to be the same with and without a trace.
fn decide(condition: &Value, args: Value) -> Truth {
    let (policy, context) = (parse(condition).unwrap(), json!({"tool": {"args": args}}));
    let evaluation = policy.evaluate(&context);
    assert_eq!(policy.decide(&context), evaluation.result);
    assert_eq!(evaluation.actions.is_empty(), evaluation.result != Truth::True);
    evaluation.result
}
