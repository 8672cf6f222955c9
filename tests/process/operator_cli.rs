//! The commands that talk to a server.

use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, ServerProcess, assert_has, assert_says, call, held_refunds, text, watchbill,
};

fn run(server: &ServerProcess, arguments: &[&str]) -> String {
    let mut command = watchbill();
    command.args(arguments).env("WATCHBILL_URL", &server.url).env("WATCHBILL_TOKEN", ADMIN_TOKEN);
    let output = command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn run_json(server: &ServerProcess, arguments: &[&str]) -> Value {
    serde_json::from_str(&run(server, &[arguments, &["--json"]].concat())).unwrap()
}

#[tokio::test]
async fn apply_prints_the_difference_and_export_prints_the_fleet() {
    let server = ServerProcess::on_sqlite().await;
    let planned = run(&server, &["apply", "-f", "fleet.yaml", "--dry-run"]);
    assert!(planned.contains("+prices:") && planned.ends_with("Nothing was changed.\n"), "{planned}");
    assert!(!run(&server, &["export"]).contains("production"));
    assert_eq!(run_json(&server, &["apply", "-f", "fleet.yaml"])["changed"], true);
    assert_eq!(run(&server, &["apply", "-f", "fleet.yaml"]), "No changes.\n");
    assert!(run(&server, &["export"]).contains("name: production"));
}

#[tokio::test]
async fn an_operator_decides_halts_and_backtests_from_the_command_line() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("worker", json!({})).await;
    server.enforce(&root, held_refunds(json!({"reason": "${tool.args.note}"}))).await;
    let check = call("1", "refund", json!({"amount": 900, "note": "\u{1b}[2J\nfine"}));
    let id = text(&server.check(&check).await["approval_id"]);
    let listed = run(&server, &["approvals"]);
    assert!(
        listed.starts_with(&format!("{id}  Let worker call refund\n  why    \\u{{1b}}[2J\\nfine\n")),
        "{listed}"
    );
    assert_eq!(run_json(&server, &["approvals", "approve", &id, "--set", "amount=9"])["status"], "APPROVED");
    assert_eq!(server.check(&check).await["args"], json!({"amount": 9, "note": "\u{1b}[2J\nfine"}));
    assert_eq!(run_json(&server, &["approvals"]), json!({"items": []}));

    let halt = run_json(&server, &["halt", "--supervisor", &root, "--reason", "Drill"]);
    assert_eq!(server.refund("2", 1).await["cause"], "HALTED");
    assert_eq!(run_json(&server, &["halt", "--list"])["items"], json!([halt]));
    assert_says(&run(&server, &["halt", "--list"]), "halted every tool under over worker: Drill");
    run(&server, &["halt", "--lift", &text(&halt["id"])]);
    assert_eq!(server.refund("3", 1).await["verdict"], "allow");

    let report = run_json(&server, &["policy", "backtest", "policies/large-refund.yaml"]);
    assert_has(&report, json!({"events": 3, "matched": 1, "policy": "large-refund"}));
}
