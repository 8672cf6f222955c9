//! Reasoning that a provider must be sent back.

use serde_json::{Value, json};

use super::providers::with_own_tools;
use crate::support::*;

on_both_databases!(
    reasoning_beside_a_chat_completion_goes_back,
    thinking_blocks_go_back_in_their_order,
    a_responses_items_go_back,
);

/// It looks like a credential, so it is stored masked.
const SIGNATURE: &str = "sk-ant-api03-0123456789abcdefghijklmnopqrstuvwxyz0123456789";

/// The request that follows `first`, whose call waits for approval across a restart.
async fn second_request(desk: Desk, provider: &str, first: Value, last: Value) -> Value {
    desk.add_model(&desk.model.receiver.url, json!({"provider": provider})).await;
    desk.hold("refund").await;
    desk.model.receiver.will([Script::body(first), Script::body(last)]);
    let run = with_own_tools(&desk, []).await;
    let desk = desk.restart().await;
    let run = desk.reply(&run, "approve", json!({})).await;
    assert_eq!((&run["answer"], desk.tools.count()), (&json!("Done"), 1), "{run}");
    assert!(!desk.app.database.dump().await.concat().contains(SIGNATURE));
    desk.model.receiver.take().remove(1).body
}

async fn reasoning_beside_a_chat_completion_goes_back(desk: Desk) {
    let call = json!({"id": "a", "type": "function", "function": {"name": "refund", "arguments": "{}"}});
    let turn = json!({
        "role": "assistant", "content": null, "tool_calls": [call],
        "reasoning_content": "", "reasoning_details": [{"type": "reasoning.encrypted", "data": SIGNATURE}],
    });
    let reply = |message| json!({"choices": [{"message": message}]});
    let sent = second_request(desk, "OPENAI", reply(turn.clone()), reply(json!({"content": "Done"}))).await;
    assert_eq!(sent["messages"][2], turn);
}

async fn thinking_blocks_go_back_in_their_order(desk: Desk) {
    let blocks = json!([
        {"type": "thinking", "thinking": "", "signature": SIGNATURE}, {"type": "text", "text": "One moment."},
        {"type": "redacted_thinking", "data": "opaque"}, {"type": "tool_use", "id": "t", "name": "refund", "input": {"order": 1}},
    ]);
    let last =
        json!({"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Done"}]});
    let sent =
        second_request(desk, "ANTHROPIC", json!({"content": blocks, "stop_reason": "tool_use"}), last).await;
    assert_eq!(sent["messages"][1], json!({"role": "assistant", "content": blocks}));
}

async fn a_responses_items_go_back(desk: Desk) {
    let message = |phase, text| json!({"type": "message", "id": phase, "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let output = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}),
        message("commentary", "One moment."),
        json!({"type": "function_call", "id": "fc_1", "call_id": "c", "name": "refund", "arguments": "{\"order\":1}"}),
    ];
    let last = json!({"status": "completed", "error": null, "output": [message("commentary", "Nearly."), message("final_answer", "Done")]});
    let sent =
        second_request(desk, "OPENAI_RESPONSES", json!({"status": "completed", "output": output}), last)
            .await;
    let input = sent["input"].as_array().unwrap();
    assert_eq!(input[1..4], output);
    assert_eq!((&input[4]["type"], &input[4]["call_id"]), (&json!("function_call_output"), &json!("c")));
    assert_eq!(
        (&sent["include"], &sent["tools"][0]["strict"]),
        (&json!(["reasoning.encrypted_content"]), &json!(false))
    );
}
