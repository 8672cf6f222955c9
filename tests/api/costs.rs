//! Costs by agent, model, team and label.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    costs_are_summed_by_each_dimension_and_outlast_events,
    a_second_report_of_a_call_corrects_it_under_the_labels_that_it_had,
    an_estimate_is_priced_again_in_each_group
);

async fn sums(app: &Api, query: &str, key: &str) -> Value {
    let items = app.get(&format!("costs?{query}")).await.is(200)["items"].take();
    items.as_array().unwrap().iter().map(|item| json!([item[key], item["cost"]])).collect()
}

async fn costs_are_summed_by_each_dimension_and_outlast_events(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.team("crew", &root, &["a"]).await;
    app.create("agents", json!({"name": "b", "supervisor_id": root, "labels": {"customer": "own"}})).await;
    let spend = |agent: &str, model: &str, cost: f64, more: Value| {
        let mut event = json!({"agent": agent, "kind": "model_call", "usage": {"model": model, "cost": cost, "output_tokens": 10}});
        event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        event
    };
    app.check(
        &json!({"agent": "a", "conversation": "c", "labels": {"customer": "=acme"}, "tool": {"name": "t"}}),
    )
    .await;
    app.report(spend("a", "big", 8.0, json!({"conversation": "c"}))).await;
    app.pass(86_400).await;
    app.report(json!([
        spend("a", "small", 1.0, json!({})),
        spend("b", "big", 2.0, json!({})),
        spend("b", "small", 4.0, json!({"labels": {"customer": "=acme", "plan.type": "pro"}})),
    ]))
    .await;
    app.pass(200 * 86_400).await;
    app.server.run_retention().await.unwrap();
    assert_eq!(app.events("a").await.len(), 0);

    for (query, key, expected) in [
        ("by=agent", "agent", json!([["a", 9.0], ["b", 6.0]])),
        ("by=Model", "model", json!([["big", 10.0], ["small", 5.0]])),
        ("by=team", "team", json!([["crew", 9.0], [null, 6.0]])),
        ("by=supervisor", "supervisor", json!([["root", 15.0]])),
        ("by=label:customer", "label:customer", json!([["=acme", 12.0], ["own", 2.0], [null, 1.0]])),
        ("by=label:plan.type&agent=b", "label:plan.type", json!([["pro", 4.0], [null, 2.0]])),
        ("by=day", "day", json!([["2026-03-02", 8.0], ["2026-03-03", 7.0]])),
        ("by=model&labels=customer%3D%3Dacme&team=crew", "model", json!([["big", 8.0]])),
    ] {
        assert_eq!(
            sums(&app, &format!("from=2026-03-01&to=2026-04-01&{query}"), key).await,
            expected,
            "{query}"
        );
    }
    assert_eq!(sums(&app, "from=2026-03-01&to=2026-03-03", "agent").await, json!([["a", 8.0]]));
    assert_eq!(sums(&app, "", "agent").await, json!([]));
    app.get("costs?agent=mistyped").await.refuses(404, "no agent");
    app.get("costs?team=mistyped").await.refuses(404, "no team");
    assert_eq!(app.get("costs?from=yesterday").await.is(400)["details"]["field"], "from");

    let csv =
        text(&app.get("exports/costs.csv?by=day,label:customer&from=2026-03-01&to=2026-03-03").await.is(200));
    let rows = [
        r#""day","label:customer","cost","currency","estimated_cost","tokens","unpriced_tokens""#,
        r#""2026-03-02","'=acme","8.0","USD","0.0","10","0""#,
    ];
    assert_eq!(Vec::from_iter(csv.trim_start_matches('\u{feff}').lines()), rows);
    let chart = r#"{ costs(by: LABEL, label: "customer", first: 1, filter: {from: "2026-03-02", to: "2026-03-04"}) { total { cost } hasMoreGroups groups { name days { cost } } } }"#;
    let groups = json!([{"name": "=acme", "days": [{"cost": 8.0}, {"cost": 4.0}]}]);
    assert_eq!(
        app.graphql(chart).await["costs"],
        json!({"total": {"cost": 15.0}, "hasMoreGroups": true, "groups": groups})
    );
    app.get("costs?by=customer").await.refuses(400, "label:KEY");
    app.get("exports/costs.csv?from=2026-04-01&to=2026-03-01").await.refuses(400, "before");
}

async fn a_second_report_of_a_call_corrects_it_under_the_labels_that_it_had(app: TestServer) {
    let worker = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let report = async |id: &str, tokens: u64, cost: f64| {
        let mut event = model_call(json!({"input_tokens": tokens, "cost": cost}));
        event["id"] = json!(id);
        worker.post("events", event).await.is(200)["duplicates"].take()
    };
    let label = async |customer: &str| {
        let id = app.get("agents/worker").await.is(200)["id"].take();
        let input = format!(r#"{{labels: {{customer: "{customer}"}}}}"#);
        app.graphql(&format!("mutation {{ updateAgent(id: {id}, input: {input}) {{ id }} }}")).await
    };
    worker.export(&[span(1, 1, 0, chat(1_000_000))]).await;
    label("other").await;
    worker.export(&[span(2, 1, 0, chat(2_000_000))]).await;
    label("late").await;
    assert_eq!(report("a", 7, 0.5).await, 0);
    assert_eq!([report("b", 1_000_000, 1.0).await, report("c", 2_000_000, 30.0).await], [1, 1]);

    let by_customer = async |key| sums(&app, "by=label:customer", key).await;
    assert_eq!(by_customer("label:customer").await, json!([["other", 30.0], [null, 1.0], ["late", 0.5]]));
    assert_eq!(by_customer("unpriced_tokens").await, json!([[0, 30.0], [0, 1.0], [0, 0.5]]));
    assert_eq!(app.get("costs").await.is(200)["total"]["cost"], 31.5);
}

async fn an_estimate_is_priced_again_in_each_group(app: TestServer) {
    for (customer, tokens) in [("x", 2_000_000), ("y", 1_000_000)] {
        let mut event = model_call(json!({"model": "own", "input_tokens": tokens}));
        event["labels"] = json!({"customer": customer});
        app.report(event).await;
    }
    assert_eq!(sums(&app, "by=label:customer", "estimated_cost").await, json!([[10.0, 10.0], [5.0, 5.0]]));
    app.set_price(json!({"model": "own", "inputPerMillion": 1, "outputPerMillion": 1})).await;
    assert_eq!(sums(&app, "by=label:customer", "unpriced_tokens").await, json!([[0, 2.0], [0, 1.0]]));
}
