//! What policies make of events, and what follows.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{TestServer, assert_has, each, overload, overload_policy, text};

on_both_databases!(
    three_anomalous_readings_quarantine_an_agent,
    every_event_has_a_decision_and_unknown_starts_nothing,
    policies_act_by_priority_and_shadows_do_nothing,
    a_cooldown_holds_per_target_and_survives_a_restart,
    a_waiting_intervention_is_not_asked_for_again,
    a_late_event_is_judged_but_starts_no_intervention,
    a_target_must_lie_where_the_policy_is_assigned,
    a_policy_cannot_undo_a_termination,
    the_context_has_what_policies_may_name,
    a_change_on_one_node_binds_the_next_event_on_another,
);

async fn three_anomalous_readings_quarantine_an_agent(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let policy = app
        .post_raw("policies", include_str!("../../examples/policies/quarantine-when-anomalous.yaml"))
        .await
        .is(201);
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": policy["id"]})).await;
    let readings = |scores: &[f64]| {
        scores
            .iter()
            .map(|score| json!({"agent": "worker", "kind": "metric", "metrics": {"anomaly_score": score}}))
            .collect()
    };

    app.report(readings(&[0.9, 0.9, 0.1, 0.9, 0.9])).await;
    assert_eq!(app.agent_status("worker").await, "RUNNING");
    app.report(readings(&[0.8, 0.9])).await;
    assert_has(&app.get("agents/worker").await.is(200), json!({"status": "QUARANTINED", "event_count": 7}));
    app.run_jobs().await;
    assert_has(
        &app.interventions(&root).await,
        json!([{
            "intervention_type": "AGENT_QUARANTINE", "status": "COMPLETED", "reason": "3 anomalous readings in a row.",
            "requested_by": "policy:quarantine-when-anomalous", "policy_id": policy["id"], "policy_version": 1, "event_number": 6,
        }]),
    );
}

async fn every_event_has_a_decision_and_unknown_starts_nothing(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.report(overload("worker")).await;
    let mut policy = overload_policy("load", json!([{"type": "pause_agent"}]));
    policy["definition"]["kinds"] = json!(["metric"]);
    app.enforce(&root, policy).await;
    let event = |kind, metrics| json!({"agent": "worker", "kind": kind, "metrics": metrics});
    app.report(json!([
        event("heartbeat", json!({"load": 99})),
        event("metric", json!({"load": 1})),
        event("metric", json!({}))
    ]))
    .await;
    assert_eq!(app.interventions(&root).await, json!([]));
    app.report(overload("worker")).await;

    let events = app.graphql(r#"{ events(agent: "worker") { nodes { decision { evaluated findings { result evidence actions { action outcome subjectId } } } } } }"#).await;
    let taken = json!({"action": "pause_agent", "outcome": "TAKEN", "subjectId": app.interventions(&root).await[0]["id"]});
    assert_eq!(
        each(&events["events"]["nodes"], "decision"),
        json!([
            {"evaluated": 1, "findings": [{"result": "TRUE", "evidence": ["metrics.load is 99 (> 10)"], "actions": [taken]}]},
            {"evaluated": 1, "findings": [{"result": "UNKNOWN", "evidence": [], "actions": []}]},
            {"evaluated": 1, "findings": []},
            {"evaluated": 0, "findings": []},
            {"evaluated": 0, "findings": []},
        ])
    );
}

async fn policies_act_by_priority_and_shadows_do_nothing(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    for (name, priority, mode) in
        [("a-low", -1, "ENFORCE"), ("b-high", 5, "ENFORCE"), ("c-shadow", 9, "SHADOW")]
    {
        let id = app.create("policies", overload_policy(name, json!([{"type": "pause_agent"}]))).await;
        app.create(
            &format!("supervisors/{root}/policies"),
            json!({"policy_id": id, "priority": priority, "mode": mode}),
        )
        .await;
    }
    app.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!(["SHADOW", "TAKEN", "REFUSED"]));
    assert_eq!(each(&app.interventions(&root).await, "requested_by"), json!(["policy:b-high"]));
}

async fn a_cooldown_holds_per_target_and_survives_a_restart(app: TestServer) {
    let root = app.root_with("one", json!({})).await;
    app.agent("two", &root).await;
    app.enforce(
        &root,
        overload_policy(
            "load",
            json!([{"type": "alert", "name": "first"}, {"type": "alert", "name": "second"}]),
        ),
    )
    .await;
    join_all((0..10).map(|_| app.report(overload("one")))).await;
    app.report(overload("two")).await;
    assert_eq!(
        each(&app.get(&format!("supervisors/{root}/alerts")).await.is(200)["items"], "alert_count"),
        json!([1, 1, 1, 1])
    );

    let app = app.restart().await;
    for (seconds, outcome) in [(299, "COOLDOWN"), (1, "TAKEN"), (1, "COOLDOWN")] {
        app.pass(seconds).await;
        app.report(overload("one")).await;
        assert_eq!(app.last_outcomes("one").await, json!([outcome, outcome]));
    }
}

async fn a_waiting_intervention_is_not_asked_for_again(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, overload_policy("load", json!([{"type": "restart_agent"}]))).await;
    app.report(overload("worker")).await;
    app.pass(600).await;
    app.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!(["ALREADY_OPEN"]));
    assert_has(&app.interventions(&root).await, json!([{"status": "PENDING", "approval_required": true}]));
}

async fn a_late_event_is_judged_but_starts_no_intervention(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(
        &root,
        overload_policy("load", json!([{"type": "restart_agent", "approval_required": false}])),
    )
    .await;
    for (at, outcome) in [("2026-03-02T08:49:59Z", "LATE_EVENT"), ("2026-03-02T08:50:00Z", "TAKEN")] {
        let mut event = overload("worker");
        event["at"] = json!(at);
        app.report(event).await;
        assert_eq!(app.last_outcomes("worker").await, json!([outcome]));
    }
    assert_has(
        &app.interventions(&root).await,
        json!([{"status": "APPROVED", "event_number": 2, "approved_by": null}]),
    );
}

async fn a_target_must_lie_where_the_policy_is_assigned(app: TestServer) {
    let root = app.root_with("reporter", json!({})).await;
    app.agent("sibling", &root).await;
    app.root_with("stranger", json!({})).await;
    app.enforce(
        &root,
        overload_policy("blame", json!([{"type": "pause_agent", "target": "${event.data.culprit}"}])),
    )
    .await;
    let cases = [
        (json!({"culprit": "stranger"}), "REFUSED"),
        (json!({"culprit": "nobody"}), "REFUSED"),
        (json!({}), "REFUSED"),
        (json!({"culprit": "sibling"}), "TAKEN"),
    ];
    for (data, outcome) in cases {
        let mut event = overload("reporter");
        event["data"] = data;
        app.report(event).await;
        assert_eq!(app.last_outcomes("reporter").await, json!([outcome]));
    }
    assert_eq!(
        each(&app.get("agents").await.is(200)["items"], "status"),
        json!(["RUNNING", "PAUSED", "SPAWNING"])
    );
}

async fn a_policy_cannot_undo_a_termination(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, overload_policy("revive", json!([{"type": "restart_agent"}]))).await;
    app.report(overload("worker")).await;
    let asked_before = text(&app.interventions(&root).await[0]["id"]);
    app.intervene("TERMINATE", "worker").await;
    app.run_jobs().await;
    app.answer(&app.commands("worker", "i").await[0], true).await.is(200);
    let approved = app.put(&format!("interventions/{asked_before}/approve"), json!({})).await.is(200);
    assert_eq!(approved["status"], "FAILED");
    app.pass(300).await;
    app.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!(["REFUSED"]));
}

async fn the_context_has_what_policies_may_name(app: TestServer) {
    let root = app.supervisor("ops", None).await;
    let agent = app.create("agents", json!({"name": "a", "supervisor_id": root, "labels": {"app.example/tier": "gold"}, "capabilities": ["refund"]})).await;
    app.create(&format!("supervisors/{root}/teams"), json!({"name": "red", "agent_ids": [agent]})).await;
    let fields = [
        ("agent.name", "a"),
        ("agent.status", "RUNNING"),
        ("agent.labels.app.example/tier", "gold"),
        ("agent.capabilities", r#"["refund"]"#),
        ("agent.event_count", "1"),
        ("agent.input_tokens", "7"),
        ("team.name", "red"),
        ("team.member_count", "1"),
        ("supervisor.name", "ops"),
        ("supervisor.status", "ACTIVE"),
        ("event.kind", "tool_call"),
        ("event.at", "2026-03-02T09:00:00Z"),
        ("tool.args.items.1", "y"),
        ("event.tool.name", "pay"),
        ("usage.model", "m"),
        ("event.text", "${agent.id}"),
    ];
    let summary = fields.map(|(field, _)| format!("${{{field}}}")).join(" ");
    app.enforce(&root, overload_policy("echo", json!([{"type": "alert", "summary": summary}]))).await;
    app.report(json!({
        "agent": "a", "kind": "tool_call", "metrics": {"load": 11}, "text": "${agent.id}",
        "tool": {"name": "pay", "args": {"items": ["x", "y"]}}, "usage": {"model": "m", "input_tokens": 7},
    }))
    .await;
    let group = app.get(&format!("supervisors/{root}/alerts")).await.is(200)["items"][0].take();
    assert_eq!(
        text(&group["correlation_summary"]),
        format!("a: {}", fields.map(|(_, value)| value).join(" "))
    );
}

async fn a_change_on_one_node_binds_the_next_event_on_another(app: TestServer) {
    let (_node, other) = app.second_node().await;
    let root = app.root_with("worker", json!({})).await;
    other.report(overload("worker")).await;
    app.enforce(&root, overload_policy("load", json!([{"type": "alert"}]))).await;
    other.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!(["TAKEN"]));

    let assignment = text(&app.get(&format!("supervisors/{root}/policies")).await.is(200)["items"][0]["id"]);
    app.delete(&format!("assignments/{assignment}")).await.is(204);
    other.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!([]));
}
