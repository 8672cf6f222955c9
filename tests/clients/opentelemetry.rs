use serde_json::json;

use super::script;
use crate::support::*;

#[tokio::test]
async fn the_exporter_sends_children_first_and_they_reach_their_agent() {
    let server = ServerProcess::on_sqlite().await;
    let fleet = server.issue(json!({"role": "AGENT", "fleet": true})).await;
    for compression in ["none", "gzip"] {
        let mut agent = Program::start(
            script("python3", "examples/connect/traced_agent.py", "otel", &fleet)
                .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/v1/traces", server.url))
                .env(
                    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
                    format!("Authorization=Bearer%20{}", fleet.token.as_ref().unwrap()),
                )
                .env("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", compression),
        );
        assert_eq!((agent.exit().await.code(), agent.read("stderr")), (Some(0), String::new()));
    }
    assert_has(
        &server.events("billing").await[..3].into(),
        json!([{"usage": {"model": "small", "output_tokens": 30}}, {"tool": {"name": "refund", "args": {"amount": 250}}}, {"kind": "task"}]),
    );
    assert_eq!(server.totals("billing").await, [6, 240]);
}
