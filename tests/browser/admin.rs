//! Setting things up with no GraphQL.

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

#[tokio::test]
async fn an_admin_manages_users_and_tokens_and_finds_it_in_the_audit_log() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("shop", None).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/admin").await;
    browser
        .submit(
            "Add a user",
            &[("Username", "night"), ("Password", PASSWORD), ("Groups", "finance")],
            &[("Role", "OPERATOR"), ("Limited to", &root)],
        )
        .await;
    browser.sees("finance").await;
    let me =
        async || server.sign_in("night").await.graphql("{ me { role supervisorId } }").await["me"].take();
    assert_eq!(me().await, json!({"role": "OPERATOR", "supervisorId": root}));
    browser.submit("Edit", &[], &[("Role", "VIEWER"), ("Limited to", "")]).await;
    assert_eq!(me().await, json!({"role": "VIEWER", "supervisorId": null}));
    browser.click("//tr[contains(., 'night')]//button[.='Sign-in link']").await;
    browser.sees("/sign-in#wbl").await;
    browser.press("Disable").await;
    browser.sees("DISABLED").await;

    browser.press("Tokens").await;
    browser.submit("New token", &[("Name", "for-billing"), ("Agent", "billing")], &[]).await;
    let agent = server.with_token(&browser.find("//button[@title='Copy']").await.text().await.unwrap());
    agent
        .report(json!({"agent": "billing", "kind": "message", "conversation": "c", "text": "private"}))
        .await;
    browser.submit("Revoke", &[], &[]).await;
    agent.post("events", heartbeat("billing")).await.is(401);

    browser.press("Data").await;
    browser.submit("Erase", &[("Conversation", "c")], &[]).await;
    browser.sees("Erased. Events: 1.").await;
    browser.press("Audit log").await;
    browser.sees("Data erased").await;
    browser.fill("Find a name, an id or a word", "for-billing").await;
    browser.choose("Topic", "token").await;
    browser.no_longer_sees("Data erased").await;
    browser.sees("Token revoked").await;
    let export = browser.find("//a[.='Export CSV']").await.attr("href").await.unwrap().unwrap();
    assert_eq!(text(&server.get(&export).await.is(200)).lines().count(), 3);
    browser.close().await;
}

#[tokio::test]
async fn an_admin_builds_a_supervisor_and_a_team_and_edits_an_agent() {
    let server = ServerProcess::on_sqlite().await;
    let browser = Browser::signed_in(&server, "ADMIN", "/fleet").await;
    browser.submit("New supervisor", &[("Name", "shop"), ("Description", "Sells")], &[]).await;
    browser.press("shop").await;
    browser.submit("Settings", &[("Seconds between heartbeats", "45"), ("Learning rate", "0.25")], &[]).await;
    browser.sees("45s").await;
    browser.submit("Masking", &[("Paths", "tool.args.card")], &[("Email addresses", "true")]).await;
    let root = server.supervisor_id("shop").await;
    let config = json!({"heartbeat_interval_seconds": 45, "policy_learning_rate": 0.25});
    let expected = json!({"description": "Sells", "config": config, "masking": {"paths": ["tool.args.card"], "patterns": ["email"]}});
    assert_has(&server.get(&format!("supervisors/{root}")).await.is(200), expected);

    server.agent("worker", &root).await;
    browser.submit("New team", &[("Name", "crew")], &[]).await;
    browser.press("crew").await;
    browser.submit("Add a member", &[("Agent", "worker")], &[("Role", "LEAD")]).await;
    browser.press("worker").await;
    browser.sees("Cost tier").await;
    browser.submit("Edit", &[("Labels", "region=eu")], &[("Cost tier", "LOCAL")]).await;
    assert_has(
        &server.get("agents/worker").await.is(200),
        json!({"team_role": "LEAD", "labels": {"region": "eu"}, "cost_tier": "LOCAL"}),
    );

    browser.press("crew").await;
    browser.submit("Remove a member", &[("Agent", "worker")], &[]).await;
    browser.submit("Delete", &[], &[]).await;
    browser.sees("Zoom in").await;
    assert_eq!(server.get(&format!("supervisors/{root}/teams")).await.is(200)["items"], json!([]));
    browser.close().await;
}
