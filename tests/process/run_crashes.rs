//! A real server is killed in the middle of a run, and another takes the run up.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use sea_orm::ConnectionTrait;
use serde_json::{Value, json};
use watchbill::clock::Clock;

use crate::support::*;

on_both_databases!(
    a_kill_at_any_write_of_the_journal_repeats_no_tool,
    a_kill_during_any_call_repeats_no_tool
);

/// The refund's five model calls and two tool calls, at one address. The nth of them never answers.
async fn far_end(hangs_at: usize) -> Receiver {
    let (receiver, count) = (Receiver::start().await, Arc::new(AtomicUsize::new(0)));
    receiver.otherwise(move |request| {
        let answer = match request.path.as_str() {
            "/chat/completions" => match (&*speaker(&request.body), results_in(&request.body).len()) {
                ("desk", 0) => delegates("refund", "x"),
                ("refund", 0) => calls([("send_mail", json!({}))]),
                ("refund", 1) => calls([("refund", json!({}))]),
                _ => says("Done"),
            },
            _ => Script::body(json!("ok")),
        };
        if count.fetch_add(1, Ordering::Relaxed) + 1 == hangs_at { answer.held().0 } else { answer }
    });
    receiver
}

async fn set_up(engine: Engine, far_end: &Receiver) -> (ServerProcess, Value) {
    let server = ServerProcess::from_engine(engine).await;
    server.add_model(&far_end.url, json!({})).await;
    let id = server.apply_root(&desk_file(&far_end.url)).await;
    (server, json!({"supervisor_id": id, "request": "go"}))
}

/// Finishes the run long after, saying no to any repeat. Gives how many outcomes were unknown.
async fn take_up(database: Database, run: &Value, far_end: &Receiver) -> usize {
    let app = TestServer::on(database, Clock::manual(Clock::System.now() + Duration::from_secs(3600))).await;
    app.run_jobs().await;
    let questions = app.pending_approvals().await;
    for question in questions.as_array().unwrap() {
        assert_eq!(question["kind"], "UNKNOWN_OUTCOME");
        app.settle(question, "reject", json!({})).await.is(200);
    }
    app.run_jobs().await;
    let run = app.run_now(run).await;
    let reason = if questions == json!([]) { "ANSWERED" } else { "AGENT_FAILED" };
    assert_has(&run, json!({"reason": reason, "answer": "Done", "input_tokens": 500}));
    let tools: Vec<String> = far_end
        .take()
        .into_iter()
        .map(|request| request.path)
        .filter(|path| path != "/chat/completions")
        .collect();
    assert_eq!(tools, ["/send_mail", "/refund"]);
    assert_eq!(app.get("agents/refund").await.is(200)["input_tokens"], 300);
    assert_eq!(app.alert_names(&text(&run["supervisor_id"])).await, json!([]));
    questions.as_array().unwrap().len()
}

async fn a_kill_during_any_call_repeats_no_tool(engine: Engine) {
    let mut unknown = Vec::new();
    for nth in 1..=7 {
        let far_end = far_end(nth).await;
        let (mut server, input) = set_up(engine, &far_end).await;
        let run = server.post("runs", input).await.is(201);
        far_end.has_got(nth).await;
        server.kill().await;
        unknown.push(take_up(server.database, &run, &far_end).await);
    }
    assert_eq!(unknown, [0, 0, 1, 0, 1, 0, 0]);
}

/// The database refuses the run's nth write and all after it, which holds the server at that very
/// boundary until it is killed.
async fn a_kill_at_any_write_of_the_journal_repeats_no_tool(engine: Engine) {
    const WRITES: usize = 19;
    let mut unknown = 0;
    for nth in 1..=WRITES {
        let far_end = far_end(0).await;
        let (mut server, input) = set_up(engine, &far_end).await;
        let is_due = format!("(SELECT COUNT(*) FROM feed_entries WHERE topic = 'RUN') >= {nth}");
        let (block, unblock) = match engine {
            Engine::Sqlite => (
                format!("CREATE TRIGGER crash BEFORE INSERT ON feed_entries WHEN NEW.topic = 'RUN' AND {is_due} BEGIN SELECT RAISE(ABORT, 'crash'); END"),
                "DROP TRIGGER crash",
            ),
            Engine::Postgres => (
                format!(
                    "CREATE FUNCTION crash() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.topic = 'RUN' AND {is_due} THEN RAISE 'crash'; END IF; RETURN NEW; END $$;
                     CREATE TRIGGER crash BEFORE INSERT ON feed_entries FOR EACH ROW EXECUTE FUNCTION crash()"
                ),
                "DROP TRIGGER crash ON feed_entries",
            ),
        };
        let sql = server.database.connect().await;
        sql.execute_unprepared(&block).await.unwrap();
        let run = server.post("runs", input).await.is(201);
        server.program.wrote("stderr", "a job failed").await;
        server.kill().await;
        sql.execute_unprepared(unblock).await.unwrap();
        let written =
            server.database.texts("SELECT action FROM feed_entries WHERE topic = 'RUN'").await.len();
        sql.close().await.unwrap();
        // Several steps share a commit.
        assert!((nth.saturating_sub(3)..=nth).contains(&written), "{written} of {nth}");
        unknown += take_up(server.database, &run, &far_end).await;
    }
    assert_eq!(unknown, 4, "only at each of the two results, and at the step that shares its commit");
}
