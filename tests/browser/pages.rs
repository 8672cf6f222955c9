use serde_json::json;

use super::driver::Browser;
use crate::support::{
    PASSWORD, Program, ServerProcess, assert_has, eventually, free_port, overload, overload_policy, text,
    watchbill,
};

#[tokio::test]
async fn the_setup_link_leads_to_an_empty_fleet_and_signing_out_leaves_it() {
    let address = format!("127.0.0.1:{}", free_port());
    let server =
        Program::start(watchbill().args(["serve", "--listen", &address, "--database", "sqlite://first.db"]));
    let printed = server.wrote("stdout", "/setup#").await;
    let browser = Browser::open(&format!("http://{address}")).await;
    browser.visit(printed[printed.find("/setup#").unwrap()..].trim()).await;
    browser.fill("Username", "first").await;
    browser.fill("Password", "short").await;
    browser.press("Create and sign in").await;
    browser.sees("Password must be 12 to 1024 characters long.").await;
    browser.fill("Password", PASSWORD).await;
    browser.press("Create and sign in").await;
    browser.sees("No agent has reported yet").await;

    browser.press("Sign out").await;
    browser.control("Username").await;
    browser.visit("/sign-in?next=//127.0.0.1:1/elsewhere").await;
    browser.fill("Username", "first").await;
    browser.fill("Password", PASSWORD).await;
    browser.press("Sign in").await;
    browser.sees("No agent has reported yet").await;
    assert_eq!(browser.client.current_url().await.unwrap().as_str(), format!("http://{address}/"));
    browser.close().await;
}

#[tokio::test]
async fn an_operator_pauses_a_supervisor_and_quarantines_an_agent_whose_name_is_markup() {
    let server = ServerProcess::on_sqlite().await;
    let name = "<img src=x onerror=alert(1)> 50%/?#";
    let root = server.supervisor("ops", None).await;
    server.agent(name, &root).await;
    server
        .report(json!({"agent": name, "kind": "alert", "alert": {"name": "noisy", "summary": "<b>loud</b>"}}))
        .await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/").await;
    browser.sees("<b>loud</b>").await;
    browser.press("Pause").await;
    browser.sees("Its agents keep running.").await;
    browser.sees("PAUSED").await;

    browser.fill("Find an agent", "nothing like it").await;
    browser.sees("No agent matches").await;
    browser.fill("Find an agent", "50%").await;
    browser.no_longer_sees("No agent matches").await;
    browser.click("//td/a[starts-with(., '<img')]").await;
    browser.sees("The automation of its supervisor, ops, is off").await;
    server
        .report(
            [3.0, 1e300]
                .iter()
                .map(|depth| json!({"agent": name, "kind": "metric", "metrics": {"queue": depth}}))
                .collect(),
        )
        .await;
    assert_eq!(browser.find("//figcaption[span='Queue']/strong").await.text().await.unwrap(), "1.00e300");
    browser.press("Quarantine").await;
    browser.fill("Reason", "Odd output\n").await;
    browser.sees("QUARANTINED").await;
    assert_has(
        &server.interventions(&root).await,
        json!([{"reason": "Odd output", "requested_by": "operator"}]),
    );

    browser.press("Restart").await;
    browser.fill("Reason", "Stuck\n").await;
    browser.sees("waiting for an admin").await;
    browser.press("Approvals").await;
    let approve = browser.find("//button[.='Approve']").await;
    assert_eq!(approve.attr("title").await.unwrap().as_deref(), Some("Only an admin can decide this."));
    assert_eq!(browser.script("return document.querySelectorAll('img, b').length").await, 0);
    browser.close().await;
}

#[tokio::test]
async fn an_admin_writes_corrects_and_assigns_a_policy() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("worker", json!({})).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/policies").await;
    browser.press("New policy").await;
    let source = overload_policy("load", json!([{"type": "pause_agent"}])).to_string();
    browser.fill("Policy document", &source.replace("pause_agent", "puase_agent")).await;
    browser.sees("Did you mean `pause_agent`?").await;
    browser.fill("Policy document", &source).await;
    browser.press("Save").await;
    browser.sees("Not assigned").await;

    browser.press("Assign").await;
    browser.choose("Supervisor", &root).await;
    browser.choose("Mode", "enforce").await;
    browser.press("Assign").await;
    browser.sees("ENFORCE").await;
    server.report(overload("worker")).await;
    assert_eq!(server.agent_status("worker").await, "PAUSED");

    browser.fill("Policy document", &source.replace("10", "20")).await;
    browser.press("Save as the next version").await;
    browser.sees("Version 2, the latest").await;
    browser.press("Version 1").await;
    browser.sees("no longer in force").await;
    assert_eq!(browser.control("Policy document").await.prop("value").await.unwrap(), Some(source));
    browser.press("Remove").await;
    browser.sees("It stops judging").await;
    browser.press("Remove").await;
    browser.sees("Not assigned").await;
    browser.close().await;
}

#[tokio::test]
async fn switching_pages_while_changes_pour_in_causes_no_panic() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("worker", json!({})).await;
    let policy = server.enforce(&root, overload_policy("load", json!([{"type": "restart_agent"}]))).await;
    server.report(overload("worker")).await;
    let intervention = text(&server.interventions(&root).await[0]["id"]);
    let team = server.team("crew", &root, &["mate"]).await;
    let browser = Browser::signed_in(&server, "VIEWER", "/").await;

    let paths = [
        "/agents/worker",
        "/approvals",
        &format!("/policies/{policy}"),
        "/agents/nobody",
        "/interventions",
        &format!("/interventions/{intervention}"),
        "/policies/new",
        "/budgets",
        "/fleet",
        &format!("/supervisors/{root}"),
        &format!("/teams/{team}"),
        "/alerts",
        "/tasks",
        "/",
    ];
    for (step, path) in paths.iter().cycle().take(paths.len() * 3).enumerate() {
        tokio::join!(
            browser.go(path),
            server.report(json!({"agent": format!("new-{step}"), "kind": "task"}))
        );
    }
    browser.sees("of 44").await;
    browser.press("Next page").await;
    browser.press("worker").await;
    browser.sees("Restart agent: started").await;
    browser.visit("/agents/nobody").await;
    browser.sees("No agent is named `nobody`.").await;
    browser.close().await;
}

#[tokio::test]
async fn graphiql_works_with_no_network_after_signing_in() {
    let server = ServerProcess::on_sqlite().await;
    server.root_with("explored", json!({})).await;
    let user = server.user("viewer", "VIEWER").await;
    let link = text(
        &server.graphql(&format!(r#"mutation {{ createSignInLink(userId: "{user}") }}"#)).await["createSignInLink"],
    );
    let browser = Browser::open(&server.url).await;
    browser.visit(&link.replace('#', "?next=/graphiql#")).await;
    let run = browser.find("//button[contains(@class, 'graphiql-execute-button')]").await;
    eventually("the query has run", async || {
        run.click().await.ok()?;
        browser.page_text().await.contains("\"explored\"").then_some(())
    })
    .await;
    let foreign = "return performance.getEntriesByType('resource').filter(r => /^http/.test(r.name) && !r.name.startsWith(location.origin)).length";
    assert_eq!(browser.script(foreign).await, 0);
    browser.close().await;
}
