//! The hook, with bodies of the form that Claude Code documents.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    no_objection_says_nothing_and_the_result_joins_its_call,
    a_held_call_waits_and_an_edit_leaves_the_users_own_rules_in_place,
    a_call_that_nobody_waits_for_leaves_the_inbox,
    whatever_goes_wrong_denies,
    a_session_is_a_conversation_where_content_is_captured,
);

const HOOK: &str = "hooks/claude-code";

fn body(event: &str, id: &str, command: &str) -> Value {
    json!({
        "session_id": "s-1", "cwd": "/shop", "transcript_path": "/shop/s-1.jsonl", "permission_mode": "default",
        "hook_event_name": event, "tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": id,
    })
}

#[track_caller]
fn assert_denied(reply: Reply, words: &str) {
    let output = reply.is(200)["hookSpecificOutput"].take();
    assert_has(&output, json!({"hookEventName": "PreToolUse", "permissionDecision": "deny"}));
    assert_says(&output["permissionDecisionReason"], words);
}

async fn governed(app: &TestServer) -> (String, Api) {
    let root = app.root_with("coder", json!({})).await;
    app.enforce(
        &root,
        guard("no-rm", "tool.args.command.startsWith('rm')", json!({"type": "deny", "reason": "Keep it."})),
    )
    .await;
    app.enforce(
        &root,
        guard("push", "tool.args.command.startsWith('git')", json!({"type": "require_approval"})),
    )
    .await;
    (root, app.issue(json!({"role": "AGENT", "agent": "coder"})).await)
}

async fn held(app: &Api) -> Value {
    eventually("a call is held", async || app.pending_approvals().await.get(0).cloned()).await
}

async fn no_objection_says_nothing_and_the_result_joins_its_call(app: TestServer) {
    let (root, claude) = governed(&app).await;
    let (mut worked, mut failed) = (body("PostToolUse", "1", "ls"), body("PostToolUseFailure", "2", "ls x"));
    (worked["tool_response"], failed["error"]) = (json!({"stdout": "private"}), json!("No such file"));
    for sent in [
        body("PreToolUse", "1", "ls"),
        worked.clone(),
        worked,
        body("PreToolUse", "2", "ls x"),
        failed,
        json!({"hook_event_name": "Stop"}),
    ] {
        assert_eq!(claude.post(HOOK, sent).await.is(200), json!({}));
    }
    assert_denied(claude.post(HOOK, body("PreToolUse", "3", "rm x")).await, "Keep it.");
    let events = Value::from(app.events("coder").await);
    assert_has(
        &events,
        json!([
            {"conversation": "s-1", "verdict": "allow"}, {"ok": true, "tool": {"name": "Bash", "args": {"command": "ls"}}},
            {"verdict": "allow"}, {"ok": false, "text": "No such file"}, {"verdict": "deny"},
        ]),
    );
    assert_eq!((events.to_string().contains("private"), app.alert_names(&root).await), (false, json!([])));
    claude.post(HOOK, body("PostToolUse", "3", "rm x")).await.is(200);
    assert_eq!(app.alert_names(&root).await, json!(["unauthorized_call"]));
}

async fn a_held_call_waits_and_an_edit_leaves_the_users_own_rules_in_place(app: TestServer) {
    let (_, claude) = governed(&app).await;
    let decided = async |id: &str, verb: &str, remarks: Value| {
        let deciding = async { app.settle(&held(&app).await, verb, remarks).await.is(200) };
        let asking = claude.post(HOOK, body("PreToolUse", id, "git push -f"));
        tokio::join!(asking, deciding).0
    };
    assert_eq!(decided("1", "approve", json!({})).await.is(200), json!({}));
    assert_denied(decided("2", "reject", json!({"comment": "Not today"})).await, "Not today");
    let edit =
        decided("3", "approve", json!({"args": {"command": "git push"}})).await.is(200)["hookSpecificOutput"]
            .take();
    assert_eq!(
        (&edit["updatedInput"], edit.get("permissionDecision")),
        (&json!({"command": "git push"}), None)
    );
}

async fn a_call_that_nobody_waits_for_leaves_the_inbox(app: TestServer) {
    let (_, claude) = governed(&app).await;
    assert_denied(
        claude.post(&format!("{HOOK}?wait=0"), body("PreToolUse", "1", "git push")).await,
        "got none in time",
    );
    assert_eq!(app.pending_approvals().await, json!([]));
    tokio::select! {
        reply = claude.post(HOOK, body("PreToolUse", "2", "git push")) => panic!("it did not wait: {reply:?}"),
        _ = held(&app) => {}
    }
    eventually("it is withdrawn", async || (app.pending_approvals().await == json!([])).then_some(())).await;
}

async fn a_session_is_a_conversation_where_content_is_captured(app: TestServer) {
    let (root, claude) = governed(&app).await;
    let mut worked = body("PostToolUse", "1", "ls");
    worked["tool_response"] = json!({"stdout": "a.txt"});
    let prompt = json!({"session_id": "s-1", "hook_event_name": "UserPromptSubmit", "prompt": "List them."});
    let stop =
        json!({"session_id": "s-1", "hook_event_name": "Stop", "last_assistant_message": "There is one."});
    assert_eq!(claude.post(HOOK, prompt.clone()).await.is(200), json!({}));
    assert!(!app.database.dump().await.concat().contains("List them."));

    app.capture(&root, "content").await.is(200);
    for sent in [prompt, body("PreToolUse", "1", "ls"), worked, stop] {
        assert_eq!(claude.post(HOOK, sent).await.is(200), json!({}));
    }
    let wanted = [
        "USER_MESSAGE List them.",
        r#"CALL Bash {"command":"ls"}"#,
        r#"RESULT Bash {"stdout":"a.txt"}"#,
        "ASSISTANT_MESSAGE There is one.",
    ];
    assert!(app.transcript("coder", "s-1").await.ends_with(&wanted.map(String::from)));
}

async fn whatever_goes_wrong_denies(engine: Engine) {
    let app = TestServer::configured(engine, |config| {
        (config.limits.event_bytes, config.limits.body_bytes) = (1_000, 5_000)
    })
    .await;
    let (sent, claude) = (body("PreToolUse", "1", "ls"), governed(&app).await.1);
    assert_denied(app.with_token("wrong").post(HOOK, sent.clone()).await, "not known");
    assert_denied(
        app.issue(json!({"role": "VIEWER"})).await.post(HOOK, sent.clone()).await,
        "AGENT or ADMIN",
    );
    assert_denied(claude.post(&format!("{HOOK}?agent=other"), sent.clone()).await, "only for the agent");
    assert_denied(claude.post(&format!("{HOOK}?wait=long"), sent).await, "wait");
    assert_denied(claude.post_raw(HOOK, "{").await, "not JSON");
    assert_denied(claude.post(HOOK, json!({"hook_event_name": "PreToolUse"})).await, "tool_name is required");
    assert_denied(claude.post(HOOK, body("PreToolUse", "1", &"x".repeat(2_000))).await, "event_bytes");
    assert_denied(claude.post(HOOK, body("PreToolUse", "1", &"x".repeat(6_000))).await, "body_bytes");
}

#[tokio::test]
async fn the_printed_settings_lead_to_the_hook() {
    let app = TestServer::from_engine(Engine::Sqlite).await;
    let printed =
        watchbill().args(["claude-code", "--agent", "a&b"]).env("WATCHBILL_URL", &app.url).output().unwrap();
    let hooks = serde_json::from_slice::<Value>(&printed.stdout).unwrap()["hooks"].take();
    let hook = |event: &str| hooks[event][0]["hooks"][0].clone();
    let check = async |token: Option<&String>, id: &str| {
        let mut shell = std::process::Command::new("sh");
        shell.args([
            "-c",
            &format!("echo \"$0\" | {}", text(&hook("PreToolUse")["command"])),
            &body("PreToolUse", id, "ls").to_string(),
        ]);
        let mut shell = Program::start(
            shell.env("WATCHBILL_TOKEN", token.map_or("", String::as_str)).env("no_proxy", "127.0.0.1"),
        );
        (shell.exit().await.code(), shell.read("stdout"))
    };
    for (event, id) in [("PostToolUse", "1"), ("PostToolUseFailure", "2")] {
        assert_eq!(check(app.token.as_ref(), id).await, (Some(0), "{}\n".to_owned()));
        let path = text(&hook(event)["url"]).replace(&app.url, "");
        assert_eq!(app.post(&path, body(event, id, "ls")).await.is(200), json!({}));
    }
    assert_says(&check(None, "3").await.1, r#""permissionDecision":"deny""#);
    assert_eq!(app.totals("a&b").await[0], 4);
}
