use futures_util::future::join_all;
use serde_json::json;

use crate::support::{TestServer, assert_has, each, overload, overload_policy, text};

on_both_databases!(
    create_read_update_and_delete,
    names_are_unique_among_siblings_and_roots,
    bad_input_names_its_field,
    config_ranges_hold_and_children_inherit,
    depth_is_limited,
    only_the_allowed_transitions_happen,
    pausing_stops_its_own_automation_only,
    deleting_is_refused_while_occupied_and_keeps_history,
    lists_page_without_gaps_or_repeats,
);

async fn create_read_update_and_delete(app: TestServer) {
    let created = app
        .post(
            "supervisors",
            json!({"name": "ops", "description": "Runs things", "config": {"heartbeat_interval": 20}}),
        )
        .await
        .is(201);
    assert_has(
        &created,
        json!({
            "name": "ops", "status": "ACTIVE", "hierarchy_level": 0, "parent_id": null, "policy_version": 0,
            "config": {"heartbeat_interval_seconds": 20}, "health_metrics": {"agents": 0}, "created_at": "2026-03-02T09:00:00.000000Z",
        }),
    );
    let path = format!("supervisors/{}", text(&created["id"]));
    assert_eq!(app.get(&path).await.is(200), created);
    assert_eq!(app.put(&path, created.clone()).await.is(200), created);

    app.pass(60).await;
    let renamed = app.put(&path, json!({"name": "platform"})).await.is(200);
    assert_has(
        &renamed,
        json!({"name": "platform", "description": "Runs things", "config": created["config"], "updated_at": "2026-03-02T09:01:00.000000Z"}),
    );
    assert_has(
        &app.put(&path, json!({"description": null})).await.is(200),
        json!({"name": "platform", "description": null}),
    );

    app.delete(&path).await.is(204);
    app.get(&path).await.is(404);
    app.get("supervisors/not-an-id").await.is(404);
    app.supervisor("platform", None).await;
}

async fn names_are_unique_among_siblings_and_roots(app: TestServer) {
    let attempts = join_all((0..8).map(|_| app.post("supervisors", json!({"name": "root"})))).await;
    let (made, refused): (Vec<_>, Vec<_>) = attempts.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(made.len(), 1);
    for reply in refused {
        assert_has(
            &reply.is(400),
            json!({"error": "validation_error", "details": {"field": "name", "constraint": "unique"}}),
        );
    }

    let root = text(&made[0].body["id"]);
    app.supervisor("root", Some(&root)).await;
    app.post("supervisors", json!({"name": "root", "parent_id": root})).await.refuses(400, "already exists");
    let sibling = app.supervisor("sibling", Some(&root)).await;
    app.put(&format!("supervisors/{sibling}"), json!({"name": "root"})).await.refuses(400, "already exists");
}

async fn bad_input_names_its_field(app: TestServer) {
    let cases = [
        (json!({}), "name"),
        (json!({"name": ""}), "name"),
        (json!({"name": 7}), "name"),
        (json!({"name": "é".repeat(256)}), "name"),
        (json!({"name": "a\0b"}), "name"),
        (json!({"name": "a", "description": "a\0b"}), "description"),
        (json!({"name": "a", "parent": null}), "parent"),
        (json!({"name": "a", "parent_id": "7"}), "parent_id"),
        (json!({"name": "a", "config": []}), "config"),
        (json!({"name": "a", "config": {"heartbeat": 30}}), "config.heartbeat"),
        (json!({"name": "a", "config": {"heartbeat_interval": "30"}}), "config.heartbeat_interval"),
        (json!({"name": "a", "config": {"max_hierarchy_depth": 2.5}}), "config.max_hierarchy_depth"),
        (
            json!({"name": "a", "config": {"heartbeat_interval": 30, "heartbeat_interval_seconds": 40}}),
            "config.heartbeat_interval_seconds",
        ),
        (json!(["a"]), "body"),
    ];
    for (body, field) in cases {
        assert_eq!(app.post("supervisors", body.clone()).await.refuses(400, field)["field"], field, "{body}");
    }
    app.post_raw("supervisors", "{\"name\":").await.refuses(400, "is not JSON");
    app.post_raw("supervisors", r#"{"name": "a", "name": "b"}"#).await.refuses(400, "name is given twice");
    assert_eq!(app.feed_cursor().await, "0");
    app.supervisor(&"é".repeat(255), None).await;
}

async fn config_ranges_hold_and_children_inherit(app: TestServer) {
    let ranges = [
        ("heartbeat_interval_seconds", json!(30), 10.0, 300.0),
        ("policy_evaluation_interval_seconds", json!(10), 1.0, 60.0),
        ("alert_correlation_window_seconds", json!(300), 60.0, 3600.0),
        ("max_hierarchy_depth", json!(5), 1.0, 10.0),
        ("intervention_timeout_seconds", json!(300), 60.0, 3600.0),
        ("policy_learning_rate", json!(0.1), 0.01, 0.5),
        ("max_concurrent_interventions", json!(10), 1.0, 100.0),
    ];
    let root = app.supervisor("root", None).await;
    let set = async |config| app.put(&format!("supervisors/{root}"), json!({"config": config})).await;
    for (key, default, least, greatest) in ranges {
        assert_eq!(set(json!({})).await.is(200)["effective_config"][key], default);
        let step = if least < 1.0 { 0.001 } else { 1.0 };
        for value in [least, greatest] {
            assert_eq!(set(json!({key: value})).await.is(200)["effective_config"][key].as_f64(), Some(value));
        }
        for value in [least - step, greatest + step] {
            set(json!({key: value})).await.refuses(400, &format!("between {least} and {greatest}"));
        }
    }

    set(json!({"heartbeat_interval": 15, "intervention_timeout": 90})).await.is(200);
    let child = app
        .post(
            "supervisors",
            json!({"name": "child", "parent_id": root, "config": {"heartbeat_interval": 60}}),
        )
        .await
        .is(201);
    assert_has(
        &child["effective_config"],
        json!({"heartbeat_interval_seconds": 60, "intervention_timeout_seconds": 90, "max_hierarchy_depth": 5}),
    );
}

async fn depth_is_limited(app: TestServer) {
    let root = app.create("supervisors", json!({"name": "root", "config": {"max_hierarchy_depth": 3}})).await;
    let child = app
        .create(
            "supervisors",
            json!({"name": "child", "parent_id": root, "config": {"max_hierarchy_depth": 10}}),
        )
        .await;
    let leaf = app.supervisor("leaf", Some(&child)).await;
    app.post("supervisors", json!({"name": "too deep", "parent_id": leaf}))
        .await
        .refuses(400, "max_hierarchy_depth of 3");
    app.put(&format!("supervisors/{root}"), json!({"config": {"max_hierarchy_depth": 2}}))
        .await
        .refuses(400, "`leaf` 3 levels deep");

    let tree = app.get(&format!("supervisors/{root}/hierarchy")).await.is(200);
    assert_has(
        &tree,
        json!({"name": "root", "children": [{"name": "child", "children": [{"name": "leaf", "hierarchy_level": 2, "children": []}]}]}),
    );
}

async fn only_the_allowed_transitions_happen(app: TestServer) {
    let id = app.supervisor("root", None).await;
    let steps = [
        ("resume", None),
        ("pause", Some("PAUSED")),
        ("pause", None),
        ("resume", Some("ACTIVE")),
        ("stop", Some("TERMINATED")),
        ("resume", None),
        ("pause", None),
        ("stop", None),
    ];
    for (step, status) in steps {
        let reply = app.post_raw(&format!("supervisors/{id}/{step}"), "").await;
        match status {
            Some(status) => assert_eq!(reply.is(200)["status"], status),
            None => assert_eq!(reply.is(409)["error"], "conflict"),
        }
    }
    app.post("supervisors", json!({"name": "child", "parent_id": id})).await.refuses(409, "has been stopped");
    app.report(json!({"agent": "unseen", "kind": "task", "supervisor": id})).await;
    assert_ne!(app.get("agents/unseen").await.is(200)["supervisor_id"], id);
}

async fn pausing_stops_its_own_automation_only(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("worker", &child).await;
    app.enforce(&child, overload_policy("a-own", json!([{"type": "pause_agent"}]))).await;
    app.enforce(&root, overload_policy("b-inherited", json!([{"type": "alert"}]))).await;

    app.post(&format!("supervisors/{child}/pause"), json!({})).await.is(200);
    app.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!(["SUPERVISOR_INACTIVE", "TAKEN"]));
    assert_eq!(app.agent_status("worker").await, "RUNNING");

    app.post(&format!("supervisors/{child}/resume"), json!({})).await.is(200);
    app.report(overload("worker")).await;
    assert_eq!(app.agent_status("worker").await, "PAUSED");
}

async fn deleting_is_refused_while_occupied_and_keeps_history(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    let agent = app.agent("worker", &child).await;
    let owner = app.issue(json!({"role": "ADMIN", "supervisor_id": child})).await;
    let policy = owner.enforce(&child, overload_policy("owned", json!([{"type": "alert"}]))).await;
    let paused = app.intervene("PAUSE", "worker").await;
    app.run_jobs().await;
    assert_has(
        &app.delete(&format!("supervisors/{root}")).await.refuses(409, "still has"),
        json!({"children": 1, "agents": 0}),
    );
    assert_has(
        &app.delete(&format!("supervisors/{child}")).await.refuses(409, "still has"),
        json!({"children": 0, "agents": 1}),
    );

    app.graphql(&format!(
        r#"mutation {{ updateAgent(id: "{agent}", input: {{supervisorId: "{root}"}}) {{ id }} }}"#
    ))
    .await;
    owner.delete(&format!("supervisors/{child}")).await.is(403);
    app.delete(&format!("supervisors/{child}")).await.is(204);
    assert_eq!(each(&app.interventions(&root).await, "id"), json!([paused]));
    assert_eq!(app.get(&format!("policies/{policy}")).await.is(200)["supervisor_id"], root);
    assert_eq!(app.get(&format!("supervisors/{root}/policies")).await.is(200)["items"], json!([]));
    owner.post("events", overload("orphan")).await.refuses(403, "has been deleted");
}

async fn lists_page_without_gaps_or_repeats(app: TestServer) {
    let first = app.supervisor("a", None).await;
    for name in ["b", "c"] {
        app.supervisor(name, None).await;
    }
    app.supervisor("a/child", Some(&first)).await;

    let page = app.get("supervisors?limit=3").await.is(200);
    assert_eq!(each(&page["items"], "name"), json!(["a", "a/child", "b"]));
    app.supervisor("a/late", Some(&first)).await;
    let rest = app.get(&format!("supervisors?limit=3&after={}", text(&page["next"]))).await.is(200);
    assert_has(&rest, json!({"items": [{"name": "c"}], "next": null}));

    app.get("supervisors?limit=501").await.refuses(400, "between 1 and 500");
    app.get("supervisors?limit=many").await.is(400);
    app.get("supervisors?after=nonsense").await.refuses(400, "cursor");
}
