use serde_json::json;

use super::driver::Browser;
use crate::support::{ServerProcess, eventually, guard, held_refunds};

#[tokio::test]
async fn an_admin_drafts_backtests_shadows_enforces_and_rolls_back_a_policy() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("worker", json!({})).await;
    for amount in [20, 700, 900] {
        server.refund(&amount.to_string(), amount).await;
    }
    let browser = Browser::signed_in(&server, "ADMIN", "/policies/new").await;
    let cap = |condition: &str| guard("cap", condition, json!({"type": "deny"})).to_string();
    browser.fill("Policy document", &cap("tool.args.amuont > 500")).await;
    browser.sees("unknown for unrelated tools").await;
    browser.press("Run the backtest").await;
    browser.sees("No event had tool.args.amuont").await;

    let source = cap("tool.name == 'refund' && tool.args.amount > 500");
    browser.fill("Policy document", &source).await;
    browser.sees("changed since this ran").await;
    browser.press("Run the backtest").await;
    browser.sees("2 × Deny").await;
    browser.sees("not how they would have reacted").await;
    browser.find("//*[@aria-label='Matches over time']").await;
    browser.click("//summary[contains(., 'worker #2')]").await;
    browser.sees("tool.args.amount is 700").await;
    browser.press("Simulate").await;
    browser.fill("Context", r#"{"tool": {"name": "search"}}"#).await;
    browser.sees("tool.args.amount is missing").await;

    browser.press("Save").await;
    browser.sees("Not assigned").await;
    browser.press("Assign").await;
    browser.choose("Supervisor", &root).await;
    browser.press("Assign").await;
    browser.sees("SHADOW").await;
    assert_eq!(server.refund("shadowed", 800).await["verdict"], "allow");
    browser.press("Would have acted on 1 of 1").await;
    browser.sees("Deny: shadow").await;

    browser.press("Enforce").await;
    browser.sees("ENFORCE").await;
    assert_eq!(server.refund("enforced", 800).await["verdict"], "deny");

    browser.fill("Policy document", &source.replace("500", "5000")).await;
    browser.press("Changes").await;
    browser.find("//ins[contains(., '5000')]").await;
    browser.press("Save as the next version").await;
    browser.press("Roll back").await;
    browser.sees("Version 3, the latest").await;
    assert_eq!(server.refund("rolled back", 800).await["verdict"], "deny");
    browser.press("Deactivate").await;
    browser.sees("This policy is deactivated").await;
    assert_eq!(server.refund("deactivated", 800).await["verdict"], "allow");
    browser.close().await;
}

#[tokio::test]
async fn an_operator_turns_a_held_call_into_backtested_drafts_for_an_admin() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("worker", json!({})).await;
    server.enforce(&root, held_refunds(json!({}))).await;
    server.refund("held", 150).await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/approvals").await;
    browser.press("Make a rule from this call").await;
    browser.choose("How amount counts", "AT_LEAST").await;
    let document = async || browser.control("Policy document").await.prop("value").await.unwrap();
    eventually("it is drafted", async || {
        document().await.filter(|it| it.contains("tool.args.amount >= 150"))
    })
    .await;
    browser.picture("rule-from-a-call").await;
    browser.sees("1 × Require approval").await;

    browser.press("Approvals").await;
    browser.press("Stop asking about calls like this").await;
    browser.sees("(0 newly matched, 1 no longer)").await;
    browser.press("Propose to an admin").await;
    browser.fill("Reason", "These are routine.").await;
    browser.press("Propose").await;
    browser.sees("Change the policy large-refund").await;
    browser.find("//ins[contains(., 'NOT')]").await;

    let proposal =
        eventually("it is listed", async || server.pending_approvals().await.get(1).cloned()).await;
    server.decide(&json!({"approval_id": proposal["id"]}), "approve", json!({})).await.is(200);
    browser.sees("See the policy").await;
    assert_eq!(server.refund("the same", 150).await["verdict"], "allow");
    assert_eq!(server.refund("alike", 120).await["verdict"], "pending");
    browser.close().await;
}
