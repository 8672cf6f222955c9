use serde_json::{Value, json};

use crate::support::{TestServer, assert_has, each, heartbeat, policy, text};

on_both_databases!(
    the_queue_goes_by_priority_deadline_and_age,
    an_agent_gets_only_what_it_can_do_and_has_room_for,
    a_task_waits_for_those_it_depends_on_and_fails_with_them,
    failures_and_lost_leases_back_off_until_the_attempts_are_used,
    the_tasks_of_an_agent_out_of_service_go_to_a_healthy_one,
    no_task_is_kept_for_an_agent_that_has_left_or_been_restarted,
    interventions_reassign_reprioritize_and_cancel,
);

async fn add(app: &TestServer, root: &str, title: &str, mut task: Value) -> String {
    (task["supervisor_id"], task["title"]) = (json!(root), json!(title));
    app.create("tasks", task).await
}

async fn the_queue_goes_by_priority_deadline_and_age(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    add(&app, &root, "old", json!({"priority": 0})).await;
    app.pass(101 * 60).await;
    add(&app, &root, "usual", json!({})).await;
    add(&app, &root, "important", json!({"priority": 100})).await;
    add(&app, &root, "due", json!({"priority": 0, "deadline": "2026-03-02T10:43:00Z"})).await;
    let late =
        add(&app, &root, "late", json!({"deadline": "2026-03-02T10:41:05Z", "required_capability": "rare"}))
            .await;
    for title in ["due", "old", "important", "usual"] {
        let task = app.claim("a").await;
        assert_eq!(task["title"], title);
        app.on_task(&task, "complete").await.is(200);
    }
    app.watch(10).await;
    assert_has(&app.alert_groups(&root).await, json!([{"name": "task_overdue", "resolved_at": null}]));
    app.act_on("TASK_CANCEL", &late, json!({})).await;
    assert!(app.alert_groups(&root).await[0]["resolved_at"].is_string());

    for (field, value) in [
        ("priority", json!(101)),
        ("deadline", json!("2020-01-01T00:00:00Z")),
        ("title", json!(" ")),
        ("lease_seconds", json!(0)),
        ("payload", json!(1)),
    ] {
        let mut task = json!({"supervisor_id": root, "title": "t"});
        task[field] = value;
        app.post("tasks", task).await.refuses(400, field);
    }
}

async fn an_agent_gets_only_what_it_can_do_and_has_room_for(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    let team = app.team("crew", &root, &["member"]).await;
    app.create(
        "agents",
        json!({"name": "expert", "supervisor_id": child, "capabilities": ["sql"], "capacity": 2}),
    )
    .await;
    app.agent("novice", &root).await;
    add(&app, &root, "for the team", json!({"team_id": team})).await;
    add(&app, &child, "below", json!({})).await;
    for _ in 0..2 {
        add(&app, &root, "query", json!({"required_capability": "sql"})).await;
    }
    assert_eq!(app.claim("novice").await, Value::Null);
    let (_node, other) = app.second_node().await;
    let claims =
        tokio::join!(app.claim("expert"), other.claim("expert"), app.claim("expert"), other.claim("expert"));
    let mut titles: Vec<_> = <[Value; 4]>::from(claims)
        .iter()
        .filter(|task| !task.is_null())
        .map(|task| text(&task["title"]))
        .collect();
    titles.sort();
    assert_eq!(titles, ["below", "query"]);
    assert_eq!(app.claim("member").await["title"], "for the team");
    app.graphql_error(&format!(r#"mutation {{ deleteTeam(id: "{team}") }}"#), "CONFLICT").await;
}

async fn a_task_waits_for_those_it_depends_on_and_fails_with_them(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let (first, second) =
        (add(&app, &root, "first", json!({})).await, add(&app, &root, "second", json!({})).await);
    let both = add(
        &app,
        &root,
        "both",
        json!({"depends_on": [first, second, first], "priority": 100, "max_attempts": 1}),
    )
    .await;
    let next = add(&app, &root, "next", json!({"depends_on": [both]})).await;
    let last = add(&app, &root, "last", json!({"depends_on": [next, both]})).await;
    for (title, verb) in [("first", "complete"), ("second", "complete"), ("both", "fail")] {
        let task = app.claim("a").await;
        assert_eq!(task["title"], title);
        app.on_task(&task, verb).await.is(200);
    }
    assert_has(
        &app.task(&next).await,
        json!({"status": "FAILED", "error": "It depends on both, which is FAILED."}),
    );
    assert_eq!(app.task(&last).await["status"], "FAILED");
    app.post("tasks", json!({"supervisor_id": root, "title": "t", "depends_on": [last]}))
        .await
        .refuses(409, "which is FAILED");
}

async fn failures_and_lost_leases_back_off_until_the_attempts_are_used(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.agent("b", &root).await;
    let id = add(&app, &root, "flaky", json!({"lease_seconds": 30})).await;
    let first = app.claim("a").await;
    assert!(app.task(&id).await.get("lease_id").is_none());
    app.issue(json!({"role": "AGENT", "agent": "a"}))
        .await
        .on_task(&first, "complete")
        .await
        .refuses(403, "another token");
    for _ in 0..2 {
        assert_has(&app.on_task(&first, "fail").await.is(200), json!({"status": "QUEUED", "attempts": 1}));
    }
    app.pass(9).await;
    assert_eq!(app.claim("a").await, Value::Null);
    app.pass(1).await;
    let second = app.claim("a").await;
    app.on_task(&first, "complete").await.refuses(409, "no longer holds");

    app.pass(29).await;
    app.on_task(&second, "renew").await.is(200);
    app.pass(30).await;
    app.on_task(&second, "complete").await.refuses(409, "run out");
    assert_eq!(app.claim("b").await, Value::Null);
    app.pass(19).await;
    assert_eq!(app.claim("b").await, Value::Null);
    app.pass(1).await;
    assert_eq!(app.claim("b").await["attempts"], 3);
    app.watch(30).await;
    assert_has(&app.task(&id).await, json!({"status": "FAILED", "error": "Its lease ran out."}));
    assert_eq!(app.alert_names(&root).await, json!(["task_failed"]));
}

async fn the_tasks_of_an_agent_out_of_service_go_to_a_healthy_one(app: TestServer) {
    let root = app.root_with("unable", json!({"heartbeat_interval": 10})).await;
    for name in ["silent", "quarantined", "terminated", "healthy"] {
        app.create("agents", json!({"name": name, "supervisor_id": root, "capabilities": ["sql"]})).await;
    }
    let id = add(&app, &root, "work", json!({"required_capability": "sql", "max_attempts": 1})).await;
    for name in ["silent", "quarantined", "terminated"] {
        let task = app.claim(name).await;
        match name {
            "silent" => {
                app.report(heartbeat(name)).await;
                app.watch(40).await;
                assert_eq!(app.task(&id).await["status"], "QUEUED");
            }
            "quarantined" => drop(app.intervene("QUARANTINE", name).await),
            _ => {
                app.intervene("TERMINATE", name).await;
                app.run_jobs().await;
                app.answer(&app.commands(name, "pod").await[0], true).await.is(200);
            }
        }
        app.on_task(&task, "complete").await.refuses(409, "no longer holds");
        assert_eq!((app.claim(name).await, app.claim("unable").await), (Value::Null, Value::Null));
    }
    let task = app.claim("healthy").await;
    let done = json!({"lease_id": task["lease_id"], "result": {"rows": 7}});
    app.post(&format!("tasks/{id}/complete"), done).await.is(200);
    assert_has(&app.task(&id).await, json!({"status": "COMPLETED", "attempts": 1, "result": {"rows": 7}}));
}

async fn interventions_reassign_reprioritize_and_cancel(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.agent("b", &root).await;
    app.root_with("stranger", json!({})).await;
    let (_, id) = (add(&app, &root, "earlier", json!({})).await, add(&app, &root, "later", json!({})).await);
    let order = async || each(&app.get("tasks?status=QUEUED").await.is(200)["items"], "title");
    app.try_on("TASK_REPRIORITIZE", &id, json!({})).await.refuses(400, "priority is required");
    let raise = app.act_on("TASK_REPRIORITIZE", &id, json!({"priority": 60})).await;
    assert_eq!(order().await, json!(["later", "earlier"]));
    app.post(&format!("interventions/{raise}/revert"), json!({})).await.is(201);
    assert_eq!(order().await, json!(["earlier", "later"]));

    app.try_on("TASK_REASSIGN", &id, json!({"agent": "stranger"}))
        .await
        .refuses(409, "outside the task's subtree");
    app.act_on("TASK_REASSIGN", &id, json!({"agent": "b"})).await;
    let held = app.claim("a").await;
    app.enforce(
        &root,
        policy("shed", "INTERVENTION", "metrics.load > 10", json!([{"type": "reassign_task"}])),
    )
    .await;
    app.report(crate::support::overload("a")).await;
    app.on_task(&held, "complete").await.is(409);
    assert_eq!(app.claim("a").await, Value::Null);

    let held = app.claim("b").await;
    let cancel = app.try_on("TASK_CANCEL", &text(&held["id"]), json!({})).await.is(201);
    assert_has(&app.pending_approvals().await, json!([{"summary": "Cancel the task earlier"}]));
    app.on_task(&held, "complete").await.is(200);
    let late = app.put(&format!("interventions/{}/approve", text(&cancel["id"])), json!({})).await.is(200);
    assert_has(
        &late,
        json!({"status": "FAILED", "error_message": "It no longer applies: the task `earlier` is COMPLETED."}),
    );
    let held = app.claim("b").await;
    app.act_on("TASK_CANCEL", &id, json!({})).await;
    app.on_task(&held, "complete").await.refuses(409, "CANCELLED");
}

async fn no_task_is_kept_for_an_agent_that_has_left_or_been_restarted(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["a", "b", "c"]).await;
    let id = add(&app, &root, "t", json!({"team_id": team})).await;
    app.try_on("TASK_REASSIGN", &id, json!({"agent_id": "a"})).await.refuses(400, "unknown key `agent_id`");
    app.act_on("TASK_REASSIGN", &id, json!({"agent": "a"})).await;
    let a = app.get("agents/a").await.is(200)["id"].take();
    app.graphql(&format!(r#"mutation {{ removeTeamMember(teamId: "{team}", agentId: {a}) {{ id }} }}"#))
        .await;
    app.watch(10).await;
    let held = app.claim("b").await;
    assert_eq!(held["id"], id);

    app.intervene("RESTART", "b").await;
    app.run_jobs().await;
    app.answer(&app.commands("b", "pod").await[0], true).await.is(200);
    app.on_task(&held, "complete").await.refuses(409, "taken back");
    // A claim passes over a task that is locked, as this one is until the refusal has been rolled back.
    let claim = async || Some(app.claim("c").await).filter(|task| !task.is_null());
    assert_has(
        &crate::support::eventually("the task is free", claim).await,
        json!({"id": id, "attempts": 1}),
    );
}
