use serde_json::{Value, json};

use super::plan_approval::plan;
use crate::support::*;

on_both_databases!(
    low_scores_are_retried_and_the_result_comes_from_the_journal,
    an_unreadable_score_never_passes,
    exhausted_retries_go_to_a_person,
    a_refused_task_is_reassigned_within_routing,
    iterations_are_limited_and_the_rubric_is_the_settings,
    what_goes_out_beside_the_answer_is_redacted_too,
);

async fn iterative(desk: &Desk, quality: Value) {
    desk.set(json!({"pattern": "ITERATIVE", "quality": quality})).await;
    desk.model.forget();
    desk.model.will("plan", [says_json(plan(&[("order", "x")]))]);
}

fn score(score: f64) -> Script {
    says_json(json!({"score": score, "feedback": "Give the total."}))
}

fn review(score: u8) -> Script {
    says_json(json!({
        "scores": {"completeness": score, "Accuracy": score, "tone": score, "usefulness": score + 1, "context": score - 1},
        "feedback": "Be warmer.", "confidence": 0.9, "tone": "warm", "format": "text", "tags": ["order"], "emotional_context": "calm",
        "key_insights": ["Mail a@b.example"], "recommendations": ["Wait"], "agents_used": ["nobody"], "iterations": 99, "satisfaction": 10,
    }))
}

async fn low_scores_are_retried_and_the_result_comes_from_the_journal(desk: Desk) {
    iterative(&desk, json!({"monitor": "shipping"})).await;
    let order = json!({"task": "Find it", "context": "It is old", "expected_output": "A total", "quality_criteria": "Exact"});
    desk.model.will(
        "desk",
        [
            calls([("delegate_to_order", order), ("delegate_to_refund", json!({"task": "x"}))]),
            says("89."),
            says("It came to 89!"),
        ],
    );
    desk.model.will("order", [calls([("lookup", json!({}))]), says("Found"), says("It cost 89")]);
    desk.model.will("score", [score(6.9), score(7.0)]);
    desk.model.will("review", [review(7), review(8)]);
    let run = desk.run("what did it cost?").await;

    let speakers =
        ["plan", "desk", "order", "order", "score", "order", "score", "desk", "review", "desk", "review"];
    assert_eq!((desk.model.speakers(), desk.called().len()), (speakers.map(str::to_owned).into(), 1));
    let request = desk.model.last("order");
    assert_eq!(
        request["messages"][1]["content"],
        "Find it\n\nContext: It is old\n\nExpected output: A total\n\nQuality criteria: Exact"
    );
    assert_says(&last_message(&request), "Give the total.");
    assert_says(&last_message(&desk.model.last("desk")), "Be warmer.");
    assert_eq!(
        results_in(&desk.model.last("desk")),
        ["It cost 89", "Error: Not run: delegate to one agent at a time."]
    );
    assert_eq!(tools_in(&desk.model.last("desk")), ["delegate_to_order", "delegate_to_refund"]);
    assert_eq!(desk.events("shipping").await.len(), 2);
    let expected = json!({
        "status": "COMPLETED", "confidence": 0.9, "response": {"content": "It came to 89!", "tone": "warm", "format": "text"},
        "metadata": {"tags": ["order"], "emotional_context": "calm", "key_insights": ["Mail a@b.example"], "recommendations": ["Wait"]},
        "agents_used": ["order"], "iterations": 1, "satisfaction": 8.0,
    });
    assert_eq!(run["result"], expected);
}

async fn an_unreadable_score_never_passes(desk: Desk) {
    iterative(&desk, json!({"max_retries": 4})).await;
    desk.model.will("desk", [delegates("order", "x"), says("Done")]);
    desk.model.will("order", [says("Found")]);
    desk.model.will(
        "score",
        [
            says("{}"),
            says("This is unsupported."),
            Script::status(500),
            score(11.0),
            says(r#"<think>{"score": 10}"#),
        ],
    );
    let run = desk.run("go").await;
    assert_has(
        &desk.question().await,
        json!({"kind": "QUALITY", "reason": "The monitor gave no score that could be read."}),
    );
    assert_eq!(desk.model.heard("score").len(), 5);

    desk.model
        .will("review", (0..5).map(|_| says_json(json!({"scores": {"completeness": 10}, "score": 10}))));
    desk.reply(&run, "approve", json!({})).await;
    assert_eq!(desk.question().await["summary"], "Accept the response of desk");
    assert_has(
        &desk.reply(&run, "reject", json!({})).await,
        json!({"reason": "QUALITY_REJECTED", "answer": null, "result": {"satisfaction": null}}),
    );
}

async fn exhausted_retries_go_to_a_person(desk: Desk) {
    iterative(&desk, json!({"max_retries": 1, "agent_threshold": 9})).await;
    desk.rule("first", "SEQUENCING", json!({"order": ["order", "refund"]})).await;
    desk.model.will("desk", [delegates("order", "x"), delegates("refund", "x"), says("Sorry")]);
    desk.model.will("order", [says("Found"), says("Found it")]);
    desk.model.will("score", [score(8.0), score(8.5)]);
    desk.model.will("review", [review(9)]);
    let run = desk.run("go").await;
    let brief = "x\n\nContext: go\n\nExpected output: A response that does the whole task.\n\nQuality criteria: It is paid.";
    assert_has(
        &desk.question().await,
        json!({"reason": "It scores 8.5, needs 9, and cannot be tried again.", "evidence": [format!("The task: {brief}"), "The response: Found it"]}),
    );
    let run = desk.reply(&run, "reject", json!({"comment": "Wrong order"})).await;
    assert_says(&results_in(&desk.model.last("desk"))[0], "Wrong order");
    assert_eq!(steps(&run, "DISPATCH"), ["order FAILED", "refund BLOCKED"]);
}

async fn a_refused_task_is_reassigned_within_routing(desk: Desk) {
    iterative(&desk, json!({})).await;
    desk.rule("narrow", "ROUTING", json!({"routes": [{"agents": ["order", "shipping"]}]})).await;
    desk.model.will(
        "desk",
        [delegates("order", "x"), delegates("refund", "x"), delegates("shipping", "x"), says("Done")],
    );
    desk.model.will("order", [says_json(json!({"status": "refused", "reason": "out_of_scope", "description": "Not an order", "suggested_agent": "refund"}))]);
    desk.model.will("shipping", [says("Here")]);
    desk.model.will("score", [score(9.0)]);
    desk.model.will("review", [review(9)]);
    let run = desk.run("go").await;
    assert_says(&desk.model.last("order")["messages"][0], "outside your capabilities");
    assert_says(&results_in(&desk.model.last("desk"))[0], r#""suggested_agent":"refund""#);
    assert_eq!(steps(&run, "DISPATCH"), ["order REFUSED", "refund BLOCKED", "shipping SUCCEEDED"]);
    assert_has(
        &run["result"],
        json!({"status": "COMPLETED", "agents_used": ["order", "shipping"], "iterations": 2}),
    );
}

async fn iterations_are_limited_and_the_rubric_is_the_settings(desk: Desk) {
    iterative(&desk, json!({})).await;
    desk.model.will("desk", (0..20).map(|n| delegates("order", &n.to_string())));
    desk.model.will("order", (0..20).map(|_| says("Found")));
    desk.model.will("score", (0..20).map(|_| score(9.0)));
    assert_has(&desk.run("go").await, json!({"reason": "ITERATION_LIMIT", "result": {"iterations": 10}}));

    iterative(&desk, json!({"max_iterations": 2, "answer_threshold": 9.5, "rubric": [{"name": "rhyme", "description": "It rhymes."}]})).await;
    desk.model.will("desk", (0..9).map(|_| says("Done")));
    desk.model.will("review", (0..9).map(|_| says_json(json!({"scores": {"rhyme": 9}}))));
    assert_has(
        &desk.run("go").await,
        json!({"reason": "ITERATION_LIMIT", "answer": null, "step_count": 5, "result": {"satisfaction": 9.0}}),
    );
    assert_says(&desk.model.last("review")["messages"][0], "rhyme: It rhymes.");
}

async fn what_goes_out_beside_the_answer_is_redacted_too(desk: Desk) {
    iterative(&desk, json!({})).await;
    desk.rule("redact", "OUTPUT_FORMATTER", json!({"redact": {"patterns": ["email"]}})).await;
    desk.rule("sign", "OUTPUT_FORMATTER", json!({"template": "${answer.text} Bye."})).await;
    desk.model.will("desk", [says("Done.")]);
    desk.model.will("review", [review(9)]);
    assert_has(
        &desk.run("go").await["result"],
        json!({"response": {"content": "Done. Bye."}, "metadata": {"key_insights": ["Mail [redacted]"]}}),
    );
}
