use serde_json::json;

use super::script;
use crate::support::*;

#[tokio::test]
async fn the_graphql_http_audit_finds_nothing() {
    let server = ServerProcess::on_sqlite().await;
    let report =
        Program::start(&mut script("node", "tests/clients/graphql_audit.cjs", "js", &server)).line(1).await;
    assert_eq!(report, json!({"audits": 61, "faults": []}));
}

#[tokio::test]
async fn the_graphql_ws_client_resumes_after_a_dropped_socket_and_stops_when_refused() {
    let mut server = ServerProcess::on_sqlite().await;
    let issued = server.post("tokens", json!({"name": "t", "role": "VIEWER"})).await.is(201);
    let viewer = server.with_token(&text(&issued["token"]));
    let follower = Program::start(&mut script("node", "examples/connect/follow_alerts.cjs", "js", &viewer));
    server.report(alert("a", "before", "INFO")).await;
    follower.line(1).await;

    // Stopped, so that this alert surely comes while it has no socket.
    follower.signal(nix::sys::signal::Signal::SIGSTOP);
    server.kill().await;
    server.start_again().await;
    server.report(alert("a", "meanwhile", "INFO")).await;
    follower.signal(nix::sys::signal::Signal::SIGCONT);
    follower.line(2).await;
    server.report(alert("a", "after", "INFO")).await;
    for (line, name) in (1..).zip(["before", "meanwhile", "after"]) {
        assert_eq!(follower.line(line).await["alertGroup"]["name"], name);
    }

    server.delete(&format!("tokens/{}", text(&issued["id"]))).await.is(204);
    follower.wrote("stderr", "revoked").await;
}

#[tokio::test]
async fn the_graphql_ws_client_sees_its_close_answered() {
    let server = ServerProcess::on_sqlite().await;
    let codes =
        Program::start(&mut script("node", "tests/clients/graphql_closing.cjs", "js", &server)).line(1).await;
    assert_eq!(codes, json!([1000, 1000]));
}
