//! Storing and assigning policies.

use serde_json::json;

use crate::support::{TestServer, assert_has, each, overload, overload_policy, text};

on_both_databases!(
    a_known_name_makes_the_next_version,
    a_faulty_document_is_refused_with_its_place,
    simulation_answers_and_writes_nothing,
    what_was_imposed_from_above_cannot_be_loosened_from_below,
    a_policys_quarantine_is_lifted_with_its_assigners_scope,
);

async fn a_known_name_makes_the_next_version(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let mut document = overload_policy("load", json!([{"type": "alert"}]));
    document["created_by"] = json!("someone else");
    let id = app.enforce(&root, document.clone()).await;
    assert_has(
        &app.get(&format!("policies/{id}")).await.is(200),
        json!({
            "version": 1, "created_by": "env:admin-token", "definition": document["definition"], "is_active": true,
            "effectiveness_score": 0.5, "total_evaluations": 0, "successful_evaluations": 0,
        }),
    );

    let yaml = "# Raised after a noisy night.\nname: load\npolicy_type: intervention\ndefinition:\n  \
                condition: {type: field_comparison, field: metrics.load, operator: '>', value: 100}\n  actions: [{type: alert}]\n";
    assert_has(&app.post_raw("policies", yaml).await.is(201), json!({"id": id, "version": 2}));
    let versions = app
        .graphql(&format!(r#"{{ policyVersions(policyId: "{id}") {{ nodes {{ version source }} }} }}"#))
        .await;
    assert_eq!(
        versions["policyVersions"]["nodes"],
        json!([{"version": 2, "source": yaml}, {"version": 1, "source": document.to_string()}])
    );
    assert_eq!(app.get(&format!("supervisors/{root}")).await.is(200)["policy_version"], 2);

    app.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!([]));
}

async fn a_faulty_document_is_refused_with_its_place(app: TestServer) {
    let source = "name: typo\npolicy_type: INTERVENTION\ndefinition:\n  conditon: {}\n  actions: []\n";
    let details =
        app.post_raw("policies", source).await.refuses(400, "line 4, column 3: unknown key `conditon`");
    assert_has(
        &details,
        json!({"diagnostics": [{"line": 4, "column": 3, "suggestion": "did you mean `condition`?"}]}),
    );
    app.post_raw("policies", r#"{"name": "a", "name": "b"}"#).await.refuses(400, "duplicate key `name`");
    app.post_raw("policies", "#".repeat(256 * 1024 + 1)).await.refuses(413, "limits.policy_bytes");
    assert_eq!(app.get("policies").await.is(200)["items"], json!([]));
}

async fn simulation_answers_and_writes_nothing(app: TestServer) {
    let id = app
        .create(
            "policies",
            overload_policy(
                "load",
                json!([{"type": "restart_agent", "target": "${agent.id}", "reason": "At ${metrics.load}"}]),
            ),
        )
        .await;
    let before = app.feed_cursor().await;
    let simulate =
        async |context| app.post(&format!("policies/{id}/simulate"), json!({"context": context})).await;
    assert_has(
        &simulate(json!({"agent": {"id": "x"}, "metrics": {"load": 11}})).await.is(200),
        json!({
            "result": "true",
            "actions": [{"type": "restart_agent", "target": "x", "reason": "At 11", "approval_required": true}],
            "trace": {"field": "metrics.load", "actual": 11, "result": "true"},
        }),
    );
    assert_has(
        &simulate(json!({"metrics": {"load": "11"}})).await.is(200),
        json!({"result": "unknown", "actions": []}),
    );
    simulate(json!([])).await.refuses(400, "context must be an object");
    assert_eq!(app.feed_cursor().await, before);
}

async fn what_was_imposed_from_above_cannot_be_loosened_from_below(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("worker", &child).await;
    let local = app.issue(json!({"role": "ADMIN", "supervisor_id": child})).await;
    let assign = |supervisor: &str| format!("supervisors/{supervisor}/policies");
    let document = overload_policy("imposed", json!([{"type": "quarantine_agent"}]));
    let inherited = app.enforce(&root, document.clone()).await;
    let placed = app.enforce(&child, overload_policy("placed", json!([{"type": "alert"}]))).await;

    local.post("policies", document).await.refuses(403, "owned outside your subtree");
    let binding = local.get(&assign(&child)).await.is(200)["items"].take();
    assert_eq!(each(&binding, "policy_id"), json!([inherited, placed]));
    for assignment in binding.as_array().unwrap() {
        local.delete(&format!("assignments/{}", text(&assignment["id"]))).await.is(403);
    }
    local
        .post(&assign(&child), json!({"policy_id": placed, "mode": "SHADOW"}))
        .await
        .refuses(403, "wider scope");
    local.create(&assign(&child), json!({"policy_id": inherited, "mode": "SHADOW", "priority": 100})).await;
    let own = local.create("policies", overload_policy("own", json!([{"type": "alert"}]))).await;
    app.post(&assign(&root), json!({"policy_id": own})).await.refuses(400, "belongs to this supervisor");

    app.report(overload("worker")).await;
    assert_eq!(app.last_outcomes("worker").await, json!(["TAKEN", "TAKEN"]));
    local.try_intervention("RELEASE", "worker").await.refuses(403, "wider scope");
    local.post(&format!("supervisors/{child}/stop"), json!({})).await.is(403);
    assert_eq!(app.agent_status("worker").await, "QUARANTINED");
}

async fn a_policys_quarantine_is_lifted_with_its_assigners_scope(app: TestServer) {
    for (agent, assigned_locally, status) in [("imposed", false, 403), ("own", true, 201)] {
        let root = app.root_with(agent, json!({})).await;
        let local = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
        let assigner = if assigned_locally { &local } else { &*app };
        assigner.enforce(&root, overload_policy(agent, json!([{"type": "quarantine_agent"}]))).await;
        app.report(overload(agent)).await;
        local.try_intervention("RELEASE", agent).await.is(status);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_placeholder_in_a_windows_filter_is_refused_with_the_reason() {
    let app: TestServer = crate::support::prepare(crate::support::Engine::Sqlite).await;
    let same_order = json!({"type": "field_comparison", "field": "tool.args.id", "operator": "==", "value": "${tool.args.id}"});
    let window = json!({"type": "window", "aggregate": "count", "where": same_order, "within": "1h", "operator": ">", "value": 1});
    let policy = crate::support::guard("same-order", window, json!({"type": "deny"}));
    app.post("policies", policy).await.refuses(400, "compare each event with itself");
}
