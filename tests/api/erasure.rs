//! Erasing a conversation. Each test plants a word, and looks for it in every table and file.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_agents_conversation_leaves_no_word_anywhere,
    a_runs_conversation_leaves_no_word_anywhere,
    a_call_that_is_under_way_can_still_report_its_result,
    a_candidate_that_quotes_it_and_an_intervention_whose_event_has_gone_lose_the_quote,
    success_is_not_reported_while_a_reader_holds_the_old_pages,
    only_the_named_agent_and_the_admins_own_subtree_are_touched,
);

const SECRET: &str = "quixotic";
const OTHER: &str = "zeppelin";

fn erase(conversation: &str, more: &str) -> String {
    format!(
        r#"mutation {{ eraseConversation(conversation: "{conversation}" {more}) {{ events runs approvals interventions alertGroups }} }}"#
    )
}

async fn tables_with(database: &Database, word: &str) -> Vec<String> {
    let rows = database.dump().await.into_iter().filter(|row| row.contains(word));
    let mut tables: Vec<_> = rows.map(|row| row.split(' ').next().unwrap().to_owned()).collect();
    tables.dedup();
    tables
}

async fn is_in_no_table_or_file(app: &TestServer) {
    for ending in ["", "-wal"] {
        let file = app
            .database
            .url
            .strip_prefix("sqlite://")
            .map(|path| std::fs::read(format!("{path}{ending}")).unwrap());
        assert!(
            !String::from_utf8_lossy(&file.unwrap_or_default()).contains(SECRET),
            "it is still in the file{ending}"
        );
    }
    assert_eq!(tables_with(&app.database, SECRET).await, [""; 0]);
}

async fn is_gone(app: &TestServer) {
    is_in_no_table_or_file(app).await;
    let verdict = app.database.verified(&[]);
    assert!(verdict["fault"].is_null() && verdict["erased"].as_u64() > Some(0), "{verdict}");
    let log = app.graphql("{ auditLog(first: 1) { nodes { topic action } } }").await;
    assert_eq!(log["auditLog"]["nodes"], json!([{"topic": "DATA", "action": "erased"}]));
}

async fn an_agents_conversation_leaves_no_word_anywhere(app: TestServer) {
    let root = app.root_over("worker").await;
    let (_receiver, _) = app.listen(&root, json!({})).await;
    let quoting = |kind: &str| json!({"type": kind, "reason": "It said ${event.text}"});
    let actions = json!([quoting("steer_agent"), quoting("notify"), quoting("alert")]);
    app.enforce(&root, policy("overhear", "INTERVENTION", "event.kind == 'message'", actions)).await;
    app.enforce(&root, held_refunds(json!({"reason": "For ${tool.args.note}"}))).await;
    let within = |conversation: &str, mut event: Value| {
        (event["agent"], event["conversation"]) = (json!("worker"), json!(conversation));
        event
    };

    let pay = within("50%", call("1", "refund", json!({"amount": 500, "note": SECRET})));
    let held = app.check(&pay).await;
    app.report(within("50%", json!({"kind": "message", "text": SECRET, "data": {"to": SECRET}}))).await;
    app.report(within("50%", json!({"kind": "alert", "alert": {"name": "a", "severity": "ERROR", "summary": SECRET, "labels": {"l": SECRET}}}))).await;
    app.pass(1).await;
    app.report(within("500", json!({"kind": "tool_call", "tool": {"name": "t", "args": {"note": OTHER}}})))
        .await;
    assert_says(&app.graphql_error(&erase("50%", ""), "CONFLICT").await, "is still open; end it first");
    app.decide(&held, "approve", json!({"comment": SECRET, "args": {"amount": 5, "note": SECRET}}))
        .await
        .is(200);
    app.answer(&app.commands("worker", "i").await[0], true).await.is(200);
    app.pass(1).await;
    assert_says(&app.graphql_error(&erase("50%", ""), "CONFLICT").await, "the alert group");
    for group in app.alert_groups(&root).await.as_array().unwrap() {
        app.post(&format!("alerts/{}/resolve", text(&group["id"])), json!({})).await.is(200);
    }
    app.pass(1).await;
    assert!(tables_with(&app.database, SECRET).await.len() >= 9);

    let erased = app.graphql(&erase("50%", "")).await["eraseConversation"].take();
    assert_eq!(erased, json!({"events": 3, "runs": 0, "approvals": 1, "interventions": 1, "alertGroups": 2}));
    is_gone(&app).await;
    assert_eq!(tables_with(&app.database, OTHER).await, ["events"]);
    assert_has(&app.approval(&held).await, json!({"status": "APPROVED"}));
    assert_eq!(app.check(&pay).await["verdict"], "deny", "what was approved is no longer known");
    assert_has(&app.backtest(&held_refunds(json!({}))).await, json!({"matched": 0, "unknown": 1}));
    app.pass(86_400).await;
    assert_eq!(tables_with(&app.database, SECRET).await, [""; 0]);
}

async fn a_runs_conversation_leaves_no_word_anywhere(desk: Desk) {
    desk.change(|file| file["agents"][1]["hosted"]["tools"] = json!(["refund", "save_note"])).await;
    desk.hold("refund").await;
    desk.model.will("desk", [says(OTHER), delegates("refund", SECRET), says(SECRET), says(SECRET)]);
    let (note, pay) = (("save_note", json!({"text": SECRET})), ("refund", json!({"to": SECRET})));
    desk.model.will("refund", [calls([note]), calls([pay]), says(SECRET)]);
    let other = desk.run(OTHER).await;
    let run = desk
        .run_with(json!({"request": SECRET, "data": {"of": SECRET}, "context": {"selected_text": SECRET}}))
        .await;
    let conversation = text(&run["conversation_id"]);
    assert_says(&desk.graphql_error(&erase(&conversation, ""), "CONFLICT").await, &text(&run["id"]));
    assert_ended(&desk.reply(&run, "approve", json!({})).await, "ANSWERED");
    assert_ended(&desk.run_with(json!({"request": SECRET, "continues": run["id"]})).await, "ANSWERED");

    assert_has(
        &desk.graphql(&erase(&conversation, "")).await["eraseConversation"],
        json!({"runs": 2, "approvals": 1}),
    );
    is_gone(&desk.app).await;
    assert_has(
        &desk.run_now(&run).await,
        json!({"reason": "ANSWERED", "answer": "[erased]", "input_tokens": 500}),
    );
    assert_eq!(desk.run_now(&other).await, other);
    desk.model.will("desk", [says("Who?")]);
    assert_ended(&desk.run_with(json!({"request": "And?", "continues": run["id"]})).await, "ANSWERED");
}

async fn a_call_that_is_under_way_can_still_report_its_result(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, held_refunds(json!({}))).await;
    let mut pay = call("1", "refund", json!({"amount": 500}));
    pay["conversation"] = json!("c");
    app.decide(&app.check(&pay).await, "approve", json!({})).await.is(200);
    assert_eq!(app.check(&pay).await["verdict"], "allow");
    app.graphql(&erase("c", "")).await;
    app.report(json!({"agent": "worker", "kind": "tool_call", "check": "1", "ok": true})).await;
    assert_eq!(app.alert_names(&root).await, json!([]));
}

async fn only_the_named_agent_and_the_admins_own_subtree_are_touched(app: TestServer) {
    let (ours, _) = (app.root_with("a", json!({})).await, app.root_with("outside", json!({})).await);
    app.agent("b", &ours).await;
    let say = |agent| json!({"agent": agent, "kind": "message", "conversation": "c", "text": SECRET});
    app.report(["a", "b", "outside"].map(say).to_vec().into()).await;
    let still_said = async || app.database.dump().await.iter().filter(|row| row.contains(SECRET)).count();

    let admin = app.issue(json!({"role": "ADMIN", "supervisor_id": ours})).await;
    assert_eq!(admin.graphql(&erase("C", "")).await["eraseConversation"]["events"], 0);
    admin.graphql(&erase("c", r#"agent: "a""#)).await;
    assert_eq!(still_said().await, 2);
    admin.graphql(&erase("c", "")).await;
    assert_eq!((still_said().await, &app.events("outside").await[0]["text"]), (1, &json!(SECRET)));
}

fn said(conversation: &str) -> Value {
    json!({"agent": "worker", "kind": "message", "conversation": conversation, "text": SECRET})
}

async fn a_candidate_that_quotes_it_and_an_intervention_whose_event_has_gone_lose_the_quote(app: TestServer) {
    let root = app.root_over("worker").await;
    let steer = json!([{"type": "steer_agent", "reason": "It said ${event.text}"}]);
    app.enforce(&root, policy("overhear", "INTERVENTION", "event.kind == 'message'", steer)).await;
    app.report(said("c")).await;
    app.run_jobs().await;
    app.answer(&app.commands("worker", "i").await[0], true).await.is(200);
    app.pass(31 * 86_400).await;
    app.server.run_retention().await.unwrap();
    let leak = json!({"agent": "worker", "kind": "alert", "conversation": "c", "alert": {"name": "leak", "summary": SECRET}});
    app.report(vec![leak; 10].into()).await;
    app.cycle(&root).await;
    app.recover("worker", "leak").await;
    let quoting = tables_with(&app.database, SECRET).await;
    assert!(
        ["interventions", "tasks"].iter().all(|table| quoting.iter().any(|it| it == table)),
        "{quoting:?}"
    );

    app.graphql(&erase("c", "")).await;
    is_gone(&app).await;
}

async fn success_is_not_reported_while_a_reader_holds_the_old_pages(app: TestServer) {
    use sea_orm::{ConnectionTrait, TransactionTrait};
    app.root_over("worker").await;
    app.report(said("c")).await;
    let reading = app.database.connect().await.begin().await.unwrap();
    if app.database.url.starts_with("postgres") {
        reading.execute_unprepared("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").await.unwrap();
    }
    reading.execute_unprepared("SELECT COUNT(*) FROM agents").await.unwrap();
    assert_says(&app.graphql_error(&erase("c", ""), "UNAVAILABLE").await, "still holds its old pages");
    reading.rollback().await.unwrap();
    app.graphql(&erase("c", "")).await;
    is_in_no_table_or_file(&app).await;
}
