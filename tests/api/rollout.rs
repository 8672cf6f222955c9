//! Bringing a policy into force, and taking it out again.

use serde_json::{Value, json};

use crate::support::{Api, TestServer, assert_has, call, each, guard, held_refunds, text};

on_both_databases!(
    a_shadow_records_and_is_promoted_deactivated_and_rolled_back_in_a_step,
    an_assignment_selects_by_team_and_label,
    a_proposal_does_not_overwrite_another_policy_that_has_taken_the_name,
    a_rule_drafted_from_a_call_is_proposed_and_adopted_in_shadow,
    an_exception_drafted_from_a_held_call_lets_only_the_like_pass,
);

async fn propose(api: &Api, source: &Value, supervisor: &str) -> Value {
    let propose = r#"mutation($source: String!, $under: UUID) { proposePolicy(source: $source, reason: "Why not", supervisorId: $under) }"#;
    json!({"approval_id": api.graphql_with(propose, json!({"source": source, "under": supervisor})).await["proposePolicy"]})
}

async fn a_proposal_does_not_overwrite_another_policy_that_has_taken_the_name(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let rule = |condition: &str| guard("rule", condition, json!({"type": "deny"}));
    let first = app.create("policies", rule("tool.name == 'a'")).await;
    app.user("ann", "ADMIN").await;
    let proposal =
        propose(&app.sign_in("ann").await, &json!(rule("tool.name == 'b'").to_string()), &root).await;
    app.delete(&format!("policies/{first}")).await.is(204);
    app.enforce(&root, rule("true")).await;
    app.decide(&proposal, "approve", json!({})).await.refuses(409, "has changed since this was proposed");
}

async fn a_shadow_records_and_is_promoted_deactivated_and_rolled_back_in_a_step(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let cap = |limit: u32| guard("cap", format!("tool.args.amount > {limit}"), json!({"type": "deny"}));
    let id = app.create("policies", cap(100)).await;
    app.refund("before", 500).await;
    let shadow = app
        .create(
            &format!("supervisors/{root}/policies"),
            json!({"policy_id": id, "mode": "shadow", "priority": 3}),
        )
        .await;
    for (check, amount) in [("1", json!(5)), ("2", json!("5")), ("3", json!(500))] {
        assert_has(&app.refund(check, amount).await, json!({"verdict": "allow", "policies": []}));
    }
    assert_eq!(
        (app.last_outcomes("worker").await, app.pending_approvals().await),
        (json!(["SHADOW"]), json!([]))
    );

    let change =
        async |mutation: String| app.graphql(&format!("mutation {{ it: {mutation} }}")).await["it"].take();
    let promoted =
        change(format!(r#"setAssignmentMode(assignmentId: "{shadow}", mode: ENFORCE) {{ mode priority }}"#))
            .await;
    assert_eq!(promoted, json!({"mode": "ENFORCE", "priority": 3}));
    assert_eq!(app.refund("4", 500).await["verdict"], "deny");
    change(format!(r#"setPolicyActive(id: "{id}", active: false) {{ id }}"#)).await;
    assert_eq!(app.refund("5", 500).await["verdict"], "allow");
    change(format!(r#"setPolicyActive(id: "{id}", active: true) {{ id }}"#)).await;
    app.create("policies", cap(1000)).await;
    assert_eq!(app.refund("6", 500).await["verdict"], "allow");
    assert_eq!(change(format!(r#"rollBackPolicy(id: "{id}") {{ version }}"#)).await["version"], 3);
    assert_eq!(app.refund("7", 500).await["verdict"], "deny");

    let log = app
        .graphql(&format!(
            r#"{{ all: evaluations(policyId: "{id}") {{ nodes {{ clientId }} }}
                no: evaluations(policyId: "{id}", filter: {{result: FALSE}}) {{ nodes {{ clientId }} }}
                evaluationCounts(policyId: "{id}") {{ judged matched matchedInShadow unknown }}
                explainDecision(policyId: "{id}", agent: "worker", number: 7) {{ result trace }} }}"#
        ))
        .await;
    assert_eq!(each(&log["all"]["nodes"], "clientId"), json!(["7", "6", "4", "3", "2", "1"]));
    assert_eq!(each(&log["no"]["nodes"], "clientId"), json!(["6", "1"]));
    assert_eq!(
        log["evaluationCounts"],
        json!({"judged": 6, "matched": 3, "matchedInShadow": 1, "unknown": 1})
    );
    assert_has(
        &log["explainDecision"],
        json!({"result": "FALSE", "trace": {"expression": "tool.args.amount > 1000"}}),
    );
    app.graphql_error(
        &format!(r#"{{ explainDecision(policyId: "{id}", agent: "worker", number: 1) {{ result }} }}"#),
        "NOT_FOUND",
    )
    .await;
}

async fn an_assignment_selects_by_team_and_label(app: TestServer) {
    app.apply(
        "
policies: [{name: never, policy_type: GUARD, definition: {condition: 'true', actions: [{type: deny}]}}]
supervisors:
  - name: root
    teams: [{name: red}]
    agents:
      - {name: both, team: red, labels: {region: eu}}
      - {name: team-only, team: red}
      - {name: label-only, labels: {region: eu}}
      - {name: trial, labels: {trial: 'yes'}}
    assignments:
      - {policy: never, team: red, labels: {region: eu}}
      - {policy: never, labels: {trial: 'yes'}}",
    )
    .await;
    for (agent, verdict) in
        [("both", "deny"), ("team-only", "allow"), ("label-only", "allow"), ("trial", "deny")]
    {
        assert_eq!(
            app.check(&json!({"agent": agent, "tool": {"name": "t"}})).await["verdict"],
            verdict,
            "{agent}"
        );
    }
    let team = app.get("agents/both").await.is(200)["team_id"].take();
    let refusal = app.graphql_error(&format!("mutation {{ deleteTeam(id: {team}) }}"), "CONFLICT").await;
    assert!(text(&refusal["message"]).contains("unassign them first"));
}

async fn a_rule_drafted_from_a_call_is_proposed_and_adopted_in_shadow(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let operator = app.issue(json!({"role": "OPERATOR", "can_approve": true})).await;
    let tool = "pay: ${agent.id} #\"1\"";
    for amount in [40, 50] {
        app.check(&call(
            &amount.to_string(),
            tool,
            json!({"amount": amount, "a.b[\"": 1.5, "in": -1, "for": 0}),
        ))
        .await;
    }
    let tests =
        ["amount", "a.b[\"", "in", "for"].map(|name| json!({"argument": name, "comparison": "AT_LEAST"}));
    let draft = r#"query($tests: [ArgumentTest!]!) { draftRule(agent: "worker", number: 2, tests: $tests) }"#;
    let source = operator.graphql_with(draft, json!({"tests": tests})).await["draftRule"].take();
    let asked = propose(&operator, &source, &root).await;
    let shown = format!(
        "{{ health {{ pendingApprovals }} approval(id: {}) {{ kind proposal {{ backtest {{ events matched }} }} }} }}",
        asked["approval_id"]
    );
    assert_eq!(
        app.graphql(&shown).await,
        json!({"health": {"pendingApprovals": 1}, "approval": {"kind": "PROPOSAL", "proposal": {"backtest": {"events": 2, "matched": 1}}}})
    );
    operator.decide(&asked, "approve", json!({})).await.refuses(403, "ADMIN");
    app.decide(&asked, "approve", json!({})).await.is(200);
    assert_eq!(
        app.check(&call("60", tool, json!({"amount": 60, "a.b[\"": 2, "in": 0, "for": 0}))).await["verdict"],
        "allow"
    );
    assert_eq!(app.last_outcomes("worker").await, json!(["SHADOW"]));
}

async fn an_exception_drafted_from_a_held_call_lets_only_the_like_pass(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    let held = app.check(&call("held", "refund", json!({"amount": 150, "why ${not}": "late\n\u{1}é"}))).await;
    let source = app.graphql(&format!("{{ draftException(approvalId: {}) }}", held["approval_id"])).await["draftException"].take();
    let (first, stale) = (propose(&app, &source, &root).await, propose(&app, &source, &root).await);
    assert_eq!(app.graphql("{ health { pendingApprovals } }").await["health"]["pendingApprovals"], 3);
    app.decide(&first, "approve", json!({})).await.is(200);
    app.decide(&stale, "approve", json!({})).await.refuses(409, "has changed since");
    app.decide(&stale, "reject", json!({})).await.is(200);

    for (args, verdict) in [
        (json!({"amount": 150, "why ${not}": "late\n\u{1}é"}), "allow"),
        (json!({"amount": 120, "why ${not}": "late\n\u{1}é"}), "pending"),
        (json!({"amount": 151, "why ${not}": "late\n\u{1}é"}), "pending"),
        (json!({"amount": 120, "why ${not}": "other"}), "pending"),
        (json!({"amount": 120}), "pending"),
        (json!({"amount": 5}), "allow"),
    ] {
        assert_eq!(
            app.check(&call(&args.to_string(), "refund", args.clone())).await["verdict"],
            verdict,
            "{args}"
        );
    }
}
