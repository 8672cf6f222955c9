//! The socket protocol itself.

use std::time::Duration;

use serde_json::json;

use crate::support::{Socket, TestServer, assert_has, eventually};

on_both_databases!(
    a_broken_conversation_is_closed_with_its_code,
    a_socket_must_authenticate_in_time,
    a_quiet_socket_is_pinged,
    an_operation_can_be_stopped_and_its_id_reused
);

const CHANGES: &str = r#"subscription { changes(after: "0") { action } }"#;

async fn a_broken_conversation_is_closed_with_its_code(app: TestServer) {
    let mut early = Socket::open(&app, &[]).await;
    early.start("1", CHANGES).await;
    assert_eq!(early.next().await["code"], 4401);

    let cases = [
        (json!({"type": "nonsense"}), 4400),
        (json!({"type": "subscribe", "id": "1", "payload": {"query": CHANGES}}), 4409),
        (json!({"type": "connection_init"}), 4429),
    ];
    for (message, code) in cases {
        let mut socket = Socket::run(&app, CHANGES).await;
        socket.send(message).await;
        assert_eq!(socket.next().await["code"], code);
    }
}

async fn a_socket_must_authenticate_in_time(app: TestServer) {
    let mut socket = Socket::open(&app, &[]).await;
    let closed = tokio::spawn(async move { socket.next().await });
    eventually("the socket closes", async || {
        app.clock.advance(Duration::from_secs(5));
        closed.is_finished().then_some(())
    })
    .await;
    assert_eq!(closed.await.unwrap()["code"], 4408);
}

async fn a_quiet_socket_is_pinged(app: TestServer) {
    let mut socket = Socket::run(&app, CHANGES).await;
    app.pass(15).await;
    assert_eq!(socket.receive().await, json!({"type": "ping"}));
    socket.send(json!({"type": "ping"})).await;
    assert_eq!(socket.receive().await, json!({"type": "pong"}));
}

async fn an_operation_can_be_stopped_and_its_id_reused(app: TestServer) {
    let mut socket = Socket::run(&app, CHANGES).await;
    socket.send(json!({"type": "complete", "id": "1"})).await;
    socket.start("1", r#"mutation { createSupervisor(input: {name: "made here"}) { name } }"#).await;
    assert_eq!(socket.item().await, json!({"name": "made here"}));
    assert_eq!(socket.next().await, json!({"type": "complete", "id": "1"}));
    socket.start("1", "{ nonsense }").await;
    assert_has(
        &socket.next().await,
        json!({"type": "error", "id": "1", "payload": [{"extensions": {"code": "VALIDATION_ERROR"}}]}),
    );
}
