//! The audit log, and the subscriptions that read it.

use futures_util::future::join_all;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use watchbill_entity::Timestamp;

use crate::support::{PASSWORD, Socket, TestServer, assert_has, each, text};

on_both_databases!(
    the_log_says_who_changed_what_and_its_chain_verifies,
    routine_events_stay_out_of_it,
    a_subscriber_sees_each_status_live_and_resumes_without_a_gap,
    a_subscriber_far_behind_gets_everything_in_order,
    a_sockets_operations_each_get_a_backlog_larger_than_its_buffers,
    each_of_a_crowd_of_subscribers_is_woken_for_each_change,
    a_subscription_keeps_to_its_subtree_and_role,
    a_subscription_reads_rows_as_they_are_now,
    a_cursor_that_is_not_in_the_feed_is_refused,
);

async fn the_log_says_who_changed_what_and_its_chain_verifies(app: TestServer) {
    app.user("operator", "OPERATOR").await;
    let operator = app.sign_in("operator").await;
    let token = app.issue(json!({"role": "VIEWER"})).await.token.unwrap();
    let (_node, other) = app.second_node().await;
    let root = app.root_with("worker", json!({})).await;
    join_all(
        (0..10).map(|n| [&*app, &other][n % 2].report(json!({"agent": format!("a{n}"), "kind": "task"}))),
    )
    .await;
    app.pass(60).await;
    operator.post(&format!("supervisors/{root}/pause"), json!({})).await.is(200);

    let fields = "cursor at topic action subjectId supervisorId actor actorId payload payloadDigest hash";
    let log = app.graphql(&format!("{{ auditLog(first: 500) {{ nodes {{ {fields} }} }} }}")).await["auditLog"]["nodes"].take();
    assert_has(
        &log[0],
        json!({"actor": "operator", "topic": "SUPERVISOR", "action": "paused", "subjectId": root, "at": "2026-03-02T09:01:00.000000Z"}),
    );
    assert_has(&serde_json::from_str(&text(&log[0]["payload"])).unwrap(), json!({"status": "PAUSED"}));
    for secret in [PASSWORD, "argon2", &token, &hex::encode(Sha256::digest(&token))] {
        assert!(!log.to_string().contains(secret), "the log holds {secret}");
    }

    // The format in docs/architecture.md, followed as an outside auditor would.
    let mut previous = json!("");
    for (seq, entry) in (1..).zip(log.as_array().unwrap().iter().rev()) {
        assert_eq!(entry["cursor"], seq.to_string());
        assert_eq!(entry["payloadDigest"], hex::encode(Sha256::digest(text(&entry["payload"]))));
        let micros = text(&entry["at"]).parse::<Timestamp>().unwrap().as_micros();
        let rest = ["topic", "action", "subjectId", "supervisorId", "actor", "actorId", "payloadDigest"]
            .map(|field| entry[field].clone());
        let chained: Value = [previous, json!(seq), json!(micros)].into_iter().chain(rest).collect();
        assert_eq!(entry["hash"], hex::encode(Sha256::digest(chained.to_string())));
        previous = entry["hash"].clone();
    }
}

async fn routine_events_stay_out_of_it(app: TestServer) {
    let heartbeat = json!({"agent": "a", "kind": "heartbeat", "instance": "i"});
    app.report(heartbeat.clone()).await;
    let before = app.feed_cursor().await;
    app.report(json!([heartbeat, {"agent": "a", "kind": "tool_call"}])).await;
    app.commands("a", "i").await;
    assert_eq!(app.feed_cursor().await, before);
}

async fn a_subscriber_sees_each_status_live_and_resumes_without_a_gap(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let subscription = |after: &str| {
        format!(r#"subscription {{ interventionStatus(after: "{after}") {{ cursor status }} }}"#)
    };
    let start = app.feed_cursor().await;
    let mut statuses = Socket::run(&app, &subscription(&start)).await;
    let mut approvals = Socket::run(
        &app,
        &format!(
            r#"subscription {{ approvals(after: "{start}") {{ action status approval {{ summary }} }} }}"#
        ),
    )
    .await;

    let id = text(&app.try_intervention("RESTART", "worker").await.is(201)["id"]);
    let first = statuses.item().await;
    assert_eq!(first["status"], "PENDING");
    assert_eq!(
        approvals.item().await,
        json!({"action": "requested", "status": "PENDING", "approval": {"summary": "Restart worker"}})
    );
    app.put(&format!("interventions/{id}/approve"), json!({})).await.is(200);
    assert_eq!(approvals.item().await["status"], "APPROVED");

    let app = app.restart().await;
    assert_eq!(approvals.next().await["code"], 1001);
    app.run_jobs().await;
    let mut resumed = Socket::run(&app, &subscription(&text(&first["cursor"]))).await;
    assert_eq!(each(&resumed.items(2).await, "status"), json!(["APPROVED", "EXECUTING"]));
    app.answer(&app.commands("worker", "i").await[0], true).await.is(200);
    assert_eq!(resumed.item().await["status"], "COMPLETED");
}

async fn a_subscriber_far_behind_gets_everything_in_order(app: TestServer) {
    app.report((0..230).map(|n| json!({"agent": format!("a{n}"), "kind": "task"})).collect()).await;
    let head: usize = app.feed_cursor().await.parse().unwrap();
    assert!(head > 400);
    let mut socket = Socket::run(&app, r#"subscription { changes(after: "0") { cursor } }"#).await;
    assert_eq!(
        each(&socket.items(head).await, "cursor"),
        (1..=head).map(|cursor| cursor.to_string()).collect::<Value>()
    );
}

async fn a_sockets_operations_each_get_a_backlog_larger_than_its_buffers(app: TestServer) {
    const OPERATIONS: usize = 40;
    app.report((0..50).map(|n| json!({"agent": format!("a{n}"), "kind": "task"})).collect()).await;
    let head: usize = app.feed_cursor().await.parse().unwrap();
    let mut socket = Socket::connect(&app).await;
    for id in 0..OPERATIONS {
        socket.start(&id.to_string(), r#"subscription { changes(after: "0") { cursor } }"#).await;
    }
    let mut cursors = vec![Vec::new(); OPERATIONS];
    for _ in 0..OPERATIONS * head {
        let message = socket.next().await;
        let id: usize = text(&message["id"]).parse().unwrap();
        cursors[id].push(text(&message["payload"]["data"]["changes"]["cursor"]));
    }
    assert_eq!(cursors, vec![Vec::from_iter((1..=head).map(|cursor| cursor.to_string())); OPERATIONS]);
}

async fn each_of_a_crowd_of_subscribers_is_woken_for_each_change(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let after = app.feed_cursor().await;
    let subscription = format!(r#"subscription {{ changes(after: "{after}") {{ action }} }}"#);
    let mut crowd = join_all((0..100).map(|_| Socket::run(&app, &subscription))).await;
    for (verb, action) in [("pause", "paused"), ("resume", "resumed"), ("pause", "paused")] {
        app.post(&format!("supervisors/{root}/{verb}"), json!({})).await.is(200);
        for socket in &mut crowd {
            assert_eq!(socket.item().await["action"], action);
        }
        // Those who leave must not take the turns of those who stay.
        crowd.drain(..20);
    }
}

async fn a_subscription_keeps_to_its_subtree_and_role(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let viewer = app.issue(json!({"role": "VIEWER", "supervisor_id": root})).await;
    let start = app.feed_cursor().await;
    let mut filtered = Socket::run(&app, &format!(r#"subscription {{ supervisorEvents(supervisorId: "{root}", after: "{start}") {{ action status }} }}"#)).await;
    let mut scoped = Socket::run(
        &viewer,
        &format!(r#"subscription {{ changes(after: "{start}") {{ action subjectId }} }}"#),
    )
    .await;

    app.root_with("elsewhere", json!({})).await;
    app.issue(json!({"role": "VIEWER", "supervisor_id": root})).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.post(&format!("supervisors/{child}/stop"), json!({})).await.is(200);
    assert_eq!(
        filtered.items(3).await,
        json!([
            {"action": "created", "status": "SPAWNING"}, {"action": "started", "status": "ACTIVE"}, {"action": "stopped", "status": "TERMINATED"},
        ])
    );
    assert_eq!(each(&scoped.items(3).await, "subjectId"), json!([child, child, child]));
}

async fn a_subscription_reads_rows_as_they_are_now(app: TestServer) {
    let mut socket =
        Socket::run(&app, r#"subscription { alerts(after: "0") { alertGroup { agents { status } } } }"#)
            .await;
    let raise =
        async |name: &str| app.report(json!({"agent": "a", "kind": "alert", "alert": {"name": name}})).await;
    raise("first").await;
    assert_eq!(socket.item().await["alertGroup"]["agents"][0]["status"], "RUNNING");
    app.intervene("PAUSE", "a").await;
    raise("second").await;
    assert_eq!(socket.item().await["alertGroup"]["agents"][0]["status"], "PAUSED");
}

async fn a_cursor_that_is_not_in_the_feed_is_refused(app: TestServer) {
    for (after, expected) in
        [("99", json!({"code": "CONFLICT", "refetch": true})), ("-1", json!({"code": "VALIDATION_ERROR"}))]
    {
        let mut socket =
            Socket::run(&app, &format!(r#"subscription {{ changes(after: "{after}") {{ cursor }} }}"#)).await;
        assert_has(&socket.next().await, json!({"type": "error", "payload": [{"extensions": expected}]}));
    }
}
