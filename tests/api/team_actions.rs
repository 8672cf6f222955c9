//! Interventions on teams and policies, and the caps on what is done unattended.

use serde_json::{Value, json};

use crate::support::{TestServer, assert_has, each, overload, overload_policy, text};

on_both_databases!(
    a_staggered_restart_takes_members_in_turn_and_halts_on_a_failure,
    an_abort_spares_those_not_yet_reached,
    a_hold_on_a_team_binds_at_once_and_reverts_only_what_it_changed,
    unattended_destruction_is_capped_and_then_waits_for_a_person,
    capacity_moves_to_the_healthy_and_back,
    a_policy_is_disabled_and_rolled_back_by_intervention,
    an_abort_pages_nobody_and_an_action_on_a_deleted_team_fails,
);

async fn progress(app: &TestServer, id: &str) -> Value {
    app.run_jobs().await;
    let whole = app.intervention(id).await;
    json!([whole["status"], each(&whole["members"], "status")])
}

async fn perform(app: &TestServer, agent: &str, ok: bool) {
    app.run_jobs().await;
    app.answer(&app.commands(agent, "pod").await[0], ok).await.is(200);
    app.run_jobs().await;
}

async fn a_staggered_restart_takes_members_in_turn_and_halts_on_a_failure(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["a", "b", "c"]).await;
    app.try_on("TEAM_RESTART", &team, json!({"restart_mode": "quickly"}))
        .await
        .refuses(400, "`all_at_once` or `staggered`");
    app.try_on("TEAM_RESTART", &team, json!({"stagger_seconds": -1})).await.refuses(400, "stagger_seconds");
    let details =
        json!({"restart_mode": "staggered", "stagger_seconds": 30, "rollback_plan": "Deploy v41 again."});
    let id = text(&app.try_on("TEAM_RESTART", &team, details).await.is(201)["id"]);
    let evidence = json!([
        "members: a, b, c",
        "restart_mode: \"staggered\"",
        "stagger_seconds: 30",
        "rollback_plan: Deploy v41 again."
    ]);
    assert_has(
        &app.pending_approvals().await,
        json!([{"summary": "Restart the team crew", "evidence": evidence}]),
    );
    let newcomer = app.agent("newcomer", &root).await;
    app.graphql(&format!(
        r#"mutation {{ addTeamMember(teamId: "{team}", agentId: "{newcomer}") {{ id }} }}"#
    ))
    .await;

    app.put(&format!("interventions/{id}/approve"), json!({})).await.is(200);
    assert_eq!(progress(&app, &id).await, json!(["EXECUTING", ["EXECUTING", "WAITING", "WAITING"]]));
    app.pass(100).await;
    perform(&app, "a", true).await;
    let app = app.restart().await;
    app.pass(29).await;
    assert_eq!(progress(&app, &id).await, json!(["EXECUTING", ["COMPLETED", "WAITING", "WAITING"]]));
    app.pass(1).await;
    perform(&app, "b", false).await;
    app.pass(60).await;
    assert_eq!(progress(&app, &id).await, json!(["FAILED", ["COMPLETED", "FAILED", "SKIPPED"]]));
    assert_eq!(
        app.intervention(&id).await["error_message"],
        "It halted at b. pod reported failure: as reported"
    );
    assert_eq!(app.commands("c", "pod").await, json!([]));
    app.post(&format!("interventions/{id}/revert"), json!({})).await.refuses(409, "cannot be reverted");
}

async fn an_abort_spares_those_not_yet_reached(app: TestServer) {
    let root = app
        .create("supervisors", json!({"name": "root", "config": {"max_concurrent_interventions": 2}}))
        .await;
    let team = app.team("crew", &root, &["a", "b", "c"]).await;
    let id = app.act_on("TEAM_TERMINATE", &team, json!({})).await;
    assert_eq!(progress(&app, &id).await, json!(["EXECUTING", ["EXECUTING", "EXECUTING", "EXECUTING"]]));
    assert_eq!(
        app.post(&format!("interventions/{id}/abort"), json!({})).await.is(200)["error_message"],
        "Aborted by env:admin-token."
    );
    app.post(&format!("interventions/{id}/abort"), json!({})).await.is(409);
    perform(&app, "a", true).await;
    assert_eq!(progress(&app, &id).await, json!(["FAILED", ["COMPLETED", "EXECUTING", "SKIPPED"]]));
    assert_eq!(
        (app.agent_status("a").await, app.commands("c", "pod").await),
        (json!("TERMINATED"), json!([]))
    );
}

async fn a_hold_on_a_team_binds_at_once_and_reverts_only_what_it_changed(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["worker", "held"]).await;
    app.intervene("QUARANTINE", "held").await;
    let id = app.act_on("TEAM_QUARANTINE", &team, json!({})).await;
    assert_eq!(app.refund("1", 1).await["verdict"], "deny");
    assert_eq!(progress(&app, &id).await, json!(["COMPLETED", ["COMPLETED", "SKIPPED"]]));

    let revert = format!("interventions/{id}/revert");
    let narrower = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
    assert_has(
        &narrower.post(&revert, json!({})).await.is(201),
        json!({"status": "FAILED", "members": [{"status": "FAILED"}]}),
    );
    assert_has(
        &app.post(&revert, json!({})).await.is(201),
        json!({"intervention_type": "TEAM_RELEASE", "reverts_id": id}),
    );
    assert_eq!(
        (app.refund("2", 1).await["verdict"].take(), app.agent_status("held").await),
        (json!("allow"), json!("QUARANTINED"))
    );
    app.post(&revert, json!({})).await.refuses(409, "reverted by");
}

async fn unattended_destruction_is_capped_and_then_waits_for_a_person(app: TestServer) {
    let root = app.root_with("alone", json!({})).await;
    app.team("crew", &root, &["a", "b", "c", "d", "e", "f", "g", "h"]).await;
    app.team("pair", &root, &["x", "y"]).await;
    let mut rule = overload_policy("restart", json!([{"type": "restart_agent", "approval_required": false}]));
    rule["definition"]["cooldown"] = json!("1s");
    app.enforce(&root, rule).await;
    let waits_because = async |agent: &str| {
        app.report(overload(agent)).await;
        let Some(approval) = app.pending_approvals().await.get(0).cloned() else {
            perform(&app, agent, true).await;
            return String::new();
        };
        app.put(&format!("approvals/{}/reject", text(&approval["id"])), json!({})).await.is(200);
        text(&approval["evidence"][0])
    };
    for agent in ["a", "b", "x"] {
        assert_eq!(waits_because(agent).await, "");
    }
    assert!(waits_because("c").await.contains("3 agents of the team crew"));
    assert!(waits_because("y").await.ends_with("and 1 may be."));
    app.pass(600).await;
    assert_eq!(waits_because("c").await, "");

    for _ in 0..3 {
        assert_eq!(waits_because("alone").await, "");
        app.pass(1199).await;
    }
    assert_eq!(
        waits_because("alone").await,
        "It waits because alone has been restarted unattended 3 times in the last hour."
    );
    app.pass(3).await;
    assert_eq!(waits_because("alone").await, "");

    let mut whole = overload_policy("whole", json!([{"type": "restart_team", "approval_required": false}]));
    whole["definition"]["condition"] = json!("event.text == 'all'");
    app.enforce(&root, whole).await;
    app.report(json!({"agent": "a", "kind": "message", "text": "all"})).await;
    assert_has(&app.pending_approvals().await, json!([{"summary": "Restart the team crew"}]));
}

async fn capacity_moves_to_the_healthy_and_back(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["a", "b", "c"]).await;
    let capacities = async || each(&app.get("agents").await.is(200)["items"], "capacity");
    let share = json!({"intervention_type": "CAPACITY_REALLOCATE", "target_type": "TEAM", "target_id": team, "reason": "r"});
    app.post("interventions", share.clone()).await.refuses(409, "no idle capacity");
    app.act_on("CAPACITY_REALLOCATE", "a", json!({"capacity": 5})).await;
    app.intervene("QUARANTINE", "a").await;
    let id = app.create("interventions", share).await;
    assert_eq!(capacities().await, json!([0, 4, 3]));
    app.post(&format!("interventions/{id}/revert"), json!({})).await.is(201);
    assert_eq!(capacities().await, json!([5, 1, 1]));
}

async fn a_policy_is_disabled_and_rolled_back_by_intervention(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let noisy = app.enforce(&root, overload_policy("noisy", json!([{"type": "alert"}]))).await;
    app.create("policies", overload_policy("noisy", json!([{"type": "alert", "severity": "CRITICAL"}])))
        .await;
    let stored = async || {
        app.run_jobs().await;
        let policy = app.get(&format!("policies/{noisy}")).await.is(200);
        json!([policy["is_active"], policy["version"], policy["definition"]["actions"][0]["severity"]])
    };
    let asked = app
        .issue(json!({"role": "OPERATOR"}))
        .await
        .try_on("POLICY_ROLLBACK", "noisy", json!({}))
        .await
        .is(201);
    assert_has(&asked, json!({"status": "PENDING", "action_details": {"version": 1}}));
    let approve = format!("interventions/{}/approve", text(&asked["id"]));
    app.issue(json!({"role": "ADMIN", "supervisor_id": root, "can_approve": true}))
        .await
        .put(&approve, json!({}))
        .await
        .is(403);
    app.put(&approve, json!({})).await.is(200);
    assert_eq!(stored().await, json!([true, 3, null]));
    app.post(&approve.replace("approve", "revert"), json!({})).await.is(201);
    assert_eq!(stored().await, json!([true, 4, "CRITICAL"]));

    let below = app.supervisor("below", Some(&root)).await;
    app.agent("b", &below).await;
    let breaker = app
        .enforce(&below, overload_policy("breaker", json!([{"type": "disable_policy", "target": "noisy"}])))
        .await;
    app.report(overload("b")).await;
    assert_eq!(app.last_outcomes("b").await, json!(["REFUSED", "TAKEN"]));
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": breaker})).await;
    app.report(overload("a")).await;
    assert_eq!(stored().await[0], false);
    app.post(&format!("interventions/{}/revert", text(&app.interventions(&root).await[0]["id"])), json!({}))
        .await
        .is(201);
    assert_eq!(stored().await[0], true);
}

async fn an_abort_pages_nobody_and_an_action_on_a_deleted_team_fails(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let team = app.team("crew", &root, &["a", "b"]).await;
    let (receiver, _) = app.listen(&root, json!({"kinds": ["INTERVENTION"]})).await;
    let id = app.act_on("TEAM_RESTART", &team, json!({})).await;
    app.post(&format!("interventions/{id}/abort"), json!({})).await.is(200);
    app.run_jobs().await;
    assert_eq!(receiver.count(), 0);

    let shares = app.try_on("CAPACITY_REALLOCATE", &team, json!({"capacities": {"a": 2}})).await.is(201);
    assert_has(&shares, json!({"target_type": "TEAM", "status": "COMPLETED"}));
    let id = text(&app.try_on("TEAM_TERMINATE", &team, json!({})).await.is(201)["id"]);
    app.graphql(&format!(r#"mutation {{ deleteTeam(id: "{team}") }}"#)).await;
    app.put(&format!("interventions/{id}/approve"), json!({})).await.is(200);
    app.run_jobs().await;
    assert_eq!(
        (app.intervention(&id).await["status"].take(), receiver.news()),
        (json!("FAILED"), json!(["intervention.failed"]))
    );
}
