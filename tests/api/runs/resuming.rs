//! A run that goes on after a wait, or from an earlier run, keeps to what has happened.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_rejection_stands_though_a_score_could_be_had_by_now,
    a_sequence_keeps_its_order_when_its_policy_goes,
    history_holds_what_was_taken_in_and_nothing_else,
    viewers_get_no_text_by_way_of_tasks_or_errors,
);

async fn a_rejection_stands_though_a_score_could_be_had_by_now(desk: Desk) {
    let monitored_by = async |model: serde_json::Value| {
        desk.change(|file| {
            file["runs"] = json!({"pattern": "ITERATIVE", "quality": {"monitor": "shipping"}});
            file["agents"][2]["hosted"]["model"] = model;
        })
        .await
    };
    monitored_by(json!("later")).await;
    desk.model.will("plan", [says_json(json!({"agents": []}))]);
    desk.model.will("desk", [delegates("order", "x")]);
    desk.model.will("order", [says("Dubious")]);
    let run = desk.run("go").await;

    monitored_by(json!(null)).await;
    desk.model.will("score", [says_json(json!({"score": 9}))]);
    let run = desk.reply(&run, "reject", json!({})).await;
    assert_eq!(steps(&run, "DISPATCH"), ["order FAILED"]);
    assert_eq!(desk.model.heard("score").len(), 0);
}

async fn a_sequence_keeps_its_order_when_its_policy_goes(desk: Desk) {
    desk.set(json!({"pattern": "SEQUENTIAL", "delegates": ["refund", "order"]})).await;
    desk.rule("first", "SEQUENCING", json!({"order": ["order", "refund"]})).await;
    desk.hold("delegate_to_refund").await;
    desk.model.will("order", [says("Found")]);
    desk.model.will("refund", [says("Paid")]);
    let run = desk.run("go").await;
    desk.create("policies", run_policy("first", "SEQUENCING", json!({"order": ["a", "b"]}))).await;
    assert_eq!(desk.reply(&run, "approve", json!({})).await["answer"], "Paid");
}

async fn history_holds_what_was_taken_in_and_nothing_else(desk: Desk) {
    desk.set(json!({"pattern": "SEQUENTIAL", "delegates": ["order", "refund"]})).await;
    desk.enforce(&desk.id, guard("never", "tool.name == 'delegate_to_refund'", json!({"type": "deny"})))
        .await;
    desk.model.will("order", [says("Found"), says("Found")]);
    let denied = desk.run("half done").await;
    assert_eq!(denied["status"], "BLOCKED");
    let unjudged =
        desk.post("runs", json!({"continues": denied["id"], "request": "never judged"})).await.is(201);
    desk.post(&format!("runs/{}/cancel", text(&unjudged["id"])), json!({})).await.is(200);

    desk.run_with(json!({"continues": unjudged["id"], "request": "go on"})).await;
    let shown = last_message(&desk.model.last("order"));
    assert!(shown.contains("half done") && !shown.contains("never judged"), "{shown}");
}

async fn viewers_get_no_text_by_way_of_tasks_or_errors(desk: Desk) {
    desk.agent("outsider", &desk.id).await;
    desk.set(json!({"delegates": ["outsider"]})).await;
    let echo =
        Script { status: Some(400), ..Script::body(json!({"error": {"message": "cannot read: hush"}})) };
    desk.model.will("desk", [delegates("outsider", "hush"), echo]);
    let run = desk.run("hush").await;
    let task = desk.claim("outsider").await;
    let task_path = format!("tasks/{}", text(&task["id"]));
    desk.post(&format!("{task_path}/complete"), json!({"lease_id": task["lease_id"], "result": "hush"}))
        .await
        .is(200);
    assert_says(&desk.advance(&run).await["message"], "hush");

    let (viewer, run_path) =
        (desk.issue(json!({"role": "VIEWER"})).await, format!("runs/{}", text(&run["id"])));
    for path in ["tasks", &task_path, &run_path, &format!("{run_path}/updates")] {
        let shown = viewer.get(path).await.is(200).to_string();
        assert!(!shown.contains("hush"), "{path}: {shown}");
    }
    assert_says(&desk.get(&task_path).await.is(200), "hush");
}
