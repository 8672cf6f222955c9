//! With no setting, a credential is stored nowhere, and the work that needs it still gets it.

use serde_json::json;

use crate::support::*;

on_both_databases!(in_a_run_and_its_notes, in_a_task, in_a_span_that_waits_for_its_parent);

fn token() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

async fn is_not_stored(app: &TestServer) {
    let rows: Vec<_> = app.database.dump().await.into_iter().filter(|row| row.contains(&token())).collect();
    assert_eq!(rows, [""; 0]);
}

async fn in_a_run_and_its_notes(desk: Desk) {
    desk.change(|file| file["agents"][1]["hosted"]["tools"] = json!(["refund", "save_note"])).await;
    desk.hold("refund").await;
    let words = format!("Use {}", token());
    desk.model.will("desk", [delegates("refund", &words), says(&words)]);
    let (note, pay) = (("save_note", json!({"text": words})), ("refund", json!({"key": token()})));
    desk.model.will("refund", [calls([note]), calls([pay]), says(&words)]);
    let run = desk.run(&words).await;
    is_not_stored(&desk.app).await;

    let desk = desk.restart().await;
    let run = desk.reply(&run, "approve", json!({})).await;
    assert_ended(&run, "ANSWERED");
    assert_eq!(desk.tools.take()[0].body, json!({"key": token()}));
    assert_says(&run["answer"], "Use [masked:");
    is_not_stored(&desk.app).await;
}

async fn in_a_task(app: TestServer) {
    let root = app.root_over("worker").await;
    let (title, payload) = (format!("Push with {}", token()), json!({"key": token()}));
    let id = app.create("tasks", json!({"supervisor_id": root, "title": title, "payload": payload})).await;
    assert_says(&app.task(&id).await["title"], "Push with [masked:");
    is_not_stored(&app).await;

    let claimed = app.claim("worker").await;
    assert_has(&claimed, json!({"title": title, "payload": payload}));
    let done = json!({"lease_id": claimed["lease_id"], "result": payload});
    app.post(&format!("tasks/{id}/complete"), done).await.is(200);
    is_not_stored(&app).await;
}

async fn in_a_span_that_waits_for_its_parent(app: TestServer) {
    let root = app.root_over("worker").await;
    let raw = json!([{"type": "alert", "name": "saw_it"}]);
    app.enforce(&root, policy("raw", "INTERVENTION", "tool.args.key.startsWith('ghp_')", raw)).await;
    app.export(&[span(1, 2, 1, tool_use("push", json!({"key": token()})))]).await;
    is_not_stored(&app).await;
    app.export(&[span(1, 1, 0, agent_run("worker"))]).await;
    app.run_jobs().await;
    assert_eq!(app.open_alerts(&root).await, json!(["saw_it"]));
    is_not_stored(&app).await;
}
