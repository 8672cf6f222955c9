use std::process::Command;

use super::driver::Browser;
use crate::support::*;

#[tokio::test]
async fn an_admin_makes_a_token_and_its_snippets_work_as_pasted() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("shop", None).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/").await;
    browser.press("Connect an agent").await;
    let name = "it's <b>$HOME, \"ours\"";
    let example = format!("python3 {}", in_checkout("examples/connect/traced_agent.py").display());
    for (way, words, then) in [("OpenTelemetry", "OTEL_", &*example), ("GraphQL", "curl", "")] {
        browser.fill("Agent", name).await;
        browser.choose("Supervisor", &root).await;
        browser.press("Make a token").await;
        browser.sees(&format!("Waiting for the first event from {name}")).await;
        browser.press(way).await;
        browser.sees(words).await;
        let pasted = text(&browser.script("return document.querySelector('.snippet pre').textContent").await);
        let mut shell = Program::start(
            Command::new("sh")
                .args(["-c", &format!("{pasted}\n{then}")])
                .env("PYTHONPATH", cached("otel"))
                .env("no_proxy", "127.0.0.1"),
        );
        assert!(shell.exit().await.success());
        browser.sees("Connected.").await;
        browser.press("Connect another").await;
    }
    assert_has(
        &server.get("agents").await.is(200)["items"],
        serde_json::json!([{"name": name, "supervisor_id": root, "event_count": 4}]),
    );
    for (way, words) in [
        ("Model proxy", "/proxy/openai/v1"),
        ("Python", "@agent.guard"),
        ("MCP", "/mcp/gateway/time"),
        ("Claude", "watchbill claude-code"),
        ("Prometheus", "alertmanagers:"),
        ("Any program", "watchbill wrap"),
    ] {
        browser.press(way).await;
        browser.sees(words).await;
    }
    browser.no_longer_sees("wbt_").await;
    browser.close().await;
}
