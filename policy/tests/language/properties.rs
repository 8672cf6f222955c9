use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use watchbill_policy::{Event, Limits, Policy, PolicyIndex, Truth};

use crate::{compare, composite, decide, parse};

fn scalar() -> impl Strategy<Value = Value> {
    prop_oneof![Just(Value::Null), any::<bool>().prop_map(Value::from), ordered()]
}

fn ordered() -> impl Strategy<Value = Value> {
    prop_oneof![
        (-2..3).prop_map(Value::from),
        (-4..5).prop_map(|n| json!(f64::from(n) / 2.0)),
        "[ab]{0,2}".prop_map(Value::from)
    ]
}

fn condition() -> impl Strategy<Value = Value> {
    let test = prop_oneof![
        ("==|!=", scalar()),
        ("[<>]=?", ordered()),
        ("in|not_in", prop::collection::vec(scalar(), 0..3).prop_map(Value::from)),
    ];
    let leaf = ("[xyz]", test)
        .prop_map(|(key, (operator, value))| compare(&format!("tool.args.{key}"), &operator, value));
    leaf.prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|part| composite("NOT", &[part])),
            ("AND|OR", prop::collection::vec(inner, 1..4))
                .prop_map(|(operator, parts)| composite(&operator, &parts)),
        ]
    })
}

/// An expression rich in tests for equal text. Each literal stands in `<…>`, to be written out in two ways.
fn expression() -> impl Strategy<Value = String> {
    let leaf = r"tool\.args\.[xy] (==|!=) <[ab]>|<[ab]> == tool\.args\.[xy]|tool\.args\.[xy] in \[(<[ab]>(, (<[ab]>|1))?)?\]|tool\.args\.z \+ 1 == 2";
    leaf.prop_recursive(3, 12, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|part| format!("!({part})")),
            (inner.clone(), r"&&|\|\|", inner)
                .prop_map(|(left, operator, right)| format!("({left} {operator} {right})")),
        ]
    })
}

/// The rules done another way: false is 0, unknown 1 and true 2, so AND is the least and OR the greatest.
fn reference(condition: &Value, args: &Value) -> u8 {
    let operator = condition["operator"].as_str().unwrap();
    if let Some(parts) = condition["conditions"].as_array() {
        let results = parts.iter().map(|part| reference(part, args));
        return match operator {
            "AND" => results.min().unwrap(),
            "OR" => results.max().unwrap(),
            _ => 2 - results.sum::<u8>(),
        };
    }
    let Some(actual) = args.get(condition["field"].as_str().unwrap().trim_start_matches("tool.args.")) else {
        return 1;
    };
    let order = |value: &Value| match (actual, value) {
        (Value::Number(a), Value::Number(b)) => a.as_f64().partial_cmp(&b.as_f64()),
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => None,
    };
    let grade = |known: Option<bool>| known.map_or(1, |holds| 2 * u8::from(holds));
    let equal = |value: &Value| {
        let always_decided =
            actual.is_null() || value.is_null() || (actual.is_boolean() && value.is_boolean());
        grade(if always_decided { Some(actual == value) } else { order(value).map(|order| order.is_eq()) })
    };
    let value = &condition["value"];
    let among = || value.as_array().unwrap().iter().map(equal).max().unwrap_or(0);
    match operator {
        "==" => equal(value),
        "!=" => 2 - equal(value),
        "in" => among(),
        "not_in" => 2 - among(),
        _ => grade(order(value).map(|order| operator.contains(["<", "=", ">"][(order as i8 + 1) as usize]))),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(7420), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_evaluator_agrees_with_a_naive_reference(condition in condition(), args in prop::collection::btree_map("[xyz]", scalar(), 0..4)) {
        let expected = [Truth::False, Truth::Unknown, Truth::True][usize::from(reference(&condition, &json!(args)))];
        prop_assert_eq!(decide(&condition, json!(args)), expected);
    }

    #[test]
    fn the_index_leaves_out_only_policies_that_are_false(conditions in prop::collection::vec(condition(), 1..6), args in prop::collection::btree_map("[xyz]", scalar(), 0..4)) {
        let policies: Vec<_> = conditions.iter().map(|condition| parse(condition).unwrap()).collect();
        let asked = PolicyIndex::new(policies.iter().enumerate()).candidates(&json!({"tool": {"args": args}}));
        prop_assert!(asked.is_sorted_by(|earlier, later| earlier < later));
        for (place, condition) in conditions.iter().enumerate() {
            prop_assert!(asked.contains(&place) || reference(condition, &json!(args)) == 0, "{condition}");
        }
    }

    #[test]
    fn an_expression_means_the_same_where_the_index_cannot_see_its_literals(source in expression(), args in prop::collection::btree_map("[xyz]", scalar(), 0..4)) {
        let spelled = |open: &str, close: &str| json!(source.replace('<', open).replace('>', close));
        let (plain, expected) = (spelled("'", "'"), decide(&spelled("('' + '", "')"), json!(args)));
        prop_assert_eq!(decide(&plain, json!(args)), expected);
        let asked = PolicyIndex::new([(0, &parse(&plain).unwrap())]).candidates(&json!({"tool": {"args": args}}));
        prop_assert!(asked == [0] || expected == Truth::False);
    }

    #[test]
    fn a_damaged_document_is_read_or_refused_at_a_place_inside_it(at in any::<prop::sample::Index>(), cut in 0..8usize, noise in r#"[-\[\]{}:,&*!|>'"%@`#$\\ \t\r\né0a]{0,6}"#) {
        let mut source = include_str!("../../../examples/policies/quarantine-when-anomalous.yaml").to_owned();
        let start = at.index(source.len() - cut);
        source.replace_range(start..start + cut, &noise);
        for fault in Policy::parse_all(&source, Limits::default()).err().into_iter().flat_map(|faults| faults.0) {
            prop_assert!(!fault.message.is_empty() && fault.column >= 1 && (1..=source.split(['\r', '\n']).count() + 1).contains(&fault.line), "{fault}");
        }
    }

    #[test]
    fn an_accepted_event_reads_back_the_same(text in any::<String>(), number in prop::num::f64::NORMAL) {
        let event = Event::from_json(json!({"agent": "a", "kind": "metric", "data": {text.clone(): [text]}, "metrics": {"m": number}}), 255).unwrap();
        prop_assert_eq!(serde_json::from_str::<Event>(&serde_json::to_string(&event).unwrap()).unwrap(), event);
    }
}

#[test]
fn the_index_asks_only_about_the_tool_that_is_called() {
    let of = |tool: &str| {
        composite("AND", &[compare("tool.args.n", ">", json!(1)), compare("tool.name", "==", json!(tool))])
    };
    let conditions =
        [of("a"), of("b"), json!("tool.name in ['b', 'c'] && tool.args.n > 1"), json!("tool.args.n > 1")];
    let policies = conditions.map(|condition| parse(&condition).unwrap());
    let index = PolicyIndex::new(policies.iter().enumerate());
    assert_eq!(index.candidates(&json!({"tool": {"name": "a"}})), [0, 3]);
    assert_eq!(index.candidates(&json!({"tool": {"name": "b"}})), [1, 2, 3]);
    assert_eq!(index.candidates(&json!({})), [0, 1, 2, 3]);
}
