//! Rotating a token, offboarding a person, and renaming, retiring and deleting records.

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

#[tokio::test]
async fn an_admin_rotates_a_token_and_offboards_a_person() {
    let server = ServerProcess::on_sqlite().await;
    server.root_over("worker").await;
    server.user("leaver", "ADMIN").await;
    let leaver = server.sign_in("leaver").await;
    let made = leaver
        .graphql(
            r#"mutation { createToken(input: {name: "workers", role: AGENT, agent: "worker"}) { token } }"#,
        )
        .await;
    let old = server.with_token(&text(&made["createToken"]["token"]));
    old.report(heartbeat("worker")).await;

    let browser = Browser::signed_in(&server, "ADMIN", "/admin").await;
    browser.click("//tr[contains(., 'leaver')]//button[.='Slack']").await;
    browser.fill("Slack member ID", "U024BE7LH").await;
    browser.confirm().await;
    browser.sees("In Slack: U024BE7LH").await;
    browser.submit("Offboard", &[], &[]).await;
    browser.sees("They may know the secrets of workers.").await;
    leaver.get("agents").await.is(401);
    browser.find("//tr[contains(., 'leaver')]//button[.='Sign-in link' and @aria-disabled]").await;

    browser.press("Tokens").await;
    let secret =
        async || server.with_token(&browser.find("//button[@title='Copy']").await.text().await.unwrap());
    browser.submit("Rotate", &[], &[]).await;
    browser.sees("An older secret still works").await;
    secret().await.report(heartbeat("worker")).await;
    old.report(heartbeat("worker")).await;
    browser.submit("Rotate", &[], &[("The old secret works for", "0")]).await;
    browser.no_longer_sees("An older secret still works").await;
    old.post("events", heartbeat("worker")).await.is(401);
    secret().await.report(heartbeat("worker")).await;
    browser.close().await;
}

#[tokio::test]
async fn connect_waits_for_the_new_token_and_not_for_an_older_one() {
    let server = ServerProcess::on_sqlite().await;
    server.root_over("worker").await;
    let older = server.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/connect?way=wrap").await;
    browser.fill("Agent", "worker\n").await;
    browser.sees("Waiting for the first event").await;
    older.report(heartbeat("worker")).await;
    // Longer than the page takes to ask again.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let page = browser.page_text().await;
    assert_says(&page, "Waiting for the first event");

    let token = page.split_once("WATCHBILL_TOKEN=").unwrap().1.lines().next().unwrap();
    server.with_token(token).report(heartbeat("worker")).await;
    browser.sees("Connected.").await;
    browser.close().await;
}

#[tokio::test]
async fn an_admin_renames_retires_restores_and_deletes_an_agent_and_then_its_supervisor() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server.intervene("PAUSE", "worker").await;
    server.intervene("QUARANTINE", "worker").await;
    let browser = Browser::signed_in(&server, "ADMIN", "/agents/worker").await;
    browser.sees("QUARANTINED").await;
    browser.submit("Resume", &[("Reason", "Cleared")], &[]).await;
    browser.submit("Release", &[("Reason", "Cleared")], &[]).await;

    browser.submit("Rename", &[("New name", "clerk")], &[]).await;
    browser.find("//h1[.='clerk']").await;
    browser.submit("Retire", &[], &[]).await;
    browser.sees("This agent is retired").await;
    browser.press("Restore").await;
    browser.no_longer_sees("This agent is retired").await;
    browser.submit("Retire", &[], &[]).await;
    browser.submit("Delete", &[], &[]).await;
    browser.choose("Status", "retired").await;
    browser.sees("DELETED").await;
    server.get("agents/clerk").await.is(404);

    browser.go(&format!("/supervisors/{root}")).await;
    browser.submit("Stop", &[], &[]).await;
    browser.sees("It has been stopped for good").await;
    browser.submit("Delete", &[], &[]).await;
    browser.sees("No supervisors yet").await;
    browser.close().await;
}

#[tokio::test]
async fn every_version_of_a_policy_can_be_reached_and_policies_and_roadmaps_can_be_renamed_and_removed() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    let cap = |limit: u32| guard("cap", format!("tool.args.amount > {limit}"), json!({"type": "deny"}));
    let policy = server.enforce(&root, cap(9001)).await;
    for limit in 1..25 {
        server.create("policies", cap(limit)).await;
    }
    let browser = Browser::signed_in(&server, "ADMIN", &format!("/policies/{policy}?version=1")).await;
    browser.sees("Version 1, no longer in force").await;
    assert_says(&browser.control("Policy document").await.prop("value").await.unwrap().unwrap(), "9001");
    browser.press("Earlier versions").await;
    browser.press("Version 12").await;
    browser.sees("From version 11 to version 12.").await;

    browser.submit("Rename", &[("New name", "ceiling")], &[]).await;
    browser.find("//h1[.='ceiling']").await;
    assert_eq!(server.refund("1", 900).await["policies"], json!(["ceiling"]));
    browser.submit("Delete", &[], &[]).await;
    browser.sees("No policies yet").await;
    assert_eq!(server.refund("2", 900).await["verdict"], "allow");

    server
        .graphql(&format!(r#"mutation {{ createRoadmap(supervisorId: "{root}", name: "Spring") {{ id }} }}"#))
        .await;
    browser.go("/roadmaps").await;
    browser.press("Spring").await;
    browser.submit("Rename", &[("New name", "Summer")], &[]).await;
    browser.press("Retire").await;
    browser.sees("RETIRED").await;
    browser.go("/roadmaps?show=retired").await;
    browser.press("Summer").await;
    browser.press("Restore").await;
    browser.no_longer_sees("RETIRED").await;
    browser.close().await;
}
