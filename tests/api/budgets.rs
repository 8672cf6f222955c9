use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_budget_warns_then_denies_until_it_is_raised_or_its_period_ends,
    concurrent_checks_on_two_nodes_cannot_overspend_calls,
    a_held_call_is_charged_once_when_it_is_let_through,
    money_comes_from_the_event_or_the_table_and_unpriced_is_not_free,
    only_those_with_scope_over_its_author_change_a_budget,
    each_kind_of_period_starts_afresh_and_is_charged_for_a_call_held_over_its_start,
);

async fn each_kind_of_period_starts_afresh_and_is_charged_for_a_call_held_over_its_start(engine: Engine) {
    let ends = [
        ("hour", "2026-03-02T09:59:00Z", "2026-03-02T10:00:00.000000Z"),
        ("day", "2026-12-31T23:59:00Z", "2027-01-01T00:00:00.000000Z"),
        ("month", "2028-02-29T23:59:00Z", "2028-03-01T00:00:00.000000Z"),
    ];
    for (period, a_minute_before, end) in ends {
        let clock = watchbill::clock::Clock::manual(a_minute_before.parse().unwrap());
        let app = TestServer::configured_at(engine, clock, |_| {}).await;
        let root = app.root_over("worker").await;
        assert_eq!(app.budget(("supervisor", &root), "calls", period, 1.0).await["period_end"], end);
        app.enforce(&root, held_refunds(json!({}))).await;
        let held = app.refund("held", 100).await;
        assert_eq!(app.refund("1", 1).await["verdict"], "allow");
        app.pass(59).await;
        assert_eq!(app.refund("2", 1).await["cause"], "BUDGET");
        assert_eq!(app.open_alerts(&root).await, json!(["budget_exhausted"]));

        app.pass(1).await;
        assert_has(&app.first_budget().await, json!({"spent": 0.0, "period_start": end}));
        assert_eq!(app.open_alerts(&root).await, json!([]));
        app.decide(&held, "approve", json!({})).await.is(200);
        assert_eq!(app.refund("held", 100).await["verdict"], "allow");
        assert_has(&app.first_budget().await, json!({"spent": 1.0, "state": "EXHAUSTED"}));
        assert_eq!(app.refund("3", 1).await["cause"], "BUDGET");
    }
}

async fn a_budget_warns_then_denies_until_it_is_raised_or_its_period_ends(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let agent = app.agent("worker", &root).await;
    let team =
        app.create(&format!("supervisors/{root}/teams"), json!({"name": "t", "agent_ids": [agent]})).await;
    let budget = app.budget(("team", &team), "tokens", "month", 1000.0).await;
    assert_has(
        &budget,
        json!({"period_start": "2026-03-01T00:00:00.000000Z", "period_end": "2026-04-01T00:00:00.000000Z"}),
    );

    app.report(model_call(json!({"input_tokens": 700, "output_tokens": 99}))).await;
    assert_eq!(app.alert_names(&root).await, json!([]));
    app.report(json!([model_call(json!({"output_tokens": 1})), model_call(json!({"output_tokens": 1}))]))
        .await;
    assert_has(&app.first_budget().await, json!({"spent": 801.0, "state": "WARNING"}));
    assert_eq!(app.refund("1", 1).await["verdict"], "allow");

    app.report(model_call(json!({"input_tokens": 199}))).await;
    assert_eq!(app.alert_names(&root).await, json!(["budget_warning", "budget_exhausted"]));
    let reason = "The team's budget of 1000 tokens per month is used up until 2026-04-01 00:00 UTC.";
    assert_has(&app.refund("2", 1).await, json!({"verdict": "deny", "cause": "BUDGET", "reason": reason}));
    assert_eq!(app.refund("1", 1).await["verdict"], "allow", "it was allowed already");

    assert_has(
        &app.budget(("team", &team), "tokens", "month", 2000.0).await,
        json!({"id": budget["id"], "spent": 1000.0}),
    );
    assert_eq!(app.refund("3", 1).await["verdict"], "allow");
    app.report(model_call(json!({"input_tokens": u64::MAX, "output_tokens": u64::MAX}))).await;
    app.pass(29 * 86_400 + 15 * 3600 - 1).await;
    assert_eq!(app.refund("4", 1).await["verdict"], "deny");
    app.pass(1).await;
    assert_has(&app.first_budget().await, json!({"spent": 0.0, "state": "WITHIN"}));
    assert_eq!(app.refund("5", 1).await["verdict"], "allow");
}

async fn concurrent_checks_on_two_nodes_cannot_overspend_calls(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.budget(("supervisor", &root), "calls", "hour", 17.0).await;
    let (_node, other) = app.second_node().await;
    let checks: Vec<_> = (0..60)
        .map(|n| json!({"agent": format!("a{}", n % 7), "supervisor": child, "tool": {"name": "t"}}))
        .collect();
    let answers =
        join_all(checks.iter().enumerate().map(|(n, check)| [&*app, &other][n % 2].check(check))).await;
    assert_eq!(answers.iter().filter(|answer| answer["verdict"] == "allow").count(), 17);
    assert_has(&app.first_budget().await, json!({"spent": 17.0, "state": "EXHAUSTED"}));
}

async fn a_held_call_is_charged_once_when_it_is_let_through(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.budget(("agent", &app.agent("worker", &root).await), "calls", "day", 1.0).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    for id in ["1", "2"] {
        app.decide(&app.refund(id, 100).await, "approve", json!({})).await.is(200);
    }
    assert_eq!(app.first_budget().await["spent"], 0.0);
    for _ in 0..2 {
        assert_eq!(app.refund("1", 100).await["verdict"], "allow");
    }
    app.report(json!({"agent": "worker", "kind": "tool_call", "check": "1", "ok": true})).await;
    assert_eq!(app.refund("2", 100).await["cause"], "BUDGET");
    assert_eq!(app.first_budget().await["spent"], 1.0);
}

async fn money_comes_from_the_event_or_the_table_and_unpriced_is_not_free(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.budget(("supervisor", &root), "money", "day", 10.0).await;
    app.graphql(
        r#"mutation { setPrice(input: {model: "known", inputPerMillion: 2, outputPerMillion: 10}) { id } }"#,
    )
    .await;
    app.report(json!([
        model_call(json!({"model": "known", "input_tokens": 25_000, "output_tokens": 5_000})),
        model_call(json!({"model": "known", "input_tokens": 9_000_000, "cost": 0.2})),
        model_call(json!({"model": "new", "input_tokens": 40})),
        model_call(json!({"model": "new", "output_tokens": 2})),
    ]))
    .await;
    assert_has(
        &app.first_budget().await,
        json!({"spent": 0.30025, "estimated": 0.00025, "unpriced": [{"model": "new", "tokens": 42}]}),
    );
    assert_eq!(app.alert_names(&root).await, json!(["unpriced_model"]));
}

async fn only_those_with_scope_over_its_author_change_a_budget(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let id = text(&app.budget(("supervisor", &root), "calls", "day", 5.0).await["id"]);
    let local = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
    let budget = |limit: f64| json!({"target_type": "SUPERVISOR", "target_id": root, "measure": "CALLS", "period": "DAY", "limit": limit});
    local.post("budgets", budget(500.0)).await.refuses(403, "wider scope");
    local.graphql_error(&format!(r#"mutation {{ deleteBudget(id: "{id}") }}"#), "FORBIDDEN").await;
    app.post("budgets", budget(-1.0)).await.refuses(400, "between 0 and");
    app.post("budgets", budget(1.5)).await.refuses(400, "whole number");

    let price =
        r#"mutation { setPrice(input: {model: "m", inputPerMillion: 1, outputPerMillion: 1}) { id } }"#;
    let remove = format!("mutation {{ deletePrice(id: {}) }}", app.graphql(price).await["setPrice"]["id"]);
    for change in [price, &remove] {
        local.graphql_error(change, "FORBIDDEN").await;
    }
    app.graphql(&remove).await;
    app.delete(&format!("supervisors/{root}")).await.is(204);
    assert_eq!(app.first_budget().await, Value::Null);
}
