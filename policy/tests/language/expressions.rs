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
        ("tool.args.n * 9223372036854775807 > 0", Unknown),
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
