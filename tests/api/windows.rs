//! Windows over long histories, which are built away from the gate.

use std::time::Duration;

use sea_orm::{ConnectionTrait, TransactionTrait};
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_window_is_the_same_after_restarts_late_events_and_evictions,
    a_restart_reads_slices_and_an_erasure_removes_them,
);

/// Denies a `probe` whose `expects` is the sum of the last hour's refunds, so a denial proves that sum.
fn sum_probe() -> Value {
    let sum = json!({"type": "window", "aggregate": "sum", "field": "tool.args.amount", "where": "tool.name == 'refund'", "within": "1h", "operator": "==", "value": "${tool.args.expects}"});
    let is_probe =
        json!({"type": "field_comparison", "field": "tool.name", "operator": "==", "value": "probe"});
    guard(
        "sum",
        json!({"type": "composite", "operator": "AND", "conditions": [is_probe, sum]}),
        json!({"type": "deny"}),
    )
}

fn probe(expects: u64) -> Value {
    json!({"agent": "worker", "tool": {"name": "probe", "args": {"expects": expects}}})
}

fn refund(amount: u64) -> Value {
    json!({"agent": "worker", "kind": "tool_call", "conversation": "c", "tool": {"name": "refund", "args": {"amount": amount}}})
}

async fn a_window_is_the_same_after_restarts_late_events_and_evictions(engine: Engine) {
    let mut app = TestServer::configured(engine, |config| config.limits.window_bytes = 60_000).await;
    let root = app.root_over("worker").await;
    app.enforce(&root, sum_probe()).await;
    let (mut dice, mut made) = (seeded(), Vec::new());
    for round in 0..10 {
        let mut events = Vec::new();
        for _ in 0..dice.usize(200..400) {
            let late_by = if dice.u8(..10) == 0 { dice.u64(..1_500) } else { 0 };
            let (at, amount) = (app.clock.now() - Duration::from_secs(late_by), dice.u64(1..100));
            let mut event = refund(amount);
            event["at"] = json!(at);
            events.push(event);
            made.push((at, amount));
        }
        let (node, other) = app.second_node().await;
        if round % 4 == 3 { &other } else { &app }.report(events.into()).await;
        node.stop().await;
        app.pass(dice.u64(..900)).await;
        if round % 3 == 2 {
            app = app.restart().await;
        }
        let from = app.clock.now() - Duration::from_secs(3600);
        let sum: u64 = made.iter().filter(|(at, _)| *at > from).map(|(_, amount)| amount).sum();
        assert_eq!(app.check(&probe(sum)).await["verdict"], "deny", "round {round}");
        assert_eq!(app.check(&probe(sum + 1)).await["verdict"], "allow");
    }
}

async fn a_restart_reads_slices_and_an_erasure_removes_them(app: TestServer) {
    let root = app.root_over("worker").await;
    app.report(vec![refund(2); 1_100].into()).await;
    app.enforce(&root, sum_probe()).await;
    assert_eq!(app.check(&probe(2_200)).await["verdict"], "deny");
    assert_eq!(app.database.count("window_slices").await, 1);

    // Only the slice still knows of these.
    app.database.execute("DELETE FROM events WHERE number BETWEEN 2 AND 1000").await;
    let app = app.restart().await;
    assert_eq!(app.check(&probe(2_200)).await["verdict"], "deny");

    app.graphql(r#"mutation { eraseConversation(conversation: "c") { events } }"#).await;
    assert_eq!(app.database.count("window_slices").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_that_is_being_built_delays_only_the_checks_that_need_it() {
    let app: TestServer = prepare(Engine::Postgres).await;
    let root = app.root_over("worker").await;
    app.report(vec![refund(1); 1_100].into()).await;
    let stalling = app.database.connect().await.begin().await.unwrap();
    stalling.execute_unprepared("LOCK TABLE window_slices").await.unwrap();

    let policy = app.create("policies", sum_probe()).await;
    let assignments = format!("supervisors/{root}/policies");
    app.create(&assignments, json!({"policy_id": policy, "mode": "SHADOW"})).await;
    assert_eq!(app.check(&probe(1_100)).await["verdict"], "allow");
    assert_eq!(
        app.graphql("{ windowBuilds { agents progress } }").await["windowBuilds"],
        json!({"agents": 1, "progress": 0.0})
    );
    let counts = format!(r#"{{ evaluationCounts(policyId: "{policy}") {{ unknown matched }} }}"#);
    assert_eq!(app.graphql(&counts).await["evaluationCounts"], json!({"unknown": 1, "matched": 0}));

    let mut enforced = sum_probe();
    enforced["name"] = json!("enforced");
    app.enforce(&root, enforced).await;
    assert_eq!(app.check(&call("1", "lookup", json!({}))).await["verdict"], "allow");
    let api = Api::clone(&app);
    let waiting = tokio::spawn(async move { api.post("check", probe(1_100)).await });
    eventually("the check gives up", async || {
        app.clock.advance(Duration::from_secs(10));
        waiting.is_finished().then_some(())
    })
    .await;
    waiting.await.unwrap().refuses(503, "being built (0% done)");
    app.get("/readyz").await.is(200);
    let halt = app.create("halts", json!({"reason": "r"})).await;
    assert_eq!(app.check(&probe(1_100)).await["cause"], "HALTED");
    app.delete(&format!("halts/{halt}")).await.is(204);

    stalling.rollback().await.unwrap();
    assert_eq!(app.check(&probe(1_100)).await["verdict"], "deny");
    assert_eq!(app.graphql("{ windowBuilds { agents } }").await["windowBuilds"], Value::Null);
}
