//! The ways in which servers that imitate OpenAI differ from it.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    odd_arguments_and_ids_are_accepted_and_sent_back_in_order,
    empty_content_is_a_setting_and_an_empty_turn_is_not_replayed,
    a_providers_own_fields_go_back_after_a_wait_and_a_restart,
    only_leading_reasoning_is_removed,
    old_turns_are_left_out_whole_and_long_results_are_cut,
    a_call_in_the_text_is_not_run_and_odd_replies_are_warned_of,
    a_run_works_over_the_messages_api,
    the_users_own_settings_reach_each_api,
    a_server_that_asks_for_another_form_gets_it,
    a_routers_cost_and_model_are_what_is_charged,
    a_schema_that_providers_refuse_is_flattened_and_still_checked,
);

pub async fn with_own_tools(desk: &Desk, turns: impl IntoIterator<Item = Script>) -> Value {
    desk.set(json!({"tools": ["lookup", "refund"], "delegates": ["shipping"]})).await;
    desk.model.will("desk", turns);
    desk.run("the task").await
}

async fn odd_arguments_and_ids_are_accepted_and_sent_back_in_order(desk: Desk) {
    let call = |city: &str| json!({"id": "", "function": {"name": "lookup", "arguments": {"city": city}}});
    let in_parts =
        completion(json!({"content": [{"type": "text", "text": "In "}, {"type": "text", "text": "parts"}]}));
    let turns = [
        completion(json!({"tool_calls": [call("Oslo"), call("Bergen")]})),
        calls([("lookup", json!({"order": 1}))]),
        delegates("shipping", "x"),
        in_parts,
    ];
    desk.model.will("shipping", [says("Here")]);
    assert_eq!(with_own_tools(&desk, turns).await["answer"], "In parts");

    let messages = desk.model.last("desk")["messages"].take();
    assert_eq!(messages[2]["tool_calls"][0]["function"]["arguments"], r#"{"city":"Oslo"}"#);
    assert_says(&messages[4]["content"], "Bergen");
    assert_eq!(messages[6]["tool_call_id"], "call_0");
    for made in [3, 4, 8].map(|place| text(&messages[place]["tool_call_id"])) {
        assert!(made.len() == 9 && made.chars().all(|c| c.is_ascii_alphanumeric()), "{made}");
    }
    assert!(desk.model.last("shipping").get("tools").is_none());
}

async fn empty_content_is_a_setting_and_an_empty_turn_is_not_replayed(desk: Desk) {
    for (setting, sent) in [("NULL", Value::Null), ("BLANK", json!(""))] {
        desk.add_model(&desk.model.receiver.url, json!({"emptyContent": setting})).await;
        assert_ended(
            &with_own_tools(
                &desk,
                [says(""), calls([("lookup", json!({}))]), completion(json!({})), says("Done")],
            )
            .await,
            "ANSWERED",
        );
        assert_has(
            &desk.model.last("desk")["messages"],
            json!([{}, {}, {"role": "assistant", "content": sent}, {"role": "tool"}]),
        );
    }
    let save = r#"mutation($url: String) { saveModel(name: "scripted", settings: {model: "m", baseUrl: $url, retries: 5}) { id } }"#;
    desk.graphql_with(save, json!({"url": desk.model.receiver.url})).await;
    let refusal =
        Script { status: Some(400), ..Script::body(json!([{"error": {"message": "in an array"}}])) };
    assert_says(&with_own_tools(&desk, [refusal, says("retried")]).await["message"], "HTTP 400: in an array");
}

async fn a_providers_own_fields_go_back_after_a_wait_and_a_restart(desk: Desk) {
    desk.hold("refund").await;
    let extra = json!({"google": {"thought_signature": "sig"}});
    let call = json!({"id": "a", "function": {"name": "refund", "arguments": "{}"}, "extra_content": extra});
    let run = with_own_tools(&desk, [completion(json!({"tool_calls": [call]})), says("Done")]).await;
    let desk = desk.restart().await;
    assert_ended(&desk.reply(&run, "approve", json!({})).await, "ANSWERED");
    assert_eq!(desk.model.last("desk")["messages"][2]["tool_calls"][0]["extra_content"], extra);
}

async fn only_leading_reasoning_is_removed(desk: Desk) {
    for (said, answer) in [
        (r#"<think>{"pass":true}</think>{"pass":false}"#, r#"{"pass":false}"#),
        (r#"{"note":"<think>"}"#, r#"{"note":"<think>"}"#),
        ("Offer nothing.\n</think>\n\nYour parcel is here.", "Your parcel is here."),
    ] {
        assert_eq!(with_own_tools(&desk, [says("<think>never closed"), says(said)]).await["answer"], answer);
    }
    desk.rule(
        "only",
        "INTENT_GUARD",
        json!({"triggers": {"description": "It is polite."}, "action": "allow"}),
    )
    .await;
    for judged in [r#"<think>{"matches":true}</think>{"matches":false}"#, r#"<think>{"matches":true}"#] {
        desk.model.will("judge", [says(judged)]);
        assert_ended(&desk.run("go").await, "INTENT_BLOCKED");
    }
}

async fn old_turns_are_left_out_whole_and_long_results_are_cut(desk: Desk) {
    desk.add_model(&desk.model.receiver.url, json!({"contextTokens": 4096})).await;
    // Wherever the cut falls, it is inside a character in one of these.
    desk.tools
        .will((0..10).map(|n| Script::body(json!(format!("{}{}", "x".repeat(n), "é".repeat(110_000))))));
    let run = with_own_tools(
        &desk,
        (0..10).map(|n| calls([("lookup", json!({"order": n}))])).chain([says("Done")]),
    )
    .await;
    assert_ended(&run, "ANSWERED");

    let request = desk.model.last("desk");
    assert!(request.to_string().len() < 4096 * 3, "{}", request.to_string().len());
    assert_says(&request["messages"][1]["content"], "the task");
    assert_says(&last_message(&request), "xxxxxxxxxé");
    assert_says(&last_message(&request), "é… [cut: ");
    for warning in ["A result was cut", "Earlier turns were left out", "far fewer tokens"] {
        assert_says(&run["warnings"], warning);
    }

    desk.model.will("desk", [says("Done")]);
    let run = desk.run_with(json!({"request": "sum up", "context": {"selected_text": "short", "documents": [{"name": "d", "text": "y".repeat(200_000)}]}})).await;
    assert_says(&run["warnings"], "The context was cut");
    assert_says(&last_message(&desk.model.last("desk")), "short\n");
    assert_says(&desk.run(&"z".repeat(10_000)).await["message"], "context_tokens leaves");
}

async fn a_call_in_the_text_is_not_run_and_odd_replies_are_warned_of(desk: Desk) {
    let run = with_own_tools(&desk, [says(r#"<tool_call>{"name":"refund"}</tool_call>"#)]).await;
    assert_says(&run["warnings"], "tool-call parser");
    assert_eq!(desk.tools.count(), 0);

    let cut_short =
        Script::body(json!({"choices": [{"message": {"content": "It is"}, "finish_reason": "length"}]}));
    let run = with_own_tools(&desk, [cut_short]).await;
    assert_says(&run["warnings"], "cut short");
    assert_says(&run["warnings"], "tokens are estimated");
}

async fn a_run_works_over_the_messages_api(desk: Desk) {
    desk.add_model(&desk.model.receiver.url, json!({"provider": "ANTHROPIC"})).await;
    let message = |content| {
        Script::body(
            json!({"content": [content], "usage": {"input_tokens": 5, "cache_read_input_tokens": 50, "output_tokens": 1}}),
        )
    };
    desk.model.receiver.will([
        message(json!({"type": "tool_use", "id": "t", "name": "lookup", "input": {}})),
        message(json!({"type": "text", "text": "Done"})),
    ]);
    desk.tools.will([Script::status(404)]);
    assert_has(&with_own_tools(&desk, []).await, json!({"answer": "Done", "input_tokens": 110}));
    assert_has(
        &desk.model.receiver.take()[1].body["messages"][2]["content"],
        json!([{"tool_use_id": "t", "is_error": true}]),
    );
}

async fn the_users_own_settings_reach_each_api(desk: Desk) {
    for (provider, path, wanted) in [
        ("OPENAI", "/chat/completions", json!({"reasoning_effort": "low", "max_tokens": 9000})),
        (
            "OPENAI_RESPONSES",
            "/responses",
            json!({"reasoning": {"effort": "low"}, "max_output_tokens": 9000, "store": false}),
        ),
        ("ANTHROPIC", "/messages", json!({"output_config": {"effort": "low"}, "max_tokens": 9000})),
    ] {
        let settings = json!({"provider": provider, "reasoningEffort": "low", "maxOutputTokens": 9000, "extraBody": {"top_k": 5}});
        desk.add_model(&desk.model.receiver.url, settings).await;
        desk.model.receiver.will([Script::status(400)]);
        desk.run("go").await;
        let sent = desk.model.receiver.take().remove(0);
        assert_eq!((&*sent.path, &sent.body["top_k"]), (path, &json!(5)));
        wanted
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(&sent.body[key], value, "{provider}"));
    }
    let streaming =
        r#"mutation { saveModel(name: "s", settings: {model: "m", extraBody: {stream: true}}) { id } }"#;
    assert_says(&desk.graphql_error(streaming, "VALIDATION_ERROR").await, "may not set `stream`");
}

async fn a_server_that_asks_for_another_form_gets_it(desk: Desk) {
    desk.add_model(&desk.model.receiver.url, json!({"maxOutputTokens": 50})).await;
    let refusal =
        |message: &str| Script { status: Some(400), ..Script::body(json!({"error": {"message": message}})) };
    desk.model.receiver.will([
        refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        refusal(
            "Function tools are not supported in /v1/chat/completions. Please use /v1/responses instead.",
        ),
        Script::body(
            json!({"output": [{"type": "message", "content": [{"type": "output_text", "text": "Done"}]}]}),
        ),
    ]);
    assert_eq!(desk.run("go").await["answer"], "Done");
    let sent = desk.model.receiver.take();
    assert_eq!((&sent[1].body["max_completion_tokens"], sent[1].body.get("max_tokens")), (&json!(50), None));
    assert_eq!(sent[2].path, "/responses");
}

async fn a_routers_cost_and_model_are_what_is_charged(desk: Desk) {
    desk.set_price(json!({"model": "chosen", "inputPerMillion": 1000, "outputPerMillion": 0})).await;
    desk.budget(("supervisor", &desk.id), "MONEY", "DAY", 100.0).await;
    let reply = |usage| {
        Script::body(
            json!({"model": "chosen", "choices": [{"message": {"content": "Done"}}], "usage": usage}),
        )
    };
    for (usage, cost) in
        [(json!({"prompt_tokens": 500}), 0.5), (json!({"prompt_tokens": 500, "cost": 2}), 2.0)]
    {
        assert_eq!(with_own_tools(&desk, [reply(usage)]).await["cost"], cost);
    }
    assert_eq!(desk.first_budget().await["spent"], 2.5);

    let late_failure = Script::body(
        json!({"error": {"code": 502, "message": "Provider returned error", "metadata": {"raw": "overloaded"}}}),
    );
    assert_says(
        &with_own_tools(&desk, [late_failure]).await["message"],
        "HTTP 502: Provider returned error: overloaded",
    );
}

async fn a_schema_that_providers_refuse_is_flattened_and_still_checked(desk: Desk) {
    let by = |name: &str| json!({"properties": {name: {"type": "integer"}}, "required": [name]});
    desk.change(|file| {
        file["tools"]["lookup"]["parameters"] = json!({"anyOf": [by("order"), by("parcel")]});
        file["runs"] = json!({"tools": ["lookup"], "delegates": ["shipping"]});
    })
    .await;
    let turns = [calls([("lookup", json!({}))]), calls([("lookup", json!({"parcel": 1}))]), says("Done")];
    desk.model.will("desk", turns);
    assert_ended(&desk.run("the task").await, "ANSWERED");
    let offered = desk.model.last("desk")["tools"][1]["function"]["parameters"].take();
    let properties = json!({"order": {"type": "integer"}, "parcel": {"type": "integer"}});
    assert_eq!(
        (offered, desk.tools.count()),
        (json!({"type": "object", "properties": properties, "required": []}), 1)
    );
    assert_says(
        &desk.graphql(r#"mutation { checkTool(name: "lookup") { faults } }"#).await,
        "`anyOf` at its root",
    );
}
