use serde_json::json;

use super::driver::Browser;
use crate::support::{ServerProcess, assert_has, call, guard, held_refunds};

#[tokio::test]
async fn an_operator_edits_a_held_call_and_halts_and_lifts() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("worker", json!({})).await;
    server.enforce(&root, held_refunds(json!({}))).await;
    server.enforce(&root, guard("cap", "tool.args.amount > 5000", json!({"type": "deny"}))).await;
    let browser = Browser::signed_in(&server, "OPERATOR", "/approvals").await;
    let check = call("1", "refund", json!({"amount": 900, "note": "<img src=x onerror=alert(1)>"}));
    server.check(&check).await;
    browser.sees("Let worker call refund").await;
    browser.sees("<img src=x onerror=alert(1)>").await;

    browser.press("Edit the arguments").await;
    for (typed, then) in [
        ("{amount", "not JSON"),
        (r#"{"amount": 9000, "note": ""}"#, "denied by cap"),
        (r#"{"amount": 90}"#, "drop `note`"),
    ] {
        browser.fill("Arguments", typed).await;
        browser.press("Approve as edited").await;
        browser.sees(then).await;
    }
    browser.press("Approve anyway").await;
    browser.sees("The agent has not come for its answer yet.").await;
    assert_eq!(server.check(&check).await["args"], json!({"amount": 90}));
    browser.sees("The call was let through.").await;

    browser.press("Halt calls").await;
    browser.fill("Reason", "A drill").await;
    browser.press("Halt").await;
    browser.sees("All calls are halted everywhere").await;
    assert_eq!(server.refund("2", 1).await["cause"], "HALTED");
    browser.press("Lift").await;
    browser.no_longer_sees("All calls are halted").await;
    assert_eq!(server.refund("3", 1).await["verdict"], "allow");
    browser.close().await;
}

#[tokio::test]
async fn an_admin_sets_a_budget_prices_a_model_and_raises_the_limit() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("worker", json!({})).await;
    let browser = Browser::signed_in(&server, "ADMIN", "/budgets").await;
    browser.press("New budget").await;
    browser.choose("Supervisor", &root).await;
    browser.choose("Per", "month").await;
    browser.fill("Limit", "2.5").await;
    browser.press("Set").await;
    browser.sees("0.00 of 2.50").await;
    let thought =
        json!({"agent": "worker", "kind": "model_call", "usage": {"model": "m", "input_tokens": 1_000_000}});
    server.report(thought).await;
    browser.sees("5.00 USD of it is estimated").await;
    browser.press("New budget").await;
    browser.choose("Supervisor", &root).await;
    browser.choose("Per", "month").await;
    browser.fill("Limit", "1000").await;
    browser.press("Set").await;
    browser.sees("exists already").await;
    browser.press("Cancel").await;

    browser.press("Add a price").await;
    for (label, value) in [("Model", "m"), ("A million input", "3"), ("A million output", "15")] {
        browser.fill(label, value).await;
    }
    browser.press("Set").await;
    browser.sees("3.00 of 2.50").await;
    browser.no_longer_sees("of it is estimated").await;
    browser.sees("EXHAUSTED").await;
    browser.click("(//button[normalize-space() = 'Change'])[1]").await;
    browser.fill("Limit", "10").await;
    browser.press("Set").await;
    browser.sees("3.00 of 10.00").await;
    assert_has(&server.refund("1", 1).await, json!({"verdict": "allow"}));
    browser.close().await;
}
