//! Work that was not done is not reported as done.

use serde_json::json;

use crate::{api::runs::plan_approval::plan, support::*};

on_both_databases!(
    a_backup_that_failed_does_not_let_the_tables_be_dropped,
    a_run_that_skips_its_plan_has_not_completed,
    a_task_is_not_reassigned_to_where_it_would_never_run,
    an_error_does_not_name_a_task_outside_its_subtree,
    stopping_a_supervisor_ends_its_runs_and_its_agents_stay_watched,
    trouble_that_comes_back_is_proposed_again_unless_it_was_rejected,
    intake_reads_each_piece_by_itself,
);

const BACK_UP_THEN_DROP: &str = "roadmaps: [{name: R, tasks: [{id: backup, title: Back up}, {id: drop, title: Drop old tables, depends_on: [backup]}]}]";

async fn a_backup_that_failed_does_not_let_the_tables_be_dropped(desk: Desk) {
    desk.import(&desk.id, BACK_UP_THEN_DROP).await;
    desk.tools.will([Script::status(500)]);
    desk.model.will("desk", [delegates("refund", "Back up"), says("All done")]);
    desk.model.will("refund", [calls([("refund", json!({"order": 1}))]), says("It failed")]);
    desk.approve_all(&desk.id).await;
    desk.app.pass(120).await;
    assert_eq!(
        [&desk.planned("backup").await["status"], &desk.planned("drop").await["status"]],
        ["FAILED", "BLOCKED"]
    );
    assert_has(
        &desk.get("runs").await.is(200)["items"],
        json!([{"status": "FAILED", "reason": "AGENT_FAILED"}]),
    );
    assert_says(&desk.forced_cycle(&desk.id).await, "Back up");

    desk.model.will("desk", (0..2).flat_map(|_| [delegates("shipping", "Do it"), says("Done")]));
    desk.model.will("shipping", [says("Did it"), says("Did it")]);
    desk.rule_on("backup", json!({"ruling": "REOPEN"})).await.is(200);
    desk.approve_all(&desk.id).await;
    desk.app.pass(120).await;
    assert_eq!(desk.planned("drop").await["status"], "COMPLETED");
}

async fn a_run_that_skips_its_plan_has_not_completed(desk: Desk) {
    desk.set(json!({"plan_approval": true})).await;
    desk.model.will("plan", [says_json(plan(&[("refund", "Refund 1234")]))]);
    desk.model.will("desk", [says("It is paid.")]);
    let run = desk.reply(&desk.run("refund 1234").await, "approve", json!({})).await;
    assert_has(&run, json!({"status": "FAILED", "reason": "AGENT_FAILED", "answer": "It is paid."}));
}

async fn a_task_is_not_reassigned_to_where_it_would_never_run(desk: Desk) {
    let queued = desk.create("tasks", json!({"supervisor_id": desk.id, "title": "t"})).await;
    desk.try_on("TASK_REASSIGN", &queued, json!({"agent": "order"})).await.refuses(409, "cannot be given it");

    desk.agent("outsider", &desk.id).await;
    desk.set(json!({"delegates": ["outsider"]})).await;
    desk.model.will("desk", [delegates("outsider", "Pay")]);
    desk.run("Pay").await;
    let of_run = text(&desk.get("tasks").await.is(200)["items"][0]["id"]);
    desk.try_on("TASK_REASSIGN", &of_run, json!({})).await.refuses(409, "cannot be reassigned");
}

async fn an_error_does_not_name_a_task_outside_its_subtree(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let (ours, theirs) =
        (app.supervisor("ours", Some(&root)).await, app.supervisor("theirs", Some(&root)).await);
    let first = app.create("tasks", json!({"supervisor_id": theirs, "title": "Buy Acme"})).await;
    let second =
        app.create("tasks", json!({"supervisor_id": ours, "title": "Tell", "depends_on": [first]})).await;
    app.act_on("TASK_CANCEL", &first, json!({})).await;
    app.run_jobs().await;
    assert_eq!(
        app.task(&second).await["error"],
        "It depends on a task of another supervisor, which is CANCELLED."
    );
}

async fn stopping_a_supervisor_ends_its_runs_and_its_agents_stay_watched(desk: Desk) {
    desk.agent("outsider", &desk.id).await;
    desk.report(heartbeat("outsider")).await;
    desk.hold("refund").await;
    desk.model.will("desk", [delegates("refund", "Pay")]);
    desk.model.will("refund", [calls([("refund", json!({"order": 1}))])]);
    let run = desk.run("Pay").await;
    desk.post(&format!("supervisors/{}/stop", desk.id), json!({})).await.is(200);
    assert_eq!(desk.advance(&run).await["status"], "CANCELLED");
    assert_eq!((desk.pending_approvals().await, desk.called()), (json!([]), vec![]));
    desk.app.watch(300).await;
    assert_says(&desk.open_alerts(&desk.id).await, "missed_heartbeats");
}

async fn trouble_that_comes_back_is_proposed_again_unless_it_was_rejected(app: TestServer) {
    let root = app.root_over("hand").await;
    let title = |name: &str| format!("Find out why {name} keeps being raised in root");
    let storm = async || {
        app.pass(4_000).await;
        app.report(["leak", "noise"].iter().flat_map(|name| vec![alert("hand", name, "INFO"); 10]).collect())
            .await;
        titles(&app.cycle(&root).await["new_this_cycle"])
    };
    assert_eq!(storm().await.len(), 2);
    app.rule_on(&title("noise"), json!({"ruling": "REJECT"})).await.is(200);
    app.approve_all(&root).await;
    assert_eq!(app.work_once("hand").await, title("leak"));
    assert_eq!(app.forced_cycle(&root).await["new_this_cycle"], json!([]));
    assert_eq!(storm().await, [title("leak")]);
}

async fn intake_reads_each_piece_by_itself(app: TestServer) {
    let root = app.root_over("hand").await;
    let ask = async |request: &str| app.intake(&root, json!({"request": request})).await["tasks"].take();
    for request in ["Migrate shard 1", "Migrate shard 2", "Ask Dr. Smith about the invoice"] {
        assert_eq!(titles(&ask(request).await), [request]);
    }
    let tasks = ask("- Patch the login, it is urgent\n- Tidy the wiki, no rush\n- Delete the archive").await;
    let priority = |place: usize| tasks[place]["priority"].as_i64().unwrap();
    assert!(priority(0) > priority(2) && priority(2) > priority(1), "{tasks}");
    assert!(
        !tasks[0].to_string().contains("archive") && !tasks[1].to_string().contains("archive"),
        "{tasks}"
    );
}
