//! Deciding by keyboard, in bulk, and on a phone.

use fantoccini::key::Key;
use serde_json::{Value, json};

use super::driver::Browser;
use crate::{
    clients::oidc::{Company, person},
    support::*,
};

/// Held calls of the tools `pay_0`, `pay_1` and so on.
async fn held(api: &Api, count: usize) -> Vec<Value> {
    api.enforce(&api.root_over("worker").await, guard("all", "true", json!({"type": "require_approval"})))
        .await;
    let mut answers = Vec::new();
    for n in 0..count {
        answers
            .push(api.check(&call(&n.to_string(), &format!("pay_{n}"), json!({"to": "<img src=x>"}))).await);
    }
    answers
}

async fn statuses(api: &Api, held: &[Value]) -> Value {
    futures_util::future::join_all(held.iter().map(async |call| api.approval(call).await["status"].take()))
        .await
        .into()
}

#[tokio::test]
async fn the_whole_flow_works_by_keyboard_alone() {
    let server = ServerProcess::on_sqlite().await;
    let held = held(&server, 4).await;
    server.user("operator", "OPERATOR").await;
    let browser = Browser::open(&server.url).await;
    browser.visit("/sign-in").await;
    browser.control("Username").await.send_keys(&format!("operator\t{PASSWORD}\n")).await.unwrap();
    browser.sees("Needs you").await;
    browser.keys(&format!("{}k", Key::Control)).await;
    browser.is_on("Name or id").await;
    browser.keys("approv\n").await;
    browser.sees("Most urgent first").await;
    browser.sees("pay_3").await;
    // With the clock stopped, a second `a` is always a double tap.
    browser.script("const now = Date.now(); Date.now = () => now").await;

    for (keys, then) in [
        ("j", "pay_0"),
        ("c", "Comment"),
        (&format!("a fair one{}", Key::Escape), "pay_0"),
        ("a", "pay_1"),
        ("aj", "pay_2"),
        ("r", "pay_3"),
    ] {
        browser.keys(keys).await;
        browser.is_on(then).await;
    }
    browser.sees("Rejected by operator").await;
    browser.keys("k").await;
    browser.is_on("pay_1").await;
    browser.keys("c").await;
    browser.keys("\t\t").await;
    browser.is_on("Approve").await;
    browser.keys("\n").await;
    browser.is_on("pay_3").await;
    assert_eq!(statuses(&server, &held).await, json!(["APPROVED", "APPROVED", "REJECTED", "PENDING"]));
    assert_eq!(server.approval(&held[0]).await["comment"], "a fair one");
    assert_eq!(browser.script("return document.images.length").await, 0);
    browser.close().await;
}

#[tokio::test]
async fn several_are_decided_at_once_and_it_says_who_got_to_one_first() {
    let server = ServerProcess::on_sqlite().await;
    let held = held(&server, 4).await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/approvals").await;
    browser.click("(//input[@type='checkbox'])[1]").await;
    browser.press("Select all").await;
    browser.click("(//input[@type='checkbox'])[4]").await;
    browser.sees("3 selected").await;
    browser.press("Approve selected").await;
    browser.fill("Comment for all", "Checked").await;
    server.decide(&held[1], "reject", json!({})).await.is(200);
    browser.press("Approve 3").await;
    browser.sees("Said yes to 2 of 3.").await;
    assert_says(
        &browser.find("//div[contains(@class, 'notice')]").await.text().await.unwrap(),
        "env:admin-token",
    );
    assert_eq!(statuses(&server, &held).await, json!(["APPROVED", "REJECTED", "APPROVED", "PENDING"]));
    browser.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_leads_through_the_identity_provider_to_a_request_that_is_decided_on_a_phone() {
    let company: Company = prepare(Engine::Sqlite).await;
    let held = held(&company.app, 1).await;
    let browser = Browser::open(&company.app.url).await;
    browser.resize(390, 800).await;
    browser.visit(&format!("/approvals/{}", text(&held[0]["approval_id"]))).await;
    browser.press("Continue with Example").await;
    browser.sees("Your identity provider did not sign you in.").await;
    company.will_vouch_for(person("one", json!(["platform"]))).await;
    browser.press("Continue with Example").await;
    browser.sees("pay_0").await;
    browser.press("Approve").await;
    browser.sees("Approved by one@example.com").await;
    browser.control("Menu").await.click().await.unwrap();
    browser.press("Overview").await;
    browser.sees("Nothing needs you").await;
    browser.close().await;
}

#[tokio::test]
async fn a_card_keeps_its_place_and_says_who_decided_however_busy_the_inbox() {
    let server = ServerProcess::on_sqlite().await;
    let held = held(&server, 30).await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/approvals").await;
    browser.sees("pay_29").await;
    for newer in &held[2..] {
        server.decide(newer, "approve", json!({})).await.is(200);
    }
    server.decide(&held[0], "reject", json!({})).await.is(200);
    browser.sees("Rejected by env:admin-token").await;
    let page = browser.page_text().await;
    let places = ["pay_0", "Rejected by", "pay_1"].map(|words| page.find(words).unwrap());
    assert!(places.is_sorted(), "{page}");
    browser.close().await;
}
