use std::sync::Arc;

use serde_json::{Value, json};
use watchbill::tool::{Answer, Tool};

use crate::support::*;

on_both_databases!(
    malformed_calls_run_nothing_and_are_told_so,
    wire_names_are_clean_and_policies_match_the_real_ones,
    a_write_with_no_result_is_made_again_only_if_a_person_says,
    a_read_with_no_result_and_an_unreachable_tool_just_fail,
    a_get_sends_text_as_text_and_its_secret_is_not_shown,
    a_slow_call_keeps_its_run_from_being_taken_over,
    a_rust_tool_is_called_and_its_panic_fails_the_run,
);

async fn malformed_calls_run_nothing_and_are_told_so(desk: Desk) {
    let malformed = || {
        [json!(r#"{"q":"unfinis"#), json!("[1]"), json!({"task": {"type": "str"}})]
            .map(|arguments| calls([("delegate_to_order", arguments)]))
            .into_iter()
            .chain([calls([("nonesuch", json!({}))])])
    };
    desk.model.will("desk", malformed().chain([says("Sorry")]));
    let run = desk.run("go").await;
    assert_ended(&run, "ANSWERED");
    let results = results_in(&desk.model.last("desk"));
    for (result, words) in results.iter().zip([
        "not one JSON object",
        "not one JSON object",
        "`task` is not of type",
        "no such tool",
    ]) {
        assert_says(result, words);
    }
    assert_eq!((results.len(), steps(&run, "DISPATCH").len()), (4, 0));
    assert_says(&desk.graphql("{ auditLog(filter: {topic: RUN}) { nodes { payload } } }").await, "unfinis");

    let too_deep = format!(r#"{{"task": "x", "more": {}{}}}"#, "[".repeat(125), "]".repeat(125));
    desk.model.will("desk", [calls([("delegate_to_order", json!(too_deep))]), says("Sorry")]);
    assert_eq!(steps(&desk.run("go").await, "TOOL"), ["malformed call FAILED"]);

    desk.model.will("desk", malformed().chain(malformed()));
    assert_has(&desk.run("go").await, json!({"reason": "INVALID_OUTPUT", "input_tokens": 500}));
}

async fn wire_names_are_clean_and_policies_match_the_real_ones(desk: Desk) {
    let names = ["Billing / EU".to_owned(), "Billing ? EU".to_owned(), "x".repeat(80), "x".repeat(81)];
    desk.change(|file| {
        file["agents"] = names.iter().map(|name| json!({"name": name, "hosted": {}})).collect();
        file["runs"]["delegates"] = json!(names);
    })
    .await;
    desk.enforce(&desk.id, guard("no", "tool.name == 'delegate_to_Billing ? EU'", json!({"type": "deny"})))
        .await;
    desk.model.will("desk", [says("Hello")]);
    assert_ended(&desk.run("go").await, "ANSWERED");

    let wire = tools_in(&desk.model.last("desk"));
    desk.model
        .will("desk", [calls(wire[..3].iter().map(|name| (&**name, json!({"task": "x"})))), says("Done")]);
    [0, 2].into_iter().for_each(|place| desk.model.will(&names[place], [says("Here")]));
    let mut dispatches = steps(&desk.run("go").await, "DISPATCH");
    dispatches.sort();
    assert_eq!(
        dispatches,
        ["Billing / EU SUCCEEDED", "Billing ? EU BLOCKED", &format!("{} SUCCEEDED", names[2])]
    );
}

async fn a_write_with_no_result_is_made_again_only_if_a_person_says(desk: Desk) {
    let refund = || calls([("refund", json!({"order": 1}))]);
    desk.model.will("desk", [delegates("refund", "x"), says("Done")]);
    desk.model.will("refund", [refund(), refund(), says("It must be checked")]);
    desk.tools.will([Script::status(504), Script::body(json!("late")).held().0]);
    let run = desk.run("go").await;
    assert_has(
        &desk.question().await,
        json!({"kind": "UNKNOWN_OUTCOME", "summary": "Call refund again for refund"}),
    );
    assert_eq!(desk.tools.count(), 1);

    let time_out = async {
        desk.tools.has_got(2).await;
        desk.app.clock.advance(std::time::Duration::from_secs(60));
    };
    let run = tokio::join!(desk.reply(&run, "approve", json!({})), time_out).0;
    assert_says(&desk.question().await["reason"], "timed out");
    let run = desk.reply(&run, "reject", json!({"comment": "It went through"})).await;
    assert_eq!(steps(&run, "TOOL"), ["refund UNKNOWN", "refund UNKNOWN", "refund BLOCKED"]);
    assert_says(&results_in(&desk.model.last("refund"))[0], "It went through");
    assert_eq!(desk.tools.count(), 2);
}

async fn a_read_with_no_result_and_an_unreachable_tool_just_fail(desk: Desk) {
    desk.change(|file| file["tools"]["refund"]["url"] = json!(format!("http://127.0.0.1:{}", free_port())))
        .await;
    desk.tools.will([Script::status(504)]);
    desk.model.will("desk", [delegates("refund", "x"), says("Done")]);
    desk.model
        .will("refund", [calls([("lookup", json!({}))]), calls([("refund", json!({}))]), says("No luck")]);
    let run = desk.run("go").await;
    assert_ended(&run, "AGENT_FAILED");
    assert_eq!(steps(&run, "TOOL"), ["lookup FAILED", "refund FAILED"]);
}

async fn a_get_sends_text_as_text_and_its_secret_is_not_shown(engine: Engine) {
    let desk = Desk::on(
        TestServer::configured(engine, |config| {
            drop(config.secrets.insert("TOOL_SHOP".into(), "hush".into()))
        })
        .await,
    )
    .await;
    let url = format!("{}/lookup?shop=ours", desk.tools.url);
    desk.change(|file| {
        file["tools"]["lookup"] = json!({"protocol": "get", "url": url, "secret": "tool_shop"})
    })
    .await;
    desk.tools.will([Script::body(json!("you sent hush\u{0}"))]);
    desk.model.will("desk", [delegates("order", "x"), says("Done\u{0}")]);
    desk.model.will("order", [calls([("lookup", json!({"q": "a&b=c #", "shop": "theirs"}))]), says("Done")]);
    let run = desk.run("go").await;

    let request = desk.tools.take().remove(0);
    assert_eq!(
        (&*request.query, request.header("authorization")),
        ("shop=ours&q=a%26b%3Dc+%23", "Bearer hush")
    );
    assert_eq!(run["answer"], "Done\u{fffd}");
    assert!(!run.to_string().contains("hush"));
}

async fn a_slow_call_keeps_its_run_from_being_taken_over(desk: Desk) {
    desk.set(json!({"tools": ["refund"]})).await;
    let (slow, release) = Script::body(json!("paid")).held();
    desk.tools.will([slow]);
    desk.model.will("desk", [calls([("refund", json!({}))]), says("Done")]);
    let (other_node, _) = desk.app.second_node().await;
    let lease = async || {
        desk.app.database.texts("SELECT CAST(run_at AS TEXT) FROM jobs WHERE kind = 'drive_run'").await
    };
    let meanwhile = async {
        desk.tools.has_got(1).await;
        for _ in 0..4 {
            let before = lease().await;
            desk.app.clock.advance(std::time::Duration::from_secs(10));
            eventually("its lease is renewed", async || (lease().await != before).then_some(())).await;
            other_node.run_due_jobs().await.unwrap();
        }
        release.notify_one();
    };
    assert_eq!(steps(&tokio::join!(desk.run("go"), meanwhile).0, "TOOL"), ["refund SUCCEEDED"]);
}

struct Halve;

impl Tool for Halve {
    fn name(&self) -> &str {
        "halve"
    }

    fn description(&self) -> &str {
        "Halves a number."
    }

    fn parameters(&self) -> Value {
        json!({"type": "object"})
    }

    fn call(&self, arguments: Value) -> Answer<'_> {
        Box::pin(async move { Ok((arguments["n"].as_i64().unwrap() / 2).to_string()) })
    }
}

async fn a_rust_tool_is_called_and_its_panic_fails_the_run(engine: Engine) {
    let desk =
        Desk::on(TestServer::configured(engine, |config| config.tools.push(Arc::new(Halve))).await).await;
    desk.set(json!({"tools": ["halve"]})).await;
    desk.model.will("desk", [calls([("halve", json!({"n": 84}))]), calls([("halve", json!({}))])]);
    let run = desk.run("go").await;
    assert_eq!(results_in(&desk.model.last("desk")), ["42"]);
    assert_has(&run, json!({"status": "FAILED", "reason": "INTERNAL_ERROR"}));
    assert_eq!(steps(&run, "TOOL"), ["halve SUCCEEDED", "halve UNKNOWN"]);
}
