//! wrap as a transparent shell around a program.

use std::{io::Write, process::Command};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    Api, Program, ServerProcess, Wrap, assert_has, eventually, free_port, is_running, watchbill,
};

async fn last_event(api: &Api, agent: &str) -> Value {
    api.graphql(&format!(r#"{{ events(agent: "{agent}", first: 1) {{ nodes {{ body }} }} }}"#)).await["events"]["nodes"][0]["body"].take()
}

#[tokio::test]
async fn the_exit_is_passed_through_and_reported() {
    let server = ServerProcess::on_sqlite().await;
    let cases = [
        ("exit 0", 0, "IDLE", None),
        ("exit 7", 7, "FAILED", None),
        ("kill -KILL $$", 137, "FAILED", Some(9)),
    ];
    for (script, code, status, signal) in cases {
        let name = format!("exits-{code}");
        assert_eq!(Wrap::start(&server, &name, script).0.exit().await.code(), Some(code));
        assert_has(
            &last_event(&server, &name).await,
            json!({"kind": "sign_off", "ok": code == 0, "data": {"exit_code": code, "signal": signal}}),
        );
        assert_eq!(server.agent_status(&name).await, status);
    }
}

#[tokio::test]
async fn arguments_and_streams_pass_untouched_but_the_token_does_not() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("root", None).await;
    let script = r#"read line; printf '%s|' "$line" "$@" "$KEPT" "${WATCHBILL_TOKEN%%_*}" "${WATCHBILL_ADMIN_TOKEN-unset}"; echo oops >&2"#;
    let mut command = watchbill();
    command.args([
        "wrap",
        "--name",
        "a b/c",
        "--supervisor",
        &root,
        "--",
        "sh",
        "-c",
        script,
        "sh",
        "two words",
        "--name",
        "$HOME;",
    ]);
    let token = server.token.as_deref().unwrap();
    let mut wrap = Program::start(command.envs([
        ("WATCHBILL_URL", server.url.as_str()),
        ("WATCHBILL_TOKEN", token),
        ("WATCHBILL_ADMIN_TOKEN", token),
        ("KEPT", "kept"),
    ]));
    wrap.stdin().write_all(b"typed\n").unwrap();
    assert!(wrap.exit().await.success());
    assert_eq!(
        (wrap.read("stdout").as_str(), wrap.read("stderr").as_str()),
        ("typed|two words|--name|$HOME;|kept|wbr|unset|", "oops\n")
    );
    assert_eq!(server.get("agents/a%20b%2Fc").await.is(200)["supervisor_id"], root);
}

#[tokio::test]
async fn signals_reach_the_program() {
    let server = ServerProcess::on_sqlite().await;
    let script = "trap 'echo usr1' USR1; trap 'echo term; exit 3' TERM; exec 3<&0; (trap '' USR1; exec cat <&3) & echo ready; while :; do wait; done";
    let mut wrap = Wrap::start(&server, "worker", script);
    wrap.wrote("stdout", "ready").await;
    wrap.signal(Signal::SIGUSR1);
    wrap.wrote("stdout", "usr1").await;
    wrap.signal(Signal::SIGTERM);
    assert_eq!(wrap.0.exit().await.code(), Some(3));
    assert_eq!(server.agent_status("worker").await, "IDLE", "an exit that was asked for is no failure");
}

#[tokio::test]
async fn heartbeats_measure_the_whole_process_tree() {
    let server = ServerProcess::on_sqlite().await;
    // One child holds 40 MB and another spins. The shell that wrap started does neither.
    let script = r#"exec 3<&0; sh -c 'held=$(head -c 40000000 /dev/zero | tr "\0" x); read _' <&3 & yes >/dev/null & read _; kill 0"#;
    let wrap = Wrap::connected(&server, "worker", script).await;
    let busy = |event: &Value| {
        event["metrics"]["memory_mb"].as_f64() > Some(38.0)
            && event["metrics"]["cpu_percent"].as_f64() > Some(5.0)
    };
    let settled = |event: &Value| busy(event) && event["metrics"]["processes"] == 3;
    let heartbeat = eventually("a heartbeat shows both children", async || {
        Some(last_event(&server, "worker").await).filter(settled)
    })
    .await;
    assert!(heartbeat["metrics"]["memory_mb"].as_f64() < Some(200.0), "{heartbeat}");
    assert_eq!(heartbeat["data"]["pid"], wrap.starts()[0]);
}

#[tokio::test]
async fn the_program_keeps_the_huge_pages_that_it_would_have_had() {
    let server = ServerProcess::on_sqlite().await;
    // The tests' allocator turns them off as well, for all that they start.
    nix::sys::prctl::set_thp_disable(false).unwrap();
    let script = "grep THP_enabled /proc/self/status";
    let unwrapped = Command::new("sh").args(["-c", script]).output().unwrap().stdout;
    let mut wrap = Wrap::start(&server, "worker", script);
    assert!(wrap.0.exit().await.success());
    assert_eq!(wrap.read("stdout").as_bytes(), unwrapped);
}

#[tokio::test]
async fn a_refusal_or_a_mistake_stops_it_before_the_program_runs() {
    let server = ServerProcess::on_sqlite().await;
    let viewer = server.issue(json!({"role": "VIEWER"})).await;
    let mut misaddressed = Api::clone(&server);
    misaddressed.url = "localhost:7420".to_owned();
    let cases = [
        (server.with_token("wrong"), "not known to this server"),
        (viewer, "needs the role AGENT"),
        (server.with_token(""), "set WATCHBILL_TOKEN"),
        (misaddressed, "WATCHBILL_URL must be like"),
    ];
    for (api, cause) in cases {
        let mut wrap = Wrap::start(&api, "worker", "true");
        assert_eq!(wrap.0.exit().await.code(), Some(1));
        assert!(wrap.read("stderr").contains(cause) && wrap.starts().is_empty(), "{}", wrap.read("stderr"));
    }

    let mut command = watchbill();
    command
        .args(["wrap", "--name", "worker", "--", "no-such-program"])
        .env("WATCHBILL_URL", &server.url)
        .env("WATCHBILL_TOKEN", server.token.as_ref().unwrap());
    let mut wrap = Program::start(&mut command);
    assert_eq!(wrap.exit().await.code(), Some(127));
    assert!(wrap.read("stderr").contains("cannot start `no-such-program`"));
    assert_eq!(server.agent_status("worker").await, "FAILED");
}

#[tokio::test]
async fn the_program_runs_and_exits_with_no_server_at_all() {
    let mut wrap = Wrap::start(
        &Api::new(&format!("http://127.0.0.1:{}", free_port())).with_token("t"),
        "worker",
        "read _; exit 5",
    );
    assert!(is_running(wrap.started(1).await));
    wrap.0.stdin().write_all(b"\n").unwrap();
    assert_eq!(wrap.0.exit().await.code(), Some(5));
    assert_eq!(wrap.read("stderr").matches("cannot reach the server").count(), 1);
}

/// `script` is util-linux's, and gives its command a terminal.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_program_on_a_terminal_can_read_the_keyboard() {
    let server = ServerProcess::on_sqlite().await;
    // The second reads it as a password prompt does, with its standard input taken.
    for (pipe, from) in [("", ""), ("true |", "</dev/tty")] {
        let program = format!(r#"sh -c 'echo ready; read word {from}; echo "got $word"'"#);
        let line =
            format!(r#"{pipe} "$BINARY" wrap --name typist -- {program}; read word; echo "then $word""#);
        let mut command = Command::new("script");
        command.args(["--quiet", "--flush", "--command", &line, "/dev/null"]).env("SHELL", "/bin/sh");
        command.env("BINARY", watchbill().get_program()).env("WATCHBILL_URL", &server.url);
        let mut terminal = Program::start(command.env("WATCHBILL_TOKEN", server.token.as_ref().unwrap()));
        terminal.wrote("stdout", "ready").await;
        terminal.stdin().write_all(b"first\nsecond\n").unwrap();
        assert!(terminal.wrote("stdout", "then second").await.contains("got first"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_programs_token_only_reports_and_checks_as_its_agent() {
    let server = ServerProcess::on_sqlite().await;
    let own = server.post("tokens", json!({"name": "wrap", "role": "ADMIN"})).await.is(201);
    let script = format!("echo $WATCHBILL_TOKEN end; {}", Wrap::IDLE);
    let wrap = Wrap::start(&server.with_token(own["token"].as_str().unwrap()), "worker", &script);
    let program = server.with_token(wrap.wrote("stdout", "end").await.split(' ').next().unwrap());
    program.report(json!({"agent": "worker", "kind": "message"})).await;
    assert_eq!(program.refund("1", 1).await["verdict"], "allow");

    program.post("events", json!({"agent": "other", "kind": "message"})).await.is(403);
    program.get("agents").await.is(403);
    program.get("agents/worker/commands").await.refuses(403, "only reports and checks");
    program.post("agents/worker/tasks/claim", json!({})).await.is(403);
    program.put("agents/worker/reporting-token", json!({"sha256": "0".repeat(64)})).await.is(403);
    server.delete(&format!("tokens/{}", own["id"].as_str().unwrap())).await.is(204);
    program.post("events", json!({"agent": "worker", "kind": "message"})).await.is(401);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hold_outlasts_a_start_while_the_server_is_away() {
    let mut server = ServerProcess::on_sqlite().await;
    let first = Wrap::connected(&server, "worker", Wrap::IDLE).await;
    server.reaches(&server.intervene("QUARANTINE", "worker").await, "COMPLETED").await;
    drop(first);
    server.kill().await;

    let second = Wrap::start(&server, "worker", Wrap::IDLE);
    second.wrote("stderr", "was held when the server was last reached").await;
    server.start_again().await;
    second.wrote("stderr", "in contact with the server again").await;
    assert_eq!(second.starts(), [0; 0]);
    server.intervene("RELEASE", "worker").await;
    second.started(1).await;
}
