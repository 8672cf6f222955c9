//! A real server under more than it can take.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

const MEMORY_CAP_KIB: usize = 400 << 10;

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

    let status = fs::read_to_string(format!("/proc/{}/status", server.program.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() < MEMORY_CAP_KIB, "it took {peak}");
}
