//! Marking outcomes, finding conversations, and what reports make of them.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_agent_marks_its_own_conversation_until_a_person_has,
    the_list_filters_and_pages,
    backtests_and_shadow_reports_count_by_outcome,
    an_alert_names_its_conversation,
);

async fn an_agent_marks_its_own_conversation_until_a_person_has(app: TestServer) {
    app.agent("other", &app.root_over("worker").await).await;
    let agent = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    agent.check_in("a/b ?", "t", json!({})).await;
    let name = "a%2Fb%20%3F";
    assert_eq!(agent.mark(name, "succeeded").await.is(200)["outcome"], "SUCCEEDED");
    app.issue(json!({"role": "AGENT", "agent": "other"}))
        .await
        .mark(name, "FAILED")
        .await
        .refuses(403, "only for the agent");
    app.mark(name, "maybe").await.refuses(400, "SUCCEEDED");
    app.put(&format!("agents/worker/conversations/{name}/outcome"), json!({})).await.refuses(400, "outcome");
    app.mark("none", "FAILED").await.refuses(404, "no conversation");

    let mark =
        r#"mutation { setOutcome(agent: "worker", conversation: "a/b ?", outcome: FAILED) { outcome } }"#;
    app.issue(json!({"role": "OPERATOR", "name": "reviewer"})).await.graphql(mark).await;
    agent.mark(name, "SUCCEEDED").await.refuses(409, "has marked this conversation");
    agent.check_in("a/b ?", "t", json!({})).await;
    assert_has(&app.conversation(name).await, json!({"outcome": "FAILED", "call_count": 2}));
    let log = app.graphql("{ auditLog(filter: {topic: CONVERSATION}) { nodes { action } } }").await;
    assert_eq!(log["auditLog"]["nodes"], json!([{"action": "marked"}]));
    assert_has(&app.mark(name, Value::Null).await.is(200), json!({"outcome": null, "outcome_by": null}));
}

async fn the_list_filters_and_pages(app: TestServer) {
    let root = app.root_over("worker").await;
    let elsewhere = app.root_with("other", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    app.enforce(&root, guard("no-rm", "tool.name == 'rm'", json!({"type": "deny"}))).await;
    for (name, agent, tool, customer, cost) in [
        ("a", "worker", "ls", "acme", 1),
        ("b", "worker", "rm", "a=b' \"%", 2),
        ("c", "worker", "refund", "acme", 3),
        ("d", "other", "ls", "bolt", 4),
    ] {
        let tool = json!({"name": tool, "args": {"amount": 100}});
        app.check(&json!({"agent": agent, "conversation": name, "tool": tool, "labels": {"customer": customer, name: 1}})).await;
        app.report(
            json!({"agent": agent, "kind": "model_call", "conversation": name, "usage": {"cost": cost}}),
        )
        .await;
        app.pass(60).await;
    }
    app.mark("a", "FAILED").await.is(200);
    app.mark("b", "SUCCEEDED").await.is(200);
    for (query, names) in [
        ("", "dcba"),
        ("oldest_first=true", "abcd"),
        ("agent=worker", "cba"),
        (&format!("supervisor_id={elsewhere}"), "d"),
        ("label=customer=acme", "ca"),
        ("label=customer%3Da%3Db'%20%22%25", "b"),
        ("label=c", "c"),
        ("outcome=FAILED", "a"),
        ("has_outcome=false", "dc"),
        ("verdict=deny", "b"),
        ("verdict=pending", "c"),
        ("verdict=allow", "da"),
        ("min_cost=2&max_cost=3", "cb"),
        ("from=2026-03-02T09:01:00Z&to=2026-03-02T09:03:00Z", "cb"),
    ] {
        assert_eq!(
            app.conversation_names(query).await,
            Value::from_iter(names.chars().map(String::from)),
            "{query}"
        );
    }
    let next = text(&app.get("conversations?first=3").await.is(200)["next"]);
    assert_eq!(app.conversation_names(&format!("after={next}")).await, json!(["a"]));
    let outsider = app.issue(json!({"role": "OPERATOR", "supervisor_id": elsewhere})).await;
    assert_eq!(outsider.conversation_names("").await, json!(["d"]));
}

async fn backtests_and_shadow_reports_count_by_outcome(app: TestServer) {
    let root = app.root_over("worker").await;
    let policy = example_policy("look-up-before-changing");
    let id = app.create("policies", policy.clone()).await;
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": id, "mode": "SHADOW"})).await;
    for log in five_logs() {
        let name = text(&log["id"]);
        for call in
            log["messages"].as_array().unwrap().iter().filter_map(|message| message["tool_calls"].get(0))
        {
            let answer = app.check_in(&name, &text(&call["function"]["name"]), json!({"order": 1})).await;
            app.report_result(&answer, Value::Null).await;
        }
        app.mark(&name, log["outcome"].as_str().filter(|outcome| !outcome.is_empty())).await.is(200);
    }
    let report = app.backtest(&policy).await;
    assert_eq!(
        report["conversations"],
        json!({"failed": 2, "succeeded": 2, "failed_matched": 1, "succeeded_matched": 1})
    );

    let counts = "{ failed succeeded failedMatched succeededMatched touched { name outcome matched } }";
    let both = format!(
        r#"{{ evaluationOutcomes(policyId: "{id}") {counts} backtest(input: {{policyId: "{id}"}}) {{ conversations {counts} }} }}"#
    );
    let both = app.graphql(&both).await;
    let touched = json!([
        {"name": "c1", "outcome": "FAILED", "matched": 2}, {"name": "c4", "outcome": "SUCCEEDED", "matched": 1},
        {"name": "c5", "outcome": null, "matched": 1},
    ]);
    let wanted =
        json!({"failed": 2, "succeeded": 2, "failedMatched": 1, "succeededMatched": 1, "touched": touched});
    assert_eq!((&both["evaluationOutcomes"], &both["backtest"]["conversations"]), (&wanted, &wanted));
}

async fn an_alert_names_its_conversation(app: TestServer) {
    let root = app.capturing("worker").await;
    let angry = "event.role == 'user' && event.text.contains('lawyer')";
    app.enforce(&root, policy("angry", "INTERVENTION", angry, json!([{"type": "alert"}]))).await;
    app.report(json!([said("calm", "assistant", "Ask a lawyer."), said("c", "user", "I have a lawyer.")]))
        .await;
    let group = &app.alert_groups(&root).await[0]["id"];
    let alerts = app
        .graphql(&format!("{{ alerts(groupId: {group}) {{ nodes {{ conversation agent {{ name }} }} }} }}"))
        .await;
    assert_eq!(alerts["alerts"]["nodes"], json!([{"conversation": "c", "agent": {"name": "worker"}}]));
}
