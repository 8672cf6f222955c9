use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    claims_go_to_the_cheapest_tier_that_has_room,
    hosted_agents_carry_a_graph_as_runs_cheapest_first,
    a_run_takes_what_a_cheaper_agent_does_not_claim,
    a_task_and_its_run_end_together,
);

fn tasks(tasks: Value) -> String {
    json!({"roadmaps": [{"name": "R", "tasks": tasks}]}).to_string()
}

async fn claims_go_to_the_cheapest_tier_that_has_room(app: TestServer) {
    let agent = |name: &str, capabilities: &[&str]| json!({"name": name, "cost_tier": name, "capabilities": capabilities});
    let agents = [agent("local", &["a"]), agent("subscription", &["a"]), agent("metered", &["a", "rare"])];
    let root = app.apply_root(&json!({"name": "root", "agents": agents})).await;
    let common = |title: &str| json!({"title": title, "capability": "a"});
    app.import(&root, &tasks(json!([common("1"), common("2"), common("3"), common("4"), {"title": "rare", "capability": "rare"}]))).await;
    app.approve_all(&root).await;

    assert_eq!(app.work_once("metered").await, "rare");
    assert_eq!([app.claim("metered").await, app.claim("subscription").await], [json!(null), json!(null)]);
    let held = app.claim("local").await;
    assert_eq!(app.claim("metered").await, json!(null));
    assert_eq!(app.claim("subscription").await["title"], "2");
    assert_eq!(app.work_once("metered").await, "3");

    app.on_task(&held, "complete").await.is(200);
    app.pass(59).await;
    assert_eq!(app.claim("metered").await, json!(null));
    app.pass(1).await;
    assert_eq!(app.claim("metered").await["title"], "4");
}

async fn hosted_agents_carry_a_graph_as_runs_cheapest_first(desk: Desk) {
    desk.change(|file| {
        file["agents"][2]["cost_tier"] = json!("SUBSCRIPTION");
        file["agents"].as_array_mut().unwrap().push(json!({"name": "outsider"}));
    })
    .await;
    desk.import(&desk.id, TWO_ROADMAPS).await;
    let digest = desk.cycle(&desk.id).await;
    desk.app.pass(120).await;
    assert_eq!(desk.model.speakers(), [""; 0]);

    desk.model.will("desk", (0..3).flat_map(|_| [delegates("shipping", "Do it"), says("Done")]));
    desk.model.will("shipping", (0..3).map(|_| says("Did it")));
    desk.decide(&digest, "approve", json!({})).await.is(200);
    assert_eq!(desk.claim("outsider").await, json!(null));
    desk.app.run_jobs().await;

    let runs = desk.get("runs").await.is(200)["items"].take();
    for (key, run) in ["hoist", "sew", "cut"].into_iter().zip(runs.as_array().unwrap()) {
        assert_has(
            &desk.planned(key).await,
            json!({"status": "COMPLETED", "carried_by": run["id"], "result": {"run_id": run["id"]}}),
        );
    }
    let cut = desk.planned("cut").await;
    let query =
        format!("{{ task(id: {}) {{ answer }} run(id: {}) {{ answer }} }}", cut["id"], cut["carried_by"]);
    let answers = desk.graphql(&query).await;
    assert!(answers["task"]["answer"].is_string() && answers["task"] == answers["run"], "{answers}");
    let last = desk.model.last("desk");
    assert_says(&last["messages"], r"Hoist the mainsail\n\nIt is done when:\n- It draws");
    assert_eq!(
        tools_in(&last).into_iter().filter(|name| name.starts_with("delegate")).collect::<Vec<_>>(),
        ["delegate_to_shipping"]
    );
}

async fn a_run_takes_what_a_cheaper_agent_does_not_claim(desk: Desk) {
    desk.change(|file| {
        file["agents"].as_array_mut().unwrap().push(json!({"name": "idler", "cost_tier": "LOCAL"}))
    })
    .await;
    desk.import(&desk.id, &tasks(json!([{"title": "run", "delivery": "RUN"}, {"title": "any"}, {"title": "claim", "delivery": "CLAIM"}]))).await;
    desk.model.will("desk", [says("Done"), says("Done")]);
    desk.approve_all(&desk.id).await;
    let statuses = async || each(&desk.get("tasks").await.is(200)["items"], "status");
    desk.app.pass(30).await;
    assert_eq!(statuses().await, json!(["QUEUED", "QUEUED", "COMPLETED"]));
    desk.app.pass(30).await;
    assert_eq!(statuses().await, json!(["QUEUED", "COMPLETED", "COMPLETED"]));
}

async fn a_task_and_its_run_end_together(desk: Desk) {
    desk.hold("refund").await;
    desk.import(&desk.id, &tasks(json!([{"title": "a"}, {"title": "b"}]))).await;
    desk.model.will("desk", [delegates("refund", "Pay"), delegates("refund", "Pay")]);
    desk.model
        .will("refund", [calls([("refund", json!({"order": 1}))]), calls([("refund", json!({"order": 2}))])]);
    desk.approve_all(&desk.id).await;
    desk.app.run_jobs().await;
    let desk = desk.restart().await;
    desk.app.watch(400).await;
    let (a, b) = (desk.planned("a").await, desk.planned("b").await);
    assert_eq!([&a["status"], &b["status"]], ["RUNNING", "RUNNING"]);

    desk.act_on("TASK_CANCEL", &text(&a["id"]), json!({})).await;
    desk.post(&format!("runs/{}/cancel", text(&b["carried_by"])), json!({})).await.is(200);
    desk.app.run_jobs().await;
    assert_eq!(desk.run_now(&json!({"id": a["carried_by"]})).await["status"], "CANCELLED");
    assert_has(
        &desk.planned("b").await,
        json!({"status": "FAILED", "error": "Its run did not complete. env:admin-token cancelled it."}),
    );
    assert_eq!((desk.pending_approvals().await, desk.called()), (json!([]), vec![]));

    desk.set(json!({"model": "missing"})).await;
    desk.rule_on("b", json!({"ruling": "REOPEN"})).await.is(200);
    desk.approve_all(&desk.id).await;
    desk.app.run_jobs().await;
    assert_says(&desk.planned("b").await["error"], "Its run cannot start");
}
