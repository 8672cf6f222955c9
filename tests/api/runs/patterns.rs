use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_run_can_go_as_deep_as_a_tree_may_be,
    sequential_hands_each_answer_on_and_stops_at_a_failure,
    parallel_works_at_once_and_collects,
    fail_fast_stops_the_others,
    fail_fast_in_a_child_leaves_its_parent_to_go_on,
);

async fn sequential_hands_each_answer_on_and_stops_at_a_failure(desk: Desk) {
    desk.set(json!({"pattern": "sequential", "delegates": ["shipping", "order", "refund"]})).await;
    desk.model.will("shipping", [says("It is lost"), says("It is lost")]);
    desk.model
        .will("order", [says("It cost 89"), says_json(json!({"status": "refused", "reason": "not mine"}))]);
    desk.model.will("refund", [says("Refunded 89")]);
    assert_eq!(desk.run("my parcel").await["answer"], "Refunded 89");
    assert_eq!(desk.model.speakers(), ["shipping", "order", "refund"]);
    assert_says(
        &last_message(&desk.model.last("refund")),
        "Result from order:\nIt cost 89\n\nYour task:\nmy parcel",
    );

    let run = desk.run("my parcel").await;
    assert_has(
        &run,
        json!({"reason": "AGENT_FAILED", "partial_results": [{"agent": "shipping", "text": "It is lost"}]}),
    );
    assert_eq!(steps(&run, "DISPATCH"), ["shipping SUCCEEDED", "order REFUSED"]);
}

async fn parallel_works_at_once_and_collects(desk: Desk) {
    desk.set(json!({"pattern": "PARALLEL", "on_failure": "COLLECT"})).await;
    let (slow, release) = says("It cost 89").held();
    desk.model.will("order", [slow]);
    desk.model.will("refund", [Script::status(500)]);
    desk.model.will("shipping", [says("It is lost")]);
    desk.model.will("desk", [says("All in all")]);
    let meanwhile = async {
        desk.model.receiver.has_got(3).await;
        release.notify_one();
    };
    assert_eq!(tokio::join!(desk.run("go"), meanwhile).0["answer"], "All in all");
    for part in ["It cost 89", "Result from refund:\nError", "It is lost"] {
        assert_says(&last_message(&desk.model.last("desk")), part);
    }
    assert_ended(&desk.run("all fail").await, "MODEL_FAILED");
}

async fn fail_fast_stops_the_others(desk: Desk) {
    desk.set(json!({"pattern": "PARALLEL"})).await;
    desk.hold("refund").await;
    let (failure, release) = says_json(json!({"status": "refused"})).held();
    desk.model.will("order", [says("never").held().0]);
    desk.model.will("refund", [calls([("refund", json!({}))])]);
    desk.model.will("shipping", [failure]);
    let meanwhile = async {
        desk.model.receiver.has_got(3).await;
        eventually("a call is held", async || desk.pending_approvals().await.get(0).cloned()).await;
        release.notify_one();
    };
    let run = tokio::join!(desk.run("go"), meanwhile).0;
    assert_ended(&run, "AGENT_FAILED");
    assert_eq!(steps(&run, "DISPATCH"), ["order CANCELLED", "refund CANCELLED", "shipping REFUSED"]);
    assert_eq!(desk.pending_approvals().await, json!([]));
}

async fn fail_fast_in_a_child_leaves_its_parent_to_go_on(desk: Desk) {
    desk.change(|file| {
        file["runs"] = json!({"delegates": ["billing"]});
        let agents = json!([{"name": "cashier", "hosted": {"tools": ["refund"]}}, {"name": "auditor", "hosted": {"tools": ["send_mail"]}}]);
        file["supervisors"] = json!([{"name": "billing", "runs": {"pattern": "PARALLEL"}, "agents": agents}]);
    })
    .await;
    for tool in ["refund", "send_mail", "delegate_to_nobody"] {
        desk.hold(tool).await;
    }
    desk.model.will("desk", [delegates("billing", "x"), says("Billing could not")]);
    desk.model.will("cashier", [calls([("refund", json!({}))])]);
    desk.model.will("auditor", [calls([("send_mail", json!({}))]), says("I could not")]);
    let run = desk.run("go").await;
    let pending = desk.pending_approvals().await;
    let mail =
        pending.as_array().unwrap().iter().find(|each| each["held_call"]["tool"] == "send_mail").unwrap();
    desk.settle(mail, "reject", json!({})).await.is(200);

    let run = desk.advance(&run).await;
    assert_eq!(run["answer"], "Billing could not");
    assert_eq!(steps(&run, "DISPATCH"), ["billing FAILED", "auditor FAILED", "cashier CANCELLED"]);
    assert_eq!((desk.pending_approvals().await, desk.called()), (json!([]), vec![]));
}

async fn a_run_can_go_as_deep_as_a_tree_may_be(desk: Desk) {
    let level = |number: usize| format!("level{number}");
    let mut tree = json!({"name": level(10), "runs": {}, "agents": [{"name": "leaf", "hosted": {}}]});
    desk.model.will(&level(10), [delegates("leaf", "x"), says("Done")]);
    for number in (1..10).rev() {
        desk.model.will(&level(number), [delegates(&level(number + 1), "x"), says("Done")]);
        tree = json!({"name": level(number), "runs": {"delegates": [level(number + 1)], "limits": {"max_depth": 10}}, "supervisors": [tree]});
    }
    tree["config"] = json!({"max_hierarchy_depth": 10});
    desk.model.will("leaf", [says("Here")]);
    let root = desk.apply_root(&tree).await;
    let run = desk.post("runs", json!({"supervisor_id": root, "request": "go"})).await.is(201);
    assert_ended(&desk.advance(&run).await, "ANSWERED");
    assert_eq!(desk.model.heard("leaf").len(), 1);
}
