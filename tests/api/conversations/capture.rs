//! What a supervisor keeps of conversations, and who reads it.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    with_capture_off_no_message_or_result_is_stored,
    capture_is_inherited_and_every_answer_tells_it,
    a_policy_that_reads_content_is_enforced_only_where_that_is_captured,
    a_timeline_has_messages_calls_verdicts_results_and_cost,
    content_is_masked_before_it_is_stored_and_viewers_get_none,
    bad_parts_of_a_conversation_are_named,
    a_message_while_capture_was_off_outdates_the_one_before_it,
    a_span_adds_no_message_for_an_agent_that_reports_its_own,
);

const WORD: &str = "quixotic";

async fn with_capture_off_no_message_or_result_is_stored(app: TestServer) {
    app.root_over("worker").await;
    let answer = app.check_in("c", "get_order", json!({"order": 7})).await;
    assert_eq!(answer["capture"], "calls");
    let result =
        json!({"agent": "worker", "kind": "tool_call", "check": answer["id"], "ok": true, "result": WORD});
    let receipt = app.post("events", json!([said("c", "user", WORD), result])).await.is(200);
    assert_eq!(receipt, json!({"accepted": 1, "duplicates": 0, "rejected": [], "not_captured": 2}));
    assert_has(&app.conversation("c").await, json!({"call_count": 1}));
    assert!(!app.database.dump().await.concat().contains(WORD));
}

async fn capture_is_inherited_and_every_answer_tells_it(app: TestServer) {
    let file = "
supervisors:
  - name: root
    capture: content
    supervisors:
      - {name: open, agents: [{name: worker}]}
      - {name: private, capture: calls, agents: [{name: clerk}]}";
    app.apply(file).await;
    for (agent, capture) in [("worker", "content"), ("clerk", "calls")] {
        assert_eq!(app.check(&json!({"agent": agent, "tool": {"name": "t"}})).await["capture"], capture);
        assert_eq!(app.post("model-check", json!({"agent": agent})).await.is(200)["capture"], capture);
    }
    let exported = text(&app.graphql("{ exportFleet }").await["exportFleet"]);
    assert_eq!(
        (exported.matches("capture:").count(), &app.apply(&exported).await["changed"]),
        (2, &json!(false))
    );

    let private = app.supervisor_id("private").await;
    app.issue(json!({"role": "OPERATOR"})).await.capture(&private, "content").await.refuses(403, "ADMIN");
    app.capture(&private, "everything").await.refuses(400, "content");
    app.graphql(&format!(r#"mutation {{ setCapture(supervisorId: "{private}", capture: null) {{ id }} }}"#))
        .await;
    assert_eq!(app.check(&json!({"agent": "clerk", "tool": {"name": "t"}})).await["capture"], "content");
}

async fn a_policy_that_reads_content_is_enforced_only_where_that_is_captured(app: TestServer) {
    const WAY: &str = "set that supervisor's `capture` to `content`";
    let root = app.root_over("worker").await;
    let (child, elsewhere) =
        (app.supervisor("child", Some(&root)).await, app.supervisor("elsewhere", None).await);
    let assign = async |supervisor: &str, policy: &str, mode: &str| {
        app.post(&format!("supervisors/{supervisor}/policies"), json!({"policy_id": policy, "mode": mode}))
            .await
    };
    let reader = app.create("policies", example_policy("confirm-before-paying")).await;
    assign(&root, &reader, "ENFORCE").await.refuses(409, WAY);
    let shadow = text(&assign(&root, &reader, "SHADOW").await.is(201)["id"]);
    let enforce =
        format!(r#"mutation {{ setAssignmentMode(assignmentId: "{shadow}", mode: ENFORCE) {{ id }} }}"#);
    assert_says(&app.graphql_error(&enforce, "CONFLICT").await, WAY);

    // This one reads only calls, until its next version.
    app.enforce_example(&elsewhere, "look-up-before-changing").await;
    let next = guard(
        "look-up-before-changing",
        "conversation.calls.exists(c, c.result == 'no')",
        json!({"type": "deny"}),
    );
    app.post("policies", next).await.refuses(409, "`elsewhere`");

    app.capture(&root, "content").await.is(200);
    app.graphql(&enforce).await;
    app.capture(&root, "calls").await.refuses(409, "`confirm-before-paying`");
    app.capture(&child, "calls").await.refuses(409, "`child`");
    app.post("supervisors", json!({"name": "new", "parent_id": root, "capture": "calls"}))
        .await
        .refuses(409, WAY);
    app.capture(&elsewhere, "calls").await.is(200);
    app.put(&format!("supervisors/{elsewhere}"), json!({"parent_id": root})).await.refuses(409, WAY);
}

async fn a_timeline_has_messages_calls_verdicts_results_and_cost(app: TestServer) {
    let root = app.capturing("worker").await;
    app.enforce_example(&root, "look-up-before-changing").await;
    app.enforce(&root, held_refunds(json!({"reason": "It is large."}))).await;
    let (mut opening, mut thinking) = (
        said("c", "user", "Refund order 7."),
        model_call(json!({"input_tokens": 90, "output_tokens": 10, "cost": 0.25})),
    );
    (opening["labels"], thinking["conversation"]) = (json!({"customer": "acme", "seats": 3}), json!("c"));
    app.report(json!([opening, thinking, said("other", "user", "Hello.")])).await;
    let refund = json!({"order": 7, "amount": 500});
    app.check_in("c", "refund", refund.clone()).await;
    app.report_result(&app.check_in("c", "get_order", json!({"order": 7})).await, json!(r#"{"total": 500}"#))
        .await;
    app.report(said("c", "assistant", "I will refund it.")).await;
    let held = app.check_in("c", "refund", refund).await;

    let turns =
        format!(r#"{{ approval(id: {}) {{ lastTurns {{ kind text result }} }} }}"#, held["approval_id"]);
    let turns = app.graphql(&turns).await["approval"]["lastTurns"].take();
    assert_eq!(each(&turns, "kind"), json!(["USER_MESSAGE", "CALL", "CALL", "RESULT", "ASSISTANT_MESSAGE"]));
    assert_eq!(
        (&turns[3]["result"], &turns[4]["text"]),
        (&json!({"total": 500}), &json!("I will refund it."))
    );

    app.decide(&held, "reject", json!({"comment": "Not this time."})).await.is(200);
    let timeline = app.timeline("worker", "c").await;
    assert_has(
        &timeline,
        json!([
            {"kind": "USER_MESSAGE", "text": "Refund order 7."},
            {"kind": "MODEL_CALL", "tokens": 100, "cost": 0.25},
            {"kind": "CALL", "name": "refund", "verdict": "deny"},
            {"kind": "CALL", "name": "get_order", "verdict": "allow"},
            {"kind": "RESULT", "name": "get_order", "ok": true, "result": {"total": 500}},
            {"kind": "ASSISTANT_MESSAGE"},
            {"kind": "CALL", "verdict": "deny", "approval_id": held["approval_id"], "policies": ["large-refund"]},
        ]),
    );
    assert_says(&timeline[6]["reason"], "Not this time.");
    assert_has(
        &app.conversation("c").await,
        json!({
            "labels": {"customer": "acme", "seats": "3"}, "call_count": 1, "denied_count": 1, "held_count": 1,
            "message_count": 2, "tokens": 100, "cost": 0.25, "outcome": null,
        }),
    );

    let (mut paged, mut after) = (Vec::new(), String::new());
    loop {
        let page = app.get(&format!("agents/worker/conversations/c/timeline?first=3{after}")).await.is(200);
        paged.extend(page["items"].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else { break };
        after = format!("&after={next}");
    }
    assert_eq!(Value::from(paged), timeline);
    app.get("agents/worker/conversations/none").await.refuses(404, "has no conversation `none`");
}

async fn content_is_masked_before_it_is_stored_and_viewers_get_none(app: TestServer) {
    let root = app.capturing("worker").await;
    let masking = json!({"patterns": ["email"], "paths": ["event.result.pin"]});
    app.put(&format!("supervisors/{root}"), json!({"masking": masking})).await.is(200);
    app.enforce(&root, held_refunds(json!({}))).await;
    let mut opening = said("c", "user", &format!("I am ann@example.com, and {WORD}."));
    opening["labels"] = json!({"from": "ann@example.com"});
    let record = json!({"email": "ann@example.com", "pin": 918_273_645, "note": WORD}).to_string();
    app.report(json!([opening, made("c", "get_customer", json!({"note": WORD}), record.into())])).await;
    let held = app.check_in("c", "refund", json!({"amount": 500})).await;
    app.import_logs(chat_log(1, "", &[]).to_string().replace("Où", &format!("ann@example.com {WORD}"))).await;
    assert_eq!(app.conversation_names("").await.as_array().unwrap().len(), 2);
    let stored = app.database.dump().await.concat();
    assert!(stored.contains(WORD) && !stored.contains("ann@example.com") && !stored.contains("918273645"));

    let everything = format!(
        r#"{{ conversations {{ nodes {{ timeline {{ nodes {{ kind text args result reason }} }} }} }}
              approval(id: {}) {{ lastTurns {{ kind text args result }} }}
              events(agent: "worker") {{ nodes {{ body }} }} }}"#,
        held["approval_id"]
    );
    let viewer = app.issue(json!({"role": "VIEWER"})).await;
    let seen = viewer.graphql(&everything).await.to_string();
    assert!(seen.contains("USER_MESSAGE") && !seen.contains(WORD), "{seen}");
    assert!(!viewer.timeline("worker", "c").await.to_string().contains(WORD));
    viewer.get("exports/conversations.jsonl").await.refuses(403, "OPERATOR");
    assert_eq!(app.graphql(&everything).await.to_string().matches(WORD).count(), 10);
}

async fn a_message_while_capture_was_off_outdates_the_one_before_it(app: TestServer) {
    let root = app.capturing("worker").await;
    app.report(said("c", "user", "Yes.")).await;
    app.capture(&root, "calls").await.is(200);
    app.post("events", said("c", "user", WORD)).await.is(200);
    app.capture(&root, "content").await.is(200);
    app.enforce_example(&root, "confirm-before-paying").await;
    assert_eq!(app.check_in("c", "pay", json!({})).await["verdict"], "pending");
    assert!(!app.database.dump().await.concat().contains(WORD));
}

async fn a_span_adds_no_message_for_an_agent_that_reports_its_own(app: TestServer) {
    app.capturing("worker").await;
    let asked = async |id: u64, words: &str| {
        let mut call = chat(id);
        (call["watchbill.agent"], call["gen_ai.conversation.id"]) = (json!("worker"), json!("c"));
        call["gen_ai.input.messages"] = json!([{"role": "user", "content": words}]).to_string().into();
        app.export(&[span(id, 1, 0, call)]).await;
    };
    asked(1, "Hello.").await;
    app.report(json!([said("c", "user", "Yes."), said("c", "user", "No.")])).await;
    asked(2, "Yes.").await;
    assert_eq!(
        app.transcript("worker", "c").await,
        ["Hello.", "Yes.", "No."].map(|words| format!("USER_MESSAGE {words}"))
    );
}

async fn bad_parts_of_a_conversation_are_named(app: TestServer) {
    app.capturing("worker").await;
    let many = serde_json::Map::from_iter((0..65).map(|key| (key.to_string(), json!(1))));
    for (field, value, words) in [
        ("role", json!("robot"), "role"),
        ("kind", json!("task"), "is for an event of kind `message`"),
        ("result", json!(1), "is for an event of kind `tool_call`"),
        ("labels", json!(["a"]), "must be a mapping"),
        ("labels", json!({"a": "x".repeat(256)}), "at most 255 characters"),
        ("labels", many.into(), "at most 64"),
    ] {
        let mut event = said("c", "user", "Hello.");
        event[field] = value;
        let receipt = app.post("events", json!([event, heartbeat("worker")])).await.is(200);
        assert_says(&receipt["rejected"][0]["message"], words);
    }
    let labelled = json!({"agent": "worker", "kind": "metric", "conversation": "c", "labels": {"a": 1}});
    assert_says(&app.post("events", labelled).await.is(200)["rejected"], "is part of none");
    assert_eq!(app.conversation_names("").await, json!([]));
}
