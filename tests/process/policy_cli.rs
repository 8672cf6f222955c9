use std::fs;

use serde_json::{Value, json};

use crate::support::{assert_has, watchbill};

const POLICY: &str = include_str!("../../examples/policies/restart-on-memory-leak.yaml");

/// Runs `watchbill policy …` among `files`, and gives its exit code, output and errors.
fn run(arguments: &[&str], files: &[(&str, &[u8])]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    let output = watchbill().arg("policy").args(arguments).current_dir(&folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn every_example_is_valid_and_passes_its_tests() {
    let (code, said, _) = run(&["test", concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")], &[]);
    assert!(code == 0 && said.ends_with(" passed, 0 failed\n"), "{said}");
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/policies")).unwrap();
    let paths: Vec<String> = examples.map(|entry| entry.unwrap().path().display().to_string()).collect();
    let (code, said, errors) =
        run(&[&["check"], paths.iter().map(String::as_str).collect::<Vec<_>>().as_slice()].concat(), &[]);
    assert_eq!((code, said.lines().count(), errors.as_str()), (0, paths.len(), ""));
}

#[test]
fn check_gives_the_file_line_and_cause_of_each_fault_and_goes_on() {
    let typo = POLICY.replace("field: metrics.", "field: metric.");
    let files: [(&str, &[u8]); 3] = [
        ("typo.yaml", typo.as_bytes()),
        ("latin1.yaml", b"# one\nname: caf\xe9"),
        ("good.yaml", POLICY.as_bytes()),
    ];
    let (code, said, errors) =
        run(&["check", "typo.yaml", "missing.yaml", "latin1.yaml", "good.yaml"], &files);
    assert_eq!((code, said.as_str()), (1, "good.yaml: restart-on-memory-leak is valid\n"));
    assert_eq!(
        errors.lines().collect::<Vec<_>>(),
        [
            "typo.yaml:11:12: unknown field `metric.memory_mb`",
            "  |     field: metric.memory_mb",
            "  |            ^",
            "  help: did you mean `metrics.memory_mb`?",
            "missing.yaml: cannot be read: No such file or directory (os error 2)",
            "latin1.yaml: the file is not UTF-8 (see line 2); save it as UTF-8",
        ]
    );
}

#[test]
fn eval_prints_the_result_actions_and_trace_however_the_files_were_saved() {
    let windows = format!("\u{feff}{}", POLICY.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let eval = |policy: &[u8], context: &str| -> Value {
        let (code, said, errors) =
            run(&["eval", "p", "--context", "c", "--json"], &[("p", policy), ("c", context.as_bytes())]);
        assert_eq!(code, 0, "{errors}");
        serde_json::from_str(&said).unwrap()
    };
    for policy in [POLICY.as_bytes(), windows.as_bytes(), &utf16] {
        assert_eq!(
            eval(policy, "\u{feff}{\r\n\t\"metrics\": {\"memory_mb\": 200}\r\n}"),
            json!({
                "result": "true",
                "actions": [{"type": "restart_agent", "reason": "Memory has reached 200 MB, over the limit of 128 MB.", "approval_required": true}],
                "trace": {"type": "field_comparison", "field": "metrics.memory_mb", "operator": ">", "value": 128, "actual": 200, "result": "true"},
            })
        );
    }
    assert_has(
        &eval(POLICY.as_bytes(), "metrics: {memory_mb: 5}"),
        json!({"result": "false", "actions": []}),
    );
    assert_has(
        &eval(POLICY.as_bytes(), "{}"),
        json!({"result": "unknown", "actions": [], "trace": {"note": "the field is missing"}}),
    );

    let (code, _, errors) =
        run(&["eval", "p", "--context", "c"], &[("p", POLICY.as_bytes()), ("c", b"{\"a\": 1,\n \"a\": 2}")]);
    assert!(code == 1 && errors.contains("c:2:2: duplicate key `a`"), "{errors}");
}

#[test]
fn test_names_each_example_that_fails_and_refuses_to_pass_on_none() {
    let cases = "
- {name: high, context: {metrics: {memory_mb: 200}}, result: true, actions: [restart_agent]}
- {name: low, context: {metrics: {memory_mb: 5}}, result: TRUE}
- {name: alerts, context: {metrics: {memory_mb: 200}}, result: true, actions: [alert]}";
    let (code, said, _) =
        run(&["test", "p.yaml"], &[("p.yaml", POLICY.as_bytes()), ("p.test.yml", cases.as_bytes())]);
    assert_eq!(code, 1);
    assert_eq!(
        said.lines().collect::<Vec<_>>(),
        [
            "p.test.yml:3: low: expected true, got false, because metrics.memory_mb is 5 (not > 128)",
            "p.test.yml:4: alerts: expected the actions [alert], got [restart_agent]",
            "1 passed, 2 failed",
        ]
    );
    let (code, _, errors) = run(&["test"], &[("p.yaml", POLICY.as_bytes())]);
    assert!(code == 1 && errors.contains("no examples were found"), "{errors}");
}

#[test]
fn a_backtest_gives_the_same_counts_however_its_files_were_saved() {
    let policy = include_str!("../../examples/policies/failure-streak.yaml");
    let times = ["09:00:00Z", "09:04:00Z", "09:09:59Z", "09:14:00Z"];
    let event =
        |time| json!({"agent": "é", "kind": "tool_call", "at": format!("2026-03-02T{time}"), "ok": false});
    let events = times.map(event);
    let clean = events.iter().map(|event| format!("{event}\n")).collect::<String>();
    let backtest = |policy: &str, events: &[u8]| {
        run(&["backtest", "p", "--events", "e", "--json"], &[("p", policy.as_bytes()), ("e", events)])
    };
    let expected = backtest(policy, clean.as_bytes());
    assert_has(&serde_json::from_str(&expected.1).unwrap(), json!({"events": 4, "matched": 1, "unknown": 0}));

    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let texts = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("# Exported\n\n{}", clean.replace('\n', "\n  \n// next\n")),
        clean.replace("tool_call", "TOOL_CALL").trim_end().to_owned(),
        clean.replace("T09:04:00Z", " 11:04:00.000+02:00").replace("T09:00:00Z", "t09:00:00z"),
        format!("# One array\n{:#}", json!(events)),
        json!(events).to_string(),
        events.iter().map(|event| format!("{event:#}\n")).collect(),
    ];
    for saved in texts.iter().map(String::as_bytes).chain([utf16.as_slice()]) {
        assert_eq!(backtest(policy, saved), expected, "{}", String::from_utf8_lossy(saved));
    }
    let loose =
        policy.replace("INTERVENTION", "intervention").replace("count", "COUNT").replace('\n', "\r\n");
    assert_eq!(backtest(&format!("\u{feff}# One\n---\n{loose}---\n"), clean.as_bytes()), expected);
    assert_eq!(backtest(&format!("{policy}---\n{POLICY}"), clean.as_bytes()).1.lines().count(), 2);

    for (saved, words) in [
        (
            clean.replace("09:04:00Z", "09:04:00").into_bytes(),
            "e:2: at: `2026-03-02T09:04:00` is not an RFC 3339 time",
        ),
        (format!("{clean}{{\"agent\":").into_bytes(), "e:5:9: not JSON"),
        ([clean.as_bytes(), b"\xe9"].concat(), "e:5: is not UTF-8"),
        (format!("[\n{},\n5]", events[0]).into_bytes(), "e:3: an event is a JSON object"),
    ] {
        let (code, said, errors) = backtest(policy, &saved);
        assert!(code == 1 && said.is_empty() && errors.contains(words), "{errors}");
    }
}
