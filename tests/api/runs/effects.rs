//! What has been done is not done again, and what has not is not counted as done.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_failed_dispatch_tells_what_it_had_called,
    a_child_that_has_called_a_tool_is_not_tried_again,
    words_do_not_make_up_for_failed_work,
    an_edit_must_fit_the_tool_and_stays_masked,
    a_call_in_doubt_outlasts_its_run_as_a_warning,
);

fn refund() -> Script {
    calls([("refund", json!({"order": 1}))])
}

async fn a_failed_dispatch_tells_what_it_had_called(desk: Desk) {
    desk.model.will("desk", [delegates("refund", "x"), says("Done")]);
    desk.model.will("refund", [refund(), Script::status(400)]);
    desk.run("go").await;
    assert_says(
        &results_in(&desk.model.last("desk"))[0],
        "It had already called refund; do not have that done twice.",
    );
}

async fn a_child_that_has_called_a_tool_is_not_tried_again(desk: Desk) {
    desk.add_billing(json!({"pattern": "ITERATIVE"}), json!({"pattern": "SEQUENTIAL"})).await;
    desk.model.will("plan", [says_json(json!({"agents": []}))]);
    desk.model.will("desk", [delegates("billing", "x")]);
    desk.model.will("cashier", [refund(), says("Paid")]);
    desk.model.will("score", [says_json(json!({"score": 5}))]);
    assert_eq!(desk.run("go").await["status"], "WAITING");
    assert_eq!(desk.question().await["reason"], "It scores 5, needs 7, and cannot be tried again.");
    assert_eq!(desk.called(), ["/refund"]);
}

async fn words_do_not_make_up_for_failed_work(desk: Desk) {
    desk.add_billing(json!({"delegates": ["refund", "billing"]}), json!({})).await;
    desk.enforce(&desk.id, guard("never", "tool.name == 'refund'", json!({"type": "deny"}))).await;
    desk.model.will(
        "desk",
        [delegates("refund", "1"), delegates("refund", "2"), delegates("billing", "3"), says("No")],
    );
    desk.model.will(
        "refund",
        [refund(), calls([("lookup", json!({}))]), says("Done"), says("<tool_call>refund</tool_call>")],
    );
    desk.model.will("billing", [delegates("cashier", "x"), says("All is well")]);
    desk.model.will("cashier", [refund(), says("Done")]);
    let run = desk.run("go").await;
    assert_eq!(
        steps(&run, "DISPATCH"),
        ["refund FAILED", "refund FAILED", "billing FAILED", "cashier FAILED"]
    );
}

async fn an_edit_must_fit_the_tool_and_stays_masked(desk: Desk) {
    desk.change(|file| {
        (file["runs"], file["masking"]) = (json!({"tools": ["refund"]}), json!({"paths": ["tool.args.pin"]}))
    })
    .await;
    desk.hold("refund").await;
    let with_pin = |order| calls([("refund", json!({"order": order, "pin": "hush"}))]);
    desk.model.will("desk", [with_pin(1), with_pin(2), says("Done")]);
    let mut run = desk.run("go").await;
    for order in [json!("one"), json!(3)] {
        let pin = desk.question().await["held_call"]["args"]["pin"].take();
        run =
            desk.reply(&run, "approve", json!({"args": {"order": order, "pin": pin}, "reshape": true})).await;
    }
    assert_eq!(steps(&run, "TOOL"), ["refund FAILED", "refund SUCCEEDED"]);
    let sent: Vec<_> = desk.tools.take().into_iter().map(|request| request.body).collect();
    assert_eq!(sent, [json!({"order": 3, "pin": "hush"})]);
    assert_says(
        &results_in(&desk.model.last("desk"))[0],
        r#"changed the arguments to {"order":"one","pin":"[masked:"#,
    );

    let pin = json!({"pin": run["steps"][2]["input"]["pin"]});
    assert_says(&pin, "[masked:");
    desk.model.will("desk", [calls([("refund", pin)]), says("Which pin?")]);
    assert_eq!(steps(&desk.run("again").await, "TOOL"), ["malformed call FAILED"]);
}

async fn a_call_in_doubt_outlasts_its_run_as_a_warning(desk: Desk) {
    desk.set(json!({"tools": ["refund"]})).await;
    desk.tools.will([Script::status(504)]);
    desk.model.will("desk", [refund()]);
    let run = desk.run("go").await;
    assert_eq!(run["warnings"], json!([]));
    desk.post(&format!("runs/{}/cancel", text(&run["id"])), json!({})).await.is(200);
    assert_says(&desk.advance(&run).await["warnings"], "called refund and got no result. Nobody has checked");
}
