use serde_json::{Value, json};

use crate::support::{TestServer, assert_has, each, text};

on_both_databases!(
    a_restart_completes_only_when_its_executor_says_so,
    a_hold_takes_effect_at_once_and_waits_only_for_a_connected_executor,
    holds_are_lifted_one_by_one,
    a_reported_failure_fails_it_and_changes_no_status,
    a_timeout_withdraws_the_command_and_says_what_is_known,
    every_live_instance_must_act_unless_one_is_named,
    an_instance_that_vanished_does_not_fail_the_others,
    the_concurrency_limit_queues_in_order,
    a_hold_passes_the_queue_and_a_raised_limit_moves_it,
    a_bad_request_is_refused,
    one_says_whether_it_can_be_reverted_and_what_else_is_under_way,
);

async fn a_restart_completes_only_when_its_executor_says_so(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.report(json!({"agent": "worker", "kind": "sign_off", "ok": false})).await;
    let id = app.intervene("RESTART", "worker").await;
    app.pass(2).await;
    let commands = app.commands("worker", "pod-1").await;
    assert_has(
        &commands,
        json!([{"intervention_id": id, "intervention_type": "AGENT_RESTART", "instance": "pod-1", "reason": "testing"}]),
    );
    assert_has(&app.intervention(&id).await, json!({"status": "EXECUTING", "completed_at": null}));
    assert_eq!(
        app.get(&format!("supervisors/{root}/health")).await.is(200)["health_metrics"]["interventions_in_flight"],
        1
    );

    app.pass(3).await;
    app.answer(&commands[0], true).await.is(200);
    let done = json!({"status": "COMPLETED", "outcome": "SUCCEEDED", "executed_at": "2026-03-02T09:00:02.000000Z", "completed_at": "2026-03-02T09:00:05.000000Z"});
    assert_eq!(app.agent_status("worker").await, "RUNNING");
    app.pass(3600).await;
    assert_has(&app.intervention(&id).await, done);
}

async fn a_hold_takes_effect_at_once_and_waits_only_for_a_connected_executor(app: TestServer) {
    app.root_with("worker", json!({})).await;
    app.report(json!({"agent": "worker", "kind": "heartbeat", "instance": "reports-only"})).await;
    let pause = app.intervene("PAUSE", "worker").await;
    assert_eq!(app.agent_status("worker").await, "PAUSED");
    app.run_jobs().await;
    assert_eq!(app.intervention(&pause).await["status"], "COMPLETED");

    assert_has(
        &app.get("agents/worker/commands?instance=executor").await.is(200),
        json!({"items": [], "agent_status": "PAUSED"}),
    );
    let resume = app.intervene("RESUME", "worker").await;
    app.run_jobs().await;
    assert_eq!(
        [app.agent_status("worker").await, app.intervention(&resume).await["status"].take()],
        ["RUNNING", "EXECUTING"]
    );
    app.answer(&app.commands("worker", "executor").await[0], true).await.is(200);
    assert_eq!(app.intervention(&resume).await["status"], "COMPLETED");

    app.pass(30).await;
    let after_it_left = app.intervene("QUARANTINE", "worker").await;
    app.run_jobs().await;
    assert_eq!(app.intervention(&after_it_left).await["status"], "COMPLETED");
}

async fn holds_are_lifted_one_by_one(app: TestServer) {
    app.root_with("worker", json!({})).await;
    app.report(json!({"agent": "worker", "kind": "heartbeat"})).await;
    app.commands("worker", "i").await;
    app.try_intervention("RESUME", "worker").await.refuses(409, "is not paused");
    app.try_intervention("RELEASE", "worker").await.refuses(409, "is not quarantined");

    let step = async |kind: &str| {
        app.intervene(kind, "worker").await;
        app.run_jobs().await;
        json!([
            app.agent_status("worker").await,
            each(&app.commands("worker", "i").await, "intervention_type")
        ])
    };
    assert_eq!(step("PAUSE").await, json!(["PAUSED", ["AGENT_PAUSE"]]));
    app.try_intervention("PAUSE", "worker").await.refuses(409, "already paused");
    assert_eq!(step("QUARANTINE").await, json!(["QUARANTINED", ["AGENT_QUARANTINE"]]));
    assert_eq!(step("RESUME").await, json!(["QUARANTINED", []]));
    app.try_intervention("RESUME", "worker").await.refuses(409, "release it instead");
    assert_eq!(step("RELEASE").await, json!(["RUNNING", ["AGENT_RELEASE"]]));
}

async fn a_reported_failure_fails_it_and_changes_no_status(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let id = app.intervene("RESTART", "worker").await;
    app.run_jobs().await;
    app.answer(&app.commands("worker", "pod-1").await[0], false).await.is(200);
    assert_has(
        &app.intervention(&id).await,
        json!({"status": "FAILED", "outcome": "FAILED", "error_message": "pod-1 reported failure: as reported"}),
    );
    assert_eq!(app.agent_status("worker").await, "SPAWNING");
}

async fn a_timeout_withdraws_the_command_and_says_what_is_known(app: TestServer) {
    let root = app.root_with("silent", json!({"intervention_timeout": 60})).await;
    app.agent("absent", &root).await;
    let (delivered, uncollected) =
        (app.intervene("RESTART", "silent").await, app.intervene("STEER", "absent").await);
    app.run_jobs().await;
    let command = app.commands("silent", "i").await[0].take();
    app.pass(59).await;
    assert_eq!(each(&app.interventions(&root).await, "status"), json!(["EXECUTING", "EXECUTING"]));

    app.pass(1).await;
    assert_has(&app.intervention(&delivered).await, json!({"status": "FAILED", "outcome": "UNKNOWN"}));
    let nothing_could = json!({"status": "FAILED", "outcome": "FAILED", "error_message": "It timed out: no executor collected the command."});
    assert_has(&app.intervention(&uncollected).await, nothing_could);
    assert_eq!(
        [app.commands("silent", "i").await, app.commands("absent", "i").await],
        [json!([]), json!([])]
    );
    app.answer(&command, true).await.refuses(409, "withdrawn");
}

async fn with_instances(app: &TestServer, names: &[&str]) {
    app.root_with("worker", json!({})).await;
    app.report(
        names.iter().map(|name| json!({"agent": "worker", "kind": "heartbeat", "instance": name})).collect(),
    )
    .await;
}

async fn every_live_instance_must_act_unless_one_is_named(app: TestServer) {
    with_instances(&app, &["one", "two", "gone"]).await;
    app.report(json!({"agent": "worker", "kind": "sign_off", "instance": "gone"})).await;
    let id = app.intervene("RESTART", "worker").await;
    app.run_jobs().await;
    for (instance, status) in [("one", "EXECUTING"), ("two", "COMPLETED")] {
        app.answer(&app.commands("worker", instance).await[0], true).await.is(200);
        assert_eq!(app.intervention(&id).await["status"], status);
    }

    let details = json!({"instance": "two", "ticket": 7});
    let id = app.create("interventions", json!({"intervention_type": "AGENT_TERMINATE", "target_id": "worker", "reason": "r", "action_details": details})).await;
    app.put(&format!("interventions/{id}/approve"), json!({})).await.is(200);
    app.run_jobs().await;
    assert_eq!(app.commands("worker", "one").await, json!([]));
    let commands = app.commands("worker", "two").await;
    assert_has(&commands, json!([{"action_details": details}]));
    app.answer(&commands[0], true).await.is(200);
    assert_eq!(app.agent_status("worker").await, "RUNNING");
}

async fn an_instance_that_vanished_does_not_fail_the_others(app: TestServer) {
    with_instances(&app, &["alive", "killed"]).await;
    let id = app.intervene("RESTART", "worker").await;
    app.run_jobs().await;
    app.answer(&app.commands("worker", "alive").await[0], true).await.is(200);
    app.pass(300).await;
    assert_eq!(app.intervention(&id).await["status"], "COMPLETED");
}

async fn the_concurrency_limit_queues_in_order(app: TestServer) {
    let root = app.root_with("a", json!({"max_concurrent_interventions": 2})).await;
    for name in ["b", "c", "d", "held"] {
        app.agent(name, &root).await;
    }
    for name in ["a", "b", "c", "d"] {
        app.intervene("STEER", name).await;
    }
    app.intervene("PAUSE", "held").await;
    let (node, _) = app.second_node().await;
    let statuses = async || {
        let (_, other) = tokio::join!(app.run_jobs(), node.run_due_jobs());
        other.unwrap();
        each(&app.interventions(&root).await, "status")
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(text)
            .collect::<Vec<_>>()
    };
    assert_eq!(statuses().await, ["EXECUTING", "EXECUTING", "APPROVED", "APPROVED", "COMPLETED"]);

    let steer = app.commands("b", "i").await[0].take();
    assert_eq!(steer["action_details"]["message"], "testing");
    app.answer(&steer, true).await.is(200);
    assert_eq!(statuses().await, ["EXECUTING", "COMPLETED", "EXECUTING", "APPROVED", "COMPLETED"]);
    app.pass(300).await;
    assert_eq!(statuses().await, ["FAILED", "COMPLETED", "FAILED", "EXECUTING", "COMPLETED"]);
}

async fn a_hold_passes_the_queue_and_a_raised_limit_moves_it(app: TestServer) {
    let root = app
        .create("supervisors", json!({"name": "root", "config": {"max_concurrent_interventions": 1}}))
        .await;
    let child = app.supervisor("child", Some(&root)).await;
    for name in ["absent", "connected"] {
        app.agent(name, &child).await;
    }
    app.commands("connected", "i").await;
    app.intervene("STEER", "absent").await;
    let queued = app.intervene("STEER", "absent").await;
    app.intervene("QUARANTINE", "connected").await;
    app.run_jobs().await;
    assert_has(&app.commands("connected", "i").await, json!([{"intervention_type": "AGENT_QUARANTINE"}]));
    assert_eq!(app.intervention(&queued).await["status"], "APPROVED");

    app.put(&format!("supervisors/{root}"), json!({"config": {"max_concurrent_interventions": 5}}))
        .await
        .is(200);
    app.run_jobs().await;
    assert_eq!(app.intervention(&queued).await["status"], "EXECUTING");
}

async fn a_bad_request_is_refused(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let elsewhere = app.supervisor("elsewhere", None).await;
    let cases: [(&str, Value, u16, &str); 7] = [
        ("intervention_type", json!("AGENT_EXPLODE"), 400, "intervention_type"),
        ("target_type", json!("PLANET"), 400, "target_type"),
        ("target_id", json!("nobody"), 404, "no agent has the id or name"),
        ("supervisor_id", json!(elsewhere), 400, "subtree of `elsewhere`"),
        ("reason", json!("  "), 400, "reason must not be blank"),
        ("action_details", json!({"instance": "one"}), 400, "not aimed at one process"),
        ("action_details", json!("now"), 400, "must be an object"),
    ];
    for (field, value, status, cause) in cases {
        let mut request = json!({"supervisor_id": root, "intervention_type": "AGENT_PAUSE", "target_type": "AGENT", "target_id": "worker", "reason": "r"});
        request[field] = value;
        app.post("interventions", request).await.refuses(status, cause);
    }
    assert_eq!(app.interventions(&root).await, json!([]));
}

async fn one_says_whether_it_can_be_reverted_and_what_else_is_under_way(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let read = async |id: &str| {
        let query = format!(r#"{{ intervention(id: "{id}") {{ revertible others {{ id }} }} }}"#);
        app.graphql(&query).await["intervention"].take()
    };
    let pause = app.intervene("PAUSE", "worker").await;
    app.run_jobs().await;
    assert_eq!(read(&pause).await, json!({"revertible": true, "others": []}));
    app.intervene("RESUME", "worker").await;
    app.run_jobs().await;
    assert_eq!(read(&pause).await["revertible"], false);

    let restart = app.intervene("RESTART", "worker").await;
    let terminate = app.intervene("TERMINATE", "worker").await;
    assert_eq!(read(&restart).await, json!({"revertible": false, "others": [{"id": terminate}]}));
}
