//! Calls for an auditor, costs, caps, and the cause of an alert.

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

async fn download(server: &Api, browser: &Browser, label: &str) -> String {
    let link = browser.find(&format!("//a[.='{label}']")).await.attr("href").await.unwrap().unwrap();
    server
        .request(reqwest::Method::GET, &link)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap()
        .text()
        .await
        .unwrap()
}

#[tokio::test]
async fn an_auditor_finds_and_exports_denials_and_is_offered_no_way_to_change_anything() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    let policy =
        server.enforce(&root, guard("cap", "tool.args.amount > 5000", json!({"type": "deny"}))).await;
    server.enforce(&root, held_refunds(json!({}))).await;
    for (id, amount) in [("1", 7), ("2", 900), ("3", 6001), ("4", 6002)] {
        server.refund(id, amount).await;
    }
    server.report(alert("worker", "disk", "ERROR")).await;
    let browser = Browser::signed_in(&server, "AUDITOR", "/calls").await;
    browser.sees("amount: 900").await;
    browser.choose("Verdict", "deny").await;
    browser.no_longer_sees("amount: 900").await;
    browser.sees("amount: 6002").await;
    assert_eq!(download(&server, &browser, "Export CSV").await.lines().count(), 3);
    assert_eq!(download(&server, &browser, "Export JSON Lines").await.lines().count(), 2);

    browser.press("Audit").await;
    browser.sees("Call denied").await;
    browser.choose("Entries", "without_repeats_or_calls").await;
    browser.no_longer_sees("Call denied").await;
    assert!(!download(&server, &browser, "Export CSV").await.contains("denied"));

    let pages = format!(
        "/ /approvals /alerts /agents/worker /supervisors/{root} /policies /policies/{policy} /budgets /tasks /roadmaps \
         /digest/{root} /runs?section=agents /admin?section=users /admin?section=tokens"
    );
    let buttons = "return [...document.querySelectorAll('main button.button')].map(each => each.textContent).filter(label => label != 'Markdown')";
    for page in pages.split(' ') {
        browser.go(page).await;
        browser.has_loaded().await;
        assert_eq!(browser.script(buttons).await, json!([]), "{page}");
        assert!(!browser.page_text().await.contains("could not be loaded"), "{page}");
    }
    browser.close().await;
}

#[tokio::test]
async fn costs_are_grouped_by_label_and_a_cap_covers_an_agent_that_comes_later() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server.set_price(json!({"model": "m", "inputPerMillion": 1, "outputPerMillion": 1})).await;
    let spend = async |agent: &str, customer: &str, tokens: u64| {
        let usage = json!({"model": "m", "input_tokens": tokens});
        server.report(json!({"agent": agent, "kind": "model_call", "usage": usage, "labels": {"customer": customer}})).await;
    };
    spend("worker", "acme", 3_000_000).await;
    spend("worker", "globex", 1_000_000).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/costs").await;
    browser.sees("4.00 USD").await;
    browser.press("By label").await;
    browser.find("//tr[td='customer=acme' and td='75%' and td='3.00']").await;
    browser.press("customer=globex").await;
    browser.sees("1.00 USD").await;
    let csv = download(&server, &browser, "Export CSV").await;
    assert!(csv.contains("globex") && !csv.contains("acme"), "{csv}");
    browser.choose("Period", "last_month").await;
    browser.sees("Nothing was spent in this range").await;

    browser.go("/budgets").await;
    let choices = [("Set on", "each_agent"), ("Supervisor", &*root), ("Per", "month")];
    browser.submit("New budget", &[("Limit", "10"), ("Warn at", "50")], &choices).await;
    browser.sees("10.00 USD each").await;
    browser.sees("Warns at 50%").await;
    server.agent("newcomer", &root).await;
    spend("newcomer", "acme", 9_996_000).await;
    browser.sees("newcomer: 9.996").await;
    browser.sees("WARNING").await;
    browser.go("/agents/newcomer").await;
    browser.sees("9.996 of 10.00 USD").await;
    browser.close().await;
}

#[tokio::test]
async fn the_worst_alert_comes_first_and_links_to_its_policy_and_event() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server
        .enforce(
            &root,
            overload_policy("load", json!([{"type": "alert", "name": "swamped", "severity": "CRITICAL"}])),
        )
        .await;
    server.report(overload("worker")).await;
    server.report(alert("worker", "later", "INFO")).await;
    let browser = Browser::signed_in(&server, "VIEWER", "/").await;
    browser.click("//section[@aria-label='Open alerts']//li[1]//a[.='swamped']").await;
    browser.sees("Raised by the policy load").await;
    browser.press("Event 1").await;
    browser.find("//ul[@aria-label='Trace']").await;
    browser.close().await;
}
