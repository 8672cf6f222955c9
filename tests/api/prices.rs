//! What tokens cost with no set-up, and with the user's own prices.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    list_prices_cover_dated_and_prefixed_names_and_an_own_price_wins,
    cached_tokens_have_their_own_rate_from_any_source,
    a_model_with_no_price_is_estimated_and_priced_again_later,
    another_currency_converts_list_prices,
    a_window_sums_the_priced_cost,
    a_new_budget_price_or_model_replaces_none,
);

/// The latest event's cost, and where that is from.
async fn last_cost(app: &TestServer) -> Value {
    let latest = r#"{ events(agent: "worker", first: 1) { nodes { cost costSource } } }"#;
    let event = app.graphql(latest).await["events"]["nodes"][0].take();
    json!([event["cost"], event["costSource"]])
}

async fn cost_of(app: &TestServer, model: &str) -> Value {
    app.report(model_call(json!({"model": model, "input_tokens": 100_000, "output_tokens": 100_000}))).await;
    last_cost(app).await
}

async fn list_prices_cover_dated_and_prefixed_names_and_an_own_price_wins(app: TestServer) {
    for name in ["gpt-4o", "gpt-4o-2024-08-06", "openai/gpt-4o-2024-08-06"] {
        assert_eq!(cost_of(&app, name).await, json!([1.25, "PRICED"]), "{name}");
    }
    app.set_price(json!({"model": "gpt-4o", "inputPerMillion": 1, "outputPerMillion": 1})).await;
    assert_eq!(cost_of(&app, "openai/gpt-4o-2024-08-06").await, json!([0.2, "PRICED"]));
    assert_eq!(cost_of(&app, "gpt-4o-mini").await, json!([0.075, "PRICED"]));
    app.set_price(json!({"model": "local", "inputPerMillion": 0, "outputPerMillion": 0})).await;
    assert_eq!(cost_of(&app, "local").await, json!([0.0, "PRICED"]));
    app.report(model_call(json!({"model": "gpt-4o", "input_tokens": 5, "cost": 7}))).await;
    assert_eq!(last_cost(&app).await, json!([7.0, "REPORTED"]));

    let rate = async |input: u64| {
        let query = format!(
            r#"{{ modelPrice(model: "gemini-2.5-pro", inputTokens: {input}) {{ rates {{ inputPerMillion }} }} }}"#
        );
        app.graphql(&query).await["modelPrice"]["rates"]["inputPerMillion"].take()
    };
    assert_eq!([rate(200_000).await, rate(200_001).await], [1.25, 2.5]);
}

async fn cached_tokens_have_their_own_rate_from_any_source(app: TestServer) {
    let root = app.root_over("worker").await;
    app.budget(("supervisor", &root), "money", "day", 1.0).await;
    let price =
        json!({"model": "m", "inputPerMillion": 3, "outputPerMillion": 15, "cacheReadPerMillion": 0.3});
    app.set_price(price).await;
    let usage = json!({"model": "m", "input_tokens": 400_000, "cached_input_tokens": 380_000, "output_tokens": 2_000});
    app.report(model_call(usage)).await;
    assert_eq!(last_cost(&app).await, json!([0.204, "PRICED"]));

    let mut traced = chat(400_001);
    traced["gen_ai.agent.name"] = json!("worker");
    traced["gen_ai.usage.cache_read.input_tokens"] = json!(400_000);
    app.export(&[span(1, 1, 0, traced)]).await;
    assert_eq!(last_cost(&app).await, json!([0.120003, "PRICED"]));
    assert_eq!(app.refund("1", 1).await["verdict"], "allow");

    let overstated =
        app.post("events", model_call(json!({"input_tokens": 1, "cached_input_tokens": 2}))).await.is(200);
    assert_says(&overstated["rejected"], "must include `cached_input_tokens`");
}

async fn a_model_with_no_price_is_estimated_and_priced_again_later(app: TestServer) {
    let root = app.root_over("worker").await;
    app.budget(("supervisor", &root), "money", "day", 1.0).await;
    app.report(model_call(json!({"model": "home-made", "input_tokens": 1_000_000_000}))).await;
    assert_eq!(last_cost(&app).await, json!([5000.0, "ESTIMATED"]));
    assert_eq!(app.refund("1", 1).await["cause"], "BUDGET");
    let today = async || {
        app.graphql("{ spending(days: 1) { days { cost estimatedCost } } }").await["spending"]["days"][0]
            .take()
    };
    assert_has(&app.first_budget().await, json!({"spent": 5000.0, "estimated": 5000.0}));
    assert_eq!(today().await, json!({"cost": 5000.0, "estimatedCost": 5000.0}));

    app.set_price(json!({"model": "home-made", "inputPerMillion": 0.0005, "outputPerMillion": 0})).await;
    assert_has(&app.first_budget().await, json!({"spent": 0.5, "estimated": 0.0, "unpriced": []}));
    assert_eq!(today().await, json!({"cost": 0.5, "estimatedCost": 0.0}));
    assert_eq!(app.open_alerts(&root).await, json!([]));
    assert_eq!(app.refund("2", 1).await["verdict"], "allow");
}

async fn another_currency_converts_list_prices(engine: Engine) {
    let prices = json!({"currency": "EUR", "per_dollar": 0.5, "fallback": {"input_per_million": 1, "output_per_million": 2}});
    let app =
        TestServer::configured(engine, |config| config.prices = serde_json::from_value(prices).unwrap())
            .await;
    app.budget(("supervisor", &app.root_over("worker").await), "money", "day", 0.9).await;
    assert_eq!(cost_of(&app, "gpt-4o").await, json!([0.625, "PRICED"]));
    assert_eq!(cost_of(&app, "home-made").await, json!([0.3, "ESTIMATED"]));
    assert_says(&app.refund("1", 1).await["reason"], "0.9 EUR per day");
}

async fn a_window_sums_the_priced_cost(app: TestServer) {
    let spent = json!({"type": "window", "aggregate": "sum", "field": "usage.cost", "where": "event.kind == 'model_call'", "within": "1h", "operator": ">", "value": 2});
    app.enforce(&app.root_over("worker").await, guard("dear", spent, json!({"type": "deny"}))).await;
    cost_of(&app, "gpt-4o").await;
    assert_eq!(app.refund("1", 1).await["verdict"], "allow");
    cost_of(&app, "gpt-4o").await;
    assert_eq!(app.restart().await.refund("2", 1).await["cause"], "POLICY");
}

async fn a_new_budget_price_or_model_replaces_none(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let create = |limit: u32| {
        [
            format!(
                r#"mutation {{ createBudget(input: {{targetType: SUPERVISOR, targetId: "{root}", measure: MONEY, period: DAY, limit: {limit}}}) {{ id }} }}"#
            ),
            format!(
                r#"mutation {{ createPrice(input: {{model: "m", inputPerMillion: {limit}, outputPerMillion: 1}}) {{ id }} }}"#
            ),
            format!(r#"mutation {{ createModel(name: "first", settings: {{model: "m{limit}"}}) {{ id }} }}"#),
        ]
    };
    let mut made = Value::Null;
    for (first, second) in create(1).iter().zip(create(2)) {
        made = app.graphql(first).await;
        assert_says(&app.graphql_error(&second, "CONFLICT").await["message"], "already");
    }
    assert_eq!(app.first_budget().await["limit"], 1.0);

    let other =
        app.graphql(r#"mutation { createModel(name: "second", settings: {model: "m"}) { id } }"#).await;
    let delete = format!("mutation {{ deleteModel(id: {}) }}", made["createModel"]["id"]);
    assert_says(&app.graphql_error(&delete, "CONFLICT").await["message"], "make another the default first");
    app.graphql(&format!("mutation {{ setDefaultModel(id: {}) }}", other["createModel"]["id"])).await;
    app.graphql(&delete).await;
    assert_eq!(app.graphql("{ defaultModel }").await["defaultModel"], "second");
}
