//! Conversations, from the messages that each request repeats.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    two_conversations_that_begin_alike_stay_apart,
    each_message_is_stored_once_though_the_client_drops_old_turns,
    turns_from_before_the_proxy_are_recorded_and_judged_by,
    a_stored_response_is_continued_by_its_id,
);

fn calling(tool: &str, order: u32) -> Value {
    json!({"tool_calls": [{"id": "1", "function": {"name": tool, "arguments": json!({"order": order}).to_string()}}]})
}

/// Adds `said` and the reply to `messages`.
async fn turn(app: &Proxied, messages: &mut Vec<Value>, said: Value, reply: Value) -> String {
    messages.push(said);
    app.provider.will([chat_reply(reply)]);
    let mut got = app.worker.proxy(CHAT, &json!({"model": "m", "messages": messages})).await.is(200);
    messages.push(got["choices"][0]["message"].take());
    messages.last().unwrap().to_string()
}

fn user(words: &str) -> Value {
    json!({"role": "user", "content": words})
}

fn result(words: &str) -> Value {
    json!({"role": "tool", "tool_call_id": "1", "content": words})
}

async fn transcripts(app: &Proxied) -> Vec<String> {
    let mut all = Vec::new();
    for name in app.conversation_names("").await.as_array().unwrap() {
        all.push(app.transcript("worker", &text(name)).await.join(" | ").replace("_MESSAGE", ""));
    }
    all.sort();
    all
}

async fn two_conversations_that_begin_alike_stay_apart(app: Proxied) {
    app.enforce_example(&app.root, "look-up-before-changing").await;
    let (mut careful, mut careless) = (Vec::new(), Vec::new());
    for messages in [&mut careful, &mut careless] {
        turn(&app, messages, user("Hi"), json!({"content": "Hello."})).await;
    }
    turn(&app, &mut careful, user("Refund 7."), calling("get_order", 7)).await;
    assert_says(
        &turn(&app, &mut careless, user("Refund 7 now."), calling("refund", 7)).await,
        "Watchbill denied",
    );
    assert_says(&turn(&app, &mut careful, result("Found."), calling("refund", 7)).await, "tool_calls");
    turn(&app, &mut careful, result("Paid."), json!({"content": "Done."})).await;
    turn(&app, &mut careless, user("Why?"), json!({"content": "Rules."})).await;
    assert_eq!(
        transcripts(&app).await,
        [
            r#"USER Hi | ASSISTANT Hello. | USER Refund 7 now. | CALL refund {"order":7} | USER Why? | ASSISTANT Rules."#,
            r#"USER Hi | ASSISTANT Hello. | USER Refund 7. | CALL get_order {"order":7} | RESULT get_order Found. | CALL refund {"order":7} | RESULT refund Paid. | ASSISTANT Done."#,
        ]
    );
}

async fn each_message_is_stored_once_though_the_client_drops_old_turns(app: Proxied) {
    let mut messages = Vec::new();
    for number in 0..6 {
        messages.drain(..messages.len().saturating_sub(4));
        turn(&app, &mut messages, user(&format!("Q{number}")), json!({"content": format!("A{number}")}))
            .await;
    }
    assert_eq!(
        transcripts(&app).await,
        [Vec::from_iter((0..6).map(|n| format!("USER Q{n} | ASSISTANT A{n}"))).join(" | ")]
    );
}

async fn turns_from_before_the_proxy_are_recorded_and_judged_by(app: Proxied) {
    app.enforce_example(&app.root, "look-up-before-changing").await;
    let said = |mut message: Value| {
        message["role"] = json!("assistant");
        message
    };
    let mut messages = vec![
        user("Refund 7."),
        said(calling("get_order", 7)),
        result("Found."),
        said(calling("get_order", 8)),
    ];
    assert_says(&turn(&app, &mut messages, result("None."), calling("refund", 7)).await, "tool_calls");
    assert_eq!(
        transcripts(&app).await,
        [
            r#"USER Refund 7. | CALL get_order {"order":7} Found. | CALL get_order {"order":8} None. | CALL refund {"order":7}"#
        ]
    );
}

async fn a_stored_response_is_continued_by_its_id(app: Proxied) {
    app.enforce(&app.root, guard("no", "tool.name == 'refund'", json!({"type": "deny"}))).await;
    app.provider.will([Script::body(serde_json::from_str(&recorded_reply("responses", "whole")).unwrap())]);
    let first = app.worker.proxy_request(APIS[1].1, &json!({"model": "m", "input": "Refund it."}));
    Reply::to(first.header("x-watchbill-labels", "customer=acme, plan = pro")).await.is(200);
    let output = json!({"type": "function_call_output", "call_id": "call_1", "output": "Found."});
    app.worker
        .proxy(APIS[1].1, &json!({"model": "m", "previous_response_id": "resp_1", "input": [output]}))
        .await
        .is(200);
    assert_eq!(each(&app.provider.take()[1].body["input"], "call_id"), json!(["call_2", "call_1"]));
    assert_eq!(
        transcripts(&app).await,
        [
            r#"USER Refund it. | ASSISTANT Héllo 👋 | CALL lookup {"order":"é7"} | CALL refund {"amount":900} | RESULT lookup Found."#
        ]
    );
    assert_eq!(app.conversation_names("label=plan=pro").await.as_array().unwrap().len(), 1);
}
