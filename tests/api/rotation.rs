//! Rotating tokens, and offboarding people.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_leaver_keeps_no_way_in_through_a_rotation_or_a_link,
    both_secrets_work_during_the_overlap_and_each_shows_its_use,
    a_rotation_with_no_overlap_ends_every_older_secret,
    a_new_fleet_token_takes_over_agents_only_when_told_to,
    an_export_leaves_workers_to_the_other_servers_token,
    offboarding_ends_all_that_a_person_has_and_stops_no_agent,
);

async fn fleet_token(admin: &Api) -> (String, Api) {
    let made = admin.post("tokens", json!({"name": "workers", "role": "AGENT", "fleet": true})).await.is(201);
    (text(&made["id"]), admin.with_token(&text(&made["token"])))
}

async fn rotate(admin: &Api, id: &str, body: Value) -> Api {
    admin.with_token(&text(&admin.post(&format!("tokens/{id}/rotate"), body).await.is(200)["token"]))
}

async fn both_secrets_work_during_the_overlap_and_each_shows_its_use(app: TestServer) {
    let (id, old) = fleet_token(&app).await;
    let uses = async || {
        app.graphql(&format!(
            r#"{{ token(id: "{id}") {{ lastUsedAt olderSecrets {{ expiresAt lastUsedAt }} }} }}"#
        ))
        .await["token"]
            .take()
    };
    assert_eq!(uses().await, json!({"lastUsedAt": null, "olderSecrets": []}));
    old.report(heartbeat("worker")).await;
    assert_eq!(uses().await["lastUsedAt"], "2026-03-02T09:00:00.000000Z");

    let new = rotate(&app, &id, json!({})).await;
    app.pass(600).await;
    old.report(heartbeat("worker")).await;
    let older =
        json!([{"expiresAt": "2026-03-03T09:00:00.000000Z", "lastUsedAt": "2026-03-02T09:10:00.000000Z"}]);
    assert_eq!(uses().await, json!({"lastUsedAt": null, "olderSecrets": older}));
    assert_eq!(new.refund("r", 1).await["verdict"], "allow");
    eventually("both uses are stored", async || {
        let stored = app.database.count("tokens WHERE last_used_at IS NOT NULL").await;
        (stored + app.database.count("older_secrets WHERE last_used_at = 1772442600000000").await == 2)
            .then_some(())
    })
    .await;

    app.pass(86_400 - 601).await;
    old.report(heartbeat("worker")).await;
    app.pass(1).await;
    old.post("events", heartbeat("worker")).await.refuses(401, "has been rotated");
    new.report(heartbeat("worker")).await;
    assert_eq!(uses().await["olderSecrets"], json!([]));
}

async fn a_rotation_with_no_overlap_ends_every_older_secret(app: TestServer) {
    let (id, first) = fleet_token(&app).await;
    let second = rotate(&app, &id, json!({"overlap_seconds": 3600})).await;
    let third = rotate(&app, &id, json!({})).await;
    for api in [&first, &second, &third] {
        api.report(heartbeat("worker")).await;
    }
    let fourth = rotate(&app, &id, json!({"overlap_seconds": 0})).await;
    for api in [first, second, third] {
        api.post("events", heartbeat("worker")).await.refuses(401, "has been rotated");
    }
    fourth.report(heartbeat("worker")).await;

    let path = format!("tokens/{id}/rotate");
    app.post(&path, json!({"overlap_seconds": 100_000_000})).await.refuses(400, "overlap_seconds");
    let fifth = rotate(&app, &id, json!({})).await;
    app.delete(&format!("tokens/{id}")).await.is(204);
    for api in [fourth, fifth] {
        api.post("events", heartbeat("worker")).await.refuses(401, "revoked");
    }
    app.post(&path, json!({})).await.refuses(409, "create a new one");

    app.user("ann", "ADMIN").await;
    let anns = app.sign_in("ann").await.create("tokens", json!({"name": "own", "role": "ADMIN"})).await;
    app.post(&format!("tokens/{anns}/rotate"), json!({})).await.refuses(403, "only they can rotate it");
}

async fn a_leaver_keeps_no_way_in_through_a_rotation_or_a_link(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({"allow_self": false}))).await;
    let (leaver_id, ann_id) = (app.user("leaver", "ADMIN").await, app.user("ann", "ADMIN").await);
    let (leaver, ann) = (app.sign_in("leaver").await, app.sign_in("ann").await);
    let ci = app.create("tokens", json!({"name": "ci", "role": "ADMIN"})).await;
    let agents = ann.create("tokens", json!({"name": "agent", "role": "AGENT", "agent": "worker"})).await;
    let (ci, agent) = (rotate(&leaver, &ci, json!({})).await, rotate(&leaver, &agents, json!({})).await);
    leaver.decide(&agent.refund("r", 500).await, "approve", json!({})).await.is(403);
    let link = leaver.graphql(&format!(r#"mutation {{ createSignInLink(userId: "{ann_id}") }}"#)).await;

    let done = ann.post(&format!("users/{leaver_id}/offboard"), json!({})).await.is(200);
    assert_eq!(each(&done["handed_over"], "name"), json!(["agent"]));
    ci.get("agents").await.refuses(401, "revoked");
    let link = json!({"link": text(&link["createSignInLink"]).strip_prefix("/sign-in#").unwrap()});
    app.anonymous().post("session", link).await.refuses(401, "no longer an admin");
}

async fn a_new_fleet_token_takes_over_agents_only_when_told_to(app: TestServer) {
    let ((old_id, old), (new_id, new)) = (fleet_token(&app).await, fleet_token(&app).await);
    old.refund("a", 1).await;
    new.post("check", call("b", "t", json!({}))).await.refuses(403, "did not register");
    let passed = app.post(&format!("tokens/{old_id}/pass-agents"), json!({"to": new_id})).await.is(200);
    assert_eq!(passed, json!({"agents": ["worker"]}));
    assert_eq!(new.refund("b", 1).await["verdict"], "allow");
    old.post("check", call("c", "t", json!({}))).await.refuses(403, "did not register");
}

async fn an_export_leaves_workers_to_the_other_servers_token(engine: Engine) {
    let (staging, production) =
        (TestServer::from_engine(engine).await, TestServer::from_engine(engine).await);
    fleet_token(&staging).await.1.report(json!([heartbeat("plain"), heartbeat("capped")])).await;
    let capped = text(&staging.get("agents/capped").await.is(200)["id"]);
    staging.budget(("AGENT", &capped), "CALLS", "DAY", 5.0).await;
    staging.agent("declared", &staging.supervisor("other", None).await).await;
    let export = text(&staging.graphql("{ exportFleet }").await["exportFleet"]);
    assert!(!export.contains("plain") && export.contains("registers_itself: true"), "{export}");

    production.apply(&export).await;
    let (first, second) = (fleet_token(&production).await.1, fleet_token(&production).await.1);
    first.report(json!([heartbeat("plain"), heartbeat("capped")])).await;
    second.post("events", heartbeat("capped")).await.refuses(403, "did not register");
    first.post("events", heartbeat("declared")).await.refuses(403, "did not register");
    assert_eq!(production.apply(&export).await["changed"], false);
}

async fn offboarding_ends_all_that_a_person_has_and_stops_no_agent(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({"quorum": 2}))).await;
    app.enforce(&root, guard("mail", "tool.name == 'mail'", json!({"type": "require_approval"}))).await;
    let (leaver_id, _, _) = (
        app.user("leaver", "ADMIN").await,
        app.user("heir", "ADMIN").await,
        app.user("third", "OPERATOR").await,
    );
    let (leaver, heir) = (app.sign_in("leaver").await, app.sign_in("heir").await);
    let own = leaver.issue(json!({"name": "own", "role": "OPERATOR"})).await;
    let agent = leaver.issue(json!({"name": "agent", "role": "AGENT", "agent": "worker"})).await;
    let held = app.refund("r", 500).await;
    leaver.decide(&held, "approve", json!({})).await.is(200);
    leaver
        .decide(&app.check_in("c", "mail", json!({})).await, "approve", json!({"allow_similar": {}}))
        .await
        .is(200);

    let path = format!("users/{leaver_id}/offboard");
    leaver.post(&path, json!({})).await.refuses(409, "your own account");
    let done = heir.post(&path, json!({})).await.is(200);
    assert_eq!(
        [each(&done["revoked"], "name"), each(&done["handed_over"], "name")],
        [json!(["own"]), json!(["agent"])]
    );
    assert_eq!(
        [&done["votes_dropped"], &done["allowances_ended"], &done["user"]["disabled"]],
        [&json!(1), &json!(1), &json!(true)]
    );
    leaver.get("agents").await.is(401);
    own.get("agents").await.refuses(401, "revoked");
    agent.report(heartbeat("worker")).await;
    assert_eq!(heir.decide(&held, "approve", json!({})).await.is(200)["status"], "PENDING");
    assert_eq!(app.check_in("c", "mail", json!({})).await["verdict"], "pending");
    assert_eq!(heir.post(&path, json!({})).await.is(200)["revoked"], json!([]));
    app.graphql_error(&format!(r#"mutation {{ createSignInLink(userId: "{leaver_id}") }}"#), "CONFLICT")
        .await;
}
