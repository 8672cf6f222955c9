use serde_json::json;

use super::driver::Browser;
use crate::support::*;

fn beside(title: &str, label: &str) -> String {
    format!("//li[.//a[.='{title}']]//button[.='{label}']")
}

#[tokio::test]
async fn an_operator_asks_for_work_and_decides_it_in_place() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("hand").await;
    server.import(&root, TWO_ROADMAPS).await;
    server
        .submit(&root, json!([candidate("<b>now</b>"), candidate("later"), candidate("never")]))
        .await
        .is(200);
    let browser = Browser::signed_in(&server, "OPERATOR", "/").await;
    browser.press("Digest").await;
    browser.sees("No cycle has run yet").await;
    browser.fill("Request", "sewing the seams").await;
    browser.press("Plan it").await;
    browser.sees("This looks like existing work").await;
    browser.press("Plan it anyway").await;
    browser.sees("Planned 1 task in Sails").await;

    browser.press("Run a cycle").await;
    browser.sees("Approve 7 tasks").await;
    browser.sees("Fix <b>now</b>").await;
    let parts = browser
        .script(
            "return [...document.querySelectorAll('.columns > :first-child h2')].map(it => it.textContent)",
        )
        .await;
    assert_eq!(parts, json!(["Needs a decision", "Ready now", "New this cycle", "Blocked", "Degraded"]));
    browser.click("//input[@aria-label='Sewing the seams']").await;
    for (title, verb, left) in [("Fix later", "Defer", 5), ("Fix never", "Reject", 4)] {
        browser.click(&beside(title, verb)).await;
        browser.fill("Reason", "Because.").await;
        browser.click(&format!("//dialog//button[.='{verb}']")).await;
        browser.sees(&format!("Approve {left} tasks")).await;
    }
    browser.press("Approve 4 tasks").await;
    browser.sees("Queued 4 tasks").await;
    let statuses = each(&server.get("tasks").await.is(200)["items"], "status");
    assert_eq!(
        statuses,
        json!(["PLANNED", "REJECTED", "CANDIDATE", "QUEUED", "QUEUED", "BLOCKED", "BLOCKED"])
    );

    for _ in 0..4 {
        server.work_once("hand").await;
    }
    browser.sees("Check: It draws").await;
    browser.click(&beside("Hoist the mainsail", "Accept")).await;
    browser.no_longer_sees("Awaiting review").await;
    browser.press("Schedule").await;
    browser.fill("Cron expression", "0 7 * * *").await;
    browser.press("Save").await;
    browser.no_longer_sees("On demand").await;
    browser.close().await;
}

#[tokio::test]
async fn a_roadmap_is_written_as_yaml_and_drawn_in_the_order_of_its_work() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("hand").await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/roadmaps").await;
    browser.press("New or import").await;
    browser.choose("Supervisor", &root).await;
    browser.fill("YAML", &TWO_ROADMAPS.replace("[cut]", "[hoist]")).await;
    browser.press("Save").await;
    browser.sees("would make a cycle").await;
    browser.fill("YAML", &format!("{TWO_ROADMAPS}      - {{title: Furl, depends_on: [hoist, cut]}}")).await;
    browser.press("Save").await;
    browser.sees("4 added").await;
    browser.press("Sails").await;
    browser.sees("Dependencies").await;
    let boxes = "return [...document.querySelectorAll('.graph a')].map(it => [it.innerText.split('\\n')[0], it.offsetLeft]).sort()";
    assert_eq!(
        browser.script(boxes).await,
        json!([["Cut the canvas", 16], ["Furl", 272], ["Hoist the mainsail", 16], ["Sew the seams", 272]])
    );
    assert_eq!(browser.script("return document.querySelectorAll('.graph path').length").await, 3);

    server.approve_all(&root).await;
    server.claim("hand").await;
    browser.sees("“Cut the canvas” is in flight.").await;
    browser.close().await;
}
