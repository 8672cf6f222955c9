use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_named_agent_waits_for_a_person_and_then_meets_the_gate,
    a_no_or_an_expiry_goes_back_to_the_model,
    its_rule_approves_only_what_it_is_sure_of,
    every_policys_approvers_are_needed_at_any_depth,
    a_policy_added_while_a_run_waits_binds_the_rest_of_it,
);

async fn ask_refund(desk: &Desk, data: Value) -> Value {
    desk.model.forget();
    desk.model.will("desk", [delegates("refund", "Refund 1234"), says("Done")]);
    desk.model.will("refund", [says("Paid")]);
    desk.run_with(json!({"request": "go", "data": data})).await
}

async fn a_named_agent_waits_for_a_person_and_then_meets_the_gate(desk: Desk) {
    desk.rule(
        "ask",
        "AGENT_APPROVAL",
        json!({"agents": ["refund"], "reason": "It wants: ${dispatch.task}", "deadline": "7d"}),
    )
    .await;
    let run = ask_refund(&desk, json!({})).await;
    let question = desk.question().await;
    let expected = json!({"kind": "DISPATCH", "summary": "Let desk dispatch refund", "reason": "It wants: Refund 1234", "held_call": {"args": {"task": "Refund 1234"}}});
    assert_has(&question, expected);
    assert_says(&question["expires_at"], "2026-03-09");
    assert!(desk.model.heard("refund").is_empty());
    desk.settle(&question, "approve", json!({"args": {"task": "x"}}))
        .await
        .refuses(400, "only for a held call, a plan");
    let run = desk.reply(&run, "approve", json!({})).await;
    assert_eq!(
        (steps(&run, "DISPATCH"), enacted(&run)),
        (vec!["refund SUCCEEDED".to_owned()], vec!["ask DISPATCH require_approval".to_owned()])
    );

    let run = ask_refund(&desk, json!({})).await;
    desk.intervene("QUARANTINE", "refund").await;
    desk.app.run_jobs().await;
    assert_eq!(steps(&desk.reply(&run, "approve", json!({})).await, "DISPATCH"), ["refund BLOCKED"]);
}

async fn a_no_or_an_expiry_goes_back_to_the_model(desk: Desk) {
    desk.rule("ask", "AGENT_APPROVAL", json!({"agents": ["refund"]})).await;
    desk.reply(&ask_refund(&desk, json!({})).await, "reject", json!({"comment": "Offer a voucher"})).await;
    assert_eq!(
        results_in(&desk.model.last("desk")),
        ["Error: Not dispatched. A person said no: Offer a voucher"]
    );

    desk.set(json!({"pattern": "SEQUENTIAL", "delegates": ["refund"]})).await;
    let run = ask_refund(&desk, json!({})).await;
    desk.app.pass(3600).await;
    assert_ended(&desk.run_now(&run).await, "APPROVAL_EXPIRED");
    assert!(desk.model.heard("refund").is_empty());
}

async fn its_rule_approves_only_what_it_is_sure_of(desk: Desk) {
    desk.rule(
        "ask",
        "AGENT_APPROVAL",
        json!({"agents": ["refund"], "approve_when": "request.data.amount < 50"}),
    )
    .await;
    assert_eq!(enacted(&ask_refund(&desk, json!({"amount": 5})).await), ["ask DISPATCH approve"]);
    for data in [json!({"amount": 500}), json!({"amount": "5"}), json!({})] {
        assert_eq!(ask_refund(&desk, data).await["status"], "WAITING");
    }
}

async fn every_policys_approvers_are_needed_at_any_depth(desk: Desk) {
    let billing = desk
        .add_billing(
            json!({"pattern": "SEQUENTIAL", "delegates": ["billing"]}),
            json!({"pattern": "SEQUENTIAL"}),
        )
        .await;
    desk.rule("admin", "AGENT_APPROVAL", json!({"agents": ["cashier"], "role": "ADMIN"})).await;
    desk.enforce(
        &billing,
        run_policy("lax", "AGENT_APPROVAL", json!({"agents": ["cashier"], "approve_when": "true"})),
    )
    .await;
    desk.model.will("cashier", [says("Paid")]);
    let run = desk.run("go").await;
    let operator = desk.issue(json!({"role": "OPERATOR", "can_approve": true})).await;
    operator.settle(&desk.question().await, "approve", json!({})).await.refuses(403, "an admin's approval");
    assert_eq!(desk.reply(&run, "approve", json!({})).await["answer"], "Paid");
}

async fn a_policy_added_while_a_run_waits_binds_the_rest_of_it(desk: Desk) {
    desk.set(json!({"pattern": "SEQUENTIAL", "delegates": ["order", "refund"]})).await;
    desk.rule("one", "AGENT_APPROVAL", json!({"agents": ["order"]})).await;
    desk.model.will("order", [says("Here")]);
    let run = desk.run("go").await;
    desk.rule("other", "AGENT_APPROVAL", json!({"agents": ["refund"]})).await;
    assert_eq!(
        steps(&desk.reply(&run, "approve", json!({})).await, "DISPATCH"),
        ["order SUCCEEDED", "refund WAITING"]
    );
}
