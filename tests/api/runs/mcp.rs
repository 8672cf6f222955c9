use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(a_scripted_servers_quirks_are_borne);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn real_servers_work_over_stdio_and_http() {
    let port = free_port();
    let script = in_checkout("tests/support/mcp_server.py");
    let ledger = Program::start(
        Command::new("python3").arg(script).arg(port.to_string()).env("PYTHONPATH", cached("mcp")),
    );
    let time = json!({"command": ["python3", "-m", "mcp_server_time"], "env": {"PYTHONPATH": cached("mcp")}});
    let app = TestServer::configured(Engine::Sqlite, |config| {
        config.mcp_servers.insert("time".to_owned(), serde_json::from_value(time).unwrap());
        config
            .mcp_servers
            .insert("gone".to_owned(), serde_json::from_value(json!({"command": ["/nonesuch"]})).unwrap());
    });
    let desk = Desk::on(app.await).await;
    desk.change(|file| {
        file["tools"]["ledger"] = json!({"protocol": "MCP", "url": format!("http://127.0.0.1:{port}/mcp")});
        file["agents"][0]["hosted"]["tools"] = json!(["time/convert_time", "ledger", "gone"]);
    })
    .await;
    desk.enforce(
        &desk.id,
        guard("cap", "tool.name == 'ledger/book' && tool.args.amount > 99", json!({"type": "deny"})),
    )
    .await;
    ledger.wrote("stderr", "running on").await;

    let convert = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let book = |amount: i32| calls([("ledger_book", json!({"amount": amount}))]);
    desk.model.will("desk", [delegates("order", "x"), says("Done")]);
    desk.model
        .will("order", [calls([("time_convert_time", convert)]), book(100), book(-1), book(7), says("Done")]);
    let run = desk.run("go").await;

    let request = desk.model.last("order");
    assert_eq!(tools_in(&request), ["time_convert_time", "ledger_book"], "{}", run["warnings"]);
    assert_eq!(
        steps(&run, "TOOL"),
        ["time/convert_time SUCCEEDED", "ledger/book BLOCKED", "ledger/book FAILED", "ledger/book SUCCEEDED"]
    );
    assert_says(&results_in(&request)[0], "T21:00:00+09:00");
    assert_says(&results_in(&request)[3], "balance 7");
    assert_says(&run["warnings"], "The MCP server gone is left out: `/nonesuch` cannot be run");
    let checked = desk.graphql(r#"mutation { checkTool(name: "time") { tools faults } }"#).await;
    assert_eq!(
        checked["checkTool"],
        json!({"tools": ["time/get_current_time", "time/convert_time"], "faults": []})
    );
}

/// A server of the revision that has sessions. Raising the number ends them.
async fn scripted_server() -> (Receiver, Arc<AtomicU32>) {
    let (server, epoch) = (Receiver::start().await, Arc::new(AtomicU32::new(0)));
    let shared = epoch.clone();
    server.otherwise(move |request| {
        let session = shared.load(Ordering::Relaxed).to_string();
        let answer = |key: &str, value: Value| {
            Script::body(json!({"jsonrpc": "2.0", "id": request.body["id"], key: value})).with("content-type", "application/json")
        };
        let tools = json!([
            {"name": "search", "inputSchema": {"type": "object"}},
            {"name": "hang", "inputSchema": {}},
            {"name": "bare"},
{"name": "broken", "inputSchema": {"type": "object", "required": 7}},
        ]);
        match (request.body["method"].as_str(), request.body["params"]["name"].as_str()) {
            (None, _) => Script::status(405),
            (Some("server/discover"), _) => answer("error", json!({"code": -32601, "message": "no such method"})),
            (Some("initialize"), _) => {
                let about = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}});
                answer("result", about).with("mcp-session-id", &session)
            }
            _ if request.header("mcp-session-id") != session => Script::status(404),
            (Some("tools/list"), _) => answer("result", json!({"tools": tools})),
            (_, Some("search")) => {
                answer("result", json!({"isError": true, "content": [{"type": "text", "text": "db down"}], "structuredContent": {"n": 0}}))
            }
            (_, Some("hang")) => Script::default().held().0,
            _ => Script::status(202),
        }
    });
    (server, epoch)
}

async fn a_scripted_servers_quirks_are_borne(desk: Desk) {
    let (server, epoch) = scripted_server().await;
    desk.change(|file| {
        file["tools"]["down"] =
            json!({"protocol": "MCP", "url": format!("http://127.0.0.1:{}/?key=hush", free_port())});
        ["a", "b"]
            .into_iter()
            .for_each(|name| file["tools"][name] = json!({"protocol": "MCP", "url": server.url}));
        file["runs"] = json!({"delegates": ["order"], "tools": ["a", "b/search", "down"]});
    })
    .await;
    desk.hold("b/search").await;
    desk.model.will("desk", [calls([("b_search", json!({}))]), calls([("a_hang", json!({}))]), says("Done")]);
    let run = desk.run("go").await;
    assert_eq!(
        tools_in(&desk.model.last("desk")),
        ["delegate_to_order", "a_search", "a_hang", "b_search"],
        "{}",
        run["warnings"]
    );
    assert_says(&run["warnings"], "The tool a/broken is left out");
    assert_says(&run["warnings"], "The tool a/bare is left out: missing field `inputSchema`");

    assert_says(&run["warnings"], "The MCP server down is left out");
    assert!(!run.to_string().contains("hush"), "{}", run["warnings"]);

    epoch.fetch_add(1, Ordering::Relaxed);
    let hangs = std::cell::Cell::new(0);
    let count_hangs = || {
        hangs.replace(
            hangs.get()
                + server.take().iter().filter(|request| request.body["params"]["name"] == "hang").count(),
        )
    };
    let time_out = async {
        eventually("the call hangs", async || (count_hangs() > 0).then_some(())).await;
        desk.app.clock.advance(Duration::from_secs(60));
    };
    let run = tokio::join!(desk.reply(&run, "approve", json!({})), time_out).0;
    assert_eq!(results_in(&desk.model.last("desk")), ["Error: db down\n{\"n\":0}"]);
    assert_eq!(steps(&run, "TOOL"), ["b/search FAILED", "a/hang UNKNOWN"]);
    assert_ended(&desk.reply(&run, "reject", json!({})).await, "ANSWERED");
    count_hangs();
    assert_eq!(hangs.get(), 1);
}
