//! What goes by itself with age, and what an admin prunes.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    plain_heartbeats_are_rolled_up_after_a_day_and_events_go_after_thirty,
    nothing_goes_that_a_window_or_a_held_call_still_needs,
    an_admin_prunes_what_has_ended_and_the_chain_still_verifies,
    records_go_ninety_days_after_they_have_ended_and_open_ones_stay,
    the_manual_says_what_becomes_of_every_table,
);

const DAY: u64 = 86_400;

async fn age(app: &TestServer, seconds: u64) {
    app.pass(seconds).await;
    app.server.run_retention().await.unwrap();
}

async fn plain_heartbeats_are_rolled_up_after_a_day_and_events_go_after_thirty(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, overload_policy("load", json!([{"type": "alert"}]))).await;
    let beat = |load: u32| json!({"agent": "worker", "kind": "heartbeat", "metrics": {"load": load}});
    app.report(
        (0..600)
            .map(|n| beat(n % 2 * 4))
            .chain([beat(99), json!({"agent": "worker", "kind": "task"})])
            .collect(),
    )
    .await;
    let hours = async || {
        let query = r#"{ heartbeatHours(agent: "worker") { nodes { hour count metrics } } }"#;
        app.graphql(query).await["heartbeatHours"]["nodes"].take()
    };

    age(&app, DAY).await;
    assert_eq!((app.database.count("events").await, hours().await), (602, json!([])));
    for _ in 0..2 {
        age(&app, 1).await;
        assert_eq!(each(&json!(app.events("worker").await), "kind"), json!(["heartbeat", "task"]));
        let rolled_up = hours().await;
        let load = json!({"count": 600, "min": 0.0, "max": 4.0});
        assert_has(
            &rolled_up,
            json!([{"hour": "2026-03-02T09:00:00.000000Z", "count": 600, "metrics": {"load": load}}]),
        );
        assert!((rolled_up[0]["metrics"]["load"]["mean"].as_f64().unwrap() - 2.0).abs() < 1e-9);
    }

    assert_says(
        &app.backtest(&overload_policy("load", json!([{"type": "alert"}]))).await["note"],
        "rolled up",
    );

    age(&app, 29 * DAY - 2).await;
    assert_eq!(app.events("worker").await.len(), 2);
    age(&app, DAY + 1).await;
    assert_eq!(
        (app.database.count("events").await, app.database.count("snapshots").await, hours().await),
        (0, 0, json!([]))
    );
    assert_eq!(app.alert_names(&root).await, json!(["load"]));

    app.report(beat(1)).await;
    assert_eq!(app.get("agents/worker").await.is(200)["event_count"], 603);
    assert_eq!(app.backtest(&overload_policy("load", json!([{"type": "alert"}]))).await["judged"], 1);
    age(&app, DAY + 1).await;
    assert_eq!(each(&hours().await, "count"), json!([1]));
}

async fn nothing_goes_that_a_window_or_a_held_call_still_needs(engine: Engine) {
    let app = TestServer::configured(engine, |config| {
        (config.retention.events, config.approval_deadline) =
            (Duration::from_secs(60), Duration::from_secs(DAY));
    })
    .await;
    let root = app.root_over("worker").await;
    let spent = json!({"type": "window", "aggregate": "sum", "field": "tool.args.amount", "within": "1h", "operator": ">", "value": 100});
    app.enforce(&root, guard("spend", spent, json!({"type": "require_approval"}))).await;
    assert_eq!(app.refund("1", 60).await["verdict"], "allow");

    age(&app, 3599).await;
    let app = app.restart().await;
    let held = app.refund("2", 60).await;
    assert_eq!(held["verdict"], "pending");
    age(&app, 3 * 3600).await;
    assert_eq!(each(&json!(app.events("worker").await), "id"), json!(["2"]));
    app.decide(&held, "approve", json!({})).await.is(200);
    age(&app, 30).await;
    assert_eq!(app.refund("2", 60).await["verdict"], "allow");
    age(&app, 3 * 3600).await;
    assert_eq!(app.database.count("events").await, 0);
}

async fn an_admin_prunes_what_has_ended_and_the_chain_still_verifies(desk: Desk) {
    let root = desk.root_over("worker").await;
    desk.enforce(&root, held_refunds(json!({}))).await;
    desk.decide(&desk.refund("1", 500).await, "reject", json!({})).await.is(200);
    desk.intervene("PAUSE", "worker").await;
    desk.model.will("desk", [says("Hello")]);
    let run = desk.run("Hello").await;
    desk.report((0..150).map(|n| heartbeat(&format!("a{n}"))).collect()).await;
    desk.app.pass(DAY).await;
    let (old, kept) = (desk.feed_cursor().await, text(&desk.app.database.verified(&[])["head"]));
    desk.app.pass(31 * DAY).await;
    let recent = desk.intervene("RESUME", "worker").await;

    let prune = |before: &str| {
        format!(
            r#"mutation {{ pruneHistory(before: "{before}") {{ auditEntries interventions approvals runs }} }}"#
        )
    };
    assert_says(
        &desk.graphql_error(&prune("2026-03-20T00:00:00Z"), "VALIDATION_ERROR").await,
        "retention.events",
    );
    let entries: Value = old.parse().unwrap();
    let expected = json!({"auditEntries": entries, "interventions": 1, "approvals": 1, "runs": 1});
    assert_eq!(desk.graphql(&prune("2026-03-04T00:00:00Z")).await["pruneHistory"], expected);
    assert_eq!(desk.graphql(&prune("2026-03-04T00:00:00Z")).await["pruneHistory"]["auditEntries"], 0);
    desk.get(&format!("runs/{}", text(&run["id"]))).await.is(404);
    assert_eq!(each(&desk.interventions(&root).await, "id"), json!([recent]));
    assert_has(&desk.app.database.verified(&["--head", &kept]), json!({"pruned": entries, "fault": null}));
    let log = desk.graphql("{ auditLog(first: 1) { nodes { topic action } } }").await;
    assert_eq!(log["auditLog"]["nodes"], json!([{"topic": "DATA", "action": "pruned"}]));

    let follow = async |after: &str| {
        Socket::run(&desk, &format!(r#"subscription {{ changes(after: "{after}") {{ cursor }} }}"#)).await
    };
    assert_has(
        &follow("1").await.next().await,
        json!({"type": "error", "payload": [{"extensions": {"refetch": true}}]}),
    );
    assert_eq!(follow(&old).await.item().await["cursor"], (entries.as_u64().unwrap() + 1).to_string());

    let further = "UPDATE feed_head SET pruned_hash = (SELECT hash FROM feed_entries WHERE seq = pruned_seq + 1), pruned_seq = pruned_seq + 1";
    desk.app
        .database
        .execute(&format!(
            "{further}; DELETE FROM feed_entries WHERE seq = (SELECT pruned_seq FROM feed_head)"
        ))
        .await;
    assert_says(&desk.app.database.verified(&[])["fault"], "removed");
}

async fn records_go_ninety_days_after_they_have_ended_and_open_ones_stay(app: TestServer) {
    let root = app.root_over("worker").await;
    let (_receiver, _) = app.listen(&root, json!({})).await;
    app.report(json!([alert("worker", "over", "error"), alert("worker", "open", "error")])).await;
    for pod in ["old", "new"] {
        app.report(json!({"agent": "worker", "kind": "task", "instance": pod})).await;
        app.pass(60).await;
    }
    app.recover("worker", "over").await;
    for title in ["done", "waits"] {
        app.create("tasks", json!({"supervisor_id": root, "title": title})).await;
    }
    app.on_task(&app.claim("worker").await, "complete").await.is(200);
    app.database.execute("INSERT INTO gateway_calls (digest, check_id) VALUES ('d', 'c')").await;
    let left = async || {
        let lists = [
            "name FROM alert_groups",
            "title FROM tasks",
            "name FROM instances",
            "digest FROM gateway_calls",
        ];
        let union = lists.map(|list| format!("SELECT {list}")).join(" UNION ALL ");
        (
            app.database.texts(&format!("{union} ORDER BY 1")).await.join(" "),
            app.database.count("notices").await,
        )
    };

    age(&app, 600).await;
    let (all, notices) = left().await;
    assert_eq!(all, "d done new old open over waits");
    age(&app, 89 * DAY).await;
    let (later, no_fewer) = left().await;
    assert!(later == "d done new open over waits" && no_fewer >= notices, "{later}, {no_fewer}");
    age(&app, 2 * DAY).await;
    let (kept, fewer) = left().await;
    assert_eq!(kept, "new open waits");
    assert!(0 < fewer && fewer < no_fewer, "{fewer} of {no_fewer}");
    assert_eq!(app.database.count("firings").await, 1);
}

async fn the_manual_says_what_becomes_of_every_table(app: TestServer) {
    let listing = match app.database.url.starts_with("sqlite") {
        true => "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
        false => "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'",
    };
    let manual = std::fs::read_to_string(in_checkout("docs/data.md")).unwrap();
    let rows = manual.lines().filter_map(|line| line.strip_prefix('|')?.split_once('|'));
    let explained = String::from_iter(rows.filter(|(_, fate)| fate.len() > 10).map(|(tables, _)| tables));
    let mut tables = app.database.texts(listing).await;
    tables.retain(|table| !explained.contains(&format!("`{table}`")));
    assert_eq!(tables, [""; 0], "give each a retention, or a reason to have none");
}
