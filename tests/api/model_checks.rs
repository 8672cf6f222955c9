use serde_json::json;

use crate::support::*;

on_both_databases!(a_model_call_is_denied_by_a_budget_a_halt_or_a_hold);

async fn a_model_call_is_denied_by_a_budget_a_halt_or_a_hold(app: TestServer) {
    let root = app.root_over("worker").await;
    let ask = async |agent: &str| {
        app.post("model-check", json!({"agent": agent, "model": "gpt-4o", "supervisor": root})).await.is(200)
    };
    app.create("halts", json!({"tool": "refund"})).await;
    assert_has(&ask("worker").await, json!({"verdict": "allow", "cause": null}));
    assert_eq!(app.totals("worker").await, [0, 0]);

    let halt = app.create("halts", json!({"supervisor_id": root})).await;
    for agent in ["worker", "unseen"] {
        assert_has(&ask(agent).await, json!({"verdict": "deny", "cause": "HALTED"}));
    }
    app.delete(&format!("halts/{halt}")).await.is(204);

    app.intervene("QUARANTINE", "unseen").await;
    assert_has(&ask("unseen").await, json!({"cause": "AGENT_STATUS", "status": "QUARANTINED"}));

    app.budget(("supervisor", &root), "money", "day", 1.0).await;
    app.report(model_call(json!({"model": "gpt-4o", "output_tokens": 100_000}))).await;
    assert_eq!(ask("worker").await["cause"], "BUDGET");
    app.post("model-check", json!({"agent": ""})).await.refuses(400, "agent");
}
