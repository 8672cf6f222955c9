//! Conditions that cannot be decided: every path gives the same answer, and none grants.

use serde_json::{Value, json};

use crate::support::{TestServer, assert_has, call, guard};

on_both_databases!(
    a_deny_rule_that_cannot_decide_holds_the_call_for_an_admin,
    simulation_ingestion_the_gate_and_backtests_agree,
    documents_that_could_never_work_are_refused_on_save,
);

fn compare(field: &str, operator: &str, value: Value) -> Value {
    json!({"type": "field_comparison", "field": field, "operator": operator, "value": value})
}

fn composite(operator: &str, conditions: &[&Value]) -> Value {
    json!({"type": "composite", "operator": operator, "conditions": conditions})
}

async fn a_deny_rule_that_cannot_decide_holds_the_call_for_an_admin(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let region =
        guard("region", compare("tool.args.region", "not_in", json!(["eu"])), json!({"type": "deny"}));
    let saved = app.post("policies", region.clone()).await.is(201);
    assert!(saved["warnings"][0]["message"].as_str().unwrap().contains("unknown for unrelated tools"));
    app.enforce(&root, region).await;
    app.enforce(&root, guard("cost", "has(tool.args.cost) && tool.args.cost > 10", json!({"type": "deny"})))
        .await;

    for (id, args) in [("empty", json!({})), ("absent", Value::Null)] {
        assert_eq!(app.check(&call(id, "deploy", args)).await["verdict"], "pending");
    }
    assert_eq!(app.check(&call("null", "deploy", json!({"region": null}))).await["verdict"], "deny");
    let erring = call("erring", "deploy", json!({"region": "eu", "cost": {"usd": 99}}));
    let held = app.check(&erring).await;
    assert_has(&held, json!({"verdict": "pending", "policies": ["cost"]}));
    assert!(held["reason"].as_str().unwrap().starts_with("Policy cost could not decide"));
    assert_eq!(app.check(&json!({"agent": "unrelated", "tool": erring["tool"]})).await["verdict"], "allow");

    let operator = app.issue(json!({"role": "OPERATOR", "can_approve": true})).await;
    operator.decide(&held, "approve", json!({})).await.refuses(403, "an admin's approval");
    app.decide(&held, "approve", json!({})).await.is(200);
    assert_eq!(app.check(&erring).await["verdict"], "allow");
}

async fn simulation_ingestion_the_gate_and_backtests_agree(app: TestServer) {
    let args = json!({"cost": {"usd": 99}, "n": 1.0, "none": null, "day": "05 Apr", "big": 9_007_199_254_740_993_u64, "env": "nonprod"});
    let (erring, matching) = (json!("tool.args.cost > 10"), compare("tool.name", "==", json!("t")));
    let rows = [
        (composite("OR", &[&erring, &matching]), "TRUE"),
        (composite("OR", &[&matching, &erring]), "TRUE"),
        (composite("NOT", &[&erring]), "UNKNOWN"),
        (compare("tool.args.region", "not_in", json!(["eu"])), "UNKNOWN"),
        (compare("tool.args.n", "==", json!(1)), "TRUE"),
        (compare("tool.args.n", "in", json!([1])), "TRUE"),
        (compare("tool.args.none", "<", json!(2)), "UNKNOWN"),
        (compare("tool.args.day", "<", json!(2)), "UNKNOWN"),
        (compare("tool.args.big", "==", json!(9_007_199_254_740_992_u64)), "FALSE"),
        (compare("tool.args.env", "matches", json!("prod")), "TRUE"),
        (compare("tool.args.env", "matches", json!("^prod$")), "FALSE"),
    ];
    for (row, (condition, expected)) in rows.into_iter().enumerate() {
        let (agent, tool) = (format!("agent-{row}"), json!({"name": "t", "args": args}));
        let root = app.root_with(&agent, json!({})).await;
        let as_guard = guard(&format!("guard-{row}"), condition.clone(), json!({"type": "deny"}));
        let definition = json!({"condition": condition, "actions": [{"type": "terminate_agent", "approval_required": false}]});

        let cursor = app.feed_cursor().await;
        let simulate = "query($source: String, $context: JSON!) { simulatePolicy(source: $source, context: $context) { result } }";
        let simulated = app
            .graphql_with(simulate, json!({"source": as_guard.to_string(), "context": {"tool": tool}}))
            .await;
        assert_eq!(
            (&simulated["simulatePolicy"]["result"], app.feed_cursor().await),
            (&json!(expected), cursor),
            "{condition}"
        );

        app.enforce(&root, as_guard.clone()).await;
        let verdict = app.check(&json!({"agent": agent, "tool": tool})).await["verdict"].take();
        let by_result = |[yes, no, unknown]: [Value; 3]| match expected {
            "TRUE" => yes,
            "FALSE" => no,
            _ => unknown,
        };
        assert_eq!(verdict, by_result(["deny", "allow", "pending"].map(Value::from)), "{condition}");
        app.pass(1).await;
        let report = app
            .post("backtests", json!({"source": as_guard.to_string(), "supervisor_id": root}))
            .await
            .is(200);
        assert_eq!(
            json!([report["matched"], report["unknown"]]),
            by_result([json!([1, 0]), json!([0, 0]), json!([0, 1])])
        );

        app.enforce(
            &root,
            json!({"name": format!("end-{row}"), "policy_type": "INTERVENTION", "definition": definition}),
        )
        .await;
        app.report(json!({"agent": agent, "kind": "tool_call", "tool": tool})).await;
        assert_eq!(
            app.interventions(&root).await.as_array().unwrap().len(),
            usize::from(expected == "TRUE"),
            "{condition}"
        );
    }
}

async fn documents_that_could_never_work_are_refused_on_save(app: TestServer) {
    let document = |condition: &str| {
        format!("name: p\npolicy_type: GUARD\ndefinition:\n  actions: [{{type: deny}}]\n  {condition}\n")
    };
    let matches = |pattern: &str| {
        format!(
            "condition: {{type: field_comparison, field: tool.name, operator: matches, value: '{pattern}'}}"
        )
    };
    for (condition, words) in [
        ("condition: tool_nmae == 'x'", "line 5, column 14: unknown field `tool_nmae`"),
        ("conditon: 'true'", "line 5, column 3: unknown key `conditon` (did you mean `condition`?)"),
        ("condition: 'true'\n  condition: 'false'", "line 6, column 3: duplicate key `condition`"),
        (&matches("(abc"), "unclosed group"),
        (&matches("(?=x)y"), "look-around"),
        (&matches("(\\w{100}){100}"), "size limit"),
    ] {
        app.post_raw("policies", document(condition)).await.refuses(400, words);
    }
    app.report(json!({"agent": "worker", "kind": "tool_call", "tool": {"name": "t", "args": {"amount": 1}}}))
        .await;
    let report = app.backtest(&guard("p", "tool.args.amuont > 1", json!({"type": "deny"}))).await;
    assert_has(&report, json!({"never_present": ["tool.args.amuont"], "fields": [{"absent": 1}]}));
    // A call's outcome is not known when it is checked, though it is there in the stored event.
    app.report(json!({"agent": "worker", "kind": "tool_call", "tool": {"name": "t"}, "ok": false})).await;
    let report = app.backtest(&guard("p", "!event.ok", json!({"type": "deny"}))).await;
    assert_has(&report, json!({"never_present": ["event.ok"], "matched": 0, "unknown": 2}));
}
