use serde_json::json;

use crate::support::{PASSWORD, Socket, TestServer, assert_has, text};

on_both_databases!(
    a_token_ends_when_revoked_or_expired,
    a_token_that_makes_no_sense_is_refused,
    nobody_grants_more_than_they_have,
    an_agent_token_acts_for_its_own_agent_only,
    a_fleet_token_acts_for_the_agents_it_registered,
);

fn heartbeat(agent: &str) -> serde_json::Value {
    json!({"agent": agent, "kind": "heartbeat"})
}

async fn a_token_ends_when_revoked_or_expired(app: TestServer) {
    let issued = app.post("tokens", json!({"name": "ci", "role": "viewer"})).await.is(201);
    let revoked = app.with_token(&text(&issued["token"]));
    let expiring = app.issue(json!({"role": "VIEWER", "expires_at": "2026-03-02T04:00:05-05:00"})).await;
    assert!(!app.get("tokens").await.is(200).to_string().contains("wbt_"));
    let (mut revoked_socket, mut expiring_socket) =
        (Socket::connect(&revoked).await, Socket::connect(&expiring).await);

    app.delete(&format!("tokens/{}", text(&issued["id"]))).await.is(204);
    revoked.get("supervisors").await.refuses(401, "revoked");
    assert_eq!(revoked_socket.next().await["code"], 4403);

    app.pass(4).await;
    expiring.get("supervisors").await.is(200);
    app.pass(1).await;
    expiring.get("supervisors").await.refuses(401, "expired");
    assert_eq!(expiring_socket.next().await["code"], 4403);
}

async fn a_token_that_makes_no_sense_is_refused(app: TestServer) {
    let cases = [
        (json!({"name": "t", "role": "AGENT"}), "agent"),
        (json!({"name": "t", "role": "AGENT", "agent": "a", "fleet": true}), "agent"),
        (json!({"name": "t", "role": "ADMIN", "agent": "a"}), "role"),
        (json!({"name": "t", "role": "AGENT", "agent": "a", "can_approve": true}), "can_approve"),
        (json!({"name": "t", "role": "ROOT"}), "role"),
        (json!({"name": "t", "role": "VIEWER", "expires_at": "2020-01-01T00:00:00Z"}), "expires_at"),
        (json!({"name": "t", "role": "VIEWER", "expires_at": "2030-01-01T00:00"}), "expires_at"),
        (json!({"role": "VIEWER"}), "name"),
    ];
    for (token, field) in cases {
        assert_eq!(app.post("tokens", token).await.refuses(400, field)["field"], field);
    }
    assert_eq!(app.get("tokens").await.is(200), json!({"items": [], "next": null}));
}

async fn nobody_grants_more_than_they_have(app: TestServer) {
    let scope = app.root_with("worker", json!({})).await;
    let admin = app.issue(json!({"role": "ADMIN", "supervisor_id": scope})).await;
    assert_eq!(
        admin.post("tokens", json!({"name": "t", "role": "ADMIN"})).await.is(201)["supervisor_id"],
        scope
    );
    admin.post("supervisors", json!({"name": "a new root"})).await.is(403);

    let waiting = text(&admin.try_intervention("RESTART", "worker").await.is(201)["id"]);
    admin.put(&format!("interventions/{waiting}/approve"), json!({})).await.refuses(403, "can_approve");
    admin
        .post("tokens", json!({"name": "t", "role": "ADMIN", "can_approve": true}))
        .await
        .refuses(403, "can_approve");
    let create = |role| {
        format!(
            r#"mutation {{ createUser(input: {{username: "u", password: "{PASSWORD}", role: {role}}}) {{ id }} }}"#
        )
    };
    admin.graphql_error(&create("ADMIN"), "FORBIDDEN").await;
    let viewer = text(&admin.graphql(&create("VIEWER")).await["createUser"]["id"]);
    let promote = format!(r#"mutation {{ updateUser(id: "{viewer}", input: {{role: ADMIN}}) {{ id }} }}"#);
    admin.graphql_error(&promote, "FORBIDDEN").await;
    app.graphql(&promote).await;
    admin
        .graphql_error(&format!(r#"mutation {{ createSignInLink(userId: "{viewer}") }}"#), "FORBIDDEN")
        .await;
    assert_eq!(app.intervention(&waiting).await["status"], "PENDING");
}

async fn an_agent_token_acts_for_its_own_agent_only(app: TestServer) {
    app.report(heartbeat("other")).await;
    let agent = app.issue(json!({"role": "AGENT", "agent": "mine"})).await;
    agent
        .post("events", json!([heartbeat("mine"), heartbeat("other")]))
        .await
        .refuses(403, "only for the agent `mine`");
    agent.post("events", heartbeat("unseen")).await.is(403);
    agent.get("agents/other/commands").await.is(403);
    assert_has(&app.get("agents").await.is(200), json!({"items": [{"name": "other", "event_count": 1}]}));
    agent.report(heartbeat("mine")).await;
}

async fn a_fleet_token_acts_for_the_agents_it_registered(app: TestServer) {
    let (fleet, rival) = (
        app.issue(json!({"role": "AGENT", "fleet": true})).await,
        app.issue(json!({"role": "AGENT", "fleet": true})).await,
    );
    fleet.report(heartbeat("first")).await;
    rival
        .post("events", json!([heartbeat("bystander"), heartbeat("first")]))
        .await
        .refuses(403, "did not register");
    app.get("agents/bystander").await.is(404);

    app.intervene("QUARANTINE", "first").await;
    fleet.report(heartbeat("renamed")).await;
    rival.report(heartbeat("unrelated")).await;
    assert_eq!(
        [app.agent_status("renamed").await, app.agent_status("unrelated").await],
        ["PAUSED", "RUNNING"]
    );

    app.intervene("RELEASE", "first").await;
    fleet.report(heartbeat("later")).await;
    assert_eq!(app.agent_status("later").await, "RUNNING");
}
