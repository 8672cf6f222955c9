//! Errors stand beside their fields, a second press is harmless, and dialogs say what they will do.

use serde_json::json;

use super::driver::Browser;
use crate::support::*;

#[tokio::test]
async fn an_error_stands_beside_its_field_and_calls_it_by_its_label() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("top", None).await;
    let child = server.supervisor("child", Some(&root)).await;
    let browser = Browser::signed_in(&server, "ADMIN", &format!("/supervisors/{root}")).await;
    browser.press("Move").await;
    browser.choose("New parent", &child).await;
    browser.press("Move").await;
    assert!(browser.error_at("New parent").await.starts_with("New parent would make a cycle"));
    assert_eq!(browser.script("return document.querySelectorAll('[role=alert]').length").await, 1);
    browser.press("Cancel").await;

    browser.press("Settings").await;
    browser.fill("Seconds between heartbeats", "2\n").await;
    assert!(
        browser.error_at("Seconds between heartbeats").await.starts_with("Seconds between heartbeats must")
    );
    assert_eq!(browser.script("return document.activeElement.ariaInvalid").await, "true");
    browser.fill("Seconds between heartbeats", "90").await;
    browser.fill("Seconds until an alert", "5400").await;
    browser.confirm().await;
    browser.go(&format!("/supervisors/{child}")).await;
    browser.find("//div[dt='Escalates after']/dd[.='1h 30minherited']").await;
    browser.find("//div[dt='Expects heartbeats every']/dd[.='1m 30sinherited']").await;

    browser.go("/policies/not-an-id").await;
    browser.sees("Nothing has the id in this address.").await;
    browser.close().await;
}

#[tokio::test]
async fn a_second_press_sends_nothing() {
    let server = ServerProcess::on_sqlite().await;
    server.root_over("worker").await;
    server.graphql("mutation { halt(input: {}) { id } }").await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/tasks").await;
    let lift = browser.find("//button[.='Lift']").await;
    // The third press comes after the answer to the first, and before the page has heard of the change.
    let press_thrice = "const [button, done] = arguments, send = window.fetch;
        let sent = 0, release;
        const held = new Promise(resolve => release = resolve);
        window.fetch = async request => {
            if (!(await request.clone().text()).includes('liftHalt')) return held.then(() => send(request));
            sent++;
            setTimeout(() => { button.click(); setTimeout(() => { release(); done(sent) }, 200) }, 300);
            return send(request);
        };
        button.click();
        button.click()";
    assert_eq!(browser.client.execute_async(press_thrice, vec![json!(lift)]).await.unwrap(), 1);
    browser.no_longer_sees("All calls are halted").await;
    assert_eq!(browser.script("return document.querySelectorAll('.notice.failed').length").await, 0);
    browser.close().await;
}

#[tokio::test]
async fn adding_a_member_says_what_it_takes_from_the_agent_first() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.supervisor("top", None).await;
    server.agent("worker", &server.supervisor("day", Some(&root)).await).await;
    let night = server.team("night", &root, &["other"]).await;
    let browser = Browser::signed_in(&server, "ADMIN", &format!("/teams/{night}")).await;
    for (role, warning, before) in [
        ("LEAD", "moves worker from the supervisor day to top", None),
        ("MEMBER", "changes worker from lead to member", Some("LEAD")),
    ] {
        browser.press("Add a member").await;
        browser.choose("Role", role).await;
        browser.fill("Agent", "worker\n").await;
        browser.sees(warning).await;
        assert_eq!(server.get("agents/worker").await.is(200)["team_role"].as_str(), before);
        browser.confirm().await;
        assert_has(&server.get("agents/worker").await.is(200), json!({"team_id": night, "team_role": role}));
    }
    browser.close().await;
}

#[tokio::test]
async fn a_link_signs_in_a_tab_on_the_sign_in_page_and_an_odd_name_survives_a_reload() {
    let server = ServerProcess::on_sqlite().await;
    let name = "svc/a b?#%.1";
    server.root_over(name).await;
    let user = server.user("viewer", "VIEWER").await;
    let link = server.graphql(&format!(r#"mutation {{ createSignInLink(userId: "{user}") }}"#)).await;
    let browser = Browser::open(&server.url).await;
    browser.visit("/sign-in").await;
    browser.control("Username").await;
    browser.visit(&text(&link["createSignInLink"])).await;
    browser.press(name).await;
    browser.sees("Cost tier").await;
    browser.client.refresh().await.unwrap();
    browser.sees("Cost tier").await;
    assert_eq!(browser.find("//h1").await.text().await.unwrap(), name);
    browser.close().await;
}

#[tokio::test]
async fn pages_show_a_future_silence_a_task_s_priority_and_the_tools_of_a_run_policy() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_over("worker").await;
    let browser = Browser::signed_in(&server, "ADMIN", "/alerts").await;
    let times = browser
        .script("return [2, 3].map(hours => new Date(Date.now() + hours * 3600e3).toISOString())")
        .await;
    let silence =
        json!({"supervisorId": root, "reason": "Upgrade", "startsAt": times[0], "expiresAt": times[1]});
    let create = "mutation($input: CreateSilenceInput!) { createSilence(input: $input) { id } }";
    server.graphql_with(create, json!({"input": silence})).await;
    let task = format!(
        r#"mutation {{ createTask(input: {{supervisorId: "{root}", title: "Pack", priority: 80}}) {{ id }} }}"#
    );
    let task = text(&server.graphql(&task).await["createTask"]["id"]);
    server.add_model("http://127.0.0.1:9", json!({})).await;

    browser.sees("SCHEDULED starts in 1h 5").await;
    browser.go(&format!("/tasks/{task}")).await;
    browser.press("Reprioritize").await;
    assert_eq!(browser.control("Priority").await.prop("value").await.unwrap().unwrap(), "80");
    browser.click("//dialog//button[.='Cancel']").await;

    browser.go("/policies/new").await;
    browser.press("Run the backtest").await;
    browser.sees("Agents touched").await;
    browser.choose("Events", "7").await;
    browser.no_longer_sees("Agents touched").await;
    browser.control("Example").await.select_by_label("route-by-topic").await.unwrap();
    browser.no_longer_sees("Backtest").await;
    browser.control("Context").await;

    browser.go("/runs?section=agents").await;
    browser.press("Host an existing agent").await;
    browser.fill("Agent", "nobody\n").await;
    assert_eq!(browser.error_at("Agent").await, "No agent is named `nobody`.");
    browser.fill("Agent", "worker").await;
    browser.confirm().await;
    browser.find("//section[@aria-label='Hosted agents']//a[.='worker']").await;
    browser.close().await;
}
