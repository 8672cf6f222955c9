use serde_json::{Value, json};

use crate::support::{Engine, TestServer, assert_has, each, overload, overload_policy, text};

on_both_databases!(
    each_outcome_moves_the_score_as_it_should,
    an_adjustment_waits_for_an_admin_and_can_be_rolled_back,
);

const LEARNER: &str = include_str!("../../examples/policies/learn-error-threshold.yaml");

fn reading(agent: &str, error_percent: u32) -> Value {
    json!({"agent": agent, "kind": "metric", "instance": "i", "metrics": {"error_percent": error_percent}})
}

async fn assign(app: &TestServer, root: &str, source: String) -> String {
    let id = text(&app.post_raw("policies", source).await.is(201)["id"]);
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": id})).await;
    id
}

async fn each_outcome_moves_the_score_as_it_should(app: TestServer) {
    let root = app.root_with("worker", json!({"policy_learning_rate": 0.5})).await;
    let mut policy = overload_policy("load", json!([{"type": "restart_agent"}]));
    policy["definition"]["condition"] = json!("event.kind == 'metric' && metrics.load > 10");
    (policy["definition"]["settle"], policy["definition"]["cooldown"]) = (json!("2m"), json!("10m"));
    let id = app.enforce(&root, policy).await;
    let (calm, heartbeat) = (
        json!({"agent": "worker", "kind": "metric", "metrics": {"load": 1}}),
        json!({"agent": "worker", "kind": "heartbeat"}),
    );

    let mut scores = Vec::new();
    for (decision, works, afterwards, verification) in [
        ("approve", true, vec![calm.clone()], "CLEARED"),
        ("approve", true, vec![calm.clone(), overload("worker")], "CAME_BACK"),
        ("approve", true, vec![heartbeat], "UNOBSERVED"),
        ("approve", false, vec![calm], "FAILED"),
        ("reject", false, vec![], "REJECTED"),
        ("ignore", false, vec![], "UNOBSERVED"),
    ] {
        app.commands("worker", "i").await;
        app.report(overload("worker")).await;
        let intervention = app.interventions(&root).await[0].take();
        if decision != "ignore" {
            app.decide(&intervention, decision, json!({})).await.is(200);
        }
        app.run_jobs().await;
        if decision == "approve" {
            app.answer(&app.commands("worker", "i").await[0], works).await.is(200);
            app.pass(119).await;
            app.report(json!(afterwards)).await;
            assert_eq!(
                app.interventions(&root).await[0]["verification"].is_null(),
                works,
                "it settles first"
            );
        }
        app.pass(3600).await;
        assert_eq!(app.interventions(&root).await[0]["verification"], verification);
        scores.insert(0, app.get(&format!("policies/{id}")).await.is(200)["effectiveness_score"].take());
    }
    assert_eq!(json!(scores), json!([0.09375, 0.09375, 0.1875, 0.375, 0.375, 0.75]));
    assert_has(
        &app.get(&format!("policies/{id}")).await.is(200),
        json!({"total_evaluations": 4, "successful_evaluations": 1}),
    );
    let history = app
        .graphql(&format!(r#"{{ policyOutcomes(policyId: "{id}") {{ nodes {{ effectivenessAfter }} }} }}"#))
        .await;
    assert_eq!(each(&history["policyOutcomes"]["nodes"], "effectivenessAfter"), json!(scores));
}

async fn an_adjustment_waits_for_an_admin_and_can_be_rolled_back(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let id = assign(&app, &root, LEARNER.to_owned()).await;
    let false_alarms = async |readings: &[u32]| {
        for percent in readings {
            app.report(reading("worker", *percent)).await;
            app.decide(&app.interventions(&root).await[0], "reject", json!({})).await.is(200);
            app.pass(600).await;
        }
        json!({"approval_id": app.pending_approvals().await[0]["id"]})
    };
    let refused = false_alarms(&[8, 12, 9]).await;
    app.decide(&refused, "reject", json!({})).await.is(200);
    assert_eq!(false_alarms(&[7, 7]).await["approval_id"], Value::Null, "it needs new evidence");
    let asked = false_alarms(&[10]).await;
    assert_has(&app.approval(&asked).await, json!({"requested_by": "policy:learn-error-threshold"}));
    let variables = async || app.get(&format!("policies/{id}")).await.is(200)["variables"].take();
    assert_eq!(variables().await, json!({"error_percent": 5}));

    app.decide(&asked, "approve", json!({})).await.is(200);
    assert_eq!(variables().await, json!({"error_percent": 10}));
    let proposals = format!(
        r#"{{ policyProposals(policyId: "{id}") {{ nodes {{ status version source backtest {{ differences {{ noLongerMatched }} }} }} }} }}"#
    );
    assert_has(
        &app.graphql(&proposals).await["policyProposals"]["nodes"],
        json!([
            {"status": "APPLIED", "version": 2, "source": LEARNER.replace("5 # a", "10 # a"), "backtest": {"differences": {"noLongerMatched": 5}}},
            {"status": "REJECTED", "version": null},
        ]),
    );
    app.graphql(&format!(r#"mutation {{ rollBackPolicy(id: "{id}") {{ id }} }}"#)).await;
    assert_eq!(variables().await, json!({"error_percent": 5}));
    let audit = app
        .graphql(&format!(r#"{{ auditLog(filter: {{subjectId: "{id}"}}) {{ nodes {{ action }} }} }}"#))
        .await;
    assert_eq!(each(&audit["auditLog"]["nodes"], "action"), json!(["rolled_back", "versioned", "created"]));
}

/// What became of a fleet's faults over some rounds.
#[derive(Debug, Default, PartialEq)]
struct Tally {
    false_alarms: u32,
    in_last_ten_rounds: u32,
    faults: u32,
    missed: u32,
}

/// Eight agents for 40 rounds of six minutes. Each has a background error rate that a restart does
/// not change, and now and then a fault that only a restart ends. Nobody tells the policy which is which.
async fn simulate(source: String) -> (Tally, Value) {
    let app = TestServer::configured(Engine::Sqlite, |_| {}).await;
    let root = app.supervisor("fleet", None).await;
    let agents: Vec<(String, u32)> = (0..8).map(|n| (format!("agent-{n}"), n * 3)).collect();
    for (name, _) in &agents {
        app.agent(name, &root).await;
    }
    let id = assign(&app, &root, source).await;
    let (mut random, mut tally) = (fastrand::Rng::with_seed(7420), Tally::default());
    for rounds_left in (0..40).rev() {
        let round: Vec<_> = (agents.iter())
            .map(|(name, background)| {
                (name, background + random.u32(..2), (random.f64() < 0.08).then(|| random.u32(35..90)))
            })
            .collect();
        app.report(round.iter().map(|(name, usual, fault)| reading(name, fault.unwrap_or(*usual))).collect())
            .await;
        // Past the cap of three an hour, a restart waits for somebody, who here always agrees.
        for approval in app.pending_approvals().await.as_array().unwrap() {
            app.decide(&json!({"approval_id": approval["id"]}), "approve", json!({})).await.is(200);
        }
        app.run_jobs().await;
        for (name, _, fault) in &round {
            let restart = app.commands(name, "i").await.get(0).cloned();
            if let Some(command) = &restart {
                app.answer(command, true).await.is(200);
            }
            tally.faults += u32::from(fault.is_some());
            tally.missed += u32::from(fault.is_some() && restart.is_none());
            let is_false_alarm = fault.is_none() && restart.is_some();
            tally.false_alarms += u32::from(is_false_alarm);
            tally.in_last_ten_rounds += u32::from(is_false_alarm && rounds_left < 10);
        }
        app.pass(60).await;
        app.report(round.iter().map(|(name, usual, _)| reading(name, *usual)).collect()).await;
        app.pass(300).await;
    }
    (tally, app.get(&format!("policies/{id}")).await.is(200)["variables"]["error_percent"].take())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_a_simulated_fleet_a_bad_threshold_moves_to_fewer_false_alarms_and_misses_no_more_faults() {
    let unattended = LEARNER.replace("restart_agent", "restart_agent\n      approval_required: false");
    let fixed = unattended.split("  learning:").next().unwrap().to_owned();
    let (before, after) =
        tokio::join!(simulate(fixed), simulate(unattended.replace("after_approval", "automatically")));
    // The figures in docs/learning.md.
    assert_eq!(
        before,
        (Tally { false_alarms: 221, in_last_ten_rounds: 54, faults: 20, missed: 0 }, json!(5)),
    );
    assert_eq!(after, (Tally { false_alarms: 150, in_last_ten_rounds: 0, faults: 20, missed: 0 }, json!(22)));
}
