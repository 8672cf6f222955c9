//! Real servers of several generations behind the gateway, with the official client in both revisions.

use std::process::Command;

use serde_json::{Value, json};

use super::mcp::Client;
use crate::support::*;

const REVISIONS: [&str; 2] = ["auto", "legacy"];

async fn gateway_to(engine: Engine, mut server: Value) -> (TestServer, Api) {
    server["grant"] = json!({"all": true});
    let app = TestServer::configured(engine, |config| {
        config.mcp_servers = serde_json::from_value(json!({"s": server})).unwrap()
    })
    .await;
    let clerk = app.issue(json!({"role": "AGENT", "agent": "clerk"})).await;
    (app, clerk)
}

async fn connect(api: &Api, revision: &str) -> Client {
    let mut client = Client::start(&format!("{}/mcp/gateway/s", api.url), api, revision);
    client.outcome().await;
    if revision == "auto" {
        client.send(json!(["listen"]));
        client.program.wrote("stderr", "listening").await;
    }
    client
}

fn everything() -> std::path::PathBuf {
    cached("js/node_modules/@modelcontextprotocol/server-everything/dist/index.js")
}

async fn asking_ledger() -> (Program, Value) {
    let port = free_port().to_string();
    let mut python = Command::new("python3");
    python.arg(in_checkout("tests/support/mcp_server.py")).args([&port, "--asking"]);
    let ledger = Program::start(python.env("PYTHONPATH", cached("mcp")));
    ledger.wrote("stderr", "running on").await;
    (ledger, json!({"url": format!("http://127.0.0.1:{port}/mcp")}))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_server_that_exits_on_discovery_is_reached_and_its_new_tools_are_heard_of() {
    for revision in REVISIONS {
        let command = json!(["python3", in_checkout("tests/support/old_mcp_server.py")]);
        let (_app, clerk) =
            gateway_to(Engine::Sqlite, json!({"command": command, "env": {"PYTHONPATH": cached("old-mcp")}}))
                .await;
        // It takes ten seconds to give up on discovery, and by then a current client has done so too.
        drop(connect(&clerk, "legacy").await);
        let mut client = connect(&clerk, revision).await;
        assert_says(&client.ask(json!(["list_tools"])).await, "grow");
        assert_says(&client.ask(json!(["call_tool", "grow", {}])).await, "grew");
        client.program.wrote("stderr", "tools/list_changed").await;
        assert_says(&client.ask(json!(["list_tools"])).await, "grown");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_current_servers_question_and_news_reach_either_client() {
    for revision in REVISIONS {
        let (_ledger, server) = asking_ledger().await;
        let (app, clerk) = gateway_to(Engine::Sqlite, server).await;
        let mut client = connect(&clerk, revision).await;
        assert_says(&client.ask(json!(["call_tool", "sign", {}])).await, "signed by Ada");
        assert_says(&client.program.wrote("stderr", "tools/list_changed").await, "Who signs?");
        assert_eq!(
            each(&app.events("clerk").await.into(), "ok"),
            json!([null, true]),
            "one check and its result"
        );
        assert_eq!(app.database.count("gateway_questions").await, 0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_earlier_servers_question_reaches_either_client() {
    let (_app, clerk) = gateway_to(Engine::Sqlite, json!({"command": ["node", everything(), "stdio"]})).await;
    for revision in REVISIONS {
        let mut client = connect(&clerk, revision).await;
        assert_says(&client.ask(json!(["call_tool", "trigger-elicitation-request", {}])).await, "Name: Ada");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_answer_may_reach_another_node_and_counts_once_and_only_from_its_client() {
    let (_ledger, server) = asking_ledger().await;
    let (app, clerk) = gateway_to(Engine::Postgres, server).await;
    let (_node, other) = app.second_node().await;
    let call = async |api: &Api, mut params: Value| {
        params["name"] = json!("sign");
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        });
        let request = api
            .request(reqwest::Method::POST, "/mcp/gateway/s")
            .header("accept", "application/json, text/event-stream");
        let request = request
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", "sign");
        let body = Reply::to(
            request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})),
        )
        .await
        .body;
        body.as_str().map_or(body.clone(), |events| {
            serde_json::from_str(events.trim().trim_start_matches("data:")).unwrap()
        })
    };
    let asked = call(&clerk, json!({})).await["result"].take();
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let answer = json!({"requestState": asked["requestState"], "inputResponses": {key: {"action": "accept", "content": {"name": "Ada"}}}});

    assert_says(&call(&other, answer.clone()).await, "no longer open");
    assert_says(
        &call(&other.with_token(clerk.token.as_ref().unwrap()), answer.clone()).await,
        "signed by Ada",
    );
    assert_says(&call(&clerk, answer).await, "no longer open");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_restarted_server_that_answers_400_gets_a_new_session_at_once() {
    let port = free_port();
    // It has no setting for its address, so it is made to listen on loopback alone.
    let on_loopback = "import net from 'node:net'; const listen = net.Server.prototype.listen;
        net.Server.prototype.listen = function (port, then) { return listen.call(this, port, '127.0.0.1', then) }";
    let start = async || {
        let mut node = Command::new("node");
        node.args(["--import", &format!("data:text/javascript,{on_loopback}")])
            .arg(everything())
            .arg("streamableHttp");
        let server = Program::start(node.env("PORT", port.to_string()));
        server.wrote("stderr", "listening").await;
        server
    };
    let first = start().await;
    let (_app, clerk) =
        gateway_to(Engine::Sqlite, json!({"url": format!("http://127.0.0.1:{port}/mcp")})).await;
    let mut client = connect(&clerk, "legacy").await;
    assert_says(&client.ask(json!(["call_tool", "echo", {"message": "before"}])).await, "Echo: before");
    drop(first);
    let _second = start().await;
    assert_says(&client.ask(json!(["call_tool", "echo", {"message": "after"}])).await, "Echo: after");
    assert_says(&client.ask(json!(["call_tool", "trigger-elicitation-request", {}])).await, "Name: Ada");
}
