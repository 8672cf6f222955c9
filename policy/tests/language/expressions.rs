use serde_json::{Value, json};
use watchbill_policy::Truth::{False, True, Unknown};

use crate::{composite, decide, parse};

fn note(expression: &str, args: Value) -> String {
    let evaluation = parse(&json!(expression)).unwrap().evaluate(&json!({"tool": {"args": args}}));
    json!(evaluation.trace)["note"].as_str().unwrap().to_owned()
}

#[test]
fn an_expression_is_true_false_or_unknown() {
    let args = json!({
        "n": 100, "half": 100.5, "big": u64::MAX, "text": "Prod-7", "none": null,
        "items": [{"price": 3}, {"price": 9}], "odd key": 1,
    });
    for (expression, expected) in [
        ("tool.args.n >= 100 && tool.args.half > 100 && tool.args.n == 100.0", True),
        ("tool.args.n / 3 == 33 && type(tool.args.n) == int && type(tool.args.half) == double", True),
        ("tool.args.big > 1 && tool.args.none == null && tool.args['odd key'] == 1", True),
        ("tool.args.text.lowerAscii().startsWith('prod') && tool.args.text.matches('-\\\\d')", True),
        ("matches(tool.args.text, tool.args.text) && tool.args.n in [1, 100]", True),
        ("tool.args.items.exists(item, item.price > 5) && size(tool.args.items) == 2", True),
        ("tool.args.items.map(tool, tool.price).filter(price, price > 5) == [9]", True),
        ("tool.args.items.exists_one(item, has(item.price) && item.price < tool.args.n / 20)", True),
        ("has(tool.args.none) && !has(tool.args.absent) && !has(tool.name)", True),
        // CEL's own equality: other types are unequal, where a field comparison is unknown.
        ("tool.args.n == '100'", False),
        ("tool.args.absent > 1 && false", False),
        ("tool.args.absent > 1 || true", True),
        ("!(tool.args.absent > 1)", Unknown),
        ("has(tool.args.absent.deeper)", Unknown),
        ("tool.args.text > 1", Unknown),
        ("tool.args.n / 0 == 1", Unknown),
        ("tool.args.n * 9223372036854775807 > 9.2e20", True),
        ("tool.args.n * 1e308 > 0", Unknown),
        ("tool.args.n", Unknown),
    ] {
        assert_eq!(decide(&json!(expression), args.clone()), expected, "{expression}");
    }
    assert_eq!(decide(&composite("OR", &[json!("1 / 0 > 0"), json!("true")]), args), True);
}

#[test]
fn the_trace_gives_the_values_read_and_the_cause_of_an_unknown() {
    let policy = parse(&json!("tool.args.a > 1 && tool.args.b > 1")).unwrap();
    assert_eq!(
        json!(policy.evaluate(&json!({"tool": {"args": {"a": 2}}})).trace),
        json!({
            "type": "expression", "expression": "tool.args.a > 1 && tool.args.b > 1", "result": "unknown",
            "values": [{"field": "tool.args.a", "actual": 2}, {"field": "tool.args.b"}], "note": "a field is missing",
        })
    );
    assert_eq!(note("tool.args.a", json!({"a": 1})), "it gives neither true nor false");
}

#[test]
fn mistakes_are_refused_on_save() {
    for (expression, words) in [
        ("tool.nmae == 'x'", "did you mean `tool.name`?"),
        ("tool_name == 'x'", "did you mean `tool.name`?"),
        ("tool.name.startswith('x')", "did you mean `startsWith`?"),
        ("agent.status == 'running'", "is never `running` (did you mean `RUNNING`?)"),
        ("!(event.kind in ['metric', 'toolcall'])", "did you mean `tool_call`?"),
        ("tool.name = 'x'", "bad CEL expression at its line 1"),
        ("${tool.name} == 'x'", "without `${}`"),
        ("", "bad CEL expression"),
        ("tool.name.matches('(abc')", "bad regular expression: unclosed group"),
        ("tool.name.matches('(?=x)y')", "look-around"),
        (&format!("{}1{}", "[".repeat(2000), "]".repeat(2000)), "bad CEL expression"),
        (&format!("{}1 > 0", "1+".repeat(5000)), "nested more than"),
        (&format!("tool.args{} > 0", "[0]".repeat(3000)), "nested more than"),
        (&"!".repeat(20_000), "at most 16384 bytes"),
    ] {
        let fault = parse(&json!(expression)).unwrap_err().to_string();
        assert!(fault.contains(words), "{expression:.40}: {fault}");
    }
}

#[test]
fn loops_are_bounded() {
    let args = json!({"list": Vec::from_iter(0..5_000), "text": "x".repeat(1000)});
    assert_eq!(decide(&json!("tool.args.list.all(a, a >= 0)"), args.clone()), True);
    for costly in [
        "tool.args.list.all(a, tool.args.list.all(b, tool.args.list.all(c, true)))",
        "tool.args.list.all(a, a in tool.args.list) || true",
        "tool.args.list.all(a, !'x'.matches(string(a)))",
        &format!("size([tool.args.text]{}) > 0", ".map(x, x + x + x + x)".repeat(14)),
    ] {
        assert!(note(costly, args.clone()).contains("more than the limit"), "{costly}");
    }
}

#[test]
fn arithmetic_takes_any_two_numbers() {
    let args = json!({"price": 19.99, "quantity": 3, "big": u64::MAX, "items": [{"price": 0.5, "n": 3}], "text": "7"});
    for (expression, expected) in [
        ("tool.args.price * tool.args.quantity > 500", False),
        (
            "tool.args.quantity * tool.args.price > 59.9 && tool.args.price + 1 > 20 && 20 - tool.args.price < 1",
            True,
        ),
        ("tool.args.quantity / 2.0 == 1.5 && tool.args.price / 2 < 10 && tool.args.price % 10 > 9", True),
        ("tool.args.big - 1 == 18446744073709551614u && tool.args.big * tool.args.big > 1e38", True),
        ("tool.args.items.map(item, item.price * item.n) == [1.5]", True),
        ("tool.args.text + 'a' == '7a' && [1] + [2] == [1, 2]", True),
        ("timestamp('2026-01-02T00:00:00Z') - duration('24h') == timestamp('2026-01-01T00:00:00Z')", True),
        ("tool.args.price / 0 > 1", Unknown),
        ("0 / (tool.args.quantity - 3.0) > 1", Unknown),
        ("tool.args.quantity % 0 > 1", Unknown),
    ] {
        assert_eq!(decide(&json!(expression), args.clone()), expected, "{expression}");
    }
}

#[test]
fn a_failure_names_its_cause_and_no_value() {
    for (expression, cause) in [
        ("tool.args.a * 2 > 1", "applies `mul` to text and a number"),
        ("tool.args.a >= 5", "string"),
        ("int(tool.args.a) > 1", "`int`"),
    ] {
        let mut trace =
            parse(&json!(expression)).unwrap().evaluate(&json!({"tool": {"args": {"a": "private"}}})).trace;
        trace.hide_content_values();
        let said = trace.evidence().concat();
        assert!(said.contains(cause) && !said.contains("private"), "{said}");
    }
}

#[test]
fn ordering_against_a_number_in_quotes_is_warned_about() {
    let warns = |condition: Value, limit: Value| {
        let definition = json!({"condition": condition, "actions": [{"type": "alert"}]});
        let document = json!({"name": "p", "policy_type": "INTERVENTION", "variables": {"limit": limit}, "definition": definition});
        let policy = watchbill_policy::Policy::parse(&document.to_string(), Default::default()).unwrap();
        policy.warnings().iter().any(|warning| warning.to_string().contains("is text"))
    };
    for condition in [
        json!("tool.args.amount >= variables.limit"),
        crate::compare("tool.args.amount", ">=", json!("${variables.limit}")),
    ] {
        let warned = [json!("500"), json!("1,000.50"), json!(500), json!("2026-01-01")]
            .map(|limit| warns(condition.clone(), limit));
        assert_eq!(warned, [true, true, false, false], "{condition}");
    }
    assert!(warns(json!("'500' < tool.args.amount"), json!(1)));
}
