//! An event is seen by everything from the moment that it is acknowledged, whether or not it has its keys yet.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    calls_are_counted_listed_and_known_at_every_stage,
    a_result_without_arguments_marks_its_call_as_failed,
    two_nodes_charge_one_budget_exactly,
);

fn made(agent: &str, id: usize) -> Value {
    json!({"agent": agent, "kind": "tool_call", "id": id.to_string(), "tool": {"name": "lookup", "args": {"n": id}}})
}

async fn shows(api: &Api, agent: &str, count: usize) {
    assert_eq!(api.get(&format!("agents/{agent}")).await.is(200)["event_count"], count);
    let query = r#"query($name: String!) { agent(name: $name) { eventCount } events(agent: $name, first: 2) { nodes { number } } }"#;
    let seen = api.graphql_with(query, json!({"name": agent})).await;
    assert_eq!(seen["agent"]["eventCount"], count);
    assert_eq!(each(&seen["events"]["nodes"], "number"), (1..=count).rev().take(2).collect::<Value>());
}

async fn calls_are_counted_listed_and_known_at_every_stage(mut app: TestServer) {
    let (mut dice, agents, mut counts) = (seeded(), ["a", "b", "c"], [0; 3]);
    for round in 0..8 {
        let (node, other) = app.second_node().await;
        for _ in 0..4 {
            let (which, api) = (dice.usize(..3), if dice.bool() { &other } else { &*app });
            let (agent, known) = (agents[which], counts[which]);
            let (resent, new) = (dice.usize(..=known.min(20)), dice.choice([1, 5, 300]).unwrap());
            let events = (known - resent..known + new).map(|id| made(agent, id)).collect();
            let receipt = api.post("events", events).await.is(200);
            assert_eq!((&receipt["accepted"], &receipt["duplicates"]), (&json!(new), &json!(resent)));
            counts[which] += new;
            shows(&app, agent, counts[which]).await;
        }
        node.stop().await;
        match round % 3 {
            0 => app = app.restart().await,
            1 => app.watch(10).await,
            _ => app.server.run_retention().await.unwrap(),
        }
    }
    assert_eq!(app.database.count("events WHERE kind = 'TOOL_CALL'").await, counts.iter().sum::<usize>());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_writes_neither_keys_nor_its_agents_row_and_survives_a_move_to_postgresql() {
    let app: TestServer = prepare(Engine::Sqlite).await;
    for id in ["1", "2", "3"] {
        app.pass(1).await;
        app.refund(id, 1).await;
    }
    let written = "SELECT last_event_number || ' ' || (SELECT COUNT(*) FROM event_ids) FROM agents";
    assert_eq!(app.database.texts(written).await, ["1 1"]);
    assert_eq!(app.get("agents").await.is(200)["items"][0]["last_seen_at"], "2026-03-02T09:00:03.000000Z");

    let (TestServer { server, database, clock, .. }, target) =
        (app, Database::create(Engine::Postgres).await);
    server.stop().await;
    let moved =
        watchbill().args(["migrate", "--database", &database.url, "--to", &target.url]).output().unwrap();
    assert!(moved.status.success(), "{moved:?}");
    let app = TestServer::on(target, clock).await;
    shows(&app, "worker", 3).await;
    app.post("check", call("3", "refund", json!({"amount": 2}))).await.refuses(409, "other arguments");
    app.refund("4", 1).await;
    shows(&app, "worker", 4).await;
    assert_eq!(app.database.count("event_tail").await, 0);
}

async fn a_result_without_arguments_marks_its_call_as_failed(app: TestServer) {
    for id in ["1", "2", "3"] {
        app.check(&call(id, "lookup", json!({"page": id}))).await;
        app.report(json!({"agent": "worker", "kind": "tool_call", "check": id, "ok": false})).await;
    }
    app.watch(10).await;
    assert_eq!(app.vitals("worker", "callsWithoutProgress").await, json!({"callsWithoutProgress": 3}));
}

async fn two_nodes_charge_one_budget_exactly(app: TestServer) {
    let (root, (_node, other)) = (app.root_over("a0").await, app.second_node().await);
    for n in 1..8 {
        app.agent(&format!("a{n}"), &root).await;
    }
    app.budget(("SUPERVISOR", &root), "TOKENS", "DAY", 1_000.0).await;
    let spend = async |n: usize| {
        let api = if n.is_multiple_of(2) { &other } else { &*app };
        for _ in 0..5 {
            api.report(
                json!({"agent": format!("a{n}"), "kind": "model_call", "usage": {"input_tokens": 25}}),
            )
            .await;
        }
    };
    join_all((0..8).map(spend)).await;
    assert_eq!(app.first_budget().await["spent"], 1_000.0);
    assert_eq!(app.database.count("feed_entries WHERE action IN ('warned', 'exhausted')").await, 2);
}
