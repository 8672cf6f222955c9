use serde_json::json;

use crate::support::*;

on_both_databases!(
    nothing_is_dispatched_before_the_approval_and_then_the_graph_goes_in_order,
    a_part_can_be_approved_and_waits_for_what_was_left_out,
    an_approval_covers_the_tasks_as_they_were_ranked,
    reopened_work_holds_back_what_has_not_started,
    the_queue_follows_the_rank,
    of_two_approvals_of_one_task_only_one_queues_it,
    failed_work_awaits_review_and_what_depends_on_it_waits,
);

async fn with_roadmaps(app: &TestServer) -> String {
    let root = app.root_over("hand").await;
    app.import(&root, TWO_ROADMAPS).await;
    root
}

async fn nothing_is_dispatched_before_the_approval_and_then_the_graph_goes_in_order(app: TestServer) {
    let root = with_roadmaps(&app).await;
    let digest = app.cycle(&root).await;
    app.watch(120).await;
    assert_eq!(app.claim("hand").await, json!(null));
    app.issue(json!({"role": "OPERATOR"}))
        .await
        .decide(&digest, "approve", json!({}))
        .await
        .refuses(403, "can_approve");
    app.try_on("TASK_REASSIGN", &text(&app.planned("cut").await["id"]), json!({}))
        .await
        .refuses(409, "PLANNED");

    app.decide(&digest, "approve", json!({})).await.is(200);
    app.decide(&digest, "approve", json!({})).await.refuses(409, "already approved");
    for title in ["Cut the canvas", "Sew the seams", "Hoist the mainsail"] {
        assert_eq!(app.work_once("hand").await, title);
    }
    assert_has(
        &app.digest(&root).await["needs_decision"],
        json!({"gates": [], "awaiting_review": [{"key": "hoist", "planning": {"acceptance": ["It draws"]}}]}),
    );
    app.rule_on("hoist", json!({"ruling": "ACCEPT"})).await.is(200);
    assert_has(
        &app.cycle(&root).await,
        json!({"ranked": [], "ready_now": [], "needs_decision": {"gates": [], "awaiting_review": []}}),
    );
}

async fn a_part_can_be_approved_and_waits_for_what_was_left_out(app: TestServer) {
    let root = with_roadmaps(&app).await;
    let digest = app.cycle(&root).await;
    for (args, words) in [
        (json!({"tasks": []}), "at least one"),
        (json!({"tasks": [root]}), "not in this set"),
        (json!({"task": []}), "unknown field"),
    ] {
        app.decide(&digest, "approve", json!({"args": args})).await.refuses(400, words);
    }
    let part = json!([app.planned("sew").await["id"], app.planned("hoist").await["id"]]);
    assert_eq!(
        app.decide(&digest, "approve", json!({"args": {"tasks": part}})).await.is(200)["work"]["queued"],
        part
    );
    assert_eq!(app.claim("hand").await, json!(null));

    let next = app.cycle(&root).await;
    assert_eq!(titles(&next["ranked"]), ["Cut the canvas"]);
    assert_eq!(titles(&next["blocked"]["needs_person"]), ["Hoist the mainsail", "Sew the seams"]);
    app.decide(&next, "approve", json!({})).await.is(200);
    assert_eq!(
        [app.work_once("hand").await, app.work_once("hand").await],
        ["Cut the canvas", "Sew the seams"]
    );
}

async fn an_approval_covers_the_tasks_as_they_were_ranked(app: TestServer) {
    let root = with_roadmaps(&app).await;
    app.submit(&root, json!([candidate("kept"), candidate("unwanted")])).await.is(200);
    let digest = app.cycle(&root).await;
    app.import(&root, &TWO_ROADMAPS.replace("effort: XS", "payload: {wire: 1000000}")).await;
    app.submit(&root, json!([candidate("late")])).await.is(200);
    app.rule_on("Fix unwanted", json!({"ruling": "REJECT"})).await.is(200);
    app.rule_on("sew", json!({"ruling": "DEFER", "until": "2027-01-01T00:00:00Z"})).await.is(200);
    for (name, words) in [
        ("cut", "has changed since"),
        ("Fix unwanted", "is REJECTED by now"),
        ("sew", "is deferred"),
        ("hoist", "depends on a task that will not be done"),
    ] {
        app.decide(&digest, "approve", json!({"args": {"tasks": [app.planned(name).await["id"]]}}))
            .await
            .refuses(409, words);
    }
    assert_eq!(
        app.decide(&digest, "approve", json!({})).await.is(200)["work"]["queued"],
        json!([app.planned("Fix kept").await["id"]])
    );
    assert_eq!(titles(&app.get("tasks?status=QUEUED").await.is(200)["items"]), ["Fix kept"]);
}

async fn reopened_work_holds_back_what_has_not_started(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, "roadmaps: [{name: R, tasks: [{title: a}, {title: b}, {title: c, depends_on: [a, b]}, {title: d, depends_on: [a], priority: 0}]}]").await;
    app.approve_all(&root).await;
    assert_eq!(app.work_once("hand").await, "a");
    app.rule_on("a", json!({"ruling": "REOPEN"})).await.is(200);
    assert_eq!([app.work_once("hand").await, app.claim("hand").await], [json!("b"), json!(null)]);
    app.approve_all(&root).await;
    for title in ["a", "c", "d"] {
        assert_eq!(app.work_once("hand").await, title);
    }
}

async fn the_queue_follows_the_rank(app: TestServer) {
    let root = app.root_over("hand").await;
    app.import(&root, "roadmaps: [{name: R, tasks: [{title: large, effort: XL, priority: 55}, {title: small, effort: XS}]}]").await;
    app.approve_all(&root).await;
    assert_eq!([app.work_once("hand").await, app.work_once("hand").await], ["small", "large"]);
}

async fn of_two_approvals_of_one_task_only_one_queues_it(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("hand", &child).await;
    app.import(&child, TWO_ROADMAPS).await;
    let (above, below) = (app.cycle(&root).await, app.cycle(&child).await);
    let (one, other) =
        tokio::join!(app.decide(&above, "approve", json!({})), app.decide(&below, "approve", json!({})));
    assert_eq!((one.status.min(other.status), one.status.max(other.status)), (200, 409));
    app.run_jobs().await;
    assert_eq!(app.pending_approvals().await, json!([]));
}

async fn failed_work_awaits_review_and_what_depends_on_it_waits(app: TestServer) {
    let root = with_roadmaps(&app).await;
    app.approve_all(&root).await;
    app.rule_on("cut", json!({"ruling": "REJECT"})).await.refuses(409, "is QUEUED, and cannot be rejected");
    let held = app.claim("hand").await;
    app.post(
        &format!("tasks/{}/fail", text(&held["id"])),
        json!({"lease_id": held["lease_id"], "error": "Blunt", "retry": false}),
    )
    .await
    .is(200);
    assert_eq!(app.digest(&root).await["needs_decision"]["awaiting_review"].as_array().unwrap().len(), 1);
    assert_eq!(app.planned("sew").await["status"], "BLOCKED");

    app.rule_on("cut", json!({"ruling": "REOPEN"})).await.is(200);
    assert_eq!(app.claim("hand").await, json!(null));
    app.approve_all(&root).await;
    for title in ["Cut the canvas", "Sew the seams", "Hoist the mainsail"] {
        assert_eq!(app.work_once("hand").await, title);
    }
}
