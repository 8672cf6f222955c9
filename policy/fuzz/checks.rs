//! What must hold for any input. The fuzzer looks for exceptions, and the tests replay the inputs that are kept.

use std::sync::LazyLock;

use serde_json::{Value, json};
use watchbill_policy::{
    DigestKey, Event, Limits, Mask, Policy, PolicyIndex, Truth,
    backtest::{Backtest, Recorder},
};

/// Says whether the input was valid.
pub fn check(parser: &str, text: &str) -> bool {
    match parser {
        "policy" => policy(text),
        "expression" => policy(&document(json!(text), "")),
        "template" => policy(&document(
            json!({"type": "field_comparison", "field": "tool.name", "operator": "!=", "value": text}),
            text,
        )),
        "event" => events(text),
        _ => unreachable!("there is no parser `{parser}`"),
    }
}

fn document(condition: Value, reason: &str) -> String {
    let definition = json!({"condition": condition, "actions": [{"type": "alert", "reason": format!("Because {reason}")}]});
    json!({"name": "p", "policy_type": "INTERVENTION", "definition": definition}).to_string()
}

fn replay(policy: Policy, events: impl IntoIterator<Item = Event>) {
    let (mut backtest, mut recorder) = (Backtest::new(policy, None), Recorder::default());
    events.into_iter().filter_map(|event| recorder.record(event)).for_each(|record| backtest.judge(&record));
    serde_json::to_string(&backtest.report()).unwrap();
}

fn policy(text: &str) -> bool {
    let policies = match Policy::parse_all(text, Limits::default()) {
        Ok(policies) => policies,
        Err(faults) => {
            assert!(
                !faults.0.is_empty()
                    && faults.0.iter().all(|fault| !fault.message.is_empty() && fault.line >= 1)
            );
            return false;
        }
    };
    let args = json!({"amount": 250, "note": "é${tool.name}", "list": [1, "a", null, [2.5]], "big": u64::MAX, "low": i64::MIN});
    let call = json!({"agent": "a", "kind": "tool_call", "tool": {"name": "refund", "args": args}, "metrics": {"load": 1e308}});
    let context =
        json!({"event": call, "tool": call["tool"], "metrics": call["metrics"], "agent": {"name": "a"}});
    for policy in policies.into_iter().filter(|policy| policy.check_can_backtest().is_ok()) {
        let result = policy.decide(&context);
        assert_eq!(policy.evaluate(&context).result, result);
        assert!(result == Truth::False || PolicyIndex::new([(0, &policy)]).candidates(&context) == [0]);
        replay(policy, vec![Event::from_json(call.clone(), 255).unwrap(); 2]);
    }
    true
}

fn events(lines: &str) -> bool {
    static SUM: LazyLock<Policy> = LazyLock::new(|| {
        let window = json!({"type": "window", "aggregate": "sum", "field": "tool.args.amount", "per": "conversation", "within": "1h", "operator": ">", "value": 9});
        Policy::parse(&document(window, "${event.text} ${tool.args}"), Limits::default()).unwrap()
    });
    static MASK: LazyLock<Mask> = LazyLock::new(|| {
        let masking = json!({"paths": ["tool.args.*.card"], "patterns": ["card_number", "email", "secret"]});
        Mask::compile(&serde_json::from_value(masking).unwrap()).unwrap()
    });
    let read = |line| Event::from_json(serde_json::from_str(line).ok()?, 255).ok();
    let events: Vec<Event> = lines.lines().filter_map(read).collect();
    for event in &events {
        let stored = serde_json::to_string(event).unwrap();
        assert_eq!(&serde_json::from_str::<Event>(&stored).unwrap(), event);
        MASK.apply(event, &DigestKey::new(""));
    }
    let is_valid = events.len() == lines.lines().count();
    replay(SUM.clone(), events);
    is_valid
}
