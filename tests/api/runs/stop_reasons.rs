//! Replies that are not whole, in each API.

use serde_json::{Value, json};

use super::providers::with_own_tools;
use crate::support::*;

on_both_databases!(
    a_run_says_why_its_model_stopped,
    a_call_in_a_reply_that_is_not_whole_is_not_run,
    a_paused_turn_goes_on
);

fn reply(provider: &str, reason: &str, has_call: bool) -> Script {
    let (calls, said) = (usize::from(has_call), "It is");
    Script::body(match provider {
        "OPENAI" => {
            let call = json!({"id": "a", "function": {"name": "refund", "arguments": "{}"}});
            let message = json!({"content": said, "tool_calls": vec![call; calls]});
            json!({"choices": [{"message": message, "finish_reason": reason}], "usage": {"prompt_tokens": 9}})
        }
        "ANTHROPIC" => {
            let parts = [
                json!({"type": "text", "text": said}),
                json!({"type": "tool_use", "id": "a", "name": "refund", "input": {}}),
            ];
            json!({"content": parts[..=calls], "stop_reason": reason, "usage": {"input_tokens": 9}})
        }
        _ => {
            let parts = [
                json!({"type": "message", "content": [{"type": "output_text", "text": said}]}),
                json!({"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"}),
            ];
            let status = if reason.is_empty() { "completed" } else { "incomplete" };
            json!({"output": parts[..=calls], "status": status, "incomplete_details": {"reason": reason}, "usage": {"input_tokens": 9}})
        }
    })
}

async fn run(desk: &Desk, provider: &str, replies: impl IntoIterator<Item = Script>) -> Value {
    desk.add_model(&desk.model.receiver.url, json!({"provider": provider})).await;
    desk.model.receiver.take();
    desk.model.receiver.will(replies);
    with_own_tools(desk, []).await
}

async fn a_run_says_why_its_model_stopped(desk: Desk) {
    for (provider, given, reason, words) in [
        ("OPENAI", "length", "REPLY_CUT", "output limit"),
        ("OPENAI", "model_length", "REPLY_CUT", "context window"),
        ("OPENAI", "content_filter", "MODEL_REFUSED", "content filter"),
        ("OPENAI_RESPONSES", "max_output_tokens", "REPLY_CUT", "output limit"),
        ("OPENAI_RESPONSES", "content_filter", "MODEL_REFUSED", "content filter"),
        ("OPENAI_RESPONSES", "reasoning_deadline_exceeded", "REPLY_CUT", "reasoning_deadline_exceeded"),
        ("ANTHROPIC", "max_tokens", "REPLY_CUT", "output limit"),
        ("ANTHROPIC", "model_context_window_exceeded", "REPLY_CUT", "context window"),
        ("ANTHROPIC", "refusal", "MODEL_REFUSED", "refused"),
    ] {
        let run = run(&desk, provider, [reply(provider, given, reason == "MODEL_REFUSED")]).await;
        assert_ended(&run, reason);
        assert_says(&run["message"], words);
        assert_eq!((&run["answer"], &run["input_tokens"], desk.tools.count()), (&Value::Null, &json!(9), 0));
    }
    for (provider, empty_refusal) in [
        ("ANTHROPIC", json!({"content": [], "stop_reason": "refusal"})),
        (
            "OPENAI",
            json!({"choices": [{"message": {"content": null, "refusal": "No."}, "finish_reason": "stop"}]}),
        ),
        (
            "OPENAI_RESPONSES",
            json!({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}),
        ),
    ] {
        assert_ended(&run(&desk, provider, [Script::body(empty_refusal)]).await, "MODEL_REFUSED");
        assert_eq!(desk.model.receiver.count(), 1);
    }
}

async fn a_call_in_a_reply_that_is_not_whole_is_not_run(desk: Desk) {
    for (provider, given) in [
        ("OPENAI", "length"),
        ("OPENAI_RESPONSES", "max_output_tokens"),
        ("ANTHROPIC", "max_tokens"),
        ("ANTHROPIC", "schema_enforcement_failed"),
    ] {
        assert_ended(
            &run(&desk, provider, [reply(provider, given, true), reply(provider, "", false)]).await,
            "ANSWERED",
        );
        assert_says(&desk.model.receiver.take()[1].text, "Not run: your reply was cut short");
        assert_eq!(desk.tools.count(), 0, "{provider} {given}");
    }
}

async fn a_paused_turn_goes_on(desk: Desk) {
    let rest =
        Script::body(json!({"content": [{"type": "text", "text": "Done"}], "stop_reason": "a_new_one"}));
    let run = run(&desk, "ANTHROPIC", [reply("ANTHROPIC", "pause_turn", false), rest]).await;
    assert_eq!(
        (&run["answer"], &desk.model.receiver.take()[1].body["messages"][1]["role"]),
        (&json!("Done"), &json!("assistant"))
    );
    assert_says(&run["warnings"], "unknown reason `a_new_one`");
}
