//! Several servers on one database. Their clocks stand still, so nothing here is saved by a poll.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use watchbill::clock::Clock;

use crate::support::*;

// SQLite passes no hints between servers, so it shows that none is needed.
on_both_databases!(
    what_one_node_is_told_holds_on_another_from_the_next_check,
    a_node_that_wakes_after_losing_its_run_begins_nothing
);

async fn what_one_node_is_told_holds_on_another_from_the_next_check(app: TestServer) {
    let (root, (_node, other)) = (app.root_over("worker").await, app.second_node().await);
    let token = app.post("tokens", json!({"name": "t", "role": "AGENT", "agent": "worker"})).await.is(201);
    let agent = other.with_token(&text(&token["token"]));
    assert_eq!(agent.refund("1", 500).await["verdict"], "allow");

    let limit = |least: u32| guard("limit", format!("tool.args.amount >= {least}"), json!({"type": "deny"}));
    app.enforce(&root, limit(100)).await;
    assert_eq!(agent.refund("2", 500).await["cause"], "POLICY");
    app.create("policies", limit(1000)).await;
    assert_eq!(agent.refund("3", 500).await["verdict"], "allow");

    app.intervene("QUARANTINE", "worker").await;
    assert_eq!(agent.refund("4", 1).await["cause"], "AGENT_STATUS");
    app.intervene("RELEASE", "worker").await;
    let halt = app.create("halts", json!({"reason": "r"})).await;
    assert_eq!(agent.refund("5", 1).await["cause"], "HALTED");
    assert!(app.delete(&format!("halts/{halt}")).await.status < 300);
    assert_eq!(agent.refund("6", 1).await["verdict"], "allow");

    assert!(app.delete(&format!("tokens/{}", text(&token["id"]))).await.status < 300);
    agent.post("check", call("7", "refund", json!({"amount": 1}))).await.is(401);
    agent.post("events", heartbeat("worker")).await.is(401);
    assert_eq!(app.get("agents/worker").await.is(200)["event_count"], 6);
}

async fn a_node_that_wakes_after_losing_its_run_begins_nothing(desk: Desk) {
    let pay = || calls([("refund", json!({"order": 1}))]);
    let ((late, wake), (payment, pay_out)) = (pay().held(), Script::body(json!("paid")).held());
    desk.model.will("desk", [delegates("refund", "Pay"), says("Paid")]);
    desk.model.will("refund", [late, pay(), says("Done")]);
    desk.tools.will([payment]);
    let run = desk.start("Refund 1").await;
    let later = Clock::manual(desk.app.clock.now() + Duration::from_secs(16));
    let successor = TestServer::on(Database::at(&desk.app.database.url), later).await;

    let frozen = async {
        desk.app.run_jobs().await;
        pay_out.notify_one();
    };
    let takes_over = async {
        desk.model.receiver.has_got(2).await;
        tokio::join!(successor.run_jobs(), async {
            desk.tools.has_got(1).await;
            wake.notify_one();
        });
    };
    tokio::join!(frozen, takes_over);
    assert_has(&desk.run_now(&run).await, json!({"reason": "ANSWERED", "answer": "Paid"}));
    assert_eq!(desk.called(), ["/refund"]);
}

async fn follow(api: &Api, fields: &str) -> (Socket, usize) {
    let cursor = api.feed_cursor().await;
    let socket =
        Socket::run(api, &format!(r#"subscription {{ changes(after: "{cursor}") {{ {fields} }} }}"#)).await;
    (socket, cursor.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_sees_other_nodes_changes_in_commit_order_without_a_gap() {
    let app: TestServer = prepare(Engine::Postgres).await;
    let root = app.supervisor("root", None).await;
    let (slow, quick) = (app.agent("slow", &root).await, app.agent("quick", &root).await);
    let ((_one, first), (_two, second)) = (app.second_node().await, app.second_node().await);
    let (mut socket, cursor) = follow(&app, "cursor subjectId").await;

    let holding = app.database.lock_agent("slow").await;
    tokio::join!(first.report(heartbeat("slow")), async {
        app.database.has_a_waiter().await;
        second.report(heartbeat("quick")).await;
        assert_eq!(socket.item().await, json!({"cursor": (cursor + 1).to_string(), "subjectId": quick}));
        holding.rollback().await.unwrap();
    });
    assert_eq!(socket.item().await, json!({"cursor": (cursor + 2).to_string(), "subjectId": slow}));

    let task = json!({"supervisor_id": root, "title": "t"});
    let mut made =
        join_all((0..90).map(|n| [&*app, &first, &second][n % 3].create("tasks", task.clone()))).await;
    let seen = socket.items(90).await;
    assert_eq!(each(&seen, "cursor"), (cursor + 3..).take(90).map(|n| n.to_string()).collect::<Value>());
    let mut subjects: Vec<_> =
        seen.as_array().unwrap().iter().map(|change| text(&change["subjectId"])).collect();
    made.sort();
    subjects.sort();
    assert_eq!(subjects, made);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_change_and_one_made_while_a_node_could_not_listen_both_reach_it() {
    let app: TestServer = prepare(Engine::Postgres).await;
    let (root, (_node, other)) = (app.root_over("worker").await, app.second_node().await);
    app.report(heartbeat("worker")).await;
    let (mut socket, _) = follow(&other, "topic").await;
    app.report(
        json!({"agent": "worker", "kind": "alert", "alert": {"name": "long", "summary": "x".repeat(20_000)}}),
    )
    .await;
    while socket.item().await["topic"] != "ALERT_GROUP" {}

    let listeners = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'";
    eventually("both listen", async || (app.database.count(listeners).await == 2).then_some(())).await;
    app.database.execute(&format!("SELECT pg_terminate_backend(pid) FROM {listeners}")).await;
    app.enforce(&root, guard("never", "true", json!({"type": "deny"}))).await;
    while socket.item().await["topic"] != "POLICY" {}
    assert_eq!(other.refund("1", 1).await["cause"], "POLICY");
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_that_start_at_once_on_an_empty_database_all_come_up() {
    let database = Database::create(Engine::Postgres).await;
    let nodes = join_all((0..4).map(|_| ServerProcess::on(Database::at(&database.url)))).await;
    join_all(nodes.iter().map(|node| node.report(heartbeat("worker")))).await;
    assert_eq!(nodes[0].get("agents/worker").await.is(200)["event_count"], 4);
    assert_eq!(each(&nodes[3].get("supervisors").await.is(200)["items"], "name"), json!(["default"]));
}
