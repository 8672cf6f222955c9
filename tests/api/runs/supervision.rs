use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_refund_takes_five_model_calls_and_becomes_its_agents_events,
    a_supervisor_may_have_its_own_prompt_and_gated_tools,
    quarantines_halts_and_budgets_cover_runs,
    one_users_context_never_reaches_anothers_run,
    masked_values_reach_the_tool_and_are_neither_shown_nor_kept,
);

async fn a_refund_takes_five_model_calls_and_becomes_its_agents_events(desk: Desk) {
    desk.graphql(
        r#"mutation { setPrice(input: {model: "m", inputPerMillion: 10000, outputPerMillion: 0}) { id } }"#,
    )
    .await;
    desk.model.will("desk", [delegates("refund", "Refund 1234"), says("It is refunded.")]);
    desk.model.will(
        "refund",
        [
            calls([("lookup", json!({"order": 1234}))]),
            calls([("refund", json!({"order": 1234}))]),
            says("Refunded 89."),
        ],
    );
    let run = desk.run("refund order 1234").await;

    assert_has(
        &run,
        json!({"status": "COMPLETED", "reason": "ANSWERED", "answer": "It is refunded.", "step_count": 8, "input_tokens": 500, "output_tokens": 35, "cost": 5.0, "warnings": []}),
    );
    assert_has(
        &run["result"],
        json!({"agents_used": ["refund"], "iterations": 1, "response": {"content": "It is refunded."}}),
    );
    assert_eq!(desk.model.speakers(), ["desk", "refund", "refund", "refund", "desk"]);
    assert_eq!(
        tools_in(&desk.model.last("desk")),
        ["delegate_to_order", "delegate_to_refund", "delegate_to_shipping"]
    );
    assert_eq!(tools_in(&desk.model.last("refund")), ["lookup", "refund", "send_mail"]);
    assert_eq!(results_in(&desk.model.last("desk")), ["Refunded 89."]);
    assert_eq!(desk.called(), ["/lookup", "/refund"]);

    let gist = |event: &Value| {
        format!("{} {}", text(&event["kind"]), event["tool"]["name"].as_str().unwrap_or_default())
    };
    let events: Vec<_> =
        desk.events("refund").await.iter().filter(|event| event.get("check").is_none()).map(gist).collect();
    assert_eq!(
        events,
        [
            "tool_call delegate_to_refund",
            "model_call ",
            "tool_call lookup",
            "model_call ",
            "tool_call refund",
            "model_call "
        ]
    );
    assert_eq!(desk.get("agents/supervisor:desk").await.is(200)["input_tokens"], 200);
    assert_eq!(
        desk.backtest(&guard("g", "tool.name == 'refund'", json!({"type": "deny"}))).await["matched"],
        1
    );
    assert_eq!(desk.alert_names(&desk.id).await, json!([]));
}

async fn a_supervisor_may_have_its_own_prompt_and_gated_tools(desk: Desk) {
    desk.set(
        json!({"prompt": "You are boss.", "delegates": ["order"], "tools": ["current_time", "send_mail"]}),
    )
    .await;
    desk.enforce(
        &desk.id,
        guard("no-mail", "tool.name == 'send_mail'", json!({"type": "deny", "reason": "Not today"})),
    )
    .await;
    desk.model.will(
        "boss",
        [calls([("current_time", json!("")), ("send_mail", json!({})), ("refund", json!({}))]), says("Done")],
    );
    let run = desk.run("hello").await;

    let request = desk.model.last("boss");
    assert_eq!(request["messages"][0]["content"], "You are boss.");
    assert_eq!(tools_in(&request), ["delegate_to_order", "current_time", "send_mail"]);
    for (result, words) in
        results_in(&request).iter().zip(["2026-03-02T09:00", "Denied. Not today", "no such tool"])
    {
        assert_says(result, words);
    }
    assert_eq!((enacted(&run), desk.called()), (vec!["no-mail TOOL deny".to_owned()], vec![]));
}

async fn quarantines_halts_and_budgets_cover_runs(desk: Desk) {
    desk.intervene("QUARANTINE", "refund").await;
    desk.app.run_jobs().await;
    desk.model.will("desk", [delegates("refund", "x"), says("I could not.")]);
    assert_eq!(steps(&desk.run("go").await, "DISPATCH"), ["refund BLOCKED"]);
    assert_says(&results_in(&desk.model.last("desk"))[0], "quarantined");

    let order = desk.get("agents/order").await.is(200);
    desk.create("budgets", json!({"target_type": "AGENT", "target_id": order["id"], "measure": "TOKENS", "period": "DAY", "limit": 100})).await;
    desk.model.will("desk", [delegates("order", "x"), says("I could not.")]);
    desk.model.will("order", [calls([("lookup", json!({}))])]);
    let run = desk.run("go").await;
    assert_eq!(
        (steps(&run, "TOOL"), desk.model.heard("order").len()),
        (vec!["lookup BLOCKED".to_owned()], 1)
    );
    assert_says(&results_in(&desk.model.last("desk"))[0], "used up");

    desk.create("halts", json!({"supervisor_id": desk.id})).await;
    let calls_before = desk.model.speakers().len();
    assert_has(&desk.run("go").await, json!({"status": "BLOCKED", "reason": "DENIED"}));
    assert_eq!((desk.model.speakers().len(), desk.called()), (calls_before, vec![]));
}

async fn one_users_context_never_reaches_anothers_run(desk: Desk) {
    desk.change(|file| file["agents"][0]["hosted"]["tools"] = json!(["save_note", "search_notes"])).await;
    let ask = async |user: &str, word: &str, call: (&str, Value)| {
        desk.model.will("desk", [delegates("order", word), says("Done")]);
        desk.model.will("order", [calls([call]), says(word)]);
        desk.model.receiver.take();
        let context = json!({"selected_text": word, "documents": [{"name": "d", "text": "the document"}], "history": [{"role": "user", "text": "earlier"}]});
        assert_ended(
            &desk.run_with(json!({"request": word, "user": user, "context": context})).await,
            "ANSWERED",
        );
        desk.model.receiver.take().into_iter().map(|request| request.text).collect::<String>()
    };
    ask("first", "ALPHA", ("save_note", json!({"text": "The word is ALPHA"}))).await;
    for part in ["Selected text:\nALPHA", "the document", "user: earlier"] {
        assert_says(&text(&desk.model.last("order")["messages"][1]["content"]), part);
    }
    assert!(!ask("second", "BETA", ("search_notes", json!({"query": "word"}))).await.contains("ALPHA"));
    assert_says(
        &ask("first", "GAMMA", ("search_notes", json!({"query": "WORD"}))).await,
        "The word is ALPHA",
    );
}

async fn masked_values_reach_the_tool_and_are_neither_shown_nor_kept(desk: Desk) {
    const CARD: &str = "4111 1111 1111 1111";
    desk.change(|file| file["masking"] = json!({"patterns": ["card_number"], "paths": ["tool.args.pin"]}))
        .await;
    desk.hold("refund").await;
    desk.tools.will([Script::body(json!("ok"))]);
    desk.model.will("desk", [delegates("refund", &format!("Refund {CARD}")), says("Done")]);
    desk.model
        .will("refund", [calls([("refund", json!({"card": CARD, "pin": "secret-pin"}))]), says("Done")]);
    let run = desk.run(&format!("My card is {CARD}")).await;
    let is_clean = |shown: String| !shown.contains(CARD) && !shown.contains("secret-pin");
    assert!(is_clean(format!("{run} {}", desk.question().await)), "{run}");

    assert_ended(&desk.reply(&run, "approve", json!({})).await, "ANSWERED");
    assert_eq!(desk.tools.take()[0].body, json!({"card": CARD, "pin": "secret-pin"}));
    for (table, column) in [
        ("runs", "request"),
        ("run_steps", "input"),
        ("run_steps", "output"),
        ("feed_entries", "payload"),
        ("events", "body"),
    ] {
        let stored = desk
            .app
            .database
            .texts(&format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL"))
            .await;
        assert!(!stored.is_empty() && is_clean(stored.concat()), "{table}.{column}");
    }
}
