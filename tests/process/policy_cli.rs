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
fn every_example_is_valid() {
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
