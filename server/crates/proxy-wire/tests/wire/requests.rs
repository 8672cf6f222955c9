use serde_json::{Value, json};
use watchbill_policy::conversation::Role;
use watchbill_proxy_wire::{Api, Changes, Entry, Request, Ruling, WholeReply};

#[test]
fn a_request_goes_on_from_the_reply_that_its_client_got() {
    let first = json!({"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": "Refund it."}]}]});
    let call = |id: &str| json!({"type": "tool_use", "id": id, "name": "refund", "input": {}});
    let reply = json!({"content": [{"type": "text", "text": "I will."}, call("a"), call("b")]});
    let mut reply = WholeReply::read(Api::Messages, reply.to_string().as_bytes()).unwrap();
    (reply.summary.calls[0].ruling, reply.summary.calls[1].ruling) =
        (Some(Ruling::Deny("No.\nNever.".to_owned())), Some(Ruling::Allow));
    let got: Value = serde_json::from_slice(&reply.changed_body().unwrap()).unwrap();
    let reminder = json!({"type": "text", "text": "<system-reminder>Yes.</system-reminder>"});
    let next = json!({"model": "m", "messages": [
        {"role": "user", "content": "Refund it."},
        {"role": "assistant", "content": got["content"]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "b", "content": "Paid.", "is_error": true}, reminder]},
    ]});
    let (first, next) = (first.to_string(), next.to_string());
    let (first, next) =
        (Request::read(Api::Messages, &first).unwrap(), Request::read(Api::Messages, &next).unwrap());
    assert_eq!(
        first.history.new_entries(),
        [Entry::Message { role: Role::User, text: "Refund it.".to_owned() }]
    );
    assert_eq!(next.history.position, Some(first.history.ending()(&reply.summary)));
    let news = next.history.new_entries();
    assert!(
        matches!(&news[..], [Entry::Result { call: Some(call), ok: false, result, .. }] if call.id == "b" && result == "Paid.")
    );
}

#[test]
fn a_retry_that_keeps_the_start_of_its_reply_is_the_same_request() {
    let (user, start) = (
        json!({"role": "user", "content": "Hi"}),
        json!({"id": "msg_1", "role": "assistant", "content": "I"}),
    );
    let [first, retry] = [json!([user]), json!([user, start])].map(|input| {
        let body = json!({"model": "m", "input": input}).to_string();
        let history = Request::read(Api::Responses, &body).unwrap().history;
        (history.fingerprint(), history.last_reply_id)
    });
    assert_eq!(first, retry);
}

#[test]
fn offered_tools_are_found_wherever_they_stand() {
    let inner = json!([{"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "exec"}]}]);
    let tools =
        json!([{"type": "function", "function": {"name": "a"}}, {"name": "b"}, {"type": "web_search"}]);
    let body = json!({"model": "m", "tools": tools, "input": [{"type": "additional_tools", "role": "developer", "tools": inner}]}).to_string();
    let request = Request::read(Api::Responses, &body).unwrap();
    assert_eq!(json!([request.tools, request.provider_tools]), json!([["a", "b", "exec"], ["web_search"]]));
}

#[test]
fn a_body_is_changed_only_where_it_must_be() {
    let body = r#"{ "seed": 12345678901234567890123, "model": "m", "max_tokens": null }"#;
    let request = Request::read(Api::Chat, body).unwrap();
    assert_eq!(request.body(&Changes::default()), body);
    let lowered = request.body(&Changes { output_limit: Some(20), ..Changes::default() });
    assert_eq!(lowered, r#"{"seed":12345678901234567890123,"model":"m","max_tokens":20}"#);
    for (body, words) in [
        (r#"{"model": "a", "Model": "b"}"#, "twice"),
        (r#"{"model": "m", "background": true}"#, "background"),
        ("[]", "object"),
    ] {
        assert!(Request::read(Api::Responses, body).err().unwrap().contains(words));
    }
}

#[test]
fn a_stored_reply_can_be_continued_after_a_denial() {
    let reference = |id: &str| json!({"type": "item_reference", "id": id});
    let body = json!({"model": "m", "input": [reference("rs_1"), reference("msg_watchbill_c1"), {"role": "user", "content": "Why?"}]}).to_string();
    let changes = Changes { denied_calls: &["c1".to_owned()], ..Changes::default() };
    let sent: Value =
        serde_json::from_str(&Request::read(Api::Responses, &body).unwrap().body(&changes)).unwrap();
    let kinds = Vec::from_iter(
        sent["input"].as_array().unwrap().iter().map(|item| item["role"].as_str().or(item["type"].as_str())),
    );
    assert_eq!(kinds, ["function_call_output", "assistant", "user"].map(Some));
}
