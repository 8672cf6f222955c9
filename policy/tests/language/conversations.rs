use serde_json::{Value, json};
use watchbill_policy::{
    Limits, Policy,
    Truth::{self, False, True, Unknown},
    backtest::{Backtest, Report},
    conversation::ChatLog,
};

fn log(messages: Value) -> ChatLog {
    ChatLog::from_json(&json!({"id": 7, "agent": "a", "labels": {"tier": 2}, "messages": messages}), 255)
        .unwrap()
}

fn calls(calls: &[(&str, &str, Value)]) -> Value {
    let call = |(id, name, args): &(_, _, Value)| json!({"id": id, "function": {"name": name, "arguments": args.to_string()}});
    json!({"role": "assistant", "content": null, "tool_calls": Vec::from_iter(calls.iter().map(call))})
}

fn result(id: &str, content: impl Into<Value>) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": content.into()})
}

fn replay(condition: Value, logs: &[ChatLog]) -> Report {
    let definition = json!({"condition": condition, "actions": [{"type": "deny"}]});
    let document = json!({"name": "p", "policy_type": "GUARD", "definition": definition});
    let mut backtest = Backtest::new(Policy::parse(&document.to_string(), Limits::default()).unwrap(), None);
    logs.iter().for_each(|log| backtest.judge_log(log));
    backtest.report()
}

/// The expression's result at a call that follows these messages.
fn after(messages: &[Value], expression: &str) -> Truth {
    let messages = [messages, &[calls(&[("last", "last", json!({}))])]].concat();
    let report = replay(json!(format!("tool.name == 'last' && ({expression})")), &[log(messages.into())]);
    report.samples.first().map_or(False, |sample| sample.result)
}

#[test]
fn both_forms_of_a_log_give_the_same_steps() {
    let openai = log(json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Refund 7"},
        {"role": "assistant", "content": "Looking.", "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "get", "arguments": "{\"order\": 7}"}},
            {"id": "b", "type": "function", "function": {"name": "now", "arguments": ""}},
        ]},
        result("b", "noon"), result("a", "{\"total\": 20}"),
        {"role": "assistant", "content": "Done."},
    ]));
    let anthropic = log(json!([
        {"role": "user", "content": [{"type": "image", "source": {}}, {"type": "text", "text": "Refund 7"}]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Looking."},
            {"type": "tool_use", "id": "a", "name": "get", "input": {"order": 7}},
            {"type": "tool_use", "id": "b", "name": "now", "input": {}},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "b", "content": "noon"},
            {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "{\"total\": 20}"}]},
        ]},
        {"role": "assistant", "content": [{"type": "text", "text": "Done."}]},
    ]));
    assert_eq!((&openai, openai.steps.len()), (&anthropic, 7));
}

#[test]
fn a_guard_sees_what_came_before_its_call_and_nothing_later() {
    let fresh = "conversation.calls == [] && conversation.call_count == 0 && conversation.labels.tier == '2' \
        && conversation.last_user_message == null && conversation.last_assistant_message == null";
    assert_eq!(after(&[], fresh), True);
    let said = [("user", "one"), ("assistant", "two"), ("user", "three")]
        .map(|(role, text)| json!({"role": role, "content": text}));
    assert_eq!(
        after(&said, "conversation.last_user_message + conversation.last_assistant_message == 'threetwo'"),
        True
    );

    let together =
        log(json!([calls(&[("a", "get", json!({"n": 1})), ("b", "pay", json!({}))]), result("a", "[1]")]));
    let unanswered = "conversation.calls == [{'name': 'get', 'args': {'n': 1}, 'ok': null, 'result': null}]";
    assert_eq!(replay(json!(unanswered), &[together]).matched, 1);
}

#[test]
fn a_result_is_a_structure_or_text_and_belongs_to_the_nearest_call_of_its_id() {
    let get = calls(&[("same", "get", json!({}))]);
    let mut messages = vec![get.clone()];
    for content in
        [json!(" {\"a\": [1]}"), json!("255.0"), json!("[cut"), json!([{"type": "book"}]), json!(5)]
    {
        messages.extend([get.clone(), result("same", content)]);
    }
    let results = "[null, {'a': [1]}, '255.0', '[cut', [{'type': 'book'}], '5']";
    assert_eq!(after(&messages, &format!("conversation.calls.map(c, c.result) == {results}")), True);

    let failure =
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "", "is_error": true}]});
    let pair = [calls(&[("", "one", json!({})), ("", "two", json!({}))]), failure, result("", "fine")];
    assert_eq!(
        after(
            &pair,
            "conversation.calls.map(c, c.ok) == [false, true] && conversation.last_user_message == null"
        ),
        True
    );
}

#[test]
fn a_tool_that_the_provider_ran_is_a_call_too() {
    let searched = json!({"role": "assistant", "content": [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "fees"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"type": "web_search_result", "title": "Fees"}]},
    ]});
    let found = "conversation.calls.exists(c, c.name == 'web_search' && c.result[0].title == 'Fees')";
    assert_eq!(after(std::slice::from_ref(&searched), found), True);
    let mut failed = searched;
    failed["content"][1]["content"] =
        json!({"type": "web_search_tool_result_error", "error_code": "unavailable"});
    assert_eq!(after(&[failed], "conversation.calls[0].ok == false"), True);
}

#[test]
fn a_result_has_the_text_of_its_documents_and_search_results() {
    let parts = json!([
        {"type": "text", "text": "one"},
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "two"}},
        {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
        {"type": "search_result", "source": "https://example.com", "content": [{"type": "text", "text": "three"}]},
    ]);
    let messages = [calls(&[("a", "read", json!({}))]), result("a", parts)];
    assert_eq!(after(&messages, "conversation.calls[0].result == 'one\\ntwo\\nthree'"), True);
}

#[test]
fn a_call_in_another_form_is_refused_and_not_passed_over() {
    for part in [json!({"type": "tool-call", "toolName": "pay"}), json!({"toolUse": {"name": "pay"}})] {
        let line = json!({"id": 1, "agent": "a", "messages": [{"role": "assistant", "content": [part]}]});
        assert!(ChatLog::from_json(&line, 255).unwrap_err().starts_with("messages[0]: it has a tool call"));
    }
}

#[test]
fn a_guards_window_learns_of_a_failure_when_its_result_comes() {
    let failure =
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": true}]});
    let both = calls(&[("a", "get", json!({})), ("b", "get", json!({}))]);
    let messages = json!([both, failure, calls(&[("c", "pay", json!({}))])]);
    let failures = crate::compare("event.ok", "==", json!(false));
    let window = json!({"type": "window", "aggregate": "count", "where": failures, "within": "1h", "operator": "==", "value": 1});
    let report = replay(window, &[log(messages)]);
    assert_eq!((report.matched, report.samples[0].event.id.as_deref()), (1, Some("call-3")));
}

#[test]
fn a_message_that_is_judged_is_the_latest() {
    let policy = crate::parse(&json!("conversation.last_user_message == 'A person, please.'")).unwrap();
    let mut backtest = Backtest::new(policy, None);
    backtest.judge_log(&log(json!([{"role": "user", "content": "A person, please."}])));
    assert_eq!(backtest.report().matched, 1);
}

#[test]
fn what_is_too_large_makes_only_the_conditions_over_it_unknown() {
    let read = |bytes: usize| vec![calls(&[("a", "read", json!({}))]), result("a", "x".repeat(bytes))];
    let finds = "conversation.calls.exists(c, c.name == 'read' && c.result.contains('y'))";
    assert_eq!([after(&read(250_000), finds), after(&read(270_000), finds)], [False, Unknown]);
    assert_eq!(
        after(&read(270_000), "conversation.calls.exists(c, c.name == 'other' && c.result == 1)"),
        False
    );
    let long = [json!({"role": "user", "content": "y".repeat(270_000)})];
    assert_eq!(after(&long, "conversation.last_user_message.contains('n')"), Unknown);

    let careful = "conversation.calls.exists(c, has(c.result) && c.result != '')";
    assert_eq!([after(&read(1), careful), after(&read(270_000), careful)], [True, Unknown]);
    let said = "conversation.last_user_message != null";
    assert_eq!(after(&long, said), Unknown);
    assert_eq!(after(&[long[0].clone(), json!({"role": "user", "content": "Short"})], said), True);
    let exists = json!({"type": "field_comparison", "field": "conversation.calls.0.result.total", "operator": "exists"});
    assert_eq!(replay(exists, &[log([read(270_000), read(1)].concat().into())]).unknown, 1);

    let pays = "has(conversation.calls) && conversation.calls.exists(c, c.name == 'pay')";
    for (rounds, bytes, expected) in [(1_000, 1, False), (1_001, 1, Unknown), (17, 250_000, Unknown)] {
        let messages = vec![read(bytes); rounds].concat();
        assert_eq!(after(&messages, pays), expected, "{rounds} of {bytes}");
        assert_eq!(after(&messages, &format!("conversation.call_count == {rounds}")), True);
    }
}

#[test]
fn no_way_of_reading_a_masked_value_gives_an_answer() {
    let masked = "[masked:0123456789abcdef]";
    let record =
        json!({"email": masked, "all": ["a", format!("to {masked}")], "by": {masked: 1}, "plan": "pro"});
    let messages = [calls(&[("a", "get", json!({}))]), result("a", record.to_string())];
    for blind in [
        "r.email == 'x'",
        "'x' == r.email",
        "r.email == null",
        "r['email'].contains('x')",
        "type(r.email) == map",
        "'x' in r.all",
        "r.all == ['a', 'x']",
        "['a', 1] == r.all",
        "r.all.exists(e, e == 'x')",
        "r.all.exists(e, type(e) == int)",
        "r.all.takeLast(1) == ['x']",
        "type((r.all + ['b'])[1]) == int",
        "'x' in r.by",
        "has(r.by.x)",
        "size(r.by) == 0",
    ] {
        assert_eq!(
            after(&messages, &format!("conversation.calls.map(c, c.result).exists(r, {blind})")),
            Unknown,
            "{blind}"
        );
    }
    for plain in
        ["r.plan == 'pro'", "size(r) == 4", "r.all.exists(e, e == 'a')", "r.email == 'x' || r.all[0] == 'a'"]
    {
        assert_eq!(
            after(&messages, &format!("conversation.calls.map(c, c.result).exists(r, {plain})")),
            True,
            "{plain}"
        );
    }
    let later =
        [&messages[..], &[calls(&[("b", "get", json!({}))]), result("b", "{\"email\": \"x\"}")]].concat();
    assert_eq!(after(&later, "conversation.calls.exists(c, c.result.email == 'x')"), True);
}

#[test]
fn only_a_policy_that_reads_messages_or_results_needs_capture() {
    for (condition, needs_capture) in [
        ("conversation.calls.exists(c, c.name == 'get' && c.ok && c.args.id == 1)", false),
        ("conversation.cost > 1 || conversation.labels.plan == 'pro' || conversation.risk > 0.5", false),
        ("size(event) > 1 && tool.args.result == 1", false),
        ("conversation.calls.exists(c, c.result.total > 1)", true),
        ("conversation.calls.exists(c, c['result'] == 1)", true),
        ("conversation.calls[0].result == 1", true),
        ("conversation.last_assistant_message == ''", true),
        ("event.result.total > 1", true),
    ] {
        assert_eq!(crate::parse(&json!(condition)).unwrap().needs_capture, needs_capture, "{condition}");
    }
}

#[test]
fn a_log_is_written_as_it_is_read() {
    let failure =
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": true}]});
    let both = calls(&[("a", "get", json!({"n": 1})), ("b", "get", json!({}))]);
    let read = log(json!([{"role": "user", "content": "Hi"}, both, result("b", "{\"a\": [1]}"), failure]));
    assert_eq!(ChatLog::from_json(&read.to_json(), 255), Ok(read));
}

#[test]
fn a_loop_pays_for_the_fields_that_it_reads_and_not_for_whole_calls() {
    let round = vec![calls(&[("a", "list", json!({}))]), result("a", json!(vec![0; 2_000]).to_string())];
    let names = (0..10).map(|n| format!("c.name == 'tool{n}'")).collect::<Vec<_>>().join(" || ");
    assert_eq!(after(&vec![round; 50].concat(), &format!("conversation.calls.exists(c, {names})")), False);
}

#[test]
fn take_last_gives_the_end_of_a_list_of_any_length() {
    for (expression, expected) in [
        (
            "[1, 2, 3].takeLast(2) == [2, 3] && [1].takeLast(2) == [1] && [].takeLast(1) == [] && [1].takeLast(0) == []",
            True,
        ),
        ("[1].takeLast(-1) == []", Unknown),
        ("'text'.takeLast(1) == 't'", Unknown),
    ] {
        assert_eq!(crate::decide(&json!(expression), json!({})), expected, "{expression}");
    }
}

#[test]
fn a_window_counts_within_one_log_and_cannot_read_the_conversation() {
    let twice = log(json!([calls(&[("a", "get", json!({}))]), calls(&[("b", "get", json!({}))])]));
    let mut window =
        json!({"type": "window", "aggregate": "count", "within": "1h", "operator": ">", "value": 1});
    assert_eq!(replay(window.clone(), &[twice.clone(), twice]).matched, 2);
    window["where"] = json!("conversation.call_count > 1");
    assert!(crate::parse(&window).unwrap_err().to_string().contains("cannot read `conversation`"));
}

#[test]
fn a_viewers_trace_has_no_word_of_the_conversation() {
    let said = json!({"role": "user", "content": "private"});
    let messages = json!([
        said,
        calls(&[("a", "get", json!({}))]),
        result("a", "private"),
        calls(&[("b", "pay", json!({}))])
    ]);
    let condition =
        "size(conversation.calls) == 1 && conversation.last_user_message != '' && size(conversation) > 0";
    let mut trace = replay(json!(condition), &[log(messages)]).samples.remove(0).trace;
    assert!(json!(trace).to_string().contains("private"));
    trace.hide_content_values();
    assert!(!json!(trace).to_string().contains("private"));
}
