use std::{io::Write, process::Command};

use serde_json::{Value, json};

use super::script;
use crate::support::*;

pub struct Client {
    pub program: Program,
    lines: usize,
}

impl Client {
    pub fn start(url: &str, api: &Api, mode: &str) -> Self {
        let mut command = script("python3", "tests/clients/mcp_client.py", "mcp", api);
        Self { program: Program::start(command.args([url, api.token.as_ref().unwrap(), mode])), lines: 0 }
    }

    pub fn send(&mut self, request: Value) {
        writeln!(self.program.stdin(), "{request}").unwrap();
    }

    pub async fn outcome(&mut self) -> Value {
        self.lines += 1;
        self.program.line(self.lines).await
    }

    pub async fn ask(&mut self, request: Value) -> Value {
        self.send(request);
        self.outcome().await
    }

    async fn has_waited(&self, times: usize) {
        eventually("it is told to wait", async || {
            (self.program.read("stderr").matches("Waiting for").count() == times).then_some(())
        })
        .await;
    }
}

async fn governs_a_real_server(mode: &str, version: &str) {
    let port = free_port();
    let ledger = Program::start(
        Command::new("python3")
            .arg(in_checkout("tests/support/mcp_server.py"))
            .arg(port.to_string())
            .env("PYTHONPATH", cached("mcp")),
    );
    let servers = json!({"ledger": {"url": format!("http://127.0.0.1:{port}/mcp"), "grant": {"all": true}}});
    let app = TestServer::configured(Engine::Sqlite, |config| {
        config.mcp_servers = serde_json::from_value(servers).unwrap()
    })
    .await;
    let root = app.root_with("clerk", json!({})).await;
    app.enforce(
        &root,
        guard("cap", "tool.args.amount > 999", json!({"type": "deny", "reason": "Over the cap."})),
    )
    .await;
    app.enforce(
        &root,
        guard(
            "large",
            "tool.name == 'ledger/book' && tool.args.amount > 99",
            json!({"type": "require_approval"}),
        ),
    )
    .await;
    let clerk = app.issue(json!({"role": "AGENT", "agent": "clerk"})).await;
    ledger.wrote("stderr", "running on").await;
    let mut client = Client::start(&format!("{}/mcp/gateway/ledger", app.url), &clerk, mode);
    let book = |amount: i32| json!(["call_tool", "book", {"amount": amount}]);

    assert_eq!(client.outcome().await["version"], version);
    assert_has(
        &client.ask(json!(["list_tools"])).await,
        json!({"tools": [{"name": "book", "inputSchema": {"required": ["amount"]}}]}),
    );
    assert_has(
        &client.ask(book(7)).await,
        json!({"isError": false, "structuredContent": {"result": "balance 7"}}),
    );
    assert_eq!(client.ask(book(-1)).await["isError"], true);
    assert_has(
        &client.ask(book(1000)).await,
        json!({"isError": true, "content": [{"text": "The call was not made. Watchbill denied it: Over the cap."}]}),
    );

    client.send(book(100));
    client.has_waited(1).await;
    let approval = app.question().await;
    assert_eq!(client.ask(json!(["give_up"])).await["gave_up"], true);
    client.send(book(100));
    client.has_waited(2).await;
    assert_eq!(app.question().await["id"], approval["id"]);
    app.settle(&approval, "approve", json!({})).await.is(200);
    assert_eq!(client.outcome().await["content"][0]["text"], "balance 107");

    assert_eq!(
        client.ask(json!(["read_resource", "ledger://entries"])).await["contents"][0]["text"],
        "[7, 100]"
    );
    assert_says(&client.ask(json!(["get_prompt", "audit", {"year": "2025"}])).await, "Audit 2025.");
    assert_says(&client.ask(json!(["list_resources"])).await, "ledger://entries");
    let results: Vec<_> =
        app.events("clerk").await.iter().filter_map(|event| event["ok"].as_bool()).collect();
    assert_eq!(results, [true, false, true]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_current_revision_is_governed() {
    governs_a_real_server("auto", "2026-07-28").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_previous_revision_is_governed() {
    governs_a_real_server("legacy", "2025-11-25").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_example_calls_a_server_that_is_a_command() {
    let servers = json!({"time": {"command": ["python3", "-m", "mcp_server_time"], "env": {"PYTHONPATH": cached("mcp")}, "grant": {"all": true}}});
    let app = TestServer::configured(Engine::Sqlite, |config| {
        config.mcp_servers = serde_json::from_value(servers).unwrap()
    })
    .await;
    let fleet = app.issue(json!({"name": "laptop", "role": "AGENT", "fleet": true})).await;
    let arguments = ["time", "get_current_time", r#"{"timezone": "Asia/Tokyo"}"#];
    let mut example =
        Program::start(script("python3", "examples/connect/mcp_call.py", "mcp", &fleet).args(arguments));
    assert!(example.exit().await.success());
    assert_says(&example.read("stdout"), "+09:00");
    assert_eq!(app.events("laptop").await[1]["tool"]["name"], "time/get_current_time");
}
