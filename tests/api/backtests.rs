use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    Socket, TestServer, assert_has, each, guard, held_refunds, overload, overload_policy, text,
};

on_both_databases!(
    a_backtest_reproduces_live_decisions_across_late_events_and_a_restart,
    a_range_is_judged_with_the_windows_that_reach_into_it,
    a_draft_is_compared_with_the_version_in_force_and_writes_nothing,
    a_backtest_streams_can_be_cancelled_and_is_rate_limited,
);

fn window(terms: Value) -> Value {
    let mut window = json!({"type": "window", "aggregate": "count", "within": "5m", "operator": ">="});
    window.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
    window
}

fn alerting(name: &str, condition: Value) -> Value {
    json!({"name": name, "policy_type": "INTERVENTION", "definition": {"condition": condition, "cooldown": "3m", "actions": [{"type": "alert"}]}})
}

/// One random thing that an agent, or a person, does. Reported calls have an agent of their own,
/// because a backtest lets guards judge those too.
async fn act(app: &TestServer, random: &mut fastrand::Rng, checks: &mut Vec<Value>) {
    let (agent, conversation) =
        (["worker", "other"][random.usize(..2)], [Some("c"), None][random.usize(..2)]);
    let tool = json!({"name": "refund", "args": {"amount": ([20, 60, 120][random.usize(..3)])}});
    let at = app.clock.now() - Duration::from_secs([0, 0, 30, 290, 4_000, 100_000][random.usize(..6)]);
    let earlier = checks.iter().rev().take(6).nth(random.usize(..6)).cloned();
    match (random.u8(..10), earlier) {
        (0..2, Some(check)) => {
            let answer = app.check(&check).await;
            if answer["verdict"] == "pending" {
                drop(app.decide(&answer, "approve", json!({"args": {"amount": 110}})).await);
                app.check(&check).await;
            }
        }
        (2..4, Some(check)) if app.check(&check).await["verdict"] == "allow" => {
            app.report(json!({"agent": check["agent"], "kind": "tool_call", "check": check["id"], "ok": random.bool(), "at": at})).await;
        }
        (4, _) => app.report(json!({"agent": agent, "kind": "metric", "at": at, "metrics": {"anomaly_score": random.f64()}})).await,
        (5..7, _) => {
            app.report(json!({"agent": "reporter", "kind": "tool_call", "at": at, "conversation": conversation, "tool": tool, "ok": random.bool()})).await;
        }
        _ => {
            checks.push(json!({"agent": agent, "id": checks.len().to_string(), "conversation": conversation, "tool": tool}));
            app.check(checks.last().unwrap()).await;
        }
    }
}

async fn a_backtest_reproduces_live_decisions_across_late_events_and_a_restart(mut app: TestServer) {
    let root = app.root_with("reporter", json!({})).await;
    let gated = app.supervisor("gated", Some(&root)).await;
    let worker = app.agent("worker", &gated).await;
    app.agent("other", &gated).await;
    let (deny, spent) = (
        json!({"type": "deny"}),
        json!({"aggregate": "sum", "field": "tool.args.amount", "where": "has(tool.name)", "value": 330}),
    );
    let policies = [
        (&gated, held_refunds(json!({}))),
        (&gated, guard("spent", window(spent), deny.clone())),
        (&gated, guard("loop", "tool.repeats % 5 == 0", deny)),
        (
            &root,
            alerting("failures", window(json!({"where": "!event.ok", "per": "conversation", "value": 2}))),
        ),
        (
            &root,
            alerting(
                "repeated",
                window(
                    json!({"where": "tool.repeats > 3 && agent.event_count % 2 == 0", "within": "1h", "value": 3}),
                ),
            ),
        ),
        (&root, alerting("state", json!("agent.anomaly_score > 0.5 || has(agent.labels.tier)"))),
    ];
    let mut ids = Vec::new();
    for (supervisor, policy) in &policies {
        ids.push(app.enforce(supervisor, policy.clone()).await);
    }

    let (mut random, mut checks) = (fastrand::Rng::with_seed(7420), Vec::new());
    for step in 0..240 {
        act(&app, &mut random, &mut checks).await;
        app.pass(random.u64(..25)).await;
        match step {
            80 => drop(app.graphql(&format!(r#"mutation {{ updateAgent(id: "{worker}", input: {{labels: {{tier: "gold"}}}}) {{ id }} }}"#)).await),
            120 => app = app.restart().await,
            _ => {}
        }
    }

    for ((supervisor, policy), id) in policies.iter().zip(ids) {
        let log = format!(
            r#"{{ evaluations(policyId: "{id}", first: 500) {{ nodes {{ number agent {{ name }} decision {{ findings {{ policyId result actions {{ outcome }} }} }} }} }} }}"#
        );
        let log = app.graphql(&log).await["evaluations"]["nodes"].take();
        let finding = |event: &Value| {
            event["decision"]["findings"].as_array().unwrap().iter().find(|it| it["policyId"] == id).cloned()
        };
        let findings: Vec<Value> = log
            .as_array()
            .unwrap()
            .iter()
            .map(|event| finding(event).unwrap_or(json!({"result": "FALSE"})))
            .collect();
        let count = |result: &str| findings.iter().filter(|finding| finding["result"] == result).count();
        assert!(count("TRUE") > 3 && count("FALSE") > 3, "{} is not put to the test", policy["name"]);

        let report =
            app.post("backtests", json!({"policy_id": id, "supervisor_id": supervisor})).await.is(200);
        assert_has(
            &report,
            json!({"judged": findings.len(), "matched": count("TRUE"), "unknown": count("UNKNOWN")}),
        );
        if policy["policy_type"] != "GUARD" {
            let taken = findings.iter().filter(|finding| finding["actions"][0]["outcome"] == "TAKEN").count();
            assert_eq!(report["actions"], json!({"alert": taken}));
        }
        // Non-matches store no trace, so each of these is worked out again from the rows.
        for (event, live) in log
            .as_array()
            .unwrap()
            .iter()
            .zip(&findings)
            .filter(|(_, live)| live["result"] != "TRUE")
            .step_by(9)
        {
            let explain = format!(
                r#"{{ explainDecision(policyId: "{id}", agent: {}, number: {}) {{ result }} }}"#,
                event["agent"]["name"], event["number"]
            );
            assert_eq!(app.graphql(&explain).await["explainDecision"]["result"], live["result"], "{event}");
        }
    }
}

async fn a_range_is_judged_with_the_windows_that_reach_into_it(app: TestServer) {
    for _ in 0..10 {
        app.report(overload("worker")).await;
        app.pass(1800).await;
    }
    let source = alerting("busy", window(json!({"within": "61m", "value": 3}))).to_string();
    let range = async |from: &str, to: &str| {
        app.post("backtests", json!({"source": source, "from": format!("2026-03-02T{from}:00Z"), "to": format!("2026-03-02T{to}:00Z")})).await
    };
    assert_has(&range("09:00", "10:00").await.is(200), json!({"events": 3, "matched": 1}));
    assert_has(
        &range("12:00", "13:00").await.is(200),
        json!({"events": 3, "matched": 3, "agents": [{"agent": "worker", "matched": 3}]}),
    );
    assert_has(
        &range("20:00", "21:00").await.is(200),
        json!({"events": 0, "histogram": [], "never_present": []}),
    );
    range("13:00", "12:00").await.refuses(400, "before `from`");
    assert_eq!(
        app.post("backtests", json!({"source": source, "labels": {"a": "b"}})).await.is(200)["events"],
        0
    );
}

async fn a_draft_is_compared_with_the_version_in_force_and_writes_nothing(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    for amount in [10, 60, 150] {
        app.refund(&amount.to_string(), amount).await;
    }
    app.report(
        json!({"agent": "worker", "kind": "tool_call", "tool": {"name": "refund", "args": {"amount": 70}}}),
    )
    .await;
    let cursor = app.feed_cursor().await;
    let draft = guard(
        "large-refund",
        "tool.args.amount >= 50 && tool.args.amount < 100",
        json!({"type": "require_approval"}),
    );
    let report = app.backtest(&draft).await;
    assert_has(
        &report,
        json!({"matched": 2, "approvals": 2, "unchecked": 1, "differences": {"total": 3, "newly_matched": 2, "no_longer_matched": 1}}),
    );
    assert_has(&report["samples"][0], json!({"number": 2, "trace": {"values": [{"actual": 60}]}}));
    assert_eq!(each(&report["differences"]["samples"], "before"), json!(["false", "true", "false"]));
    assert!(text(&report["note"]).contains("not how they would have reacted"));
    assert_eq!(app.backtest(&held_refunds(json!({"quorum": 2}))).await["differences"]["total"], 1);
    assert_eq!(app.backtest(&held_refunds(json!({"reason": "Reworded"}))).await["differences"]["total"], 0);
    assert_eq!(app.feed_cursor().await, cursor);
}

async fn a_backtest_streams_can_be_cancelled_and_is_rate_limited(app: TestServer) {
    app.report(json!(vec![overload("worker"); 2000])).await;
    let source = json!(overload_policy("load", json!([{"type": "alert"}])).to_string());
    let query = format!(
        "subscription {{ backtest(input: {{source: {source}}}) {{ progress done report {{ matched }} }} }}"
    );
    let mut socket = Socket::run(&app, &query).await;
    let mut update = socket.item().await;
    assert_eq!(update, json!({"progress": 0.25, "done": false, "report": {"matched": 500}}));
    while update["done"] == false {
        update = socket.item().await;
    }
    assert_eq!(update, json!({"progress": 1.0, "done": true, "report": {"matched": 2000}}));

    let mut cancelled = Socket::run(&app, &query).await;
    cancelled.item().await;
    cancelled.send(json!({"type": "complete", "id": "1"})).await;
    let nothing = json!({"source": source, "from": "2027-01-01T00:00:00Z"});
    for _ in 0..8 {
        app.post("backtests", nothing.clone()).await.is(200);
    }
    app.post("backtests", nothing.clone()).await.refuses(429, "limits.backtests_per_second");
    app.pass(1).await;
    app.post("backtests", nothing).await.is(200);
}
