//! Finding things: from an intervention to its causes, by the palette, and in sorted lists.

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

#[tokio::test]
async fn an_intervention_is_one_click_from_its_alert_its_trace_and_its_events() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    server
        .enforce(&root, overload_policy("load", json!([{"type": "alert"}, {"type": "restart_agent"}])))
        .await;
    let say = |text: &str| json!({"agent": "worker", "kind": "message", "text": text});
    server.report(json!([say("Beforehand"), overload("worker"), say("Afterwards")])).await;
    let path = format!("/interventions/{}", text(&server.interventions(&root).await[0]["id"]));
    let browser = Browser::signed_in(&server, "OPERATOR", &path).await;
    for (link, shown) in [
        ("The alert load", "Resolve"),
        ("The decision’s trace", "it is 99"),
        ("The events behind it", "Beforehand"),
    ] {
        browser.go(&path).await;
        browser.press(link).await;
        browser.sees(shown).await;
    }
    assert!(!browser.page_text().await.contains("Afterwards"));
    browser.close().await;
}

#[tokio::test]
async fn lists_keep_their_state_in_the_address_and_the_palette_finds_an_agent() {
    let server = ServerProcess::on_sqlite().await;
    let reading = |n: u32| json!({"agent": format!("agent-{n:02}"), "kind": "metric", "metrics": {"memory_mb": n}, "usage": {"cost": 0.5}});
    server.report((0..30).chain([7]).map(reading).collect()).await;
    let browser = Browser::signed_in(&server, "VIEWER", "/").await;
    browser.sees("15.50").await;
    assert!(!browser.page_text().await.contains("Roadmaps"), "what is not set up stays out of the way");
    let tip = browser.find("//div[@class='probes']/i[last()]").await.attr("data-tip").await.unwrap().unwrap();
    assert!(tip.starts_with("15.50 on 20"), "{tip}");

    let first_is = async |name: &str| {
        drop(browser.find(&format!("//section[@id='agents']//tbody/tr[1][contains(., '{name}')]")).await)
    };
    browser.press("Memory").await;
    first_is("agent-29").await;
    browser.press("Next page").await;
    first_is("agent-04").await;
    browser.fill("Find an agent", "agent-1").await;
    first_is("agent-19").await;
    browser.client.refresh().await.unwrap();
    first_is("agent-19").await;
    assert_eq!(browser.client.current_url().await.unwrap().query(), Some("sort=-memory&search=agent-1"));

    browser.press("Find anything").await;
    browser.keys("T-07").await;
    browser.find("//li[@aria-selected='true'][contains(., 'agent-07')]").await;
    browser.keys("\n").await;
    browser.find("//h1[.='agent-07']").await;
    browser.close().await;
}
