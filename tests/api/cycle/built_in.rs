//! The built-in sensors.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    recurring_alerts_and_failures_are_bugs,
    policies_that_do_no_good_are_found,
    what_no_agent_can_serve_is_a_gap
);

async fn news(api: &Api, supervisor: &str) -> Vec<String> {
    let mut found = titles(&api.cycle(supervisor).await["new_this_cycle"]);
    found.sort();
    found
}

async fn recurring_alerts_and_failures_are_bugs(app: TestServer) {
    let root = app.root_over("hand").await;
    for round in 1..=4 {
        app.report(json!([alert("hand", "leak", "ERROR"), alert("hand", &format!("once-{round}"), "ERROR")]))
            .await;
        app.create("tasks", json!({"supervisor_id": root, "title": "t"})).await;
        let held = app.claim("hand").await;
        app.post(
            &format!("tasks/{}/fail", text(&held["id"])),
            json!({"lease_id": held["lease_id"], "error": "Disk\nfull", "retry": false}),
        )
        .await
        .is(200);
        app.intervene("RESTART", "hand").await;
        app.pass(1).await;
        app.pass(4_000).await;
        let expected = [
            "Find out why AGENT_RESTART keeps failing on hand",
            "Find out why leak keeps being raised in root",
            "Fix what fails tasks in root: Disk full",
        ];
        let found: Vec<_> = news(&app, &root)
            .await
            .into_iter()
            .filter(|title| !title.contains("intervention_failed"))
            .collect();
        assert_eq!(found, if round == 3 { &expected[..] } else { &[] }, "round {round}");
    }
    let leak = app.planned("Find out why leak keeps being raised in root").await;
    assert_has(
        &leak,
        json!({"status": "CANDIDATE", "priority": 70, "planning": {"tags": ["bug", "leak"], "provenance": {"source": "failures"}}}),
    );
    app.report(json!(vec![alert("hand", "storm", "INFO"); 10])).await;
    assert_eq!(news(&app, &root).await, ["Find out why storm keeps being raised in root"]);
}

async fn policies_that_do_no_good_are_found(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, guard("rubber-stamp", "tool.name == 'a'", json!({"type": "require_approval"}))).await;
    app.enforce(&root, guard("real-question", "tool.name == 'b'", json!({"type": "require_approval"}))).await;
    app.enforce(&root, overload_policy("useless", json!([{"type": "restart_agent"}]))).await;
    app.enforce(
        &root,
        policy("silent", "INTERVENTION", "metrics.load > 1000000", json!([{"type": "alert"}])),
    )
    .await;
    for round in 0..10 {
        for (tool, verb) in [("a", "approve"), ("b", if round == 4 { "reject" } else { "approve" })] {
            let held = app.check(&call(&format!("{tool}{round}"), tool, json!({"round": round}))).await;
            app.decide(&held, verb, json!({})).await.is(200);
        }
        if round == 8 {
            assert_eq!(news(&app, &root).await, [""; 0]);
        }
    }
    assert_eq!(news(&app, &root).await, ["Narrow the policy rubber-stamp, which is always approved"]);

    for _ in 0..5 {
        app.report(json!([overload("worker")])).await;
        let id = text(&app.interventions(&root).await[0]["id"]);
        app.put(&format!("interventions/{id}/reject"), json!({})).await.is(200);
        app.pass(4_000).await;
    }
    assert_eq!(news(&app, &root).await, ["Rework the policy useless, which does little good"]);
    app.report(json!(vec![json!({"agent": "worker", "kind": "metric", "metrics": {"load": 1}}); 1_000]))
        .await;
    assert_eq!(news(&app, &root).await, ["Check the policy silent, which never fires"]);
}

async fn what_no_agent_can_serve_is_a_gap(desk: Desk) {
    desk.import(&desk.id, "roadmaps: [{name: R, tasks: [{title: a, capability: french}, {title: b, capability: french}, {title: c}]}]").await;
    desk.rule(
        "nobody",
        "ROUTING",
        json!({"routes": [{"triggers": {"keywords": ["order"]}, "agents": ["order"]}]}),
    )
    .await;
    assert_ended(&desk.run("Do my tax").await, "NO_ROUTE");
    assert_eq!(
        news(&desk, &desk.id).await,
        ["Give desk an agent with the capability french", "Serve the requests that desk has no agent for"]
    );
    assert_eq!(
        desk.planned("Give desk an agent with the capability french").await["planning"]["rationale"],
        "2 tasks cannot be done without one."
    );
    assert_eq!(desk.cycle(&desk.id).await["unchanged"], true);
}
