use sea_orm::ConnectionTrait;
use serde_json::{Value, json};

use crate::support::{Api, Reply, Socket, TestServer, assert_has, each, heartbeat, policy, text};

on_both_databases!(
    a_subtree_moves_whole_and_takes_on_the_rules_above_it,
    of_two_moves_that_race_into_a_cycle_or_too_deep_one_is_refused,
    a_stalled_supervisor_is_covered_restarted_and_at_last_stopped,
    a_team_keeps_its_history_and_its_status_rolls_up,
);

async fn move_under(api: &Api, id: &str, parent: impl Into<Value>) -> Reply {
    api.put(&format!("supervisors/{id}"), json!({"parent_id": parent.into()})).await
}

async fn a_subtree_moves_whole_and_takes_on_the_rules_above_it(app: TestServer) {
    let old = app.supervisor("old", None).await;
    let new = app.create("supervisors", json!({"name": "new", "config": {"max_hierarchy_depth": 3}})).await;
    let top = app.supervisor("top", Some(&old)).await;
    let leaf = app.supervisor("leaf", Some(&top)).await;
    app.agent("worker", &leaf).await;
    app.enforce(&new, policy("no", "GUARD", "true", json!([{"type": "deny"}]))).await;

    move_under(&app, &top, &*leaf).await.refuses(400, "cycle");
    move_under(&app, &top, &*top).await.refuses(400, "cycle");
    move_under(&app, &old, &*new).await.refuses(400, "past the max_hierarchy_depth of 3");
    for scope in [&old, &new] {
        move_under(&app.issue(json!({"role": "ADMIN", "supervisor_id": scope})).await, &top, &*new)
            .await
            .is(403);
    }
    let restart = json!({"supervisor_id": old, "intervention_type": "AGENT_RESTART", "target_id": "worker", "reason": "r"});
    let restart = app.create("interventions", restart).await;
    move_under(&app, &top, &*new).await.refuses(409, "intervention from above on `worker`");
    app.put(&format!("interventions/{restart}/reject"), json!({})).await.is(200);

    assert_eq!(app.refund("before", 1).await["verdict"], "allow");
    move_under(&app, &top, &*new).await.is(200);
    assert_eq!(app.refund("after", 1).await["verdict"], "deny");
    let tree = app.get(&format!("supervisors/{new}/hierarchy")).await.is(200);
    assert_has(
        &tree,
        json!({"children": [{"name": "top", "children": [{"name": "leaf", "hierarchy_level": 2}]}]}),
    );
    app.supervisor("leaf", Some(&new)).await;
    move_under(&app, &leaf, &*new).await.refuses(400, "already exists");
    assert_has(
        &move_under(&app, &leaf, Value::Null).await.is(200),
        json!({"parent_id": null, "hierarchy_level": 0}),
    );

    app.delete(&format!("supervisors/{old}")).await.is(204);
    assert_eq!(app.intervention(&restart).await["status"], "REJECTED");
}

async fn of_two_moves_that_race_into_a_cycle_or_too_deep_one_is_refused(app: TestServer) {
    let (_node, other) = app.second_node().await;
    let mut roots = Vec::new();
    for name in ["a", "b", "c", "d", "e"] {
        roots.push(
            app.create("supervisors", json!({"name": name, "config": {"max_hierarchy_depth": 2}})).await,
        );
    }
    for ((first, under_first), (second, under_second)) in [((0, 1), (1, 0)), ((2, 3), (3, 4))] {
        let (one, two) = tokio::join!(
            move_under(&app, &roots[first], &*roots[under_first]),
            move_under(&other, &roots[second], &*roots[under_second])
        );
        assert_eq!((one.status.min(two.status), one.status.max(two.status)), (200, 400));
    }
}

/// Has the database refuse one supervisor's heartbeats, as a fault in its loop would.
async fn jam(app: &TestServer, id: &str) -> impl AsyncFn() {
    let db = app.database.connect().await;
    let trigger = format!(
        "CREATE TRIGGER jam BEFORE UPDATE OF last_heartbeat ON supervisors FOR EACH ROW WHEN (NEW.id = '{id}' AND NEW.last_heartbeat > OLD.last_heartbeat)"
    );
    let (jam, free) = if app.database.url.starts_with("sqlite") {
        (format!("{trigger} BEGIN SELECT RAISE(ABORT, 'jammed'); END"), "DROP TRIGGER jam")
    } else {
        let raise = "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger AS 'BEGIN RAISE ''jammed''; END' LANGUAGE plpgsql";
        (format!("{raise}; {trigger} EXECUTE FUNCTION refuse()"), "DROP TRIGGER jam ON supervisors")
    };
    db.execute_unprepared(&jam).await.unwrap();
    async move || db.execute_unprepared(free).await.map(|_| ()).unwrap()
}

async fn a_stalled_supervisor_is_covered_restarted_and_at_last_stopped(app: TestServer) {
    let root = app.create("supervisors", json!({"name": "root", "config": {"heartbeat_interval": 10}})).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("a", &child).await;
    let health = async |id: &str| app.get(&format!("supervisors/{id}/health")).await.is(200);
    app.watch(10).await;
    assert_has(
        &health(&child).await,
        json!({"last_heartbeat": "2026-03-02T09:00:10.000000Z", "health_metrics": {"lag_ms": 0, "error_rate": 0.0}}),
    );
    let cursor = app.feed_cursor().await;

    let free = jam(&app, &child).await;
    app.watch(20).await;
    assert_has(&health(&child).await, json!({"status": "ACTIVE", "health_metrics": {"error_rate": 0.19}}));
    app.watch(10).await;
    assert_eq!(health(&child).await["status"], "FAILED");
    assert_has(
        &health(&root).await,
        json!({"status": "ACTIVE", "subtree": {"failed_supervisors": 1, "status": "DEGRADED", "open_alerts": 1}}),
    );
    app.report(heartbeat("a")).await;
    app.watch(20).await;
    assert_eq!(
        (&health(&child).await["status"], &app.vitals("a", "missedHeartbeats").await["missedHeartbeats"]),
        (&json!("FAILED"), &json!(1))
    );
    app.report(heartbeat("a")).await;
    free().await;
    app.watch(10).await;
    assert_has(&health(&child).await, json!({"status": "ACTIVE", "health_metrics": {"restarts": 1}}));
    assert_eq!(health(&root).await["subtree"]["open_alerts"], 0);

    let _ = jam(&app, &child).await;
    app.watch(30 + 60 + 30 + 120 + 30).await;
    assert_eq!(health(&child).await["status"], "TERMINATED");
    let events = format!(
        r#"subscription {{ supervisorEvents(supervisorId: "{child}", after: "{cursor}") {{ action }} }}"#
    );
    let actions = each(&Socket::run(&app, &events).await.items(8).await, "action");
    assert_eq!(
        actions,
        json!(["failed", "restarted", "failed", "restarted", "failed", "restarted", "failed", "stopped"])
    );
    app.report(heartbeat("a")).await;
    app.watch(40).await;
    assert_eq!(app.agent_status("a").await, "FAILED");
}

async fn a_team_keeps_its_history_and_its_status_rolls_up(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    let team = app.team("crew", &child, &["a", "b", "c"]).await;
    let a = text(&app.get("agents/a").await.is(200)["id"]);
    let member = format!(r#"teamId: "{team}", agentId: "{a}""#);
    app.pass(60).await;
    app.graphql(&format!("mutation {{ removeTeamMember({member}) {{ id }} }}")).await;
    app.graphql(&format!("mutation {{ addTeamMember({member}, role: LEAD) {{ id }} }}")).await;
    app.graphql(&format!(r#"mutation {{ addTeamMember({member}, metadata: {{shift: "night"}}) {{ id }} }}"#))
        .await;
    let second = "INSERT INTO memberships SELECT 'x', 'y', team_name, supervisor_id, agent_id, role, metadata, joined_at, left_at FROM memberships WHERE role = 'LEAD'";
    let refusal = app.database.connect().await.execute_unprepared(second).await.unwrap_err();
    assert!(matches!(refusal.sql_err(), Some(sea_orm::SqlErr::UniqueConstraintViolation(_))), "{refusal}");

    let rolled_up = format!(
        r#"{{ team(id: "{team}") {{ health {{ status failedAgents }} }} supervisor(id: "{root}") {{ subtreeHealth {{ status agents }} }} }}"#
    );
    for (failed, (name, status)) in [("a", "DEGRADED"), ("b", "FAILING")].into_iter().enumerate() {
        app.report(json!({"agent": name, "kind": "sign_off", "ok": false})).await;
        let expected = json!({"team": {"health": {"status": status, "failedAgents": failed + 1}}, "supervisor": {"subtreeHealth": {"status": status, "agents": 3}}});
        assert_eq!(app.graphql(&rolled_up).await, expected);
    }

    app.pass(60).await;
    app.graphql(&format!(r#"mutation {{ deleteTeam(id: "{team}") }}"#)).await;
    let history = app
        .graphql(&format!(
            r#"{{ memberships(agentId: "{a}") {{ nodes {{ teamName role metadata leftAt }} }} }}"#
        ))
        .await;
    assert_eq!(
        history["memberships"]["nodes"],
        json!([
            {"teamName": "crew", "role": "LEAD", "metadata": {"shift": "night"}, "leftAt": "2026-03-02T09:02:00.000000Z"},
            {"teamName": "crew", "role": "MEMBER", "metadata": {}, "leftAt": "2026-03-02T09:01:00.000000Z"},
        ])
    );
}
