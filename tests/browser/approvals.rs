//! The main job: a process goes wrong, a policy notices, a person decides.

use std::io::Write;

use serde_json::json;

use super::driver::Browser;
use crate::support::{ServerProcess, Wrap, assert_has, is_running, process_state, text};

on_both_databases!(approving_in_the_browser_restarts_the_leaking_process);

/// Takes 40 MB once it is sent a line.
const LEAK_ON_REQUEST: &str = r#"read _; held=$(head -c 40000000 /dev/zero | tr '\0' x); read _"#;

/// A watched process that has not leaked yet, and an admin looking at an empty inbox.
async fn watching(server: &ServerProcess) -> (String, Wrap, Browser) {
    let root = server.root_with("parser", json!({})).await;
    let source = include_str!("../../examples/policies/restart-on-memory-leak.yaml").replace("128", "30");
    let policy = server.post_raw("policies", source).await.is(201);
    server.create(&format!("supervisors/{root}/policies"), json!({"policy_id": policy["id"]})).await;
    let wrap = Wrap::connected(server, "parser", LEAK_ON_REQUEST).await;

    let browser = Browser::signed_in(server, "ADMIN", "/approvals").await;
    browser.sees("Nothing is waiting").await;
    browser.script("window.neverReloaded = true").await;
    (root, wrap, browser)
}

async fn leak(wrap: &mut Wrap, browser: &Browser) {
    wrap.0.stdin().write_all(b"\n").unwrap();
    browser.sees("Restart parser").await;
    browser.sees("metrics.memory_mb is").await;
}

async fn finish(browser: Browser) {
    assert_eq!(browser.script("return window.neverReloaded").await, true);
    browser.close().await;
}

async fn approving_in_the_browser_restarts_the_leaking_process(server: ServerProcess) {
    let (root, mut wrap, browser) = watching(&server).await;
    let before = wrap.started(1).await;
    leak(&mut wrap, &browser).await;
    assert!(is_running(before));

    browser.fill("Comment", "A known leak").await;
    browser.press("Approve").await;
    browser.sees("Approved by admin: “A known leak”").await;
    browser.sees("COMPLETED").await;
    let after = wrap.started(2).await;
    assert!(after != before && is_running(after) && process_state(before).is_none());
    assert_has(&server.interventions(&root).await, json!([{"status": "COMPLETED", "approved_by": "admin"}]));

    browser.press("COMPLETED").await;
    browser.sees(&format!("Restarted process {before} as {after}.")).await;
    browser.press("parser").await;
    browser.sees(&format!("Process {after}")).await;
    finish(browser).await;
}

#[tokio::test]
async fn rejecting_leaves_the_process_alone() {
    let server = ServerProcess::on_sqlite().await;
    let (root, mut wrap, browser) = watching(&server).await;
    leak(&mut wrap, &browser).await;
    browser.press("Reject").await;
    browser.sees("Rejected by admin").await;
    browser.sees("REJECTED").await;

    // Commands come in order, so once a later one has been answered, a restart would have happened.
    server.reaches(&server.intervene("STEER", "parser").await, "FAILED").await;
    assert!(wrap.starts().len() == 1 && is_running(wrap.starts()[0]));
    assert_eq!(server.interventions(&root).await[1]["status"], "REJECTED");
    finish(browser).await;
}

#[tokio::test]
async fn the_page_and_the_approval_outlive_a_killed_server() {
    let mut server = ServerProcess::on_sqlite().await;
    let (_, mut wrap, browser) = watching(&server).await;
    leak(&mut wrap, &browser).await;
    browser.fill("Comment", "Typed before the crash").await;

    server.kill().await;
    browser.sees("Disconnected").await;
    browser.press("Approve").await;
    browser.sees("The server cannot be reached.").await;
    server.start_again().await;
    server.root_with("other", json!({})).await;
    let missed = text(&server.try_intervention("TERMINATE", "other").await.is(201)["id"]);
    browser.no_longer_sees("Disconnected").await;
    browser.sees("Terminate other").await;

    server.put(&format!("interventions/{missed}/reject"), json!({})).await.is(200);
    browser.sees("Rejected by env:admin-token").await;
    browser.press("Approve").await;
    browser.sees("Approved by admin: “Typed before the crash”").await;
    browser.sees("COMPLETED").await;
    assert!(is_running(wrap.started(2).await));
    finish(browser).await;
}
