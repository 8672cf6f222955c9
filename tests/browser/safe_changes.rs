//! No dialog's default, and no second press, loosens a rule or loses a change.

use serde_json::{Value, json};

use super::driver::Browser;
use crate::support::*;

fn cap(limit: u32) -> Value {
    guard("cap", format!("tool.name == 'refund' && tool.args.amount > {limit}"), json!({"type": "deny"}))
}

#[tokio::test]
async fn a_live_policy_is_not_replaced_and_a_draft_is_not_lost() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    let policy = server.enforce(&root, cap(500)).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/policies/new").await;
    browser.fill("Policy document", &cap(9000).to_string()).await;
    browser.press("Save").await;
    browser.sees("named `cap` exists already").await;
    browser.picture("policy-name-in-use").await;

    let page = format!("/policies/{policy}");
    browser.go(&page).await;
    browser.sees("Version 1").await;
    browser.press("Assign").await;
    browser.choose("Supervisor", &root).await;
    browser.press("Assign").await;
    browser.sees("assigned there already").await;
    browser.press("Cancel").await;

    browser.fill("Policy document", &cap(8000).to_string()).await;
    browser.press("Approvals").await;
    browser.visit(&page).await;
    browser.sees("with your unsaved changes").await;
    assert_says(&browser.control("Policy document").await.prop("value").await.unwrap().unwrap(), "8000");

    server.create("policies", cap(100)).await;
    browser.press("Save as the next version").await;
    browser.sees("changed this policy after you opened it").await;
    browser.picture("policy-conflict").await;
    assert_eq!(server.refund("1", 200).await["verdict"], "deny");
    browser.close().await;
}

#[tokio::test]
async fn moving_has_no_default_and_lists_what_stops_binding() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("top", None).await;
    let child = server.supervisor("child", Some(&root)).await;
    server.enforce(&root, cap(500)).await;
    server.budget(("SUPERVISOR", &child), "CALLS", "DAY", 5.0).await;
    let browser = Browser::signed_in(&server, "ADMIN", &format!("/supervisors/{child}")).await;
    browser.press("Move").await;
    assert_eq!(browser.control("New parent").await.prop("value").await.unwrap().unwrap(), "");
    browser.press("Move").await;
    browser.choose("New parent", "root").await;
    browser.sees("The policy `cap`").await;
    browser.picture("move").await;
    assert_eq!(server.get(&format!("supervisors/{child}")).await.is(200)["parent_id"], root);
    browser.press("Move").await;
    browser.no_longer_sees("New parent").await;
    assert_eq!(server.get(&format!("supervisors/{child}")).await.is(200)["parent_id"], Value::Null);

    browser.press("Delete").await;
    browser.sees("The budget of 5 calls per day").await;
    browser.picture("delete").await;
    browser.close().await;
}

#[tokio::test]
async fn a_double_click_escalates_one_level_and_it_says_that_nobody_was_told() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("top", None).await;
    let middle = server.supervisor("middle", Some(&root)).await;
    server.agent("worker", &server.supervisor("leaf", Some(&middle)).await).await;
    server.report(alert("worker", "disk", "ERROR")).await;
    let page = format!("/alerts/{}", text(&server.alert_groups(&root).await[0]["id"]));
    let browser = Browser::signed_in(&server, "OPERATOR", &page).await;
    let button = browser.find("//button[normalize-space() = 'Escalate']").await;
    browser.client.execute("arguments[0].click(); arguments[0].click()", vec![json!(button)]).await.unwrap();
    browser.sees("Nobody was told").await;
    browser.picture("escalated").await;
    assert_eq!(server.alert_groups(&root).await[0]["escalation"]["level"], 1);
    browser.close().await;
}

#[tokio::test]
async fn a_refused_agent_is_not_made_and_run_settings_are_not_replaced() {
    let server = ServerProcess::on_sqlite().await;
    server.add_model("http://127.0.0.1:9", json!({})).await;
    let desk =
        json!({"name": "desk", "runs": {"plan_approval": true}, "agents": [{"name": "a", "hosted": {}}]});
    let desk = server.apply_root(&desk).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/runs?section=agents").await;
    browser.press("Add an agent").await;
    browser.fill("Name", "clerk").await;
    browser.choose("Supervisor", &desk).await;
    browser.fill("Tools", "nonesuch").await;
    browser.press("Save").await;
    browser.find("//*[@role='alert' and contains(., 'nonesuch')]").await;
    server.get("agents/clerk").await.is(404);
    browser.press("Cancel").await;

    browser.press("Set one up").await;
    browser.choose("Supervisor", &desk).await;
    browser.press("Save").await;
    browser.sees("exists already").await;
    assert_says(&server.graphql("{ exportFleet }").await, "plan_approval: true");
    browser.close().await;
}
