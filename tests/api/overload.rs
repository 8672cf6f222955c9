//! Past a limit, the sender is told to come back, and others are served.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

on_both_databases!(a_token_has_its_own_rate_of_events_and_checks);

#[track_caller]
fn asks_to_come_back(reply: Reply, status: u16, limit: &str) {
    assert_eq!(reply.headers.get("retry-after").map(|wait| wait.as_bytes()), Some(&b"1"[..]), "{reply:?}");
    reply.refuses(status, limit);
}

async fn fleet_token(api: &Api) -> Api {
    api.issue(json!({"role": "AGENT", "fleet": true})).await
}

async fn a_token_has_its_own_rate_of_events_and_checks(engine: Engine) {
    let app =
        TestServer::configured(engine, |config| config.limits.events_per_second = 10.try_into().unwrap())
            .await;
    let (noisy, quiet) = (fleet_token(&app).await, fleet_token(&app).await);
    noisy.report(vec![heartbeat("worker"); 9].into()).await;
    assert_eq!(noisy.refund("1", 1).await["verdict"], "allow");
    asks_to_come_back(
        noisy.post("check", call("2", "refund", json!({}))).await,
        429,
        "limits.events_per_second",
    );
    asks_to_come_back(noisy.post("events", heartbeat("worker")).await, 429, "limits.events_per_second");
    quiet.report(heartbeat("other")).await;
    assert_eq!(app.get("agents/worker").await.is(200)["event_count"], 10);
    app.pass(1).await;
    assert_eq!(noisy.refund("2", 1).await["verdict"], "allow");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_queue_refuses_its_fillers_first_and_approvals_pass_it_by() {
    let app = TestServer::configured(Engine::Postgres, |config| config.limits.waiting_requests = 8).await;
    let root = app.root_over("worker").await;
    app.agent("stuck", &root).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    let held = app.refund("1", 500).await;
    let holding = app.database.lock_agent("stuck").await;
    let send = async |sender: Api| sender.post("events", heartbeat("stuck")).await;
    let first = tokio::spawn(send(app.clone()));
    app.database.has_a_waiter().await;

    let mut waiting = Vec::new();
    for _ in 0..4 {
        let sender = app.issue(json!({"role": "ADMIN"})).await;
        let mut sent: FuturesUnordered<_> = (0..3).map(|_| tokio::spawn(send(sender.clone()))).collect();
        asks_to_come_back(sent.next().await.unwrap().unwrap(), 429, "limits.waiting_requests");
        waiting.extend(sent);
    }
    asks_to_come_back(send(app.clone()).await, 503, "limits.waiting_requests");
    app.decide(&held, "approve", json!({})).await.is(200);

    holding.rollback().await.unwrap();
    for sent in waiting.into_iter().chain([first]) {
        assert_eq!(sent.await.unwrap().is(200)["accepted"], 1);
    }
    assert_eq!(app.get("agents/stuck").await.is(200)["event_count"], 9);
}

/// Sends all of a body but its last byte.
async fn stall(sender: &Api, bytes: usize) -> TcpStream {
    let mut stream = TcpStream::connect(sender.url.trim_start_matches("http://")).await.unwrap();
    let token = sender.token.as_ref().unwrap();
    let head = format!(
        "POST /api/v1/events HTTP/1.1\r\nHost: h\r\nConnection: close\r\nAuthorization: Bearer {token}\r\nContent-Length: {}\r\n\r\n",
        bytes + 1
    );
    stream.write_all((head + &" ".repeat(bytes)).as_bytes()).await.unwrap();
    stream
}

#[tokio::test(flavor = "multi_thread")]
async fn bodies_share_a_bounded_memory_and_one_that_stalls_loses_its_share() {
    let app = TestServer::configured(Engine::Sqlite, |config| {
        (config.limits.body_bytes, config.limits.bytes_in_flight) = (100_000, 200_000);
    })
    .await;
    // Each takes its turn again if it happens to be the one that is refused.
    let large = json!({"agent": "worker", "kind": "message", "text": "x".repeat(30_000)});
    let fill = async |sender: &Api| {
        eventually("the sender's share is taken", async || {
            let stalled = stall(sender, 90_000).await;
            app.get("/readyz").await.is(200);
            let reply = sender.post("events", large.clone()).await;
            (reply.status == 429).then_some((stalled, reply))
        })
        .await
    };
    let (one, two) = (app.issue(json!({"role": "ADMIN"})).await, app.issue(json!({"role": "ADMIN"})).await);
    let (mut stalled, refusal) = fill(&one).await;
    asks_to_come_back(refusal, 429, "limits.bytes_in_flight");
    app.report(large.clone()).await;
    let _stalled = fill(&two).await;
    asks_to_come_back(app.post("events", large.clone()).await, 503, "limits.bytes_in_flight");
    assert_eq!(one.refund("small", 1).await["verdict"], "allow");

    app.clock.advance(Duration::from_secs(10));
    let mut answer = String::new();
    stalled.read_to_string(&mut answer).await.unwrap();
    assert_says(&answer, "stalled for 10 s");
    one.report(large).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_stops_reading_is_cut_loose_and_resumes_without_a_gap() {
    const CHANGES: usize = 40;
    let app: TestServer = prepare(Engine::Sqlite).await;
    let root = app.supervisor("root", None).await;
    let start = app.feed_cursor().await;
    // Together, the changes are then far more than the kernel's buffers hold.
    let padding = "x".repeat(1 << 20) + ": action";
    let follow = |after: &str, more: &str| {
        format!(r#"subscription {{ changes(after: "{after}") {{ cursor {more} }} }}"#)
    };
    let (mut slow, mut quick) =
        (Socket::run(&app, &follow(&start, &padding)).await, Socket::run(&app, &follow(&start, "")).await);
    for n in 0..CHANGES {
        app.put(&format!("supervisors/{root}"), json!({"description": n.to_string()})).await.is(200);
    }
    let all = each(&quick.items(CHANGES).await, "cursor");

    eventually("the slow subscriber is cut loose", async || {
        app.clock.advance(Duration::from_secs(30));
        slow.is_cut().await.then_some(())
    })
    .await;
    let mut seen: Vec<Value> = slow
        .rest()
        .await
        .iter()
        .map(|message| message["payload"]["data"]["changes"]["cursor"].clone())
        .collect();
    assert!(seen.len() < CHANGES);
    let mut resumed = Socket::run(&app, &follow(&seen.last().map_or(start, text), "")).await;
    while seen.len() < CHANGES {
        seen.push(resumed.item().await["cursor"].take());
    }
    assert_eq!(json!(seen), all);
}
