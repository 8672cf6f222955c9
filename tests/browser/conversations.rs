//! A conversation's page, and the ways to it.

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

const NAME: &str = "ticket #7/a";

#[tokio::test]
async fn an_approver_reads_what_led_to_a_call_follows_it_live_and_marks_its_outcome() {
    let server = ServerProcess::on_sqlite().await;
    server.enforce_example(&server.capturing("worker").await, "confirm-before-paying").await;
    let lookup = made(NAME, "get_order", json!({"order": 7}), json!({"total": 480}));
    server
        .report(json!([
            said("other", "user", "Hello."),
            said(NAME, "user", "Is <b>that</b> the price?"),
            lookup
        ]))
        .await;
    server.check_in(NAME, "pay", json!({"amount": 480})).await;

    let browser = Browser::signed_in(&server, "OPERATOR", "/approvals").await;
    browser.sees("Is <b>that</b> the price?").await;
    browser.click(&format!("//a[contains(., '{NAME}')]")).await;
    browser.sees("Timeline").await;
    browser.sees("The customer has not plainly agreed").await;
    server.report(said(NAME, "assistant", "A colleague will look at it.")).await;
    browser.sees("A colleague will look at it.").await;
    browser.press("Mark as failed").await;
    browser.sees("Marked by").await;
    assert_eq!(server.conversation_names("outcome=FAILED").await, json!([NAME]));

    browser.go("/conversations").await;
    browser.sees("other").await;
    browser.choose("Outcome", "failed").await;
    browser.no_longer_sees("other").await;
    browser.sees(NAME).await;
    browser.close().await;
}

#[tokio::test]
async fn a_viewer_sees_the_calls_and_no_content() {
    let server = ServerProcess::on_sqlite().await;
    server.capturing("worker").await;
    server
        .report(json!([
            said("c-1", "user", "quixotic"),
            made("c-1", "get_order", json!({}), json!("quixotic"))
        ]))
        .await;
    let browser = Browser::signed_in(&server, "VIEWER", "/agents/worker").await;
    browser.click("//a[. = 'c-1']").await;
    browser.sees("Hidden from viewers.").await;
    let page = browser.page_text().await;
    assert!(page.contains("get_order") && !page.contains("quixotic"), "{page}");
    browser.close().await;
}
