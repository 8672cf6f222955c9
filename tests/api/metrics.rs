use serde_json::json;

use crate::support::*;

on_both_databases!(figures_are_counted_under_labels_that_no_user_chose);

async fn figures_are_counted_under_labels_that_no_user_chose(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    app.refund("1", 1).await;
    app.refund("2", 100).await;
    app.post("events", json!([alert("worker", "storm", "ERROR"), {}])).await.is(200);
    app.get("agents/worker").await.is(200);
    app.get("/worker").await.is(404);

    let figures = text(&app.issue(json!({"role": "VIEWER"})).await.get("/metrics").await.is(200));
    for line in [
        r#"watchbill_checks_total{verdict="allow"} 1"#,
        r#"watchbill_checks_total{verdict="deny"} 0"#,
        "watchbill_check_duration_seconds_count 1",
        r#"watchbill_events_total{outcome="accepted"} 1"#,
        r#"watchbill_events_total{outcome="rejected"} 1"#,
        r#"watchbill_agents{status="running"} 1"#,
        r#"watchbill_agents{status="paused"} 0"#,
        r#"watchbill_approvals_pending{kind="call"} 1"#,
        r#"watchbill_alert_groups_open{severity="error"} 1"#,
        r#"watchbill_http_requests_total{method="GET",route="/api/v1/agents/{name}",status="200"} 1"#,
    ] {
        assert!(figures.lines().any(|each| each == line), "no `{line}` in\n{figures}");
    }
    assert!(["worker", "refund", "storm"].iter().all(|word| !figures.contains(word)), "{figures}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_has_the_depth_of_the_queue_and_the_size_of_batches() {
    let app: TestServer = prepare(Engine::Postgres).await;
    app.root_over("worker").await;
    let holding = app.database.lock_agent("worker").await;
    let metrics = async || text(&app.get("/metrics").await.is(200));
    let second = async {
        app.database.has_a_waiter().await;
        app.report(json!([heartbeat("worker"), heartbeat("worker")])).await;
    };
    let release = async {
        eventually("one waits", async || metrics().await.contains("watchbill_queue_depth 1\n").then_some(()))
            .await;
        holding.rollback().await.unwrap();
    };
    tokio::join!(app.report(heartbeat("worker")), second, release);
    for line in ["queue_depth 0\n", "batch_size_count 2\n", "batch_size_sum 3.0\n"] {
        assert_says(&metrics().await, line);
    }
}
