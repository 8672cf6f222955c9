use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(spending_is_summed_by_day_and_agent_and_unpriced_is_not_free);

async fn spending_is_summed_by_day_and_agent_and_unpriced_is_not_free(app: TestServer) {
    let (ours, _) = (app.root_with("a", json!({})).await, app.root_with("b", json!({})).await);
    app.graphql(
        r#"mutation { setPrice(input: {model: "m", inputPerMillion: 2, outputPerMillion: 8}) { id } }"#,
    )
    .await;
    let thought = |agent: &str, usage: Value| json!({"agent": agent, "kind": "model_call", "usage": usage});
    app.report(thought("a", json!({"model": "m", "input_tokens": 500_000, "output_tokens": 250_000}))).await;
    app.pass(2 * 86_400).await;
    app.report(json!([
        thought("a", json!({"model": "other", "input_tokens": 7})),
        thought("b", json!({"cost": 4.5, "output_tokens": 1}))
    ]))
    .await;
    app.report(thought("b", json!({"cost": 0.5}))).await;

    let query = "{ spending(days: 3) { days { day cost tokens unpricedTokens } topAgents { agent cost } } }";
    let days = json!([
        {"day": "2026-03-02T00:00:00.000000Z", "cost": 3.0, "tokens": 750_000, "unpricedTokens": 0},
        {"day": "2026-03-03T00:00:00.000000Z", "cost": 0.0, "tokens": 0, "unpricedTokens": 0},
        {"day": "2026-03-04T00:00:00.000000Z", "cost": 5.000035, "tokens": 8, "unpricedTokens": 7},
    ]);
    assert_eq!(
        app.graphql(query).await["spending"],
        json!({"days": days, "topAgents": [{"agent": "b", "cost": 5.0}, {"agent": "a", "cost": 3.000035}]})
    );
    let viewer = app.issue(json!({"role": "VIEWER", "supervisor_id": ours})).await;
    assert_eq!(
        viewer.graphql(query).await["spending"]["topAgents"],
        json!([{"agent": "a", "cost": 3.000035}])
    );
    app.graphql_error("{ spending(days: 0) { days { cost } } }", "VALIDATION_ERROR").await;

    for _ in 0..2 {
        app.report(thought("b", json!({"cost": 1.7e308, "input_tokens": u64::MAX}))).await;
    }
    assert_eq!(app.graphql(query).await["spending"]["days"][2]["tokens"], u64::MAX);
    app.pass(29 * 86_400).await;
    app.server.run_retention().await.unwrap();
    assert_eq!(
        app.graphql("{ spending(days: 32) { days { cost } } }").await["spending"]["days"][0]["cost"],
        3.0
    );
}
