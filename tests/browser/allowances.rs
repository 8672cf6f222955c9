//! Allowing calls like an approved one, the next approvers, and what earlier approvers said.

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

#[tokio::test]
async fn an_operator_on_a_phone_allows_smaller_refunds_in_a_conversation_and_ends_that() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server
        .enforce(
            &root,
            held_refunds(json!({"deadline": "1h", "then": [{"after": "10m", "group": "managers"}]})),
        )
        .await;
    let refund = async |amount: u32| server.check_in("ticket", "refund", json!({"amount": amount})).await;
    let held = refund(900).await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/approvals").await;
    browser.resize(390, 800).await;
    browser.sees("it goes to the group managers in ").await;
    browser.press("Allow calls like this for this conversation").await;
    browser.choose("amount", "at_most").await;
    let preview = format!(
        r#"{{ approval(id: {}) {{ allowancePreview(terms: {{atMost: ["amount"]}}) }} }}"#,
        held["approval_id"]
    );
    browser.sees(&text(&server.graphql(&preview).await["approval"]["allowancePreview"])).await;
    browser.confirm().await;
    assert_eq!(refund(500).await["verdict"], "allow");
    browser.sees("1 call let through").await;

    browser.visit("/approvals").await;
    browser.find("//tr[contains(., 'amount: 900')]").await;
    browser.press("End the allowance").await;
    browser.no_longer_sees("Allowances in force").await;
    assert_eq!(refund(400).await["verdict"], "pending");
    browser.close().await;
}

#[tokio::test]
async fn an_approver_sees_an_earlier_comment_and_another_restart_of_the_same_agent() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server.enforce(&root, held_refunds(json!({"quorum": 2}))).await;
    server.user("first", "OPERATOR").await;
    let held = server.refund("1", 900).await;
    server
        .sign_in("first")
        .await
        .decide(&held, "approve", json!({"comment": "I saw the receipt"}))
        .await
        .is(200);
    server.try_intervention("RESTART", "worker").await.is(201);
    server.try_intervention("RESTART", "worker").await.is(201);
    let browser = Browser::signed_in(&server, "ADMIN", "/approvals").await;
    browser.sees("Yes from first: “I saw the receipt”").await;
    browser.find("//main[count(.//article[contains(., 'Also open for the same target')]) = 2]").await;
    browser.close().await;
}
