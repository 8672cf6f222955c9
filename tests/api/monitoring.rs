use serde_json::{Value, json};

use crate::support::{TestServer, alert, assert_has, each, heartbeat, policy, text};

on_both_databases!(
    missed_heartbeats_warn_degrade_and_fail_and_a_policy_sees_it,
    neither_an_outage_nor_scaling_down_nor_a_hold_fails_an_agent,
    an_anomaly_is_scored_against_the_agents_own_baseline,
    loops_are_seen_without_a_model,
    a_coordination_policy_acts_once_for_a_team_that_duplicates_work,
);

async fn ticks(app: &TestServer, agent: &str) -> usize {
    let query = format!(r#"{{ events(agent: "{agent}", kinds: [TICK]) {{ nodes {{ number }} }} }}"#);
    app.graphql(&query).await["events"]["nodes"].as_array().unwrap().len()
}

fn call(agent: &str, tool: &str, args: Value) -> Value {
    json!({"agent": agent, "kind": "tool_call", "tool": {"name": tool, "args": args}})
}

async fn missed_heartbeats_warn_degrade_and_fail_and_a_policy_sees_it(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.agent("unpromised", &root).await;
    let restart =
        policy("revive", "INTERVENTION", "agent.status == 'FAILED'", json!([{"type": "restart_agent"}]));
    app.enforce(&root, restart.clone()).await;
    app.report(json!([heartbeat("a"), {"agent": "unpromised", "kind": "message"}])).await;
    app.watch(30).await;
    assert_eq!((app.alert_groups(&root).await, ticks(&app, "a").await), (json!([]), 0));
    for (seconds, status, severity) in
        [(10, "RUNNING", "WARNING"), (30, "DEGRADED", "ERROR"), (30, "FAILED", "CRITICAL")]
    {
        // Somebody else's word about it is no sign of life.
        app.report(json!({"agent": "a", "kind": "alert", "alert": {"name": "other", "resolved": true}}))
            .await;
        app.watch(seconds).await;
        assert_eq!(app.agent_status("a").await, status);
        assert_has(
            &app.alert_groups(&root).await,
            json!([{"name": "missed_heartbeats", "severity": severity}]),
        );
    }
    app.watch(60).await;
    assert_has(&app.pending_approvals().await, json!([{"summary": "Restart a"}]));
    assert_eq!((ticks(&app, "a").await, app.agent_status("unpromised").await), (3, json!("RUNNING")));
    assert_has(&app.backtest(&restart).await, json!({"matched": 1, "actions": {"restart_agent": 1}}));
    assert_eq!(app.get("agents/a").await.is(200)["event_count"], 4);

    // While it stays failed, the policy has another turn after each cooldown.
    app.put(&format!("approvals/{}/reject", text(&app.pending_approvals().await[0]["id"])), json!({}))
        .await
        .is(200);
    app.watch(230).await;
    assert_eq!(app.pending_approvals().await, json!([]));
    app.watch(10).await;
    assert_has(&app.pending_approvals().await, json!([{"summary": "Restart a"}]));

    app.report(heartbeat("a")).await;
    assert_eq!(app.agent_status("a").await, "RUNNING");
    assert!(app.alert_groups(&root).await[0]["resolved_at"].is_string());
    for forged in [json!({"agent": "a", "kind": "tick"}), json!({"agent": "a", "kind": "escalation"})] {
        assert!(
            text(&app.post("events", forged).await.is(200)["rejected"][0]["message"])
                .contains("server's own")
        );
    }
}

async fn neither_an_outage_nor_scaling_down_nor_a_hold_fails_an_agent(mut app: TestServer) {
    let root = app.root_with("a", json!({"heartbeat_interval": 10})).await;
    app.agent("dead", &root).await;
    let from = |instance, kind| json!({"agent": "a", "kind": kind, "instance": instance});
    app.report(heartbeat("dead")).await;
    app.watch(40).await;
    app.on_alert(&root, "resolve").await.is(200);

    for restarts in [true, false] {
        app.report(json!([from("one", "heartbeat"), from("two", "heartbeat"), from("three", "heartbeat")]))
            .await;
        app.pass(3600).await;
        if restarts {
            app = app.restart().await;
        }
        app.watch(0).await;
        app.watch(10).await;
        assert_eq!(
            (app.agent_status("a").await, app.agent_status("dead").await),
            (json!("RUNNING"), json!("FAILED"))
        );
        assert_eq!(app.get(&format!("supervisors/{root}")).await.is(200)["status"], "ACTIVE");
    }

    app.report(json!([from("one", "heartbeat"), from("two", "heartbeat"), from("three", "sign_off")])).await;
    for _ in 0..2 {
        app.watch(10).await;
        app.report(from("one", "heartbeat")).await;
    }
    app.report(from("one", "sign_off")).await;
    app.watch(60).await;
    assert_eq!(app.agent_status("a").await, "IDLE");

    app.report(from("four", "heartbeat")).await;
    app.intervene("PAUSE", "a").await;
    app.watch(60).await;
    app.intervene("RESUME", "a").await;
    app.watch(10).await;
    assert_eq!(
        (app.agent_status("a").await, app.alert_names(&root).await),
        (json!("RUNNING"), json!(["missed_heartbeats"]))
    );
}

async fn an_anomaly_is_scored_against_the_agents_own_baseline(app: TestServer) {
    let root = app.root_with("quick", json!({})).await;
    app.agent("slow", &root).await;
    app.post_raw("policies", include_str!("../../examples/policies/quarantine-when-anomalous.yaml"))
        .await
        .is(201);
    let id = app.get("policies").await.is(200)["items"][0]["id"].take();
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": id})).await;
    let round = async |quick: u32| {
        app.report(
            [("quick", quick), ("slow", 5000)]
                .map(|(agent, ms)| json!({"agent": agent, "kind": "model_call", "duration_ms": ms}))
                .into(),
        )
        .await;
        app.watch(10).await;
        app.get("agents/quick").await.is(200)
    };
    for _ in 0..20 {
        assert_eq!(round(100).await["anomaly_score"], 0.0);
    }
    app.report(json!({"agent": "quick", "kind": "metric", "metrics": {"anomaly_score": 0.5}})).await;
    assert_has(&round(110).await, json!({"anomaly_score": 0.5, "consecutive_anomalous_readings": 0}));
    for readings in 1..=2 {
        assert_has(
            &round(5000).await,
            json!({"anomaly_score": 1.0, "consecutive_anomalous_readings": readings}),
        );
        app.watch(20).await;
    }
    // On demand, and with no time gone by.
    app.report(json!({"agent": "quick", "kind": "model_call", "duration_ms": 5000})).await;
    app.post(&format!("supervisors/{root}/evaluate"), json!({})).await.is(200);
    assert_eq!(app.agent_status("quick").await, "QUARANTINED");
    assert_eq!((app.agent_status("slow").await, ticks(&app, "slow").await), (json!("RUNNING"), 0));
    let part = app.vitals("quick", "signals { signal score value baseline }").await["signals"][0].take();
    assert_has(&part, json!({"signal": "LATENCY", "score": 1.0, "value": 5000.0}));
    assert!(part["baseline"].as_f64().unwrap() < 101.0);

    let id = app.get("agents/quick").await.is(200)["id"].take();
    app.graphql(&format!("mutation {{ resetBaseline(agentId: {id}) {{ id }} }}")).await;
    assert_eq!(round(5000).await["anomaly_score"], 0.5);
}

async fn loops_are_seen_without_a_model(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let steer = app
        .post_raw("policies", include_str!("../../examples/policies/steer-out-of-loop.yaml"))
        .await
        .is(201);
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": steer["id"]})).await;
    for name in ["repeats", "bounces", "fails", "works", "many jobs"] {
        app.agent(name, &root).await;
    }
    for step in 0..8 {
        let (mut failed, mut job) =
            (call("fails", "get", json!({"page": step})), call("many jobs", "login", json!({})));
        (failed["ok"], job["conversation"]) = (json!(false), json!(step.to_string()));
        let bounce = call("bounces", ["open", "close"][step % 2], json!({}));
        app.report(json!([
            call("repeats", "get", json!({"page": 1})),
            bounce,
            failed,
            call("works", "get", json!({"page": step})),
            job
        ]))
        .await;
    }
    app.watch(10).await;
    let found = async |agent| {
        let vitals = app.vitals(agent, "repeats pingPong callsWithoutProgress alignment").await;
        assert_eq!(vitals["alignment"], Value::Null);
        ["repeats", "pingPong", "callsWithoutProgress"].map(|field| vitals[field].as_u64().unwrap())
    };
    for (agent, expected) in [
        ("repeats", [8, 0, 7]),
        ("bounces", [0, 4, 6]),
        ("fails", [0, 0, 8]),
        ("works", [0; 3]),
        ("many jobs", [0; 3]),
    ] {
        assert_eq!(found(agent).await, expected, "{agent}");
    }
    assert_eq!(each(&app.interventions(&root).await, "target_name"), json!(["bounces", "repeats"]));
    app.report(call("repeats", "get", json!({"page": 2}))).await;
    app.watch(10).await;
    assert_eq!(found("repeats").await, [0; 3]);
}

async fn a_coordination_policy_acts_once_for_a_team_that_duplicates_work(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["a", "b"]).await;
    let actions = json!([{"type": "alert", "summary": "Twice: ${team.duplicates}"}, {"type": "pause_team"}]);
    app.enforce(&root, policy("apart", "COORDINATION", "team.coherence < 0.7", actions)).await;
    let coherence = async || {
        app.watch(10).await;
        let query = format!(
            r#"{{ team(id: "{team}") {{ coherence {{ score loadBalance duplicatedWork duplicates {{ work agents }} }} }} }}"#
        );
        app.graphql(&query).await["team"]["coherence"].take()
    };
    app.report(json!([call("a", "fetch", json!({"url": 1})), call("b", "fetch", json!({"url": 2}))])).await;
    assert_eq!(
        coherence().await,
        json!({"score": 1.0, "loadBalance": 1.0, "duplicatedWork": 0.0, "duplicates": []})
    );
    app.report(json!([call("a", "fetch", json!({"url": 2})), call("b", "fetch", json!({"url": 1}))])).await;
    assert_has(
        &coherence().await,
        json!({"score": 0.5, "duplicatedWork": 0.5, "duplicates": [{"work": "fetch", "agents": ["a", "b"]}]}),
    );
    assert_has(
        &app.alert_groups(&root).await,
        json!([{"alert_count": 1, "correlation_summary": "a: Twice: fetch by a, b"}]),
    );
    assert_eq!(
        each(&app.interventions(&root).await, "intervention_type"),
        json!(["AGENT_PAUSE", "AGENT_PAUSE", "TEAM_PAUSE"])
    );

    app.act_on("TEAM_RESUME", &team, json!({})).await;
    app.report(
        (10..28)
            .map(|url| call("a", "fetch", json!({"url": url})))
            .chain([alert("b", "x", "INFO")])
            .collect(),
    )
    .await;
    assert_eq!(coherence().await["loadBalance"], 0.6);
}
