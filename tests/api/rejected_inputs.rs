//! Input that cannot be taken is counted, with its cause.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(every_way_in_is_counted_and_no_value_is_kept, one_sender_has_few_rows_and_they_expire);

async fn listed(api: &Api) -> Vec<Value> {
    api.graphql("{ rejectedInputs { sender kind cause count } }").await["rejectedInputs"]
        .as_array()
        .unwrap()
        .clone()
}

async fn every_way_in_is_counted_and_no_value_is_kept(app: TestServer) {
    let sender = app.issue(json!({"name": "shop", "role": "AGENT", "agent": "a"})).await;
    let odd = json!({"agent": "a", "kind": "heartbeat", "ok": "4111 private"});
    sender.post("events", json!([heartbeat("a"), odd, odd])).await.is(200);
    sender.post("check", json!({"agent": "a"})).await.is(400);
    sender.post("/api/v2/alerts", json!([{"labels": {}}])).await.is(400);
    sender.post("hooks/claude-code", json!({"hook_event_name": "PreToolUse"})).await.is(200);
    sender
        .try_export(&[span(0, 1, 0, chat(1)), span(0, 2, 0, chat(1)), span(1, 1, 0, chat(1))])
        .await
        .is(200);
    app.issue(json!({"role": "VIEWER"})).await.post("events", json!([])).await.is(403);

    let rows = listed(&app).await;
    let wanted = [
        ("EVENT", 2, "ok"),
        ("CHECK", 1, "tool"),
        ("ALERT", 1, "no labels"),
        ("HOOK", 1, "tool_name"),
        ("SPAN", 2, "traceId is all zeroes"),
    ];
    for (kind, count, cause) in wanted {
        let row = rows.iter().find(|row| row["kind"] == kind).unwrap();
        assert_eq!(row["count"], count, "{row}");
        assert_says(&row["cause"], cause);
        assert_says(&row["sender"], "shop");
    }
    assert_eq!(rows.len(), wanted.len());
    assert!(!app.database.dump().await.concat().contains("private"));
    let seen = listed(&app.issue(json!({"role": "VIEWER"})).await).await;
    assert_eq!((seen.len(), json!(seen).to_string().contains("traceId")), (wanted.len(), false));
}

async fn one_sender_has_few_rows_and_they_expire(app: TestServer) {
    let odd = |letter: char| json!({"agent": "a", "kind": "heartbeat", format!("key_{letter}"): 1});
    app.post("events", ('a'..='z').map(odd).collect()).await.is(200);
    assert_eq!(listed(&app).await.iter().map(|row| row["count"].as_u64().unwrap()).sum::<u64>(), 26);
    app.pass(1).await;
    app.post("events", ('A'..='E').map(odd).collect()).await.is(200);
    assert_eq!(app.database.count("rejected_inputs").await, 20);
    app.pass(7 * 24 * 3600 + 1).await;
    assert_eq!(listed(&app).await.len(), 0);
    app.post("events", odd('a')).await.is(200);
    assert_eq!(app.database.count("rejected_inputs").await, 1);
}
