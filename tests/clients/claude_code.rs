//! Claude Code itself, with the settings that `watchbill claude-code` prints, and a scripted model.

use std::process::Command;

use axum::{Json, Router, routing::post};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

/// A streamed reply with one block.
fn stream(block: Value, delta: Value, stop_reason: &str) -> String {
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message": {"id": "msg", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    events.map(|event| format!("event: {}\ndata: {event}\n\n", text(&event["type"]))).concat()
}

/// A model that makes one call, and then repeats its result.
async fn scripted_model(tool: &'static str, input: Value) -> (String, AbortOnDropHandle<()>) {
    let answer = async move |Json(request): Json<Value>| {
        let mut blocks = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|turn| turn["content"].as_array())
            .flatten();
        let events = match blocks.find(|block| block["type"] == "tool_result") {
            Some(result) => stream(
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": result["content"].to_string()}),
                "end_turn",
            ),
            None => {
                let call = json!({"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}});
                stream(
                    call,
                    json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                    "tool_use",
                )
            }
        };
        ([("content-type", "text/event-stream")], events)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serving =
        async { axum::serve(listener, Router::new().route("/v1/messages", post(answer))).await.unwrap() };
    (url, AbortOnDropHandle::new(tokio::spawn(serving)))
}

/// Runs Claude Code to its end. It prints the result of the one call.
async fn claude(agent: &Api, tool: &'static str, input: Value, more: &[&str]) -> Program {
    let settings = watchbill().arg("claude-code").env("WATCHBILL_URL", &agent.url).output().unwrap().stdout;
    let ((model, _serving), home) = (scripted_model(tool, input).await, tempfile::tempdir().unwrap());
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec "$0" "$@" </dev/null"#]).arg(cached("js/node_modules/claude-code/claude"));
    command
        .args(["-p", "Go.", "--settings", &String::from_utf8(settings).unwrap(), "--allowedTools", tool])
        .args(more);
    command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", home.path()).envs([
        ("ANTHROPIC_BASE_URL", &*model),
        ("ANTHROPIC_API_KEY", "scripted"),
        ("WATCHBILL_TOKEN", agent.token.as_ref().unwrap()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        // Whatever else it would fetch ends at the scripted model, which refuses it.
        ("HTTPS_PROXY", &model),
        ("NO_PROXY", "127.0.0.1"),
    ]);
    let mut program = Program::start(&mut command);
    assert!(program.exit().await.success(), "{}", program.read("stdout"));
    program
}

async fn shell(agent: &Api, command: &str) -> Program {
    claude(agent, "Bash", json!({"command": command}), &[]).await
}

async fn governed() -> (TestServer, Api) {
    let app = TestServer::from_engine(Engine::Sqlite).await;
    let root = app.root_with("coder", json!({})).await;
    app.enforce(
        &root,
        guard("no", "tool.args.command.contains('denied')", json!({"type": "deny", "reason": "Keep it."})),
    )
    .await;
    app.enforce(
        &root,
        guard("ask", "tool.args.command.contains('held')", json!({"type": "require_approval"})),
    )
    .await;
    let agent = app.issue(json!({"role": "AGENT", "agent": "coder"})).await;
    (app, agent)
}

#[tokio::test]
async fn an_allowed_call_runs_and_a_denied_one_does_not() {
    let (app, agent) = governed().await;
    assert_eq!(shell(&agent, "echo allowed > out").await.read("out"), "allowed\n");
    let denied = shell(&agent, "echo denied > out").await;
    assert_says(&denied.read("stdout"), "Keep it.");
    assert_eq!(denied.read("out"), "");
    assert_has(
        &app.events("coder").await.into(),
        json!([{"verdict": "allow"}, {"ok": true}, {"verdict": "deny"}]),
    );
}

#[tokio::test]
async fn a_guard_reads_the_prompt_and_the_timeline_has_the_whole_turn() {
    let app = TestServer::from_engine(Engine::Sqlite).await;
    let asked = guard("asked", "conversation.last_user_message != 'Go.'", json!({"type": "deny"}));
    app.enforce(&app.capturing("coder").await, asked).await;
    shell(&app.issue(json!({"role": "AGENT", "agent": "coder"})).await, "expr 6 \\* 7").await;
    let timeline = app.timeline("coder", &text(&app.conversation_names("").await[0])).await;
    assert_has(
        &timeline,
        json!([
            {"kind": "USER_MESSAGE", "text": "Go."}, {"kind": "CALL", "verdict": "allow"},
            {"kind": "RESULT", "result": {"stdout": "42"}}, {"kind": "ASSISTANT_MESSAGE", "text": "\"42\""},
        ]),
    );
}

#[tokio::test]
async fn a_held_call_runs_as_it_was_approved() {
    let (app, agent) = governed().await;
    let edit = json!({"args": {"command": "echo edited > out"}});
    for (verb, remarks, written) in
        [("approve", json!({}), "held\n"), ("approve", edit, "edited\n"), ("reject", json!({}), "")]
    {
        let deciding = async { app.settle(&app.question().await, verb, remarks).await.is(200) };
        assert_eq!(tokio::join!(shell(&agent, "echo held > out"), deciding).0.read("out"), written);
    }
}

#[tokio::test]
async fn nothing_runs_while_the_server_is_away() {
    let away = Api::new(&format!("http://127.0.0.1:{}", free_port())).with_token("any");
    let blocked = shell(&away, "echo ran > out").await;
    assert_says(&blocked.read("stdout"), "Watchbill could not check this call");
    assert_eq!(blocked.read("out"), "");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_call_through_both_the_hook_and_the_gateway_needs_one_approval() {
    let everything = cached("js/node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    let servers = json!({"maths": {"command": ["node", everything, "stdio"], "grant": {"all": true}}});
    let app = TestServer::configured(Engine::Sqlite, |config| {
        config.mcp_servers = serde_json::from_value(servers).unwrap()
    })
    .await;
    let root = app.root_with("coder", json!({})).await;
    app.enforce(&root, guard("large", "tool.args.a > 99", json!({"type": "require_approval"}))).await;
    let agent = app.issue(json!({"role": "AGENT", "agent": "coder"})).await;
    let gateway = json!({"type": "http", "url": format!("{}/mcp/gateway/maths", app.url), "headers": {"Authorization": "Bearer ${WATCHBILL_TOKEN}"}});
    let more = ["--mcp-config", &json!({"mcpServers": {"alias": gateway}}).to_string()];

    let deciding = async {
        app.settle(&app.question().await, "approve", json!({"args": {"a": 200, "b": 1}})).await.is(200)
    };
    let done =
        tokio::join!(claude(&agent, "mcp__alias__get-sum", json!({"a": 500, "b": 1}), &more), deciding).0;
    assert_says(&done.read("stdout"), "201");
    assert_eq!(
        app.graphql("{ approvals { nodes { status } } }").await["approvals"]["nodes"],
        json!([{"status": "APPROVED"}])
    );
    assert_eq!(app.alert_names(&root).await, json!([]));
}
