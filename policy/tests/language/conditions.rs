use serde_json::json;
use watchbill_policy::{
    Limits, Policy, Trace,
    Truth::{False, True, Unknown},
};

use crate::{compare, composite, decide, parse};

#[test]
fn each_operator_gives_true_false_or_unknown() {
    let cases = [
        (json!(1.0), "==", json!(1), True),
        (json!("5"), "==", json!(5), Unknown),
        (json!("5"), "!=", json!(5), Unknown),
        (json!(true), "==", json!(1), Unknown),
        (json!(null), "==", json!(null), True),
        (json!(0), "==", json!(null), False),
        (json!(null), "!=", json!("a"), True),
        (json!([1, {"a": 2.0}]), "==", json!([1.0, {"a": 2}]), True),
        (json!([1]), "==", json!([1, 2]), False),
        (json!(null), "<", json!(2), Unknown),
        (json!("05 Apr"), "<", json!(2), Unknown),
        (json!("2026-01-02"), ">", json!("2026-01-01"), True),
        (json!(2), ">=", json!(2.0), True),
        (json!(-1), "<=", json!(-1.5), False),
        (json!(9_007_199_254_740_993u64), "==", json!(9_007_199_254_740_992.0), False),
        (json!(9_007_199_254_740_993u64), ">", json!(9_007_199_254_740_992u64), True),
        (json!(u64::MAX), "<", json!(1.8446744073709552e19), True),
        (json!(i64::MIN), ">", json!(-1e300), True),
        (json!(0), "==", json!(-0.0), True),
        (json!(1.0), "in", json!(["a", 1]), True),
        (json!(2), "in", json!(["a", 1]), Unknown),
        (json!(2), "in", json!([]), False),
        (json!("us"), "not_in", json!(["eu"]), True),
        (json!(7), "not_in", json!(["eu"]), Unknown),
        (json!("rm -rf /"), "contains", json!("-rf"), True),
        (json!([1, 2]), "contains", json!(2.0), True),
        (json!(12), "contains", json!("1"), Unknown),
        (json!("école"), "starts_with", json!("é"), True),
        (json!("a.exe"), "ends_with", json!(".EXE"), False),
        (json!("nonprod"), "matches", json!("prod"), True),
        (json!("nonprod"), "matches", json!("^prod$"), False),
        (json!(5), "matches", json!("5"), Unknown),
    ];
    for (actual, operator, value, expected) in cases {
        let condition = compare("tool.args.x", operator, value);
        assert_eq!(decide(&condition, json!({"x": actual})), expected, "{actual} against {condition}");
        assert_eq!(decide(&condition, json!({})), Unknown, "a missing field against {condition}");
    }
}

#[test]
fn exists_tells_null_from_missing() {
    let exists = json!({"type": "field_comparison", "field": "tool.args.a.b", "operator": "exists"});
    let results = [json!({"a": {"b": null}}), json!({"a.b": 1}), json!({"a": {}}), json!({"a": 5})]
        .map(|args| decide(&exists, args));
    assert_eq!(results, [True, True, False, False]);
}

#[test]
fn an_unknown_part_hides_no_decided_one() {
    let [yes, no, unknown] =
        ["yes", "no", "missing"].map(|key| compare(&format!("tool.args.{key}"), "==", json!(true)));
    let cases = [
        ("OR", vec![&unknown, &yes], True),
        ("OR", vec![&yes, &unknown], True),
        ("OR", vec![&no, &unknown], Unknown),
        ("AND", vec![&unknown, &no], False),
        ("and", vec![&yes, &unknown], Unknown),
        ("NOT", vec![&unknown], Unknown),
        ("NOT", vec![&no], True),
    ];
    for (operator, parts, expected) in cases {
        let condition = composite(operator, &parts.into_iter().cloned().collect::<Vec<_>>());
        assert_eq!(decide(&condition, json!({"yes": true, "no": false})), expected, "{condition}");
    }
}

#[test]
fn a_placeholder_alone_keeps_its_type_and_is_filled_once() {
    let cases = [
        (json!("${tool.args.limit}"), json!({"x": 5, "limit": 5}), True),
        (json!("${tool.args.limit} "), json!({"x": "5 ", "limit": 5}), True),
        (json!(["${tool.args.limit}"]), json!({"x": [5], "limit": 5}), True),
        (json!("${tool.args.limit}"), json!({"x": 5}), Unknown),
        (json!("${tool.args.limit}"), json!({"x": 5, "limit": "${tool.args.x}"}), Unknown),
        (json!("$${tool.args.limit}"), json!({"x": "$5", "limit": 5}), True),
        (json!("\\${HOME}"), json!({"x": "${HOME}"}), True),
    ];
    for (value, args, expected) in cases {
        assert_eq!(
            decide(&compare("tool.args.x", "==", value.clone()), args.clone()),
            expected,
            "{value} with {args}"
        );
    }
    assert_eq!(
        decide(&compare("tool.args.x", "matches", json!("${tool.args.p}")), json!({"x": "a", "p": "("})),
        Unknown
    );
}

#[test]
fn actions_are_filled_and_a_missing_target_is_marked() {
    let source = "
name: p
policy_type: INTERVENTION
variables: {limit: 10, note: own}
definition:
  kinds: [metric]
  condition: {type: field_comparison, field: metrics.load, operator: '>', value: '${variables.limit}'}
  actions:
    - {type: terminate_agent, target: '${agent.id}', reason: '${variables.note}: ${event.text}'}
    - {type: alert, severity: critical}";
    let policy = Policy::parse(source, Limits::default()).unwrap();
    assert_eq!(
        json!(policy.evaluate(&json!({"metrics": {"load": 11}})).actions),
        json!([
            {"type": "terminate_agent", "target": "[no agent.id]", "reason": "own: [no event.text]", "approval_required": true, "unresolved": true},
            {"type": "alert", "severity": "CRITICAL", "reason": "Policy p matched"},
        ])
    );
    assert_eq!(policy.decide(&json!({"metrics": {"load": 11}, "variables": {"limit": 20}})), False);
    assert_eq!(policy.evaluate(&json!({"metrics": {"load": 11}, "event": {"kind": "task"}})).result, False);
}

#[test]
fn words_of_a_closed_set_match_in_any_case() {
    let policy = parse(&compare("agent.status", "in", json!(["paused", "Failed"]))).unwrap();
    assert_eq!(policy.decide(&json!({"agent": {"status": "FAILED"}})), True);
}

#[test]
fn a_trace_gives_the_evidence_cuts_long_values_and_reads_back() {
    let either = composite(
        "OR",
        &[compare("tool.args.a", ">", json!(1)), compare("tool.args.long", "starts_with", json!("é"))],
    );
    let policy =
        parse(&composite("AND", &[either, composite("NOT", &[compare("tool.args.none", "==", json!(3))])]))
            .unwrap();
    let trace =
        policy.evaluate(&json!({"tool": {"args": {"a": 0, "long": "é".repeat(5000), "none": null}}})).trace;
    assert_eq!(
        trace.evidence(),
        [
            format!("tool.args.long is \"{}…\" (starts_with \"é\")", "é".repeat(299)),
            "tool.args.none is null (not == 3)".to_owned(),
        ]
    );
    assert_eq!(serde_json::from_value::<Trace>(json!(trace)).unwrap(), trace);
}
