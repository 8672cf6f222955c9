use serde_json::json;

use crate::support::*;

on_both_databases!(
    too_early_is_a_result_that_the_model_can_act_on,
    an_agent_that_only_claims_success_unlocks_nothing,
    the_parallel_pattern_waits_and_skips,
    it_binds_a_childs_dispatches_however_the_task_is_worded,
    policies_that_contradict_each_other_end_the_run,
);

async fn too_early_is_a_result_that_the_model_can_act_on(desk: Desk) {
    desk.rule("first", "SEQUENCING", json!({"order": ["order", "refund"]})).await;
    let both =
        calls([("delegate_to_order", json!({"task": "x"})), ("delegate_to_refund", json!({"task": "x"}))]);
    desk.model.will("desk", [delegates("refund", "x"), both, says("Done")]);
    ["order", "refund"].into_iter().for_each(|agent| desk.model.will(agent, [says("Here")]));
    let run = desk.run("go").await;
    assert_eq!(
        results_in(&desk.model.last("desk")),
        ["Error: Not dispatched. order must succeed before refund may start.", "Here", "Here"]
    );
    assert_eq!(enacted(&run), ["first DISPATCH refuse", "first DISPATCH allow"]);
    assert_says(
        &desk.model.last("desk")["messages"][0],
        "only once those before it have succeeded: order, refund",
    );
}

async fn an_agent_that_only_claims_success_unlocks_nothing(desk: Desk) {
    desk.rule("first", "SEQUENCING", json!({"order": ["order", "refund"]})).await;
    desk.tools.will([Script::status(404)]);
    desk.model.will("desk", [delegates("order", "x"), delegates("refund", "x"), says("Sorry")]);
    desk.model.will("order", [calls([("lookup", json!({}))]), says("All is well")]);
    assert_eq!(steps(&desk.run("go").await, "DISPATCH"), ["order FAILED", "refund BLOCKED"]);
}

async fn the_parallel_pattern_waits_and_skips(desk: Desk) {
    desk.set(
        json!({"pattern": "PARALLEL", "on_failure": "COLLECT", "delegates": ["refund", "order", "shipping"]}),
    )
    .await;
    desk.rule("first", "SEQUENCING", json!({"order": ["order", "refund"]})).await;
    for (order, outcome) in [
        (says("It cost 89"), ["order SUCCEEDED", "refund SUCCEEDED"]),
        (Script::status(500), ["order FAILED", "refund BLOCKED"]),
    ] {
        desk.model.will("order", [order]);
        ["refund", "shipping", "desk"].into_iter().for_each(|agent| desk.model.will(agent, [says("Here")]));
        let mut dispatches = steps(&desk.run("go").await, "DISPATCH");
        dispatches.retain(|step| step != "shipping SUCCEEDED");
        assert_eq!(dispatches, outcome);
    }
    assert_eq!(desk.model.heard("refund").len(), 1);
    assert_says(&last_message(&desk.model.last("refund")), "It cost 89");
}

async fn it_binds_a_childs_dispatches_however_the_task_is_worded(desk: Desk) {
    desk.add_billing(json!({}), json!({"pattern": "SEQUENTIAL"})).await;
    desk.rule(
        "first",
        "SEQUENCING",
        json!({"triggers": {"keywords": ["refund"]}, "order": ["order", "cashier"]}),
    )
    .await;
    desk.model.will(
        "desk",
        [
            delegates("billing", "pay back"),
            delegates("order", "x"),
            delegates("billing", "pay back"),
            says("Done"),
        ],
    );
    ["order", "cashier"].into_iter().for_each(|agent| desk.model.will(agent, [says("Here")]));
    let expected =
        ["billing BLOCKED", "cashier BLOCKED", "order SUCCEEDED", "billing SUCCEEDED", "cashier SUCCEEDED"];
    assert_eq!(steps(&desk.run("a refund").await, "DISPATCH"), expected);
}

async fn policies_that_contradict_each_other_end_the_run(desk: Desk) {
    desk.set(json!({"pattern": "SEQUENTIAL", "delegates": ["order", "refund"]})).await;
    desk.rule("one", "SEQUENCING", json!({"order": ["order", "refund"]})).await;
    desk.rule("other", "SEQUENCING", json!({"order": ["refund", "order"]})).await;
    assert_has(
        &desk.run("go").await,
        json!({"reason": "POLICY_VIOLATIONS", "message": "refund must succeed before order may start."}),
    );
    desk.post("policies", run_policy("p", "SEQUENCING", json!({"order": ["a", "b", "a"]})))
        .await
        .refuses(400, "before itself");
}
