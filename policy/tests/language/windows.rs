use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use watchbill_policy::{
    Event, History, HistorySpec, Limits, Policy,
    backtest::{Backtest, Recorder, Report},
};

use crate::{compare, parse};

fn at(second: i64) -> String {
    chrono::DateTime::from_timestamp(1_772_442_000 + second, 0).unwrap().to_rfc3339()
}

fn window(more: Value) -> Value {
    let mut window =
        json!({"type": "window", "aggregate": "count", "within": "10s", "operator": ">=", "value": 2});
    window.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    window
}

/// What the condition saw at each event; null where it saw nothing.
fn seen(condition: &Value, events: &[Value]) -> Vec<Value> {
    let policy = parse(condition).unwrap();
    let (mut recorder, mut history) = (Recorder::default(), History::new(HistorySpec::of([&policy]).into()));
    let step = |event: &Value| {
        let record = recorder.record(Event::from_json(event.clone(), 255).unwrap()).unwrap();
        history.open(&record);
        let trace = json!(policy.evaluate_record(&history, None, &record).trace);
        history.close(&record, &history.context(&record));
        trace["actual"].clone()
    };
    events.iter().map(step).collect()
}

fn call(second: i64, args: Value) -> Value {
    json!({"agent": "a", "kind": "tool_call", "at": at(second), "tool": {"name": "t", "args": args}})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7420), failure_persistence: None, ..Default::default() })]

    #[test]
    fn windows_and_repeats_agree_with_a_naive_reference(
        stream in prop::collection::vec((0..40i64, 0..2usize, prop::option::weighted(0.9, -3..4i64), any::<bool>()), 1..30),
        per_conversation: bool,
        within in 1..20i64,
    ) {
        let events: Vec<Value> = stream.iter().map(|(second, conversation, n, ok)| {
            let mut event = call(*second, json!({"n": n}));
            (event["conversation"], event["ok"]) = (json!([Some("c"), None][*conversation]), json!(ok));
            event
        }).collect();
        let terms = json!({"within": format!("{within}s"), "per": if per_conversation { "conversation" } else { "agent" }, "where": "event.ok"});
        let mut summing = window(terms.clone());
        (summing["aggregate"], summing["field"]) = (json!("sum"), json!("tool.args.n"));
        let (counts, sums) = (seen(&window(terms), &events), seen(&summing, &events));
        let repeats = seen(&compare("tool.repeats", ">", json!(0)), &events);

        for (index, now) in stream.iter().enumerate() {
            let so_far = || stream[..=index].iter().filter(|then| then.0 <= now.0);
            let held = || so_far().filter(|then| then.3 && then.0 > now.0 - within && (!per_conversation || then.1 == now.1));
            prop_assert_eq!(&counts[index], &json!(held().count()));
            prop_assert_eq!(&sums[index], &json!(held().map(|then| then.2).sum::<Option<i64>>()));
            prop_assert_eq!(&repeats[index], &json!(so_far().filter(|then| (then.1, then.2) == (now.1, now.2)).count()));
        }
    }
}

#[test]
fn sums_of_decimals_are_exact() {
    let sum = window(json!({"aggregate": "sum", "field": "tool.args"}));
    let amounts =
        [(0, json!(0.1)), (1, json!(0.2)), (2, json!(-12345.67)), (11, json!(1e300)), (30, json!(u64::MAX))];
    assert_eq!(
        seen(&sum, &amounts.map(|(second, amount)| call(second, amount))),
        [json!(0.1), json!(0.3), json!(-12345.37), json!(1e20 - 12345.67), json!(u64::MAX)]
    );
}

#[test]
fn repeats_go_by_canonical_json_and_last_a_day() {
    let calls = [
        call(0, json!({"a": 1, "b": [2.0]})),
        call(1, json!({"b": [2], "a": 1.0})),
        call(2, json!({"a": "1", "b": [2]})),
        call(86_400, json!({"a": 1, "b": [2]})),
        call(86_401, json!({})),
        call(86_402, Value::Null),
    ];
    assert_eq!(json!(seen(&compare("tool.repeats", ">", json!(0)), &calls)), json!([1, 2, 1, 2, 1, 2]));
}

#[test]
fn a_result_takes_the_place_of_its_call() {
    let with = |key: &str, mut event: Value| {
        event[key] = json!("c1");
        event
    };
    let events = [with("id", call(0, json!(1))), with("check", call(1, json!(1))), call(2, json!(1))];
    assert_eq!(json!(seen(&window(json!({})), &events)), json!([1, 1, 2]));
    assert_eq!(json!(seen(&compare("tool.repeats", ">", json!(0)), &events)), json!([1, 1, 2]));
}

#[test]
fn a_window_that_could_never_work_is_refused() {
    for (terms, words) in [
        (json!({"within": "25h"}), "at most 24h"),
        (json!({"within": 0}), "more than zero"),
        (json!({"aggregate": "sum"}), "missing key `field`"),
        (json!({"aggregate": "sum", "field": "tool.name"}), "cannot be summed"),
        (json!({"field": "tool.args.n"}), "`count` takes no field"),
        (json!({"operator": "matches"}), "does not apply to a window"),
        (json!({"value": "3"}), "compared with a number, not text"),
        (json!({"per": "team"}), "agent, conversation"),
        (json!({"where": window(json!({}))}), "cannot stand in the `where`"),
    ] {
        let fault = parse(&window(terms)).unwrap_err().to_string();
        assert!(fault.contains(words), "{fault}");
    }
}

#[test]
fn a_backtest_counts_actions_after_cooldowns_absent_fields_and_differences() {
    let version = |limit: i32| {
        let definition = json!({
            "condition": format!("tool.args.n > {limit} || has(tool.args.amuont)"),
            "cooldown": "1m",
            "actions": [{"type": "restart_agent"}, {"type": "alert"}],
        });
        let document = json!({"name": "p", "policy_type": "INTERVENTION", "definition": definition});
        Policy::parse(&document.to_string(), Limits::default()).unwrap()
    };
    let (mut backtest, mut recorder) = (Backtest::new(version(5), Some(version(7))), Recorder::default());
    for (second, n) in [(0, json!(6)), (59, json!(9)), (60, json!(9)), (61, json!(1)), (7200, json!("9"))] {
        backtest
            .judge(&recorder.record(Event::from_json(call(second, json!({"n": n})), 255).unwrap()).unwrap());
    }
    let Report {
        events,
        matched,
        unknown,
        actions,
        suppressed,
        approvals,
        never_present,
        differences,
        histogram,
        bucket_seconds,
        ..
    } = backtest.report();
    assert_eq!((events, matched, unknown, suppressed, approvals), (5, 3, 1, 2, 2));
    assert_eq!(json!(actions), json!({"alert": 2, "restart_agent": 2}));
    assert_eq!(never_present, ["tool.args.amuont"]);
    assert_eq!(
        differences.map(|found| (found.total, found.newly_matched, found.no_longer_matched)),
        Some((1, 1, 0))
    );
    assert_eq!(
        (bucket_seconds, histogram.len(), histogram[0].matched, histogram[24].unknown),
        (300, 25, 3, 1)
    );
}

#[test]
fn a_short_window_is_pruned_to_its_own_length_beside_a_days_repeats() {
    let (short, longer) =
        (parse(&window(json!({}))).unwrap(), parse(&window(json!({"within": "1h"}))).unwrap());
    let repeats = parse(&json!("tool.repeats == 1000")).unwrap();
    let spec = || HistorySpec::of([&short, &repeats]);
    let (mut recorder, mut history) = (Recorder::default(), History::new(spec().into()));
    let mut record =
        |second| recorder.record(Event::from_json(call(second, json!({})), 255).unwrap()).unwrap();
    (1..1_000).for_each(|second| history.add_record(&record(second)));

    let last = record(1_000);
    history.prune_until(last.at() - spec().lookback());
    assert!(
        history.bytes() < 17_000,
        "16 bytes for each attempt, and nine in the window: {}",
        history.bytes()
    );
    assert!(history.serves(&spec(), last.at()) && !history.serves(&HistorySpec::of([&longer]), last.at()));
    history.open(&last);
    let trace = |policy: &Policy| json!(policy.evaluate_record(&history, None, &last).trace);
    assert_eq!([&trace(&short)["actual"], &trace(&repeats)["result"]], [&json!(10), &json!("true")]);
    assert_eq!(trace(&longer)["result"], "unknown");
}
