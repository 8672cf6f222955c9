use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    json_hides_nothing_from_a_formatter,
    a_template_is_filled_from_redacted_text_and_nothing_leaks,
    a_schema_sends_the_answer_back_a_bounded_number_of_times,
    a_block_withholds_the_answer_and_the_partial_results,
    a_lists_answer_is_rewritten_to_fit,
);

const CARD: &str = "4111 1111 1111 1111";

fn schema() -> Value {
    json!({"schema": {"type": "object", "required": ["total"], "properties": {"total": {"type": "number"}}}})
}

async fn a_template_is_filled_from_redacted_text_and_nothing_leaks(desk: Desk) {
    desk.rule("a-sign", "OUTPUT_FORMATTER", json!({"template": "${answer.text} Write to help@example.com."}))
        .await;
    desk.rule("b-redact", "OUTPUT_FORMATTER", json!({"redact": {"patterns": ["card_number", "email"]}}))
        .await;
    desk.model.will(
        "desk",
        [
            delegates("order", CARD),
            calls([(CARD, json!({}))]),
            says(format!("Paid to {CARD} of a@b.example, ${{request.text}}.")),
        ],
    );
    desk.model.will("order", [says(CARD)]);
    let operator = desk.issue(json!({"role": "OPERATOR"})).await;
    let run = operator.post("runs", json!({"supervisor_id": desk.id, "request": "go"})).await.is(201);
    let fields = "action notice answer step { name agent status }";
    let mut stream =
        Socket::run(&desk, &format!("subscription {{ runUpdates(id: {}) {{ {fields} }} }}", run["id"])).await;
    let seen_by_admin = desk.advance(&run).await;

    let answer = "Paid to [redacted] of [redacted], ${request.text}. Write to help@example.com.";
    assert_has(&seen_by_admin, json!({"answer": answer, "sealed": true}));
    assert_eq!(enacted(&seen_by_admin), ["b-redact ANSWER redact", "a-sign ANSWER format"]);
    assert_says(&seen_by_admin["steps"], CARD);
    let mut seen = format!(
        "{} {}",
        operator.run_now(&run).await,
        desk.get(&format!("runs/{}/updates", text(&run["id"]))).await.is(200)
    );
    loop {
        let update = stream.item().await;
        seen += &update.to_string();
        if update["action"] == "ended" {
            break assert_eq!(update["answer"], answer);
        }
    }
    assert!(!seen.contains("4111"), "{seen}");
}

async fn a_schema_sends_the_answer_back_a_bounded_number_of_times(desk: Desk) {
    desk.rule("shape", "OUTPUT_FORMATTER", schema()).await;
    desk.model
        .will("desk", [says("89 in all"), says(r#"{"total": "89"}"#), says("```json\n{\"total\": 89}\n```")]);
    assert_eq!(desk.run("go").await["answer"], r#"{"total":89}"#);
    let requests = desk.model.heard("desk");
    assert_says(&requests[0]["messages"][0], "fits this schema");
    assert_says(&last_message(&requests[1]), "it is not JSON");
    assert_says(&last_message(&requests[2]), "`total` is not of type");

    desk.rule(
        "words",
        "OUTPUT_FORMATTER",
        json!({"template": "You owe ${answer.json.total} ${answer.json.unit}."}),
    )
    .await;
    desk.model.will("desk", [says(r#"{"total": 89}"#), says(r#"{"total": 89, "unit": "EUR"}"#)]);
    assert_eq!(desk.run("go").await["answer"], "You owe 89 EUR.");
    desk.model.will("desk", (0..9).map(|_| says("89 in all")));
    assert_has(
        &desk.run("go").await,
        json!({"reason": "POLICY_VIOLATIONS", "answer": null, "step_count": 5}),
    );
}

async fn a_block_withholds_the_answer_and_the_partial_results(desk: Desk) {
    desk.rule(
        "hush",
        "OUTPUT_FORMATTER",
        json!({"triggers": {"keywords": ["internal only"]}, "block": "I cannot share that."}),
    )
    .await;
    desk.model.will("desk", [says("Fine"), delegates("order", "x"), says("INTERNAL-ONLY: margins")]);
    desk.model.will("order", [says("margins")]);
    assert_eq!(desk.run("is it internal only?").await["answer"], "Fine");
    assert_has(
        &desk.run("go").await,
        json!({"status": "BLOCKED", "reason": "OUTPUT_BLOCKED", "answer": "I cannot share that.", "partial_results": []}),
    );

    desk.rule(
        "kind",
        "OUTPUT_FORMATTER",
        json!({"triggers": {"description": "It is rude."}, "block": "No."}),
    )
    .await;
    desk.model.will("desk", [says("Go away")]);
    desk.model.will("judge", [Script::status(500)]);
    assert_ended(&desk.run("go").await, "OUTPUT_BLOCKED");
    assert_says(&last_message(&desk.model.last("judge")), "Go away");
}

async fn a_lists_answer_is_rewritten_to_fit(desk: Desk) {
    desk.set(json!({"pattern": "SEQUENTIAL", "delegates": ["order"]})).await;
    desk.rule("shape", "OUTPUT_FORMATTER", schema()).await;
    desk.model.will("order", [says("89 in all")]);
    desk.model.will("desk", [says("89"), says(r#"{"total": 89}"#)]);
    assert_eq!(desk.run("go").await["answer"], r#"{"total":89}"#);
    assert_says(&desk.model.last("desk")["messages"][1], "89 in all");
}

async fn json_hides_nothing_from_a_formatter(desk: Desk) {
    desk.rule(
        "words",
        "OUTPUT_FORMATTER",
        json!({"triggers": {"keywords": ["secret", "café"]}, "block": "No."}),
    )
    .await;
    let redact = json!({"patterns": ["email"], "regexes": [r#"password":"\w+"#]});
    desk.rule("redact", "OUTPUT_FORMATTER", json!({"redact": redact})).await;
    for escaped in [r#"{"text": "Note:\nSecret plan"}"#, r#"["caf\u00e9"]"#] {
        desk.model.will("desk", [says(escaped)]);
        assert_eq!(desk.run("go").await["answer"], "No.", "{escaped}");
    }
    desk.model.will("desk", [says_json(json!({"password": "hunter2", "to": "ann@example.com"}))]);
    let answer = text(&desk.run("go").await["answer"]);
    assert!(!answer.contains("hunter2") && !answer.contains("ann@"), "{answer}");
}
