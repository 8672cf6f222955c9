//! A call that both a span and its agent tell of.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    other_calls_are_not_hidden,
    two_reports_of_a_call_merge_whichever_comes_first,
    a_denied_call_that_ran_anyway_raises_its_alert,
    a_total_of_reported_calls_adds_nothing,
    a_checked_call_counts_once,
    a_reported_call_counts_once_whichever_comes_first
);

async fn a_checked_call_counts_once(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.put(&format!("supervisors/{root}"), json!({"masking": {"paths": ["tool.args.pin"]}})).await.is(200);
    app.enforce(&root, guard("cap", "tool.args.amount > 99", json!({"type": "deny"}))).await;
    let worker = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let args = |amount| json!({"amount": amount, "pin": "1234"});
    worker.check(&call("1", "shop/refund", json!({"amount": 5.0, "pin": "1234", "default": true}))).await;
    worker.check(&call("2", "shop/refund", args(500))).await;

    let spans = [(1, 7), (2, 5), (3, 500), (4, 5)]
        .map(|(id, amount)| span(1, id, 0, tool_use("refund", args(amount))));
    for _ in 0..2 {
        worker.export(&spans).await;
    }
    worker.report(json!({"agent": "worker", "kind": "tool_call", "check": "1", "ok": true})).await;
    let told = |event: &Value| event["id"].as_str().map(|id| id[id.len() - 1..].to_owned());
    let ids: Vec<_> = app.events("worker").await.iter().filter_map(told).collect();
    assert_eq!(ids, ["1", "2", "1", "4"], "both checks, and the spans of the two calls that had none");
}

async fn a_reported_call_counts_once_whichever_comes_first(app: TestServer) {
    let worker = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let report = async |id: &str, tokens: u64| {
        let event =
            json!({"id": id, "agent": "worker", "kind": "model_call", "usage": {"input_tokens": tokens}});
        worker.post("events", event).await.is(200)["duplicates"].take()
    };
    assert_eq!(report("a", 1).await, 0);
    worker.export(&[span(1, 1, 0, chat(1)), span(1, 2, 0, chat(10)), span(1, 3, 0, chat(10))]).await;
    assert_eq!([report("b", 10).await, report("b", 10).await, report("c", 10).await], [1, 1, 1]);
    assert_eq!(app.totals("worker").await, [3, 21]);

    assert_eq!(report("d", 10).await, 0);
    worker.export(&[span(1, 4, 0, chat(100))]).await;
    app.pass(61).await;
    assert_eq!(report("e", 100).await, 0);
    assert_eq!(app.totals("worker").await, [6, 231]);
}

async fn other_calls_are_not_hidden(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    let worker = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    app.decide(&worker.refund("1", 900).await, "approve", json!({})).await.is(200);
    worker.refund("1", 900).await;
    worker.check(&call("2", "github/delete", json!({"repo": "x"}))).await;
    let before = app.totals("worker").await[0];
    let refund = || tool_use("refund", json!({"amount": 900}));
    let uses = [
        refund(),
        refund(),
        tool_use("fs/delete", json!({"repo": "x"})),
        tool_use("delete", json!({"path": "/etc"})),
    ];
    worker.export(&(1..).zip(uses).map(|(id, plain)| span(1, id, 0, plain)).collect::<Vec<_>>()).await;
    assert_eq!(app.totals("worker").await[0], before + 3);
}

async fn a_total_of_reported_calls_adds_nothing(app: TestServer) {
    let mut total = agent_run("worker");
    total["gen_ai.usage.input_tokens"] = json!(300);
    app.report(json!({"agent": "worker", "kind": "model_call", "usage": {"input_tokens": 300}})).await;
    app.export(&[span(1, 1, 0, total.clone())]).await;
    assert_eq!(app.totals("worker").await, [2, 300]);
    app.pass(3600).await;
    app.export(&[span(2, 1, 0, total)]).await;
    assert_eq!(app.totals("worker").await, [3, 600]);
}

async fn two_reports_of_a_call_merge_whichever_comes_first(app: TestServer) {
    let root = app.root_over("worker").await;
    app.budget(("supervisor", &root), "money", "day", 100.0).await;
    let spent = json!({"type": "window", "aggregate": "sum", "field": "usage.cost", "where": "event.kind == 'model_call'", "within": "1h", "operator": "==", "value": 14});
    app.enforce(&root, guard("fourteen", spent, json!({"type": "deny"}))).await;
    let worker = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let with_cost = |id: &str, tokens: u64| {
        let mut event = model_call(json!({"input_tokens": tokens, "cost": 7}));
        event["id"] = json!(id);
        worker.post("events", event)
    };
    worker.export(&[span(1, 1, 0, chat(1_000))]).await;
    for _ in 0..2 {
        assert_eq!(with_cost("a", 1_000).await.is(200)["duplicates"], 1);
    }
    assert_has(&app.first_budget().await, json!({"spent": 7.0, "estimated": 0.0, "unpriced": []}));

    with_cost("b", 2_000).await.is(200);
    worker.export(&[span(1, 2, 0, chat(2_000))]).await;
    assert_eq!(app.first_budget().await["spent"], 14.0);
    assert_eq!(app.totals("worker").await, [2, 3_000]);
    assert_eq!(app.refund("1", 1).await["cause"], "POLICY");
    assert_eq!(app.restart().await.refund("2", 1).await["cause"], "POLICY");
}

async fn a_denied_call_that_ran_anyway_raises_its_alert(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, guard("never", "true", json!({"type": "deny"}))).await;
    let worker = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let results =
        [(1, "Watchbill denied refund: no", json!([])), (2, "Refunded", json!(["unauthorized_call"]))];
    for (id, result, alerts) in results {
        worker.refund(&id.to_string(), id).await;
        let mut traced = tool_use("refund", json!({"amount": id}));
        traced["gen_ai.tool.call.result"] = json!(result);
        worker.export(&[span(1, id, 0, traced)]).await;
        assert_eq!(app.alert_names(&root).await, alerts);
    }
}
