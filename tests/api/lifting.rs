//! Taking an agent out from under a rule needs the authority to lift that rule.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

on_both_databases!(
    an_operator_cannot_relabel_or_unteam_an_agent_that_a_rule_selects,
    a_move_says_what_will_stop_binding_and_needs_the_authority,
    a_deletion_says_what_goes_with_it,
    each_shadow_assignment_counts_its_own_agents,
);

async fn an_operator_cannot_relabel_or_unteam_an_agent_that_a_rule_selects(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["worker"]).await;
    let id = app.get("agents/worker").await.is(200)["id"].take();
    let relabel =
        |labels: &str| format!("mutation {{ updateAgent(id: {id}, input: {{labels: {labels}}}) {{ id }} }}");
    app.graphql(&relabel(r#"{tier: "low", region: "eu"}"#)).await;
    for (name, condition, mut place) in [
        ("by-label", "tool.name == 'refund'", json!({"labels": {"tier": "low"}})),
        ("by-team", "tool.name == 'wipe'", json!({"team_id": team})),
        ("by-condition", "tool.name == 'export' && agent.labels.region == 'eu'", json!({})),
    ] {
        place["policy_id"] =
            app.create("policies", guard(name, condition, json!({"type": "deny"}))).await.into();
        app.create(&format!("supervisors/{root}/policies"), place).await;
    }

    let operator = app.issue(json!({"role": "OPERATOR"})).await;
    for (change, rule) in [
        (relabel(r#"{region: "eu"}"#), "by-label"),
        (relabel(r#"{tier: "low", region: "us"}"#), "by-condition"),
        (format!(r#"mutation {{ removeTeamMember(teamId: "{team}", agentId: {id}) {{ id }} }}"#), "by-team"),
    ] {
        let refusal = operator.graphql_error(&change, "FORBIDDEN").await;
        assert_says(&refusal["message"], &format!("this would lift the policy `{rule}`"));
    }
    for tool in ["refund", "wipe", "export"] {
        assert_eq!(app.check(&call(tool, tool, json!({}))).await["verdict"], "deny");
    }
    operator.graphql(&relabel(r#"{tier: "low", region: "eu", colour: "red"}"#)).await;
    app.graphql(&relabel(r#"{region: "eu"}"#)).await;
    assert_eq!(app.refund("lifted", 1).await["verdict"], "allow");
}

async fn a_move_says_what_will_stop_binding_and_needs_the_authority(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let (child, sibling) =
        (app.supervisor("child", Some(&root)).await, app.supervisor("sibling", Some(&root)).await);
    app.agent("worker", &child).await;
    app.enforce(&root, guard("cap", "true", json!({"type": "deny"}))).await;
    app.budget(("SUPERVISOR", &root), "CALLS", "DAY", 5.0).await;
    let lifted = json!(["the policy `cap`", "the budget of 5 calls per day on `root`"]);
    let preview = format!(
        r#"{{ out: liftedByMove(id: "{child}") within: liftedByMove(id: "{child}", parentId: "{sibling}") }}"#
    );
    assert_eq!(app.graphql(&preview).await, json!({"out": lifted, "within": []}));

    let to = |parent: &str| {
        format!(r#"mutation {{ moveSupervisor(id: "{child}", parentId: {parent}) {{ id }} }}"#)
    };
    let operator = app.issue(json!({"role": "OPERATOR"})).await;
    operator.graphql_error(&to("null"), "FORBIDDEN").await;
    operator.graphql(&to(&format!("\"{sibling}\""))).await;
    let asking = app.request(Method::POST, "/graphql").header("watchbill-lifting", "ask");
    let answer = Reply::to(asking.json(&json!({"query": to("null")}))).await.is(200);
    assert_has(&answer["errors"][0]["extensions"], json!({"code": "CONFLICT", "lifts": lifted}));
    assert_eq!(app.refund("1", 1).await["verdict"], "deny");
    app.graphql(&to("null")).await;
    assert_eq!(app.refund("2", 1).await["verdict"], "allow");
}

async fn a_deletion_says_what_goes_with_it(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.enforce(&root, guard("cap", "true", json!({"type": "deny"}))).await;
    app.budget(("SUPERVISOR", &root), "CALLS", "DAY", 5.0).await;
    app.team("crew", &root, &[""; 0]).await;
    assert_eq!(
        app.graphql(&format!(r#"{{ deletedWithSupervisor(id: "{root}") }}"#)).await["deletedWithSupervisor"],
        json!(["the assignment of the policy `cap`", "the budget of 5 calls per day", "the team `crew`"])
    );
}

async fn each_shadow_assignment_counts_its_own_agents(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let policy = app.create("policies", guard("cap", "true", json!({"type": "deny"}))).await;
    let mut assignments = Vec::new();
    for (region, calls) in [("eu", 1), ("us", 3)] {
        let labels = json!({"region": region});
        app.create("agents", json!({"name": region, "supervisor_id": root, "labels": labels})).await;
        let shadow = json!({"policy_id": policy, "mode": "SHADOW", "labels": labels});
        assignments.push((app.create(&format!("supervisors/{root}/policies"), shadow).await, calls));
        for id in 0..calls {
            app.check(&json!({"agent": region, "id": id.to_string(), "tool": {"name": "t"}})).await;
        }
    }
    for (id, calls) in assignments {
        let counts = format!(
            r#"{{ evaluationCounts(policyId: "{policy}", filter: {{assignmentId: "{id}"}}) {{ judged matchedInShadow }} }}"#
        );
        assert_eq!(
            app.graphql(&counts).await["evaluationCounts"],
            json!({"judged": calls, "matchedInShadow": calls})
        );
    }
}
