//! A budget's alerts follow its state, and policies can act on them.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    alerts_follow_the_limit_down_and_up,
    a_policy_acts_once_on_the_servers_own_alert,
    deleting_its_team_ends_a_budgets_alert
);

async fn alerts_follow_the_limit_down_and_up(app: TestServer) {
    let root = app.root_over("worker").await;
    let open_at = async |limit: f64| {
        app.budget(("supervisor", &root), "tokens", "day", limit).await;
        app.open_alerts(&root).await
    };
    open_at(1000.0).await;
    app.report(model_call(json!({"input_tokens": 100}))).await;
    assert_eq!(open_at(50.0).await, json!(["budget_exhausted"]));
    assert_eq!(open_at(110.0).await, json!(["budget_warning"]));
    assert_eq!(open_at(1000.0).await, json!([]));
}

async fn a_policy_acts_once_on_the_servers_own_alert(app: TestServer) {
    let root = app.root_over("worker").await;
    let actions = json!([{"type": "pause_agent", "approval_required": false}, {"type": "alert", "name": "budget_exhausted"}]);
    app.enforce(&root, policy("broke", "INTERVENTION", "alert.name == 'budget_exhausted'", actions)).await;
    let by_severity = json!([{"type": "restart_agent"}]);
    app.enforce(&root, policy("any-error", "INTERVENTION", "alert.severity == 'ERROR'", by_severity)).await;
    app.budget(("supervisor", &root), "tokens", "day", 10.0).await;
    for _ in 0..3 {
        app.report(model_call(json!({"input_tokens": 10}))).await;
        app.watch(10).await;
    }
    assert_eq!(app.agent_status("worker").await, "PAUSED");
    assert_eq!(each(&app.interventions(&root).await, "intervention_type"), json!(["AGENT_PAUSE"]));
    assert_eq!(app.events("worker").await.iter().filter(|event| event["kind"] == "alert").count(), 1);
    assert_eq!(app.totals("worker").await, [3, 30]);
}

async fn deleting_its_team_ends_a_budgets_alert(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["worker"]).await;
    app.budget(("team", &team), "tokens", "day", 1.0).await;
    app.report(model_call(json!({"input_tokens": 1}))).await;
    assert_eq!(app.open_alerts(&root).await, json!(["budget_exhausted"]));
    app.graphql(&format!(r#"mutation {{ deleteTeam(id: "{team}") }}"#)).await;
    app.run_jobs().await;
    assert_eq!(app.open_alerts(&root).await, json!([]));
}
