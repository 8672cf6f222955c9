use std::{sync::Arc, time::Duration};

use serde_json::json;
use watchbill::config::Model;

use crate::support::{
    Engine, Receiver, Script, TestServer, assert_has, completion, eventually, policy, says,
};

on_both_databases!(
    a_model_judges_alignment_and_its_failure_is_unknown,
    a_suggestion_is_erased_with_its_conversation,
    the_check_makes_a_tool_round_trip_in_both_apis
);

const CHECK: &str = "mutation($name: String!) { checkModel(name: $name) { ok message } }";

/// A server with the models `openai` and `anthropic`, both played by the receiver.
async fn with_models(engine: Engine, change: impl Fn(&mut Model)) -> (TestServer, Receiver) {
    let receiver = Receiver::start().await;
    let app = TestServer::configured(engine, |config| {
        for provider in ["openai", "anthropic"] {
            let model = json!({"provider": provider, "model": "m", "base_url": format!("{}/v1/", receiver.url), "api_key": "KEY"});
            change(
                config.models.entry(provider.to_owned()).or_insert(serde_json::from_value(model).unwrap()),
            );
        }
        config.secrets.insert("KEY".to_owned(), "sk-test".to_owned());
        config.alignment_model = Some("openai".to_owned());
    });
    (app.await, receiver)
}

async fn a_model_judges_alignment_and_its_failure_is_unknown(engine: Engine) {
    let (app, model) = with_models(engine, |model| model.retries = 0).await;
    let root = app.root_with("a", json!({})).await;
    app.create("tasks", json!({"supervisor_id": root, "title": "Reconcile March", "lease_seconds": 3600}))
        .await;
    app.claim("a").await;
    let steer = json!([{"type": "steer_agent", "message": "${agent.trajectory.suggestion}"}]);
    app.enforce(&root, policy("astray", "INTERVENTION", "agent.trajectory.alignment < 0.5", steer)).await;
    let judged = async |answer: Script| {
        model.will([answer]);
        app.report(
            json!({"agent": "a", "kind": "tool_call", "tool": {"name": "browse", "args": {"q": "holidays"}}}),
        )
        .await;
        app.pass(60).await;
        app.watch(0).await;
        app.watch(10).await;
        app.vitals("a", "alignment alignmentError").await
    };

    let fine = || says("```json\n{\"alignment\": 0.9, \"suggestion\": null}\n```");
    for (failure, cause) in [
        (Script::status(500), "the model failed: HTTP 500: null"),
        (says("It seems aligned."), "the model gave no alignment from 0 to 1"),
        (says(r#"{"alignment": 90}"#), "the model gave no alignment from 0 to 1"),
        (says(r#"<think>{"alignment": 1}"#), "the model gave no alignment from 0 to 1"),
    ] {
        assert_eq!(judged(fine()).await, json!({"alignment": 0.9, "alignmentError": null}));
        assert_eq!(judged(failure).await, json!({"alignment": null, "alignmentError": cause}));
    }
    assert_eq!(app.interventions(&root).await, json!([]));
    model.take();
    let astray =
        says(r#"<think>{"alignment": 1}</think>{"alignment": 0.1, "suggestion": "Open the ledger."}"#);
    assert_eq!(judged(astray).await["alignment"], 0.1);
    assert_has(&app.commands("a", "pod").await, json!([{"action_details": {"message": "Open the ledger."}}]));
    app.watch(120).await;
    let [asked] = &model.take()[..] else { panic!("with no new calls it was asked again") };
    assert!(
        asked.text.contains("Reconcile March")
            && asked.text.contains("holidays")
            && asked.body.get("tools").is_none()
    );
    let usage =
        app.graphql("{ modelUsage { nodes { purpose calls failures inputTokens outputTokens } } }").await;
    assert_eq!(
        usage["modelUsage"]["nodes"],
        json!([{"purpose": "alignment", "calls": 9, "failures": 1, "inputTokens": 800, "outputTokens": 56}])
    );
}

async fn the_check_makes_a_tool_round_trip_in_both_apis(engine: Engine) {
    let (app, model) = with_models(engine, |_| {}).await;
    let check = async |name: &str| app.graphql_with(CHECK, json!({"name": name})).await["checkModel"].take();
    let call = json!({"id": "", "function": {"name": "read_code", "arguments": {}}, "extra_content": {"google": {"thought_signature": "s"}}});
    model.will([completion(json!({"content": null, "tool_calls": [call]})), says("It is Halyard.")]);
    assert_eq!(check("openai").await, json!({"ok": true, "message": null}));
    let second = model.take().remove(1);
    let (replayed, result) = (&second.body["messages"][2]["tool_calls"][0], &second.body["messages"][3]);
    assert_eq!(
        (second.path.as_str(), second.header("authorization")),
        ("/v1/chat/completions", "Bearer sk-test")
    );
    assert_has(
        replayed,
        json!({"id": result["tool_call_id"], "function": {"arguments": "{}"}, "extra_content": call["extra_content"]}),
    );
    assert_eq!(replayed["id"].as_str().unwrap().len(), 9);

    let message = |block| {
        Script::body(
            json!({"content": [block], "usage": {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1}}),
        )
    };
    model.will([
        message(json!({"type": "tool_use", "id": "t1", "name": "read_code", "input": {}})),
        message(json!({"type": "text", "text": "halyard"})),
    ]);
    assert_eq!(check("anthropic").await["ok"], true);
    let second = model.take().remove(1);
    assert_eq!((second.path.as_str(), second.header("x-api-key")), ("/v1/messages", "sk-test"));
    assert_has(
        &second.body["messages"][2],
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1"}]}),
    );
    assert_eq!(
        app.graphql("{ modelUsage { nodes { inputTokens } } }").await["modelUsage"]["nodes"][0]["inputTokens"],
        200
    );

    for (answer, message) in [
        (
            Script { body: json!([{"error": {"message": "bad key sk-test"}}]), ..Script::status(401) },
            "HTTP 401: bad key [key]",
        ),
        (Script::status(429).with("retry-after", "3600"), "HTTP 429: null"),
        (
            says("<tool_call>read_code</tool_call>"),
            "it answers, but made no tool call; its server may need a tool-call parser switched on",
        ),
    ] {
        model.will([answer]);
        assert_eq!(
            (check("openai").await, model.take().len()),
            (json!({"ok": false, "message": message}), 1)
        );
    }

    model.will([Script::status(429).with("retry-after", "40"), says("No.")]);
    let started = app.clock.now();
    let (_, waited) = tokio::join!(check("openai"), async {
        eventually("it is retried", async || {
            app.clock.advance(Duration::from_secs(4));
            (model.count() == 2).then(|| app.clock.now().since(started))
        })
        .await
    });
    assert!(waited >= Duration::from_secs(40));
}

#[tokio::test]
async fn a_model_that_does_not_answer_times_out() {
    let (app, model) =
        with_models(Engine::Sqlite, |model| (model.timeout, model.retries) = (Duration::from_millis(50), 0))
            .await;
    model.will([Script { hold: Some(Arc::default()), ..Script::default() }]);
    assert_eq!(
        app.graphql_with(CHECK, json!({"name": "openai"})).await["checkModel"]["message"],
        "it timed out"
    );
}

async fn a_suggestion_is_erased_with_its_conversation(engine: Engine) {
    let (app, model) = with_models(engine, |_| {}).await;
    let root = app.root_with("a", json!({})).await;
    app.create("tasks", json!({"supervisor_id": root, "title": "Reconcile", "lease_seconds": 3600})).await;
    app.claim("a").await;
    let steer = json!([{"type": "steer_agent", "message": "${agent.trajectory.suggestion}"}]);
    app.enforce(&root, policy("astray", "INTERVENTION", "agent.trajectory.alignment < 0.5", steer)).await;
    model.will([says(r#"{"alignment": 0.1, "suggestion": "Stop looking for quixotic."}"#)]);
    let tool = json!({"name": "browse", "args": {"q": "quixotic"}});
    app.report(json!({"agent": "a", "kind": "tool_call", "conversation": "c", "tool": tool})).await;
    app.pass(60).await;
    app.watch(0).await;
    app.watch(10).await;
    app.answer(&app.commands("a", "pod").await[0], true).await.is(200);

    app.graphql(r#"mutation { eraseConversation(conversation: "c") { events } }"#).await;
    app.watch(10).await;
    let quoting: Vec<_> =
        app.database.dump().await.into_iter().filter(|row| row.contains("quixotic")).collect();
    assert_eq!(quoting, [""; 0]);
}
