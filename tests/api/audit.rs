//! What an auditor is given: the search of calls, its exports, and decisions in the feed.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    calls_are_found_across_the_fleet_by_each_filter,
    denied_and_held_calls_outlast_other_events_and_can_be_erased,
    an_export_has_every_call_once_and_keeps_text_as_text,
    decisions_are_in_the_audit_log_and_can_be_followed,
    an_auditor_signs_in_and_decides_nothing,
);

const DAY: u64 = 86_400;

/// Six calls, whose `args.n` counts from 1.
async fn some_calls(app: &TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.agent("other", &root).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    app.enforce(&root, guard("no-shell", "tool.name == 'shell'", json!({"type": "deny"}))).await;
    let ask = async |agent: &str, tool: &str, n: u32| {
        app.check(&json!({"agent": agent, "id": n.to_string(), "conversation": "c", "tool": {"name": tool, "args": {"n": n, "amount": 500}}})).await
    };
    app.report_result(&ask("worker", "look", 1).await, Value::Null).await;
    ask("worker", "shell", 2).await;
    app.decide(&ask("worker", "refund", 3).await, "approve", json!({})).await.is(200);
    ask("worker", "refund", 3).await;
    app.pass(DAY).await;
    app.decide(&ask("other", "refund", 4).await, "reject", json!({})).await.is(200);
    app.report(json!([heartbeat("other"), {"agent": "other", "kind": "tool_call", "tool": {"name": "look", "args": {"n": 5}}}])).await;
    ask("other", "refund", 6).await;
}

async fn found(app: &Api, query: &str) -> Value {
    let (mut found, mut after) = (Vec::new(), String::new());
    loop {
        let page = app.get(&format!("calls?first=2&{query}{after}")).await.is(200);
        found.extend(page["items"].as_array().unwrap().iter().map(|call| call["args"]["n"].clone()));
        let Some(next) = page["next"].as_str() else { return found.into() };
        after = format!("&after={next}");
    }
}

async fn calls_are_found_across_the_fleet_by_each_filter(app: TestServer) {
    some_calls(&app).await;
    for (query, expected) in [
        ("", json!([6, 5, 4, 3, 2, 1])),
        ("oldest_first=true", json!([1, 2, 3, 4, 5, 6])),
        ("verdict=deny", json!([4, 2])),
        ("verdict=allow", json!([3, 1])),
        ("verdict=pending", json!([6])),
        ("held=true", json!([6, 4, 3])),
        ("held=false&tool=look", json!([5, 1])),
        ("agent=other", json!([6, 5, 4])),
        ("agent=worker&oldest_first=true", json!([1, 2, 3])),
        ("agent=other&verdict=deny", json!([4])),
        ("policy=no-shell", json!([2])),
        ("from=2026-03-03", json!([6, 5, 4])),
        ("to=2026-03-03&conversation=c", json!([3, 2, 1])),
    ] {
        assert_eq!(found(&app, query).await, expected, "{query}");
    }
    let counts = app
        .graphql(
            "{ all: calls(first: 1) { totalCount } denied: calls(filter: {verdict: DENY}) { totalCount } }",
        )
        .await;
    assert_eq!(counts, json!({"all": {"totalCount": 6}, "denied": {"totalCount": 2}}));
    assert_eq!(found(&app.issue(json!({"role": "VIEWER"})).await, "verdict=deny").await, json!([null, null]));
    app.get("calls?verdict=maybe").await.refuses(400, "verdict");
    app.get("calls?agent=nobody").await.refuses(404, "nobody");
    app.get("calls?from=2026-03-03&to=2026-03-01").await.refuses(400, "before");
    app.get("exports/audit.csv?from=2026-03-03&to=2026-03-01").await.refuses(400, "before");
}

async fn denied_and_held_calls_outlast_other_events_and_can_be_erased(app: TestServer) {
    some_calls(&app).await;
    app.pass(3_600).await;
    app.pass(40 * DAY).await;
    app.server.run_retention().await.unwrap();
    app.check(&call("7", "shell", json!({"n": 7}))).await;
    assert_eq!((app.events("other").await.len(), found(&app, "").await), (0, json!([7, 6, 4, 3, 2])));
    assert_eq!(found(&app, "verdict=deny&oldest_first=true&agent=worker").await, json!([2, 7]));

    app.graphql(r#"mutation { eraseConversation(conversation: "c", agent: "worker") { events } }"#).await;
    assert_eq!(found(&app, "").await, json!([7, 6, 4, null, null]));
    app.pass(365 * DAY).await;
    app.server.run_retention().await.unwrap();
    assert_eq!(found(&app, "").await, json!([7]));
}

async fn an_export_has_every_call_once_and_keeps_text_as_text(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(
        &root,
        guard("odd", "tool.args.n % 2 == 1", json!({"type": "deny", "reason": "=not {tool.args.n}"})),
    )
    .await;
    for some in Vec::from_iter(0..450).chunks(50) {
        let checks =
            some.iter().map(async |n| app.check(&call(&n.to_string(), "=tool,\"x\"", json!({"n": n}))).await);
        futures_util::future::join_all(checks).await;
    }
    let auditor = app.issue(json!({"role": "AUDITOR"})).await;
    let csv = text(&auditor.get("exports/calls.csv?verdict=deny").await.is(200));
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    assert_eq!(
        reader.headers().unwrap().iter().take(4).collect::<Vec<_>>(),
        ["at", "agent", "tool", "verdict"]
    );
    let rows = Vec::from_iter(reader.records().map(Result::unwrap));
    assert_eq!(
        (rows.len(), &rows[0][2], &rows[0][3], &rows[0][5][..6]),
        (225, "'=tool,\"x\"", "deny", "'=not ")
    );

    let lines = text(&auditor.get("exports/calls.jsonl").await.is(200));
    let mut numbers = Vec::from_iter(
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["args"]["n"].as_u64().unwrap()),
    );
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..450));
    auditor.get("exports/calls.csv?verdit=deny").await.refuses(400, "verdit");
}

async fn decisions_are_in_the_audit_log_and_can_be_followed(app: TestServer) {
    let cursor = app.feed_cursor().await;
    some_calls(&app).await;
    let follow = format!(
        r#"subscription {{ decisions(after: "{cursor}") {{ actionType tool cause agent {{ name }} }} }}"#
    );
    let decisions = Socket::run(&app, &follow).await.items(6).await;
    assert_eq!(
        each(&decisions, "actionType"),
        json!(["DENIED", "HELD", "ALLOWED", "HELD", "DENIED", "HELD"])
    );
    assert_eq!(
        decisions[4],
        json!({"actionType": "DENIED", "tool": "refund", "cause": "REJECTED", "agent": {"name": "other"}})
    );
    let log =
        app.graphql("{ auditLog(filter: {topic: CALL}) { totalCount nodes { payload } } }").await["auditLog"]
            .take();
    assert!(log["totalCount"] == 6 && !log.to_string().contains("amount"), "{log}");
}

async fn an_auditor_signs_in_and_decides_nothing(app: TestServer) {
    some_calls(&app).await;
    app.user("audit", "AUDITOR").await;
    let auditor = app.sign_in("audit").await;
    let seen = auditor.graphql("{ me { role canApprove } auditLog(first: 1) { nodes { action } } }").await;
    assert_eq!(
        seen,
        json!({"me": {"role": "AUDITOR", "canApprove": false}, "auditLog": {"nodes": [{"action": "signed_in"}]}})
    );
    let held = json!({"approval_id": auditor.pending_approvals().await[0]["id"]});
    auditor.decide(&held, "reject", json!({})).await.refuses(403, "yours is AUDITOR");
}
