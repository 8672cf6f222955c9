//! The commands that read files of chat logs.

use std::{fs, io::Write};

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = include_str!("../../examples/conversations/look-up-before-changing.yaml");

/// Runs `watchbill` among `files`, and gives its exit code, output and errors.
fn run(arguments: &str, files: &[(&str, &[u8])]) -> (i32, String, String) {
    run_as(&mut watchbill(), arguments, files)
}

fn run_as(
    command: &mut std::process::Command,
    arguments: &str,
    files: &[(&str, &[u8])],
) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    let output = command.args(arguments.split(' ')).current_dir(&folder).output().unwrap();
    let [said, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), said, errors)
}

fn backtest(logs: &[u8]) -> (i32, String, String) {
    run("policy backtest p --conversations c --json", &[("p", POLICY.as_bytes()), ("c", logs)])
}

#[test]
fn a_backtest_counts_touched_conversations_by_outcome_however_the_file_was_saved() {
    let clean = json_lines(&five_logs());
    let expected = backtest(clean.as_bytes());
    let report: Value = serde_json::from_str(&expected.1).unwrap();
    assert_eq!(
        (expected.0, &report["judged"], &report["matched"], &report["unknown"]),
        (0, &json!(8), &json!(4), &json!(0))
    );
    assert_eq!(
        report["conversations"],
        json!({"failed": 2, "succeeded": 2, "failed_matched": 1, "succeeded_matched": 1})
    );
    assert_eq!(each(&report["touched_conversations"], "id"), json!(["c1", "c4", "c5"]));

    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    for saved in [
        gzip(&clean),
        clean.split_inclusive('\n').flat_map(gzip).collect(),
        format!("\u{feff}# Exported\r\n\r\n{}", clean.replace('\n', "\r\n")).into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{:#}", json!(five_logs())).into(),
        clean.replace("FAILED", " failed").replace("\"user\"", "\"User\"").into(),
        clean.replace("Où", "\\ud83d").into(),
    ] {
        assert_eq!(backtest(&saved), expected, "{}", String::from_utf8_lossy(&saved));
    }
    let (_, said, _) =
        run("policy backtest p --conversations c", &[("p", POLICY.as_bytes()), ("c", clean.as_bytes())]);
    assert_says(
        &said,
        "conversations 1 of 2 failed, and 1 of 2 successful\n  failed        c1\n  successful    c4\n",
    );

    let (code, said, errors) = backtest(&gzip(&clean)[..60]);
    assert!(code == 1 && said.is_empty() && errors.contains("c: cannot be read"), "{errors}");
}

#[test]
fn each_bad_line_is_named_and_the_good_ones_count() {
    let clean = json_lines(&five_logs());
    let with = |messages: Value| json!({"id": "x", "agent": "worker", "messages": messages});
    let bad = json_lines(&[
        chat_log(6, "maybe", &[]),
        chat_log(2, "FAILED", &[]),
        json!({"id": "x", "messages": []}),
        with(json!([{"role": "robot"}])),
        with(json!([{"role": "user"}, {"role": "tool", "tool_call_id": "\u{1b}"}])),
        with(json!([{"role": "assistant", "tool_calls": [{"function": {}}]}])),
        json!(5),
    ]);
    let (code, said, errors) = backtest(&[clean.as_bytes(), b"{\"id\":\n\xe9\n", bad.as_bytes()].concat());
    assert_eq!((code, said), (1, backtest(clean.as_bytes()).1));
    assert_eq!(
        Vec::from_iter(errors.lines()),
        [
            "c:6:6: not JSON: EOF while parsing a value",
            "c:7: is not UTF-8; save it as UTF-8",
            "c:8: outcome: must be SUCCEEDED or FAILED, not `maybe`",
            "c:9: id: this agent's `c2` is on line 2 already",
            "c:10: agent: is required",
            "c:11: messages[0]: the role `robot` is not user, assistant, tool or system",
            "c:12: messages[1]: it answers the call `\\u{1b}`, and no earlier call has that id",
            "c:13: messages[0]: a tool's name is required",
            "c:14: a conversation is a JSON object, not a number",
            "error: the result is without 9 bad lines, which are named above",
        ]
    );
    assert_eq!(backtest(b"\n").2, "error: c: holds no conversation that can be read\n");
}

#[test]
fn a_file_of_events_makes_conversations_too() {
    let order = json!({"order": 1});
    let calls = [("a", "get_order"), ("b", "refund"), ("a", "refund")];
    let events = json_lines(&calls.map(|(name, tool)| made(name, tool, order.clone(), Value::Null)));
    let (_, said, errors) =
        run("policy backtest p --events e --json", &[("p", POLICY.as_bytes()), ("e", events.as_bytes())]);
    let report: Value = serde_json::from_str(&said).expect(&errors);
    assert_eq!(
        (&report["matched"], &report["samples"][0]["event"]["conversation"]),
        (&json!(1), &json!("b"))
    );
}

#[tokio::test]
async fn logs_are_imported_listed_shown_marked_and_exported() {
    let server = ServerProcess::on_sqlite().await;
    let file = format!("{}{{\n", json_lines(&five_logs()));
    let command = |arguments: &str| {
        run_as(
            watchbill().env("WATCHBILL_URL", &server.url).env("WATCHBILL_TOKEN", ADMIN_TOKEN),
            arguments,
            &[("c", file.as_bytes())],
        )
    };
    for counts in ["imported: 5. Already there: 0.", "imported: 0. Already there: 5."] {
        let (code, said, errors) = command("conversations import c");
        assert!(
            code == 1 && said.contains(counts) && errors.starts_with("c:6:1: not JSON"),
            "{said}{errors}"
        );
    }
    assert_says(&command("conversations mark c5 failed").1, "FAILED");
    let listed = command("conversations list --outcome failed").1;
    assert_eq!(Vec::from_iter(listed.lines().map(|line| &line[..2])), ["c5", "c2", "c1"]);
    let shown = command("conversations show c2").1;
    assert!(shown.ends_with("  user      Où est la commande 2?\n  call      get_order  {\"order\":2}\n  result    get_order  Done\n"), "{shown}");
    assert_says(&command("conversations show c9").2, "no conversation has the id `c9`");

    let report: Value =
        serde_json::from_str(&backtest(command("conversations export").1.as_bytes()).1).unwrap();
    assert_eq!(
        report["conversations"],
        json!({"failed": 3, "succeeded": 2, "failed_matched": 2, "succeeded_matched": 1})
    );
}

fn score(flags: &str, training: &str, logs: &[Value]) -> (String, String) {
    let logs = json_lines(logs);
    let (code, said, errors) =
        run(&format!("risk score --train t c{flags}"), &[("t", training.as_bytes()), ("c", logs.as_bytes())]);
    assert_eq!(code, 0, "{errors}");
    (said, errors)
}

#[test]
fn risk_is_learned_from_outcomes_and_comes_with_its_reasons_and_accuracy() {
    // Their outcomes are the wrong way round, and must not be read.
    let logs = [
        chat_log(900, "FAILED", &["search", "get_order", "refund"]),
        chat_log(901, "SUCCEEDED", &["search", "refund", "refund"]),
    ];
    let (said, errors) = score(" --json --each-call", &training(300, false), &logs);
    let answer: Value = serde_json::from_str(&said).unwrap();
    let [careful, careless] = [0, 1].map(|place| &answer["conversations"][place]);
    assert_eq!(
        (errors.as_str(), &careful["id"], &answer["model"]["held_out_auroc"]),
        ("", &json!("c900"), &json!(1.0))
    );
    assert!(careful["risk"].as_f64() < Some(0.2) && careless["risk"].as_f64() > Some(0.8), "{said}");
    assert_says(&careless["reasons"], "refund");

    let risk_at = |conversation: &Value, call: usize| conversation["calls"][call].as_f64().unwrap();
    assert_eq!(risk_at(careful, 0), risk_at(careless, 0), "nothing tells them apart yet");
    assert!(risk_at(careful, 1) < 0.5 && risk_at(careless, 1) > 0.5, "{said}");

    let (queue, _) = score("", &training(300, false), &logs);
    let queue = Vec::from_iter(queue.lines());
    assert!(
        queue[0].contains("held-out AUROC is 1.00") && queue[1].contains("c901") && queue[2].contains("c900"),
        "{queue:?}"
    );
}

#[test]
fn risk_is_silent_on_too_few_outcomes_and_on_noise() {
    let logs = [chat_log(900, "", &["refund"])];
    for (training, reason) in [
        (training(99, false), "needs 100 outcomes, and has 99"),
        (training(300, true), "no better than chance"),
        (training(300, false).replace("SUCCEEDED", "FAILED"), "several successful ones"),
        (json_lines(&logs), "and has 0"),
    ] {
        for (flags, is_scored) in [(" --json", false), (" --json --force", true)] {
            let (said, errors) = score(flags, &training, &logs);
            assert_says(&errors, reason);
            assert_eq!(
                serde_json::from_str::<Value>(&said).unwrap()["conversations"][0]["risk"].is_f64(),
                is_scored
            );
        }
    }
}
