//! What is really in the database, and how the server copes when that goes wrong.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use sea_orm::{ConnectionTrait, DatabaseConnection, Statement};
use serde_json::json;

use crate::support::*;

on_both_databases!(
    the_schema_itself_refuses_impossible_rows,
    secrets_are_stored_only_as_hashes,
    an_event_commits_with_its_effects_or_not_at_all,
    a_failed_job_is_tried_again_later,
    readiness_follows_the_database_and_liveness_does_not,
    clients_that_hang_up_leave_no_transaction_open,
    events_and_approvals_at_once_never_find_the_database_locked,
    ids_that_look_like_numbers_stay_text,
    windows_and_budgets_go_by_the_moment_and_not_its_spelling,
    an_export_may_hold_no_span_or_ten_thousand,
);

async fn column(db: &DatabaseConnection, sql: &str) -> Vec<String> {
    let rows = db.query_all_raw(Statement::from_string(db.get_database_backend(), sql)).await.unwrap();
    rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect()
}

async fn the_schema_itself_refuses_impossible_rows(app: TestServer) {
    let (one, two) = (app.root_with("worker", json!({})).await, app.supervisor("two", None).await);
    app.try_intervention("RESTART", "worker").await.is(201);
    let db = app.database.connect().await;
    assert_eq!(column(&db, &format!("SELECT name FROM supervisors WHERE id = '{two}'")).await, ["two"]);
    let impossible = [
        "UPDATE supervisors SET name = 'same'".to_owned(),
        "UPDATE supervisors SET status = 'ASLEEP'".to_owned(),
        format!("DELETE FROM supervisors WHERE id = '{one}'"),
        "UPDATE agents SET team_role = 'LEAD'".to_owned(),
        "UPDATE approvals SET status = 'APPROVED'".to_owned(),
        "UPDATE interventions SET status = 'COMPLETED'".to_owned(),
    ];
    for sql in impossible {
        let refusal = db.execute_unprepared(&sql).await.expect_err(&sql).to_string();
        assert!(refusal.contains("constraint"), "{sql}: {refusal}");
    }
}

async fn secrets_are_stored_only_as_hashes(app: TestServer) {
    app.user("viewer", "VIEWER").await;
    app.sign_in("viewer").await;
    app.issue(json!({"role": "VIEWER"})).await;
    let db = app.database.connect().await;
    assert!(column(&db, "SELECT password_hash FROM users").await[0].starts_with("$argon2id$"));
    let hashes =
        column(&db, "SELECT secret_hash FROM tokens UNION ALL SELECT secret_hash FROM sessions").await;
    assert_eq!(hashes.iter().map(|hash| hex::decode(hash).unwrap().len()).collect::<Vec<_>>(), [32, 32]);
}

async fn an_event_commits_with_its_effects_or_not_at_all(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, overload_policy("load", json!([{"type": "restart_agent"}]))).await;
    let (db, before) = (app.database.connect().await, app.feed_cursor().await);
    db.execute_unprepared("ALTER TABLE cooldowns RENAME TO hidden").await.unwrap();

    let harmless =
        async |n| app.post("events", json!({"agent": "worker", "kind": "task", "id": format!("{n}")})).await;
    let (failed, neighbours) =
        tokio::join!(app.post("events", overload("worker")), join_all((0..8).map(harmless)));
    assert!(!failed.is(500).to_string().contains("cooldowns"), "an internal cause reached the client");
    assert!(neighbours.iter().all(|reply| reply.body["accepted"] == 1), "{neighbours:?}");
    assert_eq!(app.get("agents/worker").await.is(200)["event_count"], 8);
    assert_eq!(app.interventions(&root).await, json!([]));
    assert_eq!(
        app.feed_cursor().await.parse::<u32>().unwrap(),
        before.parse::<u32>().unwrap() + 1,
        "only the agent's status changed"
    );

    db.execute_unprepared("ALTER TABLE hidden RENAME TO cooldowns").await.unwrap();
    app.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!(["TAKEN"]));
}

async fn a_failed_job_is_tried_again_later(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let id = app.intervene("STEER", "worker").await;
    let db = app.database.connect().await;
    db.execute_unprepared("ALTER TABLE commands RENAME TO hidden").await.unwrap();
    assert!(app.server.run_due_jobs().await.is_err());
    db.execute_unprepared("ALTER TABLE hidden RENAME TO commands").await.unwrap();

    app.run_jobs().await;
    assert_eq!(app.intervention(&id).await["status"], "APPROVED");
    app.pass(1).await;
    assert_eq!(app.intervention(&id).await["status"], "EXECUTING");
    assert_eq!(column(&db, "SELECT kind FROM jobs").await, ["time_out_intervention"]);
}

async fn readiness_follows_the_database_and_liveness_does_not(app: TestServer) {
    let db = app.database.connect().await;
    db.execute_unprepared("ALTER TABLE revision RENAME TO hidden").await.unwrap();
    app.anonymous().get("/healthz").await.is(200);
    app.anonymous().get("/readyz").await.refuses(503, "database is unavailable");
    db.execute_unprepared("ALTER TABLE hidden RENAME TO revision").await.unwrap();
    app.anonymous().get("/readyz").await.is(200);
}

async fn clients_that_hang_up_leave_no_transaction_open(app: TestServer) {
    for round in 0..10 {
        let impatient = (0..10).map(|n| {
            let request =
                app.request(Method::POST, "supervisors").json(&json!({"name": format!("{round}-{n}")}));
            request.timeout(Duration::from_micros(500 + 700 * n)).send()
        });
        join_all(impatient).await;
    }
    let db = app.database.connect().await;
    for n in 0..10 {
        let id = app.supervisor(&format!("patient-{n}"), None).await;
        assert_eq!(column(&db, &format!("SELECT id FROM supervisors WHERE id = '{id}'")).await, [id]);
    }
    let unrecorded = "SELECT id FROM supervisors WHERE id NOT IN (SELECT subject_id FROM feed_entries)";
    assert_eq!(column(&db, unrecorded).await, [""; 0]);
}

async fn events_and_approvals_at_once_never_find_the_database_locked(app: TestServer) {
    app.enforce(&app.root_over("worker").await, held_refunds(json!({}))).await;
    let held = join_all((0..20).map(async |n| app.refund(&n.to_string(), 500).await)).await;
    let approvals = held.iter().map(async |call| app.decide(call, "approve", json!({})).await.is(200));
    tokio::join!(join_all(approvals), join_all((0..20).map(|_| app.report(heartbeat("worker")))));
    assert_eq!((app.pending_approvals().await, app.totals("worker").await[0]), (json!([]), 40));
}

async fn ids_that_look_like_numbers_stay_text(app: TestServer) {
    app.export(&[span(1, 0x1234_5678_9012_3e45, 7, chat(1)), span(1, 0x0000_0000_0000_0010, 7, chat(1))])
        .await;
    assert_eq!(
        app.database.texts("SELECT span_id FROM spans ORDER BY 1").await,
        ["0000000000000010", "1234567890123e45"]
    );
}

async fn windows_and_budgets_go_by_the_moment_and_not_its_spelling(app: TestServer) {
    let root = app.root_over("worker").await;
    app.create("budgets", json!({"target_type": "SUPERVISOR", "target_id": root, "measure": "TOKENS", "period": "HOUR", "limit": 10})).await;
    let thought = json!({"agent": "worker", "kind": "model_call", "usage": {"input_tokens": 10}});
    app.report(thought.clone()).await;
    assert_eq!(app.refund("1", 1).await["cause"], "BUDGET");
    app.pass(90 * 60).await;
    assert_eq!(app.refund("2", 1).await["verdict"], "allow");

    app.report(thought).await;
    let any =
        policy("any", "INTERVENTION", "event.kind == 'model_call'", json!([{"type": "alert"}])).to_string();
    for (from, matched) in
        [("2026-03-02T04:00:00-05:00", 2), ("2026-03-02T04:30:00-05:00", 1), ("2026-03-02T11:00:00+01:00", 1)]
    {
        assert_eq!(
            app.post("backtests", json!({"source": any, "from": from})).await.is(200)["matched"],
            matched,
            "{from}"
        );
    }
}

async fn an_export_may_hold_no_span_or_ten_thousand(app: TestServer) {
    app.export(&[]).await;
    let calls = (2..=10_000).map(|id| span(1, id, 1, chat(1)));
    app.export(&Vec::from_iter(calls.chain([span(1, 1, 0, agent_run("worker"))]))).await;
    assert_eq!(app.totals("worker").await, [10_000, 9_999]);
}

#[tokio::test]
async fn sqlite_is_the_one_that_is_compiled_with_our_options() {
    let options =
        crate::support::Database::migrated(Engine::Sqlite).await.texts("PRAGMA compile_options").await;
    assert!(
        ["ENABLE_QPSG", "DEFAULT_MEMSTATUS=0"].iter().all(|option| options.contains(&option.to_string())),
        "{options:?}"
    );
}
