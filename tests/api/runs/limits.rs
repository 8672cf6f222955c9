use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_repeated_delegation_ends_the_run_and_keeps_its_results,
    steps_tokens_and_money_are_counted_over_the_whole_tree,
    depth_is_the_runs_and_not_the_childs,
    time_runs_out_during_a_model_call,
    a_model_that_fails_ends_its_agent_or_the_run,
);

async fn a_repeated_delegation_ends_the_run_and_keeps_its_results(desk: Desk) {
    desk.model.will("desk", (0..9).map(|_| delegates("order", "x")));
    desk.model.will("order", (0..9).map(|n| says(format!("found {n}"))));
    let run = desk.run("go").await;
    assert_has(&run, json!({"status": "FAILED", "reason": "REPEATED", "answer": null}));
    assert_eq!(each(&run["partial_results"], "text"), json!(["found 0", "found 1", "found 2"]));
}

async fn steps_tokens_and_money_are_counted_over_the_whole_tree(desk: Desk) {
    let endless = async |limits| {
        desk.set(json!({"limits": limits})).await;
        desk.model.forget();
        desk.model.will("desk", [delegates("order", "x")]);
        desk.model.will("order", (0..20).map(|n| calls([("lookup", json!({"order": n}))])));
        desk.run("go").await
    };
    let run = endless(json!({"max_steps": 7})).await;
    assert_has(
        &run,
        json!({"reason": "STEP_LIMIT", "step_count": 7, "partial_results": [{"agent": "order", "tool": "lookup"}, {}]}),
    );
    assert_eq!(steps(&run, "DISPATCH"), ["order CANCELLED"]);
    assert_has(
        &endless(json!({"max_tokens": 300})).await,
        json!({"reason": "TOKEN_LIMIT", "input_tokens": 300}),
    );

    let unpriced = endless(json!({"max_cost": 0.001})).await;
    assert_has(&unpriced, json!({"reason": "COST_LIMIT", "cost": 0.00135, "estimated_cost": 0.00135}));
    desk.graphql(
        r#"mutation { setPrice(input: {model: "m", inputPerMillion: 10000, outputPerMillion: 0}) { id } }"#,
    )
    .await;
    assert_has(&desk.run_now(&unpriced).await, json!({"cost": 2.0, "estimated_cost": 0.0}));
    assert_has(&endless(json!({"max_cost": 2})).await, json!({"reason": "COST_LIMIT", "cost": 2.0}));
}

async fn depth_is_the_runs_and_not_the_childs(desk: Desk) {
    desk.add_billing(json!({"limits": {"max_depth": 1}}), json!({"limits": {"max_depth": 9}})).await;
    desk.model.will("desk", [delegates("billing", "x")]);
    desk.model.will("billing", [delegates("cashier", "x")]);
    assert_ended(&desk.run("go").await, "DEPTH_LIMIT");
}

async fn time_runs_out_during_a_model_call(desk: Desk) {
    desk.set(json!({"limits": {"max_seconds": 5}})).await;
    desk.model.will("desk", [says("late").held().0]);
    let run = desk.start("go").await;
    let wait = async {
        desk.model.receiver.has_got(1).await;
        desk.app.clock.advance(std::time::Duration::from_secs(5));
    };
    assert_has(
        &tokio::join!(desk.advance(&run), wait).0,
        json!({"reason": "TIME_LIMIT", "working_ms": 5000}),
    );
}

async fn a_model_that_fails_ends_its_agent_or_the_run(desk: Desk) {
    desk.model.will("desk", [delegates("order", "x"), Script::status(500)]);
    desk.model.will("order", [Script::status(503)]);
    let run = desk.run("go").await;
    assert_says(&results_in(&desk.model.last("desk"))[0], "HTTP 503");
    assert_has(
        &run,
        json!({"status": "FAILED", "reason": "MODEL_FAILED", "notice": "I am stopping, because the model gave no usable reply."}),
    );
    assert_says(&run["message"], "HTTP 500");
}
