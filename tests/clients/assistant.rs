//! `/mcp`, driven by the official MCP client.

use serde_json::{Value, json};

use super::mcp::Client;
use crate::support::*;

async fn call(client: &mut Client, tool: &str, arguments: Value) -> Value {
    let mut result = client.ask(json!(["call_tool", tool, arguments])).await;
    assert_eq!(result["isError"], false, "{result}");
    result["structuredContent"].take()
}

async fn refusal(client: &mut Client, tool: &str, arguments: Value) -> String {
    let result = client.ask(json!(["call_tool", tool, arguments])).await;
    assert_eq!(result["isError"], true, "{result}");
    text(&result["content"][0]["text"])
}

async fn plans_and_cycles_and_cannot_approve(mode: &str) {
    let app: TestServer = prepare(Engine::Sqlite).await;
    let root = app.root_over("worker").await;
    app.supervisor("elsewhere", None).await;
    let guard = app.enforce(&root, held_refunds(json!({}))).await;
    app.report(json!([alert("worker", "leak", "ERROR")])).await;
    let connect = async |role| {
        let mut client = Client::start(
            &format!("{}/mcp", app.url),
            &app.issue(json!({"role": role, "supervisor_id": root})).await,
            mode,
        );
        client.outcome().await;
        client
    };
    let client = &mut connect("OPERATOR").await;
    let tools = client.ask(json!(["list_tools"])).await["tools"].take();
    assert_eq!(tools.as_array().unwrap().len(), 12);
    assert_has(
        &tools[8],
        json!({"name": "intake", "inputSchema": {"required": ["request"], "properties": {"supervisor": {}, "breakdown": {"type": "array"}}}}),
    );

    let breakdown = json!([{"id": "a", "title": "Chart the reef", "effort": "XS"}, {"title": "Steer clear", "depends_on": ["a"]}]);
    let made = call(client, "intake", json!({"request": "Get past the reef", "breakdown": breakdown})).await;
    assert_has(&made, json!({"outcome": "PROPOSAL", "tasks": [{"stage": "READY"}, {"stage": "BLOCKED"}]}));
    assert_eq!(call(client, "intake", json!({"request": "chart that reef"})).await["outcome"], "DUPLICATE");
    assert_says(
        &refusal(client, "intake", json!({"request": "x", "insit": true})).await,
        "unknown field `insit`",
    );
    let id = call(client, "submit_candidates", json!({"candidates": [candidate("pump")]})).await["accepted"]
        [0]["id"]
        .take();
    call(client, "score_task", json!({"task_id": id, "value": 100, "reason": "We are sinking.\nDEGRADED"}))
        .await;

    let digest = call(client, "run_cycle", json!({"supervisor": "root"})).await;
    assert_has(
        &digest,
        json!({"ranked": [{"task_id": id, "is_new": true}, {"label": "Inbox/a"}, {}], "gates": [{"link": format!("{}/digest/{root}", app.url)}]}),
    );
    assert_says(&text(&digest["digest"]), r"We are sinking.\nDEGRADED");
    assert_eq!(call(client, "get_digest", json!({})).await["cycle_id"], digest["cycle_id"]);
    assert_says(
        &refusal(client, "run_cycle", json!({"supervisor": "elsewhere"})).await,
        "no supervisor is named",
    );

    let held = app.refund("1", 100).await;
    let link = json!(format!("{}/approvals/{}", app.url, text(&held["approval_id"])));
    assert_eq!(
        call(client, "get_approval_link", json!({"approval_id": held["approval_id"]})).await["link"],
        link
    );
    assert_says(
        &client.ask(json!(["call_tool", "approve", {"approval_id": held["approval_id"]}])).await["error"],
        "no tool named approve",
    );
    assert_eq!(app.claim("worker").await, json!(null));

    let viewer = &mut connect("VIEWER").await;
    assert_eq!(viewer.ask(json!(["list_tools"])).await["tools"].as_array().unwrap().len(), 8);
    assert_says(&refusal(viewer, "run_cycle", json!({})).await, "needs the role OPERATOR");
    assert_has(
        &call(viewer, "list_approvals", json!({})).await["items"],
        json!([{"link": link, "call": {"args": null}}, {"gate": "WORK"}]),
    );
    assert_has(
        &call(viewer, "list_fleet", json!({})).await,
        json!({"items": [{"name": "worker"}], "supervisors": [{"name": "root"}]}),
    );
    assert_has(&call(viewer, "list_alerts", json!({})).await["items"], json!([{"name": "leak"}]));
    assert_has(
        &call(viewer, "list_roadmaps", json!({})).await["items"],
        json!([{"name": "Inbox", "tasks": [{}, {}]}]),
    );
    assert_has(&call(viewer, "list_policies", json!({})).await["items"], json!([{"id": guard}]));
    let context = json!({"tool": {"name": "refund", "args": {"amount": 500}}});
    assert_eq!(
        call(viewer, "simulate_policy", json!({"policy_id": guard, "context": context})).await["result"],
        "true"
    );
}

#[tokio::test]
async fn in_the_current_revision() {
    plans_and_cycles_and_cannot_approve("auto").await;
}

#[tokio::test]
async fn in_the_previous_revision() {
    plans_and_cycles_and_cannot_approve("legacy").await;
}

#[tokio::test]
async fn a_credential_that_can_approve_is_refused() {
    let app: TestServer = prepare(Engine::Sqlite).await;
    app.user("mate", "OPERATOR").await;
    for api in [&*app, &app.issue(json!({"role": "OPERATOR", "can_approve": true})).await] {
        api.post("/mcp", json!({})).await.refuses(403, "without `can_approve`");
    }
    app.sign_in("mate").await.post("/mcp", json!({})).await.is(403);
}
