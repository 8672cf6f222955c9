use serde_json::json;

use crate::support::{Script, TestServer, assert_has, text};

on_both_databases!(
    a_webhook_performs_commands_for_agents_with_no_executor_of_their_own,
    a_retry_does_not_undo_a_later_command
);

async fn a_webhook_performs_commands_for_agents_with_no_executor_of_their_own(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let (executor, _) = app.listen(&root, json!({"channel_type": "EXECUTOR", "name": "cluster"})).await;
    let (people, _) = app.listen(&root, json!({"kinds": ["INTERVENTION"]})).await;
    let restart = async |answers: Vec<Script>| {
        executor.will(answers);
        let id = app.intervene("RESTART", "a").await;
        app.run_jobs().await;
        id
    };

    let id = restart(vec![Script::status(503)]).await;
    app.pass(5).await;
    assert_eq!(app.intervention(&id).await["status"], "COMPLETED");
    let attempts = executor.take();
    assert_has(
        &attempts[0].body,
        json!({"type": "command", "data": {"intervention_type": "AGENT_RESTART", "agent": {"name": "a"}}}),
    );
    assert!(
        attempts.len() == 2
            && attempts.iter().all(|attempt| attempt.header("webhook-id") == attempts[0].body["data"]["id"])
    );

    let id = restart(vec![Script::body(json!({"ok": false, "message": "no such pod"}))]).await;
    let cause = "webhook cluster reported failure: no such pod";
    assert_has(&app.intervention(&id).await, json!({"status": "FAILED", "error_message": cause}));
    assert_has(
        &people.notices(),
        json!([{"type": "intervention.failed", "title": "Restart a", "detail": cause}]),
    );

    let id = restart((0..9).map(|_| Script::status(503)).take(2).collect()).await;
    app.pass(5).await;
    executor.take();
    app.pass(295).await;
    assert_has(&app.intervention(&id).await, json!({"status": "FAILED", "outcome": "UNKNOWN"}));
    assert_eq!(executor.count(), 0, "a withdrawn command was sent again");

    let id = restart(vec![Script::status(202)]).await;
    assert_eq!(
        (app.commands("a", "pod").await, app.intervention(&id).await["status"].take()),
        (json!([]), json!("EXECUTING"))
    );
    let command = text(&executor.take()[0].body["data"]["id"]);
    app.issue(json!({"role": "AGENT", "agent": "a"}))
        .await
        .answer(&json!({"id": command}), true)
        .await
        .is(200);
    assert_eq!(app.intervention(&id).await["status"], "COMPLETED");

    restart(Vec::new()).await;
    assert_eq!((app.commands("a", "pod").await.as_array().unwrap().len(), executor.count()), (1, 0));
}

async fn a_retry_does_not_undo_a_later_command(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let (executor, _) = app.listen(&root, json!({"channel_type": "EXECUTOR"})).await;
    executor.will([Script::status(503)]);
    let pause = app.intervene("PAUSE", "a").await;
    app.run_jobs().await;
    app.intervene("RESUME", "a").await;
    app.run_jobs().await;
    app.pass(5).await;
    let sent: Vec<_> =
        executor.take().iter().map(|request| text(&request.body["data"]["intervention_type"])).collect();
    assert_eq!(sent, ["AGENT_PAUSE", "AGENT_RESUME"]);
    assert!(
        text(&app.intervention(&pause).await["error_message"]).ends_with("a later command has overtaken it")
    );
}
