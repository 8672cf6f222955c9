//! A change fetches only what it touches, and a hidden tab fetches nothing.

use std::time::Duration;

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

/// From now on, `window.asked` lists the name of each operation that the page sends.
async fn record_requests(browser: &Browser) {
    browser.has_loaded().await;
    // Lets the fetches that follow connecting finish.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let record = "const send = window.fetch;
        window.asked = [];
        window.fetch = async request => (window.asked.push((await request.clone().json()).operationName), send(request))";
    browser.script(record).await;
}

async fn set_hidden(browser: &Browser, is_hidden: bool) {
    let script = format!(
        "Object.defineProperty(document, 'hidden', {{value: {is_hidden}, configurable: true}});
        document.dispatchEvent(new Event('visibilitychange', {{bubbles: true}}));
        window.asked = []"
    );
    browser.script(&script).await;
}

#[tokio::test]
async fn denials_fetch_nothing_and_a_hidden_tab_catches_up_when_it_is_shown() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server.enforce(&root, guard("cap", "tool.args.amount > 500", json!({"type": "deny"}))).await;
    assert_eq!(server.refund("first", 900).await["verdict"], "deny");
    let browser = Browser::signed_in(&server, "OPERATOR", "/policies").await;
    record_requests(&browser).await;
    for id in 0..5 {
        assert_eq!(server.refund(&id.to_string(), 900).await["verdict"], "deny");
    }
    server.graphql("mutation { halt(input: {}) { id } }").await;
    browser.sees("All calls are halted").await;
    // Health is also fetched on a timer.
    assert_eq!(
        browser.script("return window.asked.filter(name => name != 'Health')").await,
        json!(["Halts"])
    );

    set_hidden(&browser, true).await;
    server.create("policies", guard("made-unseen", "true", json!({"type": "deny"}))).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(browser.script("return window.asked").await, json!([]));
    set_hidden(&browser, false).await;
    browser.sees("made-unseen").await;
    browser.close().await;
}

#[tokio::test]
async fn a_user_limited_to_a_subtree_sees_a_halt_from_above_begin_and_end() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("top", None).await;
    let child = server.supervisor("child", Some(&root)).await;
    let user = format!(
        r#"mutation {{ createUser(input: {{username: "local", password: "{PASSWORD}", role: OPERATOR, supervisorId: "{child}"}}) {{ id }} }}"#
    );
    server.graphql(&user).await;
    let browser = Browser::signed_in_as(&server, "local", "/tasks").await;
    let halt = text(&server.graphql("mutation { halt(input: {}) { id } }").await["halt"]["id"]);
    browser.sees("All calls are halted").await;
    assert_eq!(browser.script("return document.querySelectorAll('.callout button').length").await, 0);
    server.graphql(&format!(r#"mutation {{ liftHalt(id: "{halt}") {{ id }} }}"#)).await;
    browser.no_longer_sees("All calls are halted").await;

    browser.press("Halt calls").await;
    browser.sees("waiting for approval are withdrawn").await;
    assert!(!browser.page_text().await.contains("Everywhere"));
    browser.close().await;
}

#[tokio::test]
async fn the_users_own_action_fetches_only_what_it_touches() {
    let server = ServerProcess::on_sqlite().await;
    server.root_over("worker").await;
    server.graphql("mutation { halt(input: {}) { id } }").await;
    let browser = Browser::signed_in(&server, "ADMIN", "/policies").await;
    record_requests(&browser).await;
    browser.press("Lift").await;
    browser.no_longer_sees("All calls are halted").await;
    // Longer than the dashboard waits for the feed before it refetches everything.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let asked = browser.script("return window.asked.filter(name => name != 'Health')").await;
    assert_eq!(asked, json!(["Lift", "Halts"]));
    browser.close().await;
}
