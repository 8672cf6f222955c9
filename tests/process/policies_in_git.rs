//! `apply`, `policy check` and `policy backtest` on folders, several files, standard input and gzip, and the CI
//! example that runs them.

use std::{path::Path, process::Command};

use serde_json::{Value, json};

use super::command_line::{CommandLine, Finished, gzip};
use crate::support::{
    Receiver, Script, ServerProcess, assert_has, assert_says, each, guard, in_checkout, text,
};

const COMMENTED: &str = "# Agreed with finance.\r\nname: large\r\npolicy_type: GUARD\r\ndefinition:\r\n  \
    condition: tool.name == 'refund' && tool.args.amount >= 100  # in euros\r\n  actions: [{type: deny}]\r\n";
const CASES: &str = "- {name: big, context: {tool: {name: refund, args: {amount: 100}}}, result: true}";

fn deny(name: &str, tool: &str) -> Value {
    guard(name, format!("tool.name == '{tool}'"), json!({"type": "deny"}))
}

/// A folder with three policies, each kept in another way, and with files that are not to be read.
fn write_fleet(cli: &CommandLine) {
    let shop = json!({"name": "shop", "agents": [{"name": "worker"}], "policies": [deny("inline", "drop")],
        "assignments": [{"policy": "zipped"}]});
    cli.write("fleet/a-shop.json", json!({"supervisors": [shop]}).to_string());
    cli.write("fleet/rules/large.yaml", COMMENTED);
    cli.write("fleet/rules/large.test.yaml", CASES);
    cli.write("fleet/rules/zipped.YML.gz", gzip(deny("zipped", "wipe").to_string()));
    for skipped in ["fleet/README.md", "fleet/.draft.yaml", "fleet/.git/config.yaml"] {
        cli.write(skipped, "{ not YAML");
    }
    std::os::unix::fs::symlink("nowhere", cli.folder.path().join("fleet/.#large.yaml")).unwrap();
}

fn refunds(count: usize) -> Value {
    let refund = |_| json!({"agent": "worker", "kind": "tool_call", "tool": {"name": "refund", "args": {"amount": 4321}}});
    (0..count).map(refund).collect()
}

#[test]
fn check_reads_folders_fleet_files_standard_input_and_gzip() {
    let cli = CommandLine::offline();
    write_fleet(&cli);
    assert_eq!(
        Vec::from_iter(cli.run("policy check fleet ./fleet/rules/large.yaml").lines()),
        [
            "fleet/a-shop.json: the fleet's description is well formed",
            "fleet/a-shop.json: inline is valid",
            "fleet/rules/large.test.yaml: 1 example is valid",
            "fleet/rules/large.yaml: large is valid",
            "fleet/rules/zipped.YML.gz: zipped is valid",
        ]
    );
    assert_eq!(cli.run("policy test fleet"), "1 passed, 0 failed\n");
    assert_eq!(cli.with_input("policy check -", gzip(COMMENTED)).output, "standard input: large is valid\n");

    let on_model = guard("model", "model_request.model == 'x'", json!({"type": "deny"}));
    assert_eq!(cli.with_input("policy check -", on_model.to_string()).errors, "");

    let twice = cli.with_input("policy check fleet -", COMMENTED);
    assert_says(&twice.errors, "fleet/rules/large.yaml also defines `large`");

    let typo = guard("typo", "tol.name == 'x'", json!({"type": "deny"}));
    let nested = json!({"supervisors": [{"name": "a", "supervisors": [{"name": "b", "policies": [typo]}]}]});
    cli.write("nested.yaml", nested.to_string());
    cli.refuses("policy check nested.yaml", "nested.yaml: policy `typo`: ");
    cli.write("map.yaml", "policies: {a: 1}");
    cli.refuses("policy check map.yaml", "map.yaml: `policies` must be a list");
    cli.write("key.yaml", "supervisors: [{name: a, agnets: []}]");
    cli.refuses(
        "policy check key.yaml",
        "key.yaml: supervisors[0].agnets is not valid: unknown field `agnets`",
    );
    cli.write("type.yaml", "supervisors: [{name: a, runs: {limits: {max_steps: -1}}}]");
    cli.refuses("policy check type.yaml", "`-1`, expected a whole number from 0 to 4294967295");
    cli.write("cut.yaml.gz", &gzip(COMMENTED)[..40]);
    cli.refuses("policy check cut.yaml.gz", "cut.yaml.gz: cannot be read");
    cli.write("huge.yaml.gz", gzip(vec![b' '; 1 << 20]).repeat(65));
    cli.refuses("policy check huge.yaml.gz", "holds more than 64 MiB");
    cli.write("notes/README.md", "");
    cli.refuses("policy check notes", "notes: the folder has no .yaml");
    assert_says(&cli.with_input("policy backtest - --events -", COMMENTED).errors, "only once");
}

#[tokio::test]
async fn apply_makes_one_change_of_many_files_and_keeps_a_policys_text() {
    let server = ServerProcess::on_sqlite().await;
    let cli = CommandLine::of(&server);
    write_fleet(&cli);
    let piped = cli.with_input("apply -f fleet -f -", gzip(deny("piped", "x").to_string()));
    assert!(piped.output.ends_with("Applied.\n"), "{piped:?}");
    let policies = server.get("policies").await.is(200)["items"].take();
    assert_eq!(policies.as_array().unwrap().len(), 4);
    let large = policies.as_array().unwrap().iter().find(|it| it["name"] == "large").unwrap();
    assert_eq!(large["source"], COMMENTED);
    assert_eq!(server.check(&crate::support::call("1", "wipe", json!({}))).await["verdict"], "deny");

    // A shell's `*` also names the test file.
    let again =
        cli.json("apply -f fleet/a-shop.json fleet/rules/large.test.yaml fleet/rules --prune --dry-run");
    assert_eq!(again["extras"], json!(["policy `piped`"]));
    assert_eq!(cli.with_input("apply -f -", cli.run("export")).output, "No changes.\n");
    let warnings = cli.json("apply -f fleet/a-shop.json --prune --dry-run")["warnings"].to_string();
    assert_says(&warnings, "policy `zipped`: no file defines it, but one assigns it");
    cli.run("policy retire large");
    assert_says(&cli.json("apply -f fleet")["warnings"].to_string(), "policy `large`: it was retired");
    cli.refuses("apply -f - --prune", "standard input: the file is empty");
    cli.refuses("apply -f fleet/rules/large.test.yaml", "only test files");
}

#[tokio::test]
async fn apply_names_the_file_at_fault_and_changes_nothing() {
    let server = ServerProcess::on_sqlite().await;
    let cli = CommandLine::of(&server);
    write_fleet(&cli);
    let before = cli.run("export");
    for (content, words) in [
        ("supervisors: [".to_owned(), "error: fleet/bad.yaml:"),
        (COMMENTED.replace("type: deny", "type: dny"), "error: fleet/bad.yaml:6:20: "),
        (
            json!({"policies": [{"name": "p", "policy_type": "GUARD"}]}).to_string(),
            "error: fleet/bad.yaml: policy `p`: ",
        ),
        (
            "supervisors: [{name: b, agnets: []}]".to_owned(),
            "error: fleet/bad.yaml: the server refused: supervisors[0]",
        ),
        (
            "supervisors: [{name: b, assignments: [{policy: absent}]}]".to_owned(),
            "error: fleet/bad.yaml: the server refused: supervisor `b`, assignment of `absent`",
        ),
        (
            COMMENTED.to_owned(),
            "error: fleet/bad.yaml and fleet/rules/large.yaml: the server refused: policy `large`",
        ),
    ] {
        cli.write("fleet/bad.yaml", content);
        cli.refuses("apply -f fleet", words);
    }
    // A file with several documents does not shift the blame to the next file.
    cli.write("fleet/0.yaml", "supervisors: [{name: one}]\n---\nsupervisors: [{name: two}]");
    cli.write("fleet/bad.yaml", "supervisors: [{name: b, assignments: [{policy: large, team: worker}]}]");
    cli.refuses("apply -f fleet", "error: fleet/bad.yaml: the server refused: supervisor `b`");
    assert_eq!(cli.run("export"), before);

    let hosted = "supervisors: [{name: b, runs: {model: big}, agents: [{name: c, hosted: {model: tiny}}]}]";
    let Finished { errors, .. } = cli.with_input("apply -f - --dry-run", hosted);
    assert_says(&errors, "warning: agent `c`: no model is named `tiny`");
    assert_says(&errors, "warning: supervisor `b`: no model is named `big`");
}

#[test]
fn a_backtest_of_files_runs_every_policy_and_lists_every_match() {
    let cli = CommandLine::offline();
    write_fleet(&cli);
    cli.write("fleet/route.yaml", include_str!("../../examples/policies/route-by-topic.yaml"));
    cli.write("logs/1.json", refunds(12).to_string());
    cli.write("logs/2.jsonl.gz", gzip(refunds(13).to_string()));
    let reports = cli.json_lines("policy backtest fleet --events logs --matches all --json");
    assert_eq!(each(&reports, "policy"), json!(["inline", "large", "zipped"]));
    assert_eq!(each(&reports, "matched"), json!([0, 25, 0]));
    assert_eq!(each(&reports[1]["samples"], "number"), json!(Vec::from_iter(1..=25)));

    let Finished { output, errors, .. } =
        cli.with_input("policy backtest fleet --events - --matches 11", gzip(refunds(12).to_string()));
    assert_eq!(output.matches("\n  match ").count(), 11);
    assert_says(&output, "not listed    1 more");
    assert_says(&errors, "warning: route-by-topic is left out");
    assert_says(
        &cli.with_input("policy backtest fleet --events -", "").errors,
        "standard input holds no event",
    );
    cli.refuses("policy backtest fleet/route.yaml --events logs", "judge runs, not events");

    cli.refuses("policy backtest fleet --events logs --from 1d --to 7d", "--from must be before --to");
    cli.refuses("policy backtest fleet --events logs/1.json logs/2.jsonl.gz", "is a recording, not a policy");

    for day in [9, 10] {
        let at = format!("2026-01-{day:02}T00:00:00Z");
        let refund = json!({"agent": "worker", "kind": "tool_call", "at": at, "tool": {"name": "refund", "args": {"amount": 100}}});
        cli.write(&format!("days/day-{day}.jsonl"), refund.to_string());
    }
    let by_day = cli.json("policy backtest fleet/rules/large.yaml --events days");
    assert!(text(&by_day["samples"][0]["event"]["at"]).starts_with("2026-01-09"), "{by_day}");

    cli.write("next/large.yaml", COMMENTED.replace("100", "5000"));
    let compared = cli.json("policy backtest next --against fleet --events logs");
    assert_has(&compared["differences"], json!({"no_longer_matched": 25}));
}

#[tokio::test]
async fn a_backtest_on_a_server_runs_more_policies_than_its_rate_limit_and_lists_every_match() {
    let server = ServerProcess::on_sqlite().await;
    let cli = CommandLine::of(&server);
    write_fleet(&cli);
    cli.run("apply -f fleet");
    server.report(refunds(25)).await;
    cli.write(
        "many.yaml",
        String::from_iter((0..14).map(|n| format!("---\n{}\n", deny(&format!("p{n}"), "x")))),
    );
    let reports = cli
        .json_lines("policy backtest fleet/rules many.yaml --supervisor shop --from 1h --matches all --json");
    assert_eq!(reports.as_array().unwrap().len(), 16);
    assert_eq!(each(&reports[0]["samples"], "number"), json!(Vec::from_iter(1..=25)));
    let usual = cli.json("policy backtest fleet/rules/large.yaml");
    assert_eq!(usual["samples"].as_array().unwrap().len(), 10);
    server
        .post("backtests", json!({"source": COMMENTED, "samples": 10_001}))
        .await
        .refuses(400, "at most 10000");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_ci_script_posts_what_a_change_would_do_and_rewrites_its_comment() {
    let (server, github) = (ServerProcess::on_sqlite().await, Receiver::start().await);
    let cli = CommandLine::of(&server);
    write_fleet(&cli);
    cli.write("fleet/rules/large.yaml", COMMENTED.replace(">= 100", "== 100"));
    cli.run("apply -f fleet");
    server.report(refunds(3)).await;
    let before = cli.run("export");
    let report = || {
        let binary = Path::new(env!("CARGO_BIN_EXE_watchbill")).parent().unwrap();
        let mut python = Command::new("python3");
        python.arg(in_checkout("examples/ci/report.py")).args(["fleet", "--pull-request", "7"]);
        python.env("PATH", format!("{}:{}", binary.display(), std::env::var("PATH").unwrap()));
        python.env("GITHUB_API_URL", &github.url).env("GITHUB_REPOSITORY", "shop/fleet");
        cli.finish(python.env("GITHUB_TOKEN", "githubs-token").env("no_proxy", "127.0.0.1"))
    };

    cli.write("fleet/rules/large.yaml", COMMENTED.replace("finance", "``` finance"));
    github.will([Script::body(json!([]))]);
    assert_eq!(report().code, 0);
    let posted = github.take().pop().unwrap();
    assert_eq!(posted.path, "/repos/shop/fleet/issues/7/comments");
    assert_eq!(posted.header("authorization"), "Bearer githubs-token");
    let comment = text(&posted.body["body"]);
    for words in ["What this change would do", "1 passed, 0 failed", ">= 100", "3 newly matched"] {
        assert_says(&comment, words);
    }
    assert_eq!(comment.matches("```").count(), 8, "{comment}");
    assert!(!comment.contains("4321"), "it quotes a call: {comment}");
    assert_eq!(cli.run("export"), before);

    cli.write("fleet/rules/large.yaml", COMMENTED.replace("deny", "dny"));
    let by = |id: u32, kind: &str| json!({"id": id, "body": comment, "user": {"type": kind}});
    github.will([Script::body(json!(vec![by(1, "User"); 100])), Script::body(json!([by(2, "Bot")]))]);
    assert_eq!(report().code, 1);
    let rewritten = github.take().pop().unwrap();
    assert_eq!(rewritten.path, "/repos/shop/fleet/issues/comments/2");
    assert_says(&rewritten.body["body"], "fleet/rules/large.yaml:6:20");

    github.will([Script::status(403)]);
    assert_says(&report().errors, "cannot post the report: HTTP Error 403");
}
