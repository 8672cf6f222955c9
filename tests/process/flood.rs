//! A real server under more than it can take.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_far_larger_than_its_memory_is_stored_or_refused_and_approvals_go_on() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server.enforce(&root, held_refunds(json!({}))).await;
    let noisy = server.issue(json!({"role": "AGENT", "agent": "noisy"})).await;
    let event = json!({"agent": "noisy", "kind": "message", "text": "x".repeat(1_000_000)});
    let body = axum::body::Bytes::from(json!(vec![event; 12]).to_string());
    let (accepted, refused) = (AtomicUsize::new(0), AtomicUsize::new(0));

    let flood = join_all((0..80).map(async |_| {
        let reply = noisy.post_raw("events", body.clone()).await;
        if reply.status == 200 {
            accepted.fetch_add(12, Ordering::Relaxed);
        } else {
            assert!(reply.headers.contains_key("retry-after"), "{reply:?}");
            reply.refuses(429, "limits.bytes_in_flight");
            refused.fetch_add(1, Ordering::Relaxed);
        }
    }));
    let approvals = async {
        for id in ["1", "2", "3"] {
            server.decide(&server.refund(id, 500).await, "approve", json!({})).await.is(200);
            assert_eq!(server.refund(id, 500).await["verdict"], "allow");
        }
    };
    tokio::join!(flood, approvals);
    assert!(refused.into_inner() > 0 && accepted.load(Ordering::Relaxed) > 0);
    assert_eq!(server.get("agents/noisy").await.is(200)["event_count"], accepted.into_inner());

    assert!(server.program.peak_mib() < 400, "it took {} MiB", server.program.peak_mib());
}

/// A JSON list of about this many bytes, which takes 80 times that once it is parsed.
fn tiny_objects(bytes: usize) -> String {
    format!("[{}{{}}]", r#"{"a":0},"#.repeat(bytes / 8))
}

const NEARLY_16_MIB: usize = (16 << 20) - 1_000_000;

fn dense_event(bytes: usize) -> String {
    format!(r#"{{"agent":"noisy","kind":"message","data":{{"rows":{}}}}}"#, tiny_objects(bytes))
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_credential_a_few_kilobytes_are_read() {
    let server = ServerProcess::on_sqlite().await;
    let (stranger, before) = (server.anonymous(), server.program.peak_mib());
    let init = format!(r#"{{"type":"connection_init","payload":{{"a":{}}}}}"#, tiny_objects(NEARLY_16_MIB));
    assert!(Socket::open(&stranger, &[]).await.is_cut_for(init).await);
    for route in ["session", "setup"] {
        stranger.post_raw(route, tiny_objects(20_000)).await.refuses(413, "with no credential");
    }
    let hook = stranger.post_raw("hooks/claude-code", tiny_objects(20_000)).await.is(200);
    assert_eq!(hook["hookSpecificOutput"]["permissionDecision"], "deny");
    assert!(server.program.peak_mib() < before + 12, "{before} MiB became {}", server.program.peak_mib());
}

#[tokio::test(flavor = "multi_thread")]
async fn dense_json_takes_less_than_ten_times_its_length() {
    let server = ServerProcess::on_sqlite().await;
    server.report(heartbeat("noisy")).await;
    let before = server.program.peak_mib();
    let rejected = server.post_raw("events", dense_event(NEARLY_16_MIB)).await.is(200);
    assert_says(&rejected["rejected"], "limits.event_bytes");
    assert_says(
        &server.post_raw("events", dense_event(900_000)).await.is(200)["rejected"],
        "too many values",
    );
    let check =
        format!(r#"{{"agent":"noisy","tool":{{"name":"t","args":{}}}}}"#, tiny_objects(NEARLY_16_MIB));
    server.post_raw("check", check).await.refuses(413, "too many values");
    let query = format!("{{ simulatePolicy(context: [{}]) {{ result }} }}", "0 ".repeat(NEARLY_16_MIB / 4));
    server.graphql_error(&query, "TOO_LARGE").await;
    let empty_spans =
        server.request(reqwest::Method::POST, "/v1/traces").header("content-type", "application/x-protobuf");
    Reply::to(empty_spans.body([0x0a, 0].repeat(NEARLY_16_MIB / 2))).await.is(413);

    let mut events = vec![dense_event(1_500); 2_500];
    events[2_400] = "{}".to_owned();
    let receipt = server.post_raw("events", events.join("\n")).await.is(200);
    assert_has(&receipt, json!({"accepted": 2_499, "rejected": [{"index": 2_400}]}));
    assert!(server.program.peak_mib() < before + 160, "{before} MiB became {}", server.program.peak_mib());

    events[2_400] = heartbeat("other").to_string();
    let noisy = server.issue(json!({"role": "AGENT", "agent": "noisy"})).await;
    noisy.post_raw("events", events.join("\n")).await.is(403);
    assert_eq!(server.totals("noisy").await[0], 2_500);
}
