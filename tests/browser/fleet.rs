//! The tree, alerts, channels, teams and tasks.

use serde_json::json;

use super::driver::Browser;
use crate::support::{Receiver, ServerProcess, Wrap, alert, assert_has, each, eventually, is_running, text};

#[tokio::test]
async fn the_tree_rolls_up_live_and_can_be_folded_zoomed_and_rearranged() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("company", None).await;
    let east = server.supervisor("east", Some(&root)).await;
    let west = server.supervisor("west", Some(&root)).await;
    let depot = server.supervisor("depot", Some(&east)).await;
    server.team("packers", &depot, &["a", "b"]).await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/fleet").await;
    let node = |name: &str| format!("//div[contains(@class, 'node')][div/a='{name}']");
    browser.sees("packers").await;
    server.report(alert("a", "jam", "ERROR")).await;
    browser
        .find(&format!(
            "{}[contains(., '1 of 2 agents running') and contains(., '1 alert')]",
            node("company")
        ))
        .await;

    browser.click("//*[@aria-label='Show what is below east']").await;
    browser.no_longer_sees("packers").await;
    server.report(alert("b", "spill", "ERROR")).await;
    browser.sees("2 alerts").await;
    assert!(!browser.page_text().await.contains("packers"), "a redrawing unfolded it");
    browser.click("//*[@aria-label='Show what is below east']").await;
    browser.press("Zoom out").await;
    browser.sees("80%").await;

    browser.click(&format!("{}//button[.='Move']", node("east"))).await;
    browser.choose("New parent", &depot).await;
    browser.press("Move").await;
    browser.sees("would make a cycle").await;
    browser.choose("New parent", &west).await;
    browser.press("Move").await;
    browser.find(&format!("{}[contains(., '2 alerts')]", node("west"))).await;
    assert_has(&server.get(&format!("supervisors/{depot}")).await.is(200), json!({"hierarchy_level": 3}));
    browser.close().await;
}

#[tokio::test]
async fn editing_a_channel_changes_what_was_typed_and_keeps_the_rest() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("company", None).await;
    let kept = json!({"min_severity": "ERROR", "kinds": ["ALERT", "DIGEST"], "include_arguments": true});
    let (receiver, _) = server.listen(&root, kept).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/admin?section=channels").await;
    browser.press("Edit").await;
    browser.click("//dialog//label[.='Digest']").await;
    browser.click("//dialog//label[.='Approval']").await;
    browser.fill("Seconds to gather", "45").await;
    browser.fill("Name", "night shift\n").await;
    browser.sees("ERROR and up: alert, approval").await;
    assert_has(
        &server.get(&format!("supervisors/{root}/channels")).await.is(200)["items"],
        json!([{"name": "night shift", "batch_seconds": 45, "include_arguments": true}]),
    );

    browser.press("Test").await;
    browser.sees("DELIVERED").await;
    assert_eq!(receiver.news(), json!(["test"]));
    browser.close().await;
}

#[tokio::test]
async fn an_admin_adds_a_channel_and_follows_its_link_to_handle_an_alert() {
    let (server, receiver) = (ServerProcess::on_sqlite().await, Receiver::start().await);
    let root = server.supervisor("company", None).await;
    let depot = server.supervisor("depot", Some(&root)).await;
    server.team("packers", &depot, &["a", "b"]).await;
    let browser = Browser::signed_in(&server, "ADMIN", &format!("/supervisors/{depot}")).await;
    browser.press("Add a channel").await;
    browser.fill("Name", "on-call").await;
    browser.fill("URL", &receiver.url).await;
    browser.fill("Secret", "unset\n").await;
    browser.sees("must be the NAME of a").await;
    browser.fill("Secret", "signing\n").await;
    browser.press("Test").await;
    browser.sees("DELIVERED").await;
    assert_eq!(receiver.news(), json!(["test"]));

    let (pager, _) = server.listen(&depot, json!({})).await;
    server.report(json!([alert("a", "jam", "WARNING"), alert("b", "jam", "ERROR")])).await;
    let link =
        eventually("it is sent", async || pager.notices().get(0).map(|notice| text(&notice["link"]))).await;
    browser.visit(link.strip_prefix(&server.url).unwrap()).await;
    browser.sees("jam on 2 of 2 agents in team packers").await;
    browser.press("Escalate").await;
    browser.sees("Escalated to company.").await;
    browser.press("Acknowledge").await;
    browser.sees("ACKNOWLEDGED").await;
    browser.press("Silence").await;
    browser.fill("Reason", "Being cleared\n").await;
    browser.sees("SILENCED").await;

    browser.press("Alerts").await;
    browser.sees("jam in packers").await;
    browser.press("End").await;
    browser.sees("Nothing is silenced").await;
    browser.click("//button[.='Resolve']").await;
    browser.sees("No open alerts").await;
    assert_has(
        &server.alert_groups(&depot).await,
        json!([{"acknowledged_by": "admin", "resolved_by": "admin"}]),
    );
    browser.close().await;
}

#[tokio::test]
async fn an_admin_restarts_a_team_after_reading_its_rollback_plan() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("company", None).await;
    let team = server.team("packers", &root, &["a", "b"]).await;
    let wraps =
        [Wrap::connected(&server, "a", Wrap::IDLE).await, Wrap::connected(&server, "b", Wrap::IDLE).await];
    let browser = Browser::signed_in(&server, "ADMIN", &format!("/teams/{team}")).await;
    browser.press("Restart").await;
    browser.fill("Reason", "New build").await;
    browser.fill("Seconds between members", "0").await;
    browser.fill("Rollback plan", "Deploy the old build").await;
    browser.press("Ask for approval").await;
    browser.press("Decide").await;
    browser.find("//button[.='Approve']").await;
    browser.sees("Deploy the old build").await;
    browser.press("Approve").await;
    browser.press("COMPLETED").await;
    browser.find("//table[count(.//td[.='COMPLETED']) = 2]").await;
    for wrap in &wraps {
        assert!(is_running(wrap.started(2).await));
    }

    browser.visit("/agents/a").await;
    browser.click("//div[@class='lane']/a[contains(@title, 'Restart a (COMPLETED)')]").await;
    browser.sees("Part of").await;
    browser.close().await;
}

#[tokio::test]
async fn an_operator_adds_reprioritises_and_reassigns_a_task() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("company", None).await;
    let team = server.team("packers", &root, &["first", "second"]).await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/tasks").await;
    browser.press("New task").await;
    browser.fill("Title", "<i>Pack</i>").await;
    browser.choose("Team", &team).await;
    browser.press("Add").await;
    browser.press("<i>Pack</i>").await;
    browser.press("Reprioritize").await;
    browser.fill("Priority", "90").await;
    browser.fill("Reason", "It ships today\n").await;
    browser.sees("Reprioritize is done.").await;

    let claimed = server.claim("first").await;
    assert_eq!(claimed["priority"], 90);
    browser.sees("RUNNING").await;
    browser.press("Reassign").await;
    browser.fill("Agent", "second").await;
    browser.fill("Reason", "Too slow\n").await;
    browser.sees("QUEUED").await;
    server.on_task(&claimed, "complete").await.refuses(409, "taken back");
    server.on_task(&server.claim("second").await, "complete").await.is(200);
    browser.find("//dd[.='second']").await;
    assert_eq!(each(&server.interventions(&root).await, "requested_by"), json!(["operator", "operator"]));
    browser.close().await;
}
