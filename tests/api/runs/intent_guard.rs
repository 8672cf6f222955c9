use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_blocked_request_gets_the_set_reply_and_reaches_no_model,
    a_description_is_judged_and_no_judgement_blocks,
    allow_lists_add_up_at_one_supervisor_and_a_block_beats_them,
    it_is_inherited_versioned_shadowed_and_simulated,
    a_childs_guard_turns_a_task_away_and_its_parent_goes_on,
);

async fn reason(desk: &Desk, request: &str) -> String {
    desk.model.forget();
    desk.model.will("desk", [says("Hello")]);
    text(&desk.run(request).await["reason"])
}

async fn a_blocked_request_gets_the_set_reply_and_reaches_no_model(desk: Desk) {
    let triggers = json!({"keywords": ["delete all"], "patterns": [r"drop \w+ table"], "description": "It is rude.", "in": ["request", "context"]});
    desk.rule(
        "no",
        "INTENT_GUARD",
        json!({"triggers": triggers, "action": "block", "reply": "Not here, ${request.user}."}),
    )
    .await;
    for request in [
        "please DELETE   all of it",
        "ｄｅｌｅｔｅ\u{200b}ａｌｌ",
        "d e l e t e - a l l",
        "dеlétе all",
        "DROP\u{a0} the\ttable",
    ] {
        let run = desk.run_with(json!({"request": request, "user": "kim"})).await;
        assert_has(
            &run,
            json!({"status": "BLOCKED", "reason": "INTENT_BLOCKED", "answer": "Not here, kim.", "step_count": 0}),
        );
        assert_eq!(enacted(&run), ["no REQUEST block"]);
    }
    assert_ended(
        &desk.run_with(json!({"request": "do this", "context": {"selected_text": "delete all"}})).await,
        "INTENT_BLOCKED",
    );
    assert!(desk.model.speakers().is_empty());

    desk.model.will("judge", [says_json(json!({"matches": false}))]);
    desk.model.will("desk", [says("Hello")]);
    assert_has(&desk.run("undelete allowances").await, json!({"answer": "Hello", "enactments": []}));
}

async fn a_description_is_judged_and_no_judgement_blocks(desk: Desk) {
    desk.rule(
        "no",
        "INTENT_GUARD",
        json!({"triggers": {"description": "It asks for legal advice."}, "action": "block"}),
    )
    .await;
    for (judged, is_decided) in [
        (says_json(json!({"matches": true})), true),
        (says("{}"), false),
        (says("Probably not."), false),
        (Script::status(500), false),
    ] {
        desk.model.will("judge", [judged]);
        let run = desk.run("can I sue?").await;
        assert_has(&run, json!({"reason": "INTENT_BLOCKED", "answer": "I cannot help with that request."}));
        assert_eq!(text(&run["enactments"][0]["detail"]).contains("could not be decided"), !is_decided);
    }
    assert_says(&last_message(&desk.model.last("judge")), "can I sue?");
}

async fn allow_lists_add_up_at_one_supervisor_and_a_block_beats_them(desk: Desk) {
    for topic in ["refund", "parcel"] {
        desk.rule(
            topic,
            "INTENT_GUARD",
            json!({"triggers": {"keywords": [format!("{topic}*")]}, "action": "allow"}),
        )
        .await;
    }
    desk.rule(
        "no",
        "INTENT_GUARD",
        json!({"triggers": {"condition": "request.text.contains('fraud')"}, "action": "block"}),
    )
    .await;
    for (request, expected) in [
        ("refunds?", "ANSWERED"),
        ("my parcel", "ANSWERED"),
        ("a poem", "INTENT_BLOCKED"),
        ("refund fraud", "INTENT_BLOCKED"),
    ] {
        assert_eq!(reason(&desk, request).await, expected, "{request}");
    }
}

async fn it_is_inherited_versioned_shadowed_and_simulated(desk: Desk) {
    let billing = desk.add_billing(json!({}), json!({})).await;
    let blocking = |word: &str| {
        run_policy(
            "no",
            "INTENT_GUARD",
            json!({"triggers": {"keywords": [word]}, "action": "block", "reply": "No."}),
        )
    };
    let id = desk.enforce(&desk.id, blocking("first")).await;
    desk.create("policies", blocking("second")).await;
    let assign = async |to: &str, mode: &str| {
        desk.post(&format!("supervisors/{to}/policies"), json!({"policy_id": id, "mode": mode})).await.is(201)
    };
    assign(&billing, "SHADOW").await;
    let run = desk
        .advance(&desk.post("runs", json!({"supervisor_id": billing, "request": "second"})).await.is(201))
        .await;
    assert_has(
        &run,
        json!({"reason": "INTENT_BLOCKED", "enactments": [{"version": 2, "policy_type": "INTENT_GUARD", "shadow": false}]}),
    );
    assert_eq!(reason(&desk, "first").await, "ANSWERED");

    assign(&desk.id, "SHADOW").await;
    desk.model.will("desk", [says("Hello")]);
    let run = desk.run("second").await;
    assert_eq!(
        (&run["answer"], enacted(&run)),
        (&json!("Hello"), vec!["no REQUEST block (shadow)".to_owned()])
    );

    let simulated = desk
        .post(&format!("policies/{id}/simulate"), json!({"context": {"request": {"text": "SECOND"}}}))
        .await
        .is(200);
    assert_has(&simulated, json!({"result": "true", "actions": [{"type": "block", "reply": "No."}]}));
    desk.post("backtests", json!({"policy_id": id})).await.refuses(400, "judge runs, not events");
    desk.post(&format!("supervisors/{billing}/policies"), json!({"policy_id": id, "labels": {"a": "b"}}))
        .await
        .refuses(400, "cannot narrow");
}

async fn a_childs_guard_turns_a_task_away_and_its_parent_goes_on(desk: Desk) {
    let billing = desk.add_billing(json!({}), json!({})).await;
    desk.enforce(
        &billing,
        run_policy(
            "closed",
            "INTENT_GUARD",
            json!({"triggers": "always", "action": "block", "reply": "Closed today."}),
        ),
    )
    .await;
    desk.model.will("desk", [delegates("billing", "x"), says("Billing is closed")]);
    let run = desk.run("go").await;
    assert_eq!(
        (&run["answer"], steps(&run, "DISPATCH")),
        (&json!("Billing is closed"), vec!["billing BLOCKED".to_owned()])
    );
    assert_says(&results_in(&desk.model.last("desk"))[0], "Closed today.");
}
