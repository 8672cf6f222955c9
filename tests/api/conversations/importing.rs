//! Chat logs, into a server and out of it.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_import_is_history_and_importing_again_changes_nothing,
    a_bad_line_is_named_and_the_good_ones_are_kept,
    an_export_imports_as_the_same_conversations,
    an_imported_conversation_can_be_taken_up,
);

async fn an_import_is_history_and_importing_again_changes_nothing(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(
        &root,
        policy("all", "INTERVENTION", "true", json!([{"type": "alert"}, {"type": "pause_agent"}])),
    )
    .await;
    app.budget(("SUPERVISOR", &root), "CALLS", "DAY", 1.0).await;
    let budget = app.first_budget().await;
    assert_eq!(
        app.import_logs(json_lines(&five_logs())).await,
        json!({"imported": 5, "duplicates": 0, "rejected": []})
    );
    app.pass(3_600).await;
    assert_eq!(
        (app.alert_groups(&root).await, app.interventions(&root).await, app.first_budget().await),
        (json!([]), json!([]), budget)
    );

    app.mark("c2", "SUCCEEDED").await.is(200);
    let stored = async || (app.feed_cursor().await, app.get("exports/conversations.jsonl").await.is(200));
    let before = stored().await;
    assert_eq!(
        app.import_logs(json_lines(&five_logs())).await,
        json!({"imported": 0, "duplicates": 5, "rejected": []})
    );
    assert_eq!(stored().await, before);
    assert_eq!(
        app.transcript("worker", "c2").await,
        ["USER_MESSAGE Où est la commande 2?", r#"CALL get_order {"order":2}"#, "RESULT get_order Done"]
    );
    let report = app.backtest(&example_policy("look-up-before-changing")).await;
    assert_eq!(
        (&report["matched"], &report["conversations"]),
        (&json!(4), &json!({"failed": 1, "succeeded": 3, "failed_matched": 1, "succeeded_matched": 1}))
    );
}

async fn a_bad_line_is_named_and_the_good_ones_are_kept(app: TestServer) {
    let root = app.root_over("worker").await;
    let private = app.create("supervisors", json!({"name": "private", "capture": "calls"})).await;
    app.agent("clerk", &private).await;
    let of = |agent: &str| chat_log(1, "", &[]).to_string().replace("worker", agent);
    let lines = [
        of("worker"),
        "{".into(),
        chat_log(2, "maybe", &[]).to_string(),
        of("clerk"),
        of("new"),
        of("worker"),
    ];
    let receipt =
        app.post_raw(&format!("conversations?supervisor_id={root}"), lines.join("\r\n")).await.is(200);
    assert_eq!(
        (&receipt["imported"], &receipt["duplicates"], each(&receipt["rejected"], "index")),
        (&json!(2), &json!(1), json!([1, 2, 3]))
    );
    for (place, words) in
        ["not JSON", "outcome: must be", "`private` has `capture: calls`"].iter().enumerate()
    {
        assert_says(&receipt["rejected"][place]["message"], words);
    }
    assert_eq!(app.get("agents/new").await.is(200)["supervisor_id"], root);

    let refused =
        app.post_raw(&format!("conversations?supervisor_id={private}"), of("unwanted")).await.is(200);
    assert_eq!((&refused["imported"], app.get("agents/unwanted").await.status), (&json!(0), 404));

    app.import_logs(
        chat_log(9, "", &["deep"]).to_string().replace("Done", &("[".repeat(125) + &"]".repeat(125))),
    )
    .await;
    assert_eq!(app.timeline("worker", "c9").await[2]["cut"], true);

    let outsider = app.issue(json!({"role": "ADMIN", "supervisor_id": private})).await;
    assert_eq!(outsider.import_logs(chat_log(3, "", &[]).to_string()).await["imported"], 0);
}

async fn an_export_imports_as_the_same_conversations(engine: Engine) {
    let (first, second) = (TestServer::from_engine(engine).await, TestServer::from_engine(engine).await);
    first.capturing("worker").await;
    first.import_logs(json_lines(&five_logs())).await;
    let (mut opening, mut failed) =
        (said("live", "user", "=1+1\n\"x\""), made("live", "pay", json!({"to": [1]}), json!("No.")));
    (opening["labels"], failed["ok"]) = (json!({"plan": "pro"}), json!(false));
    first
        .report(json!([
            opening,
            made("live", "get", json!({}), json!({"a": 1})),
            failed,
            said("live", "assistant", "Sorry.")
        ]))
        .await;
    first.mark("live", "FAILED").await.is(200);

    let exported = text(&first.get("exports/conversations.jsonl").await.is(200));
    assert_eq!(second.import_logs(&exported).await["imported"], 6);
    assert_eq!(second.get("exports/conversations.jsonl").await.is(200), exported);
    assert_has(
        &second.conversation("live").await,
        json!({"labels": {"plan": "pro"}, "outcome": "FAILED", "call_count": 2}),
    );
    assert_eq!(
        each(&second.timeline("worker", "live").await, "ok"),
        json!([null, null, true, null, false, null])
    );
    assert_eq!(first.get("exports/conversations.jsonl?label=plan").await.is(200)["id"], "live");
}

async fn an_imported_conversation_can_be_taken_up(app: TestServer) {
    app.enforce_example(&app.capturing("worker").await, "look-up-before-changing").await;
    app.import_logs(json_lines(&five_logs())).await;
    let refund = async |name: &str, order: u8| {
        app.check_in(name, "refund", json!({"order": order})).await["verdict"].take()
    };
    assert_eq!(Value::from([refund("c2", 2).await, refund("c5", 5).await]), json!(["allow", "deny"]));
    assert_eq!(app.transcript("worker", "c2").await.len(), 4);
}
