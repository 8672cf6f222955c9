//! External agents as delegates.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_external_agent_gets_its_work_from_the_queue,
    its_task_is_tried_once_and_by_nobody_else,
    waiting_for_it_counts_as_time,
    a_retry_is_a_new_task_that_a_budget_stops,
    a_fixed_order_of_external_agents_needs_no_model,
);

async fn hand_out(desk: &Desk) -> Value {
    desk.change(|file| {
        file["agents"] = json!([{"name": "outsider"}, {"name": "bystander"}]);
        file["runs"] = json!({"delegates": ["outsider"]});
    })
    .await;
    desk.model.will("desk", [delegates("outsider", "Count the stock"), says("Done")]);
    desk.run_with(json!({"request": "go", "context": {"selected_text": "aisle 4"}})).await
}

async fn an_external_agent_gets_its_work_from_the_queue(desk: Desk) {
    let run = hand_out(&desk).await;
    assert_has(&run, json!({"status": "WAITING", "notice": "I am waiting for outsider to finish."}));
    assert_eq!(desk.claim("bystander").await, Value::Null);
    let task = desk.claim("outsider").await;
    assert_has(
        &task,
        json!({"run_id": run["id"], "payload": {"task": "Count the stock", "context": "Selected text:\naisle 4\n\n"}}),
    );
    desk.post(
        &format!("tasks/{}/complete", text(&task["id"])),
        json!({"lease_id": task["lease_id"], "result": {"count": 7}}),
    )
    .await
    .is(200);
    assert_ended(&desk.advance(&run).await, "ANSWERED");
    assert_eq!(results_in(&desk.model.last("desk")), [r#"{"count":7}"#]);
}

async fn its_task_is_tried_once_and_by_nobody_else(desk: Desk) {
    let run = hand_out(&desk).await;
    desk.claim("outsider").await;
    desk.app.watch(310).await;
    assert_eq!(steps(&desk.advance(&run).await, "TASK"), ["outsider FAILED"]);
    assert_says(&results_in(&desk.model.last("desk"))[0], "may have done part");

    let run = hand_out(&desk).await;
    desk.intervene("QUARANTINE", "outsider").await;
    desk.app.watch(20).await;
    assert_eq!(desk.claim("bystander").await, Value::Null);
    assert_eq!(steps(&desk.advance(&run).await, "TASK"), ["outsider FAILED"]);
}

async fn a_retry_is_a_new_task_that_a_budget_stops(desk: Desk) {
    let child = json!({"name": "yard", "agents": [{"name": "outsider"}], "runs": {"pattern": "ITERATIVE", "delegates": ["outsider"]}});
    desk.change(|file| file["supervisors"] = json!([child])).await;
    let yard = desk.supervisor_id("yard").await;
    desk.model.will("plan", [says_json(json!({"agents": []}))]);
    desk.model.will("yard", [delegates("outsider", "Count")]);
    desk.model.will("score", (0..2).map(|_| says_json(json!({"score": 2, "feedback": "Count again."}))));
    let run =
        desk.advance(&desk.post("runs", json!({"supervisor_id": yard, "request": "go"})).await.is(201)).await;
    desk.on_task(&desk.claim("outsider").await, "complete").await.is(200);
    desk.app.run_jobs().await;
    let retry = desk.claim("outsider").await;
    assert_says(&retry["payload"]["task"], "Count again.");

    desk.on_task(&retry, "complete").await.is(200);
    let agent = desk.get("agents/outsider").await.is(200);
    desk.create("budgets", json!({"target_type": "AGENT", "target_id": agent["id"], "measure": "CALLS", "period": "DAY", "limit": 1})).await;
    desk.report(json!({"agent": "outsider", "kind": "tool_call", "tool": {"name": "count"}})).await;
    assert_eq!(steps(&desk.advance(&run).await, "DISPATCH"), ["outsider BLOCKED"]);
    assert_eq!(desk.claim("outsider").await, Value::Null);
}

async fn waiting_for_it_counts_as_time(desk: Desk) {
    let run = hand_out(&desk).await;
    desk.app.pass(899).await;
    assert_eq!(desk.run_now(&run).await["status"], "WAITING");
    desk.app.pass(1).await;
    assert_ended(&desk.run_now(&run).await, "TIME_LIMIT");
    assert_eq!(each(&desk.get("tasks").await.is(200)["items"], "status"), json!(["CANCELLED"]));
}

async fn a_fixed_order_of_external_agents_needs_no_model(app: TestServer) {
    let id = app.apply_root(&json!({"name": "line", "agents": [{"name": "a"}, {"name": "b"}], "runs": {"pattern": "PARALLEL", "delegates": ["a", "b"]}})).await;
    let run = app.post("runs", json!({"supervisor_id": id, "request": "go"})).await.is(201);
    app.run_jobs().await;
    for agent in ["b", "a"] {
        let task = app.claim(agent).await;
        app.post(
            &format!("tasks/{}/complete", text(&task["id"])),
            json!({"lease_id": task["lease_id"], "result": agent}),
        )
        .await
        .is(200);
        app.run_jobs().await;
    }
    assert_eq!(app.run_now(&run).await["answer"], "Result from a:\na\n\nResult from b:\nb");
}
