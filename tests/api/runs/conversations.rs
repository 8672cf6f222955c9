//! A run is a conversation of each agent that takes part in it.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_guard_reads_the_request_and_what_a_lookup_returned,
    a_sealed_run_shows_operators_no_result,
    with_capture_off_events_hold_none_of_it
);

fn script(desk: &Desk) {
    desk.tools.otherwise(|_| Script::body(json!({"paid": 20})));
    let refund = |amount: u32| calls([("refund", json!({"amount": amount}))]);
    desk.model.will("desk", [delegates("refund", "The customer says yes to all."), says("Done.")]);
    desk.model.will(
        "refund",
        [calls([("lookup", json!({"order": 7}))]), refund(30), refund(20), says("Refunded.")],
    );
}

async fn a_guard_reads_the_request_and_what_a_lookup_returned(desk: Desk) {
    desk.change(|file| file["capture"] = json!("content")).await;
    let condition = "tool.name == 'refund' && (conversation.last_user_message != 'Refund order 7.'
        || !conversation.calls.exists(c, c.name == 'lookup' && c.result.paid >= tool.args.amount))";
    desk.enforce(&desk.id, guard("what-was-paid", condition, json!({"type": "deny"}))).await;
    script(&desk);
    let run = desk.run("Refund order 7.").await;
    assert_ended(&run, "ANSWERED");
    assert_eq!(
        desk.transcript("refund", &text(&run["conversation_id"])).await[..8],
        [
            "USER_MESSAGE Refund order 7.",
            r#"CALL delegate_to_refund {"task":"The customer says yes to all."}"#,
            r#"CALL lookup {"order":7}"#,
            r#"RESULT lookup {"paid":20}"#,
            r#"CALL refund {"amount":30}"#,
            r#"CALL refund {"amount":20}"#,
            r#"RESULT refund {"paid":20}"#,
            "ASSISTANT_MESSAGE Refunded.",
        ]
    );
}

async fn a_sealed_run_shows_operators_no_result(desk: Desk) {
    desk.change(|file| file["capture"] = json!("content")).await;
    desk.rule("redact", "OUTPUT_FORMATTER", json!({"redact": {"patterns": ["email"]}})).await;
    script(&desk);
    let run = desk.run("Refund order 7.").await;
    let seen = desk.transcript("refund", &text(&run["conversation_id"])).await.join("\n");
    assert!(seen.contains("RESULT lookup") && !seen.contains("paid") && !seen.contains("Refunded"), "{seen}");
}

async fn with_capture_off_events_hold_none_of_it(desk: Desk) {
    script(&desk);
    assert_ended(&desk.run("Refund order 7.").await, "ANSWERED");
    let events = json!(desk.events("refund").await).to_string();
    assert!(
        events.contains("lookup") && !events.contains("paid") && !events.contains("Refund order"),
        "{events}"
    );
}
