//! The bounds that keep one agent, reader or connection from holding up the rest. `make bench` times them.

use std::time::Duration;

use sea_orm::{ConnectionTrait, TransactionTrait};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

on_both_databases!(
    a_flood_of_distinct_alerts_is_capped_and_says_so,
    repeats_in_a_storm_are_counted_within_a_second_and_do_not_outlive_their_alert,
    a_large_request_is_refused_whole_for_one_forbidden_agent,
);

async fn a_flood_of_distinct_alerts_is_capped_and_says_so(engine: Engine) {
    let app = TestServer::configured(engine, |config| config.limits.open_alerts_per_agent = 20).await;
    let root = app.root_over("worker").await;
    let severity = |n| if n == 250 { "critical" } else { "info" };
    let flood = (0..300).map(|n| alert("worker", &format!("alert-{n}"), severity(n))).collect();
    assert_eq!(app.post("events", flood).await.is(200)["accepted"], 300);
    let groups = app.alert_groups(&root).await;
    assert_eq!(groups.as_array().unwrap().len(), 21);
    let overflow = ["name", "alert_count", "severity"].map(|field| &groups[0][field]);
    assert_eq!(json!(overflow), json!(["too_many_alerts", 280, "CRITICAL"]));
    assert_says(&groups[0]["correlation_summary"], "limits.open_alerts_per_agent");

    app.recover("worker", "alert-3").await;
    app.report(alert("worker", "another", "info")).await;
    assert_eq!(app.alert_groups(&root).await[0]["name"], "another");
}

async fn repeats_in_a_storm_are_counted_within_a_second_and_do_not_outlive_their_alert(app: TestServer) {
    let root = app.root_over("worker").await;
    let slow = |ends_at: &str| json!({"labels": {"alertname": "Slow", "agent": "worker"}, "startsAt": "2026-03-02T08:00:00Z", "endsAt": ends_at});
    let send = async |alerts: Vec<Value>| app.post("/api/v2/alerts", alerts.into()).await.is(200);
    let firing = slow("2026-03-02T09:04:00Z");
    send(vec![firing.clone(); 1_000]).await;
    assert_eq!(send(vec![firing.clone(); 50]).await["duplicates"], 50);
    assert_eq!(app.alert_groups(&root).await[0]["alert_count"], 1_000);
    app.clock.advance(Duration::from_secs(1));
    eventually("the repeats are counted", async || {
        (app.alert_groups(&root).await[0]["alert_count"] == 1_050).then_some(())
    })
    .await;

    send(vec![firing.clone(); 1_000]).await;
    send(vec![firing; 7]).await;
    send(vec![slow("2026-03-02T09:00:00Z")]).await;
    let app = app.restart().await;
    let groups = app.alert_groups(&root).await;
    assert_eq!((each(&groups, "alert_count"), app.open_alerts(&root).await), (json!([2_057]), json!([])));
    assert_eq!(app.events("worker").await.len(), 2);
}

async fn a_large_request_is_refused_whole_for_one_forbidden_agent(app: TestServer) {
    app.root_over("theirs").await;
    let own = app.issue(json!({"role": "AGENT", "fleet": true})).await;
    let events = std::iter::repeat_n(heartbeat("own"), 500).chain([heartbeat("theirs")]);
    own.post("events", events.collect()).await.is(403);
    assert_eq!(app.database.count("events").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_server_is_not_ready_while_checks_are_stuck() {
    let app: TestServer = prepare(Engine::Postgres).await;
    app.root_over("worker").await;
    let holding = app.database.lock_agent("worker").await;
    let api = Api::clone(&app);
    let stuck = tokio::spawn(async move { api.refund("1", 1).await });
    app.database.has_a_waiter().await;
    app.clock.advance(Duration::from_secs(2));
    app.get("/readyz").await.refuses(503, "checks are not being answered");
    holding.rollback().await.unwrap();
    assert_eq!(stuck.await.unwrap()["verdict"], "allow");
    app.get("/readyz").await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_reads_leave_connections_for_tokens_checks_and_probes() {
    let app: TestServer = prepare(Engine::Postgres).await;
    let agent = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let holding = app.database.connect().await.begin().await.unwrap();
    holding.execute_unprepared("LOCK TABLE channels").await.unwrap();
    let read = |_| {
        let api = Api::clone(&app);
        tokio::spawn(async move { api.graphql("{ channels { nodes { id } } }").await })
    };
    let reads = Vec::from_iter((0..10).map(read));
    let waiters = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    eventually("every reader is taken", async || (app.database.count(waiters).await == 8).then_some(()))
        .await;
    app.get("/readyz").await.is(200);
    assert_eq!(agent.refund("1", 1).await["verdict"], "allow");
    holding.rollback().await.unwrap();
    futures_util::future::try_join_all(reads).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_is_stopped_at_its_deadline() {
    let rare = r#"{ events(agent: "worker", kinds: [ALERT]) { nodes { number } } }"#;
    let app =
        TestServer::configured(Engine::Sqlite, |config| config.limits.read_timeout = Duration::ZERO).await;
    for _ in 0..20 {
        app.report(vec![heartbeat("worker"); 100].into()).await;
    }
    assert_says(&app.graphql_error(rare, "UNAVAILABLE").await, "limits.read_timeout");

    let app = TestServer::configured(Engine::Postgres, |config| {
        config.limits.read_timeout = Duration::from_secs(1)
    })
    .await;
    app.report(heartbeat("worker")).await;
    let holding = app.database.connect().await.begin().await.unwrap();
    holding.execute_unprepared("LOCK TABLE events").await.unwrap();
    assert_says(&app.graphql_error(rare, "UNAVAILABLE").await, "limits.read_timeout");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_never_finishes_its_headers_is_closed() {
    let app = TestServer::configured(Engine::Sqlite, |config| {
        config.limits.header_timeout = Duration::from_millis(50)
    })
    .await;
    for sent in ["", "GET /healthz HTTP/1.1\r\nHost: h\r\n"] {
        let mut stream = TcpStream::connect(app.server.address()).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        let closed = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut Vec::new())).await.unwrap();
        assert_eq!(closed.unwrap_or_default(), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_alias_costs_as_much_as_a_query() {
    let app: TestServer = prepare(Engine::Sqlite).await;
    let aliases = |count: usize| {
        format!("{{ {} }}", String::from_iter((0..count).map(|n| format!("a{n}: health {{ agents }} "))))
    };
    assert_eq!(app.graphql(&aliases(50)).await["a49"]["agents"], 0);
    for count in [500, 100_000] {
        assert_says(&app.graphql_error(&aliases(count), "TOO_LARGE").await, "limits.graphql_complexity");
    }
}
