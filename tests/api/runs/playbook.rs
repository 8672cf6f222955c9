use serde_json::json;

use crate::support::*;

on_both_databases!(
    steps_are_taken_in_order_and_none_can_be_skipped,
    a_model_that_will_not_follow_it_gives_no_answer,
    a_list_is_worked_through_in_its_order,
);

async fn with_playbook(desk: &Desk) {
    let steps = json!([{"name": "Find", "agents": ["shipping", "order"], "instructions": "Be quick."}, {"name": "Pay", "agents": ["refund"]}]);
    desk.rule("lost", "PLAYBOOK", json!({"triggers": {"keywords": ["lost"]}, "steps": steps})).await;
}

async fn steps_are_taken_in_order_and_none_can_be_skipped(desk: Desk) {
    with_playbook(&desk).await;
    let turns = [
        delegates("refund", "x"),
        delegates("order", "x"),
        delegates("shipping", "x"),
        says("Too soon"),
        delegates("refund", "x"),
        delegates("order", "y"),
        says("Done"),
    ];
    desk.model.will("desk", turns);
    desk.model.will("order", [Script::status(500), says("Here")]);
    ["refund", "shipping"].into_iter().for_each(|agent| desk.model.will(agent, [says("Here")]));
    let run = desk.run("it is lost").await;
    assert_eq!(run["answer"], "Done");
    let actions = [
        "DISPATCH refuse",
        "DISPATCH step",
        "DISPATCH step",
        "ANSWER refuse",
        "DISPATCH step",
        "DISPATCH allow",
        "ANSWER allow",
    ];
    assert_eq!(enacted(&run), actions.map(|action| format!("lost {action}")));
    assert_says(
        &last_message(&desk.model.heard("desk")[4]),
        r#"The step "Pay" comes first. Delegate it to refund."#,
    );
    assert_says(&desk.model.last("desk")["messages"][0], "1. Find (by shipping or order): Be quick.");

    desk.model.will("desk", [says("Hello")]);
    assert_has(&desk.run("another matter").await, json!({"answer": "Hello", "enactments": []}));
}

async fn a_model_that_will_not_follow_it_gives_no_answer(desk: Desk) {
    desk.set(json!({"limits": {"max_corrections": 1}})).await;
    with_playbook(&desk).await;
    desk.model.will("desk", (0..9).map(|_| says("All done")));
    assert_has(
        &desk.run("it is lost").await,
        json!({"reason": "POLICY_VIOLATIONS", "answer": null, "step_count": 2}),
    );
}

async fn a_list_is_worked_through_in_its_order(desk: Desk) {
    with_playbook(&desk).await;
    desk.set(json!({"pattern": "PARALLEL", "delegates": ["refund", "order"]})).await;
    ["order", "order", "refund", "desk"].into_iter().for_each(|agent| desk.model.will(agent, [says("Here")]));
    assert_ended(&desk.run("it is lost").await, "ANSWERED");
    assert_eq!(desk.model.speakers(), ["order", "refund", "desk"]);

    desk.set(json!({"pattern": "SEQUENTIAL", "delegates": ["order"]})).await;
    assert_has(
        &desk.run("it is lost").await,
        json!({"reason": "POLICY_VIOLATIONS", "answer": null, "partial_results": [{"agent": "order"}]}),
    );
}
