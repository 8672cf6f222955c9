//! `watchbill audit verify`, `backup` and `migrate`.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use sea_orm::ConnectionTrait;
use serde_json::{Value, json};
use tempfile::TempDir;
use watchbill::clock::Clock;

use crate::support::*;

on_both_databases!(
    verify_finds_each_edit_and_removal,
    a_newer_database_is_used_only_if_it_has_only_been_added_to,
    after_a_restore_a_cursor_of_the_lost_history_is_told_to_refetch
);

/// A new database with what a backup of this one holds.
async fn restored_copy(database: &Database, engine: Engine) -> Database {
    let copy = Database::create(engine).await;
    if let Some(path) = copy.url.strip_prefix("sqlite://") {
        succeeds(&database.url, &["backup", path]).await;
    } else {
        let script = r#""$0/pg_dump" --no-owner "$1" | "$0/psql" --quiet "$2""#;
        let mut restore = std::process::Command::new("sh");
        restore.args(["-c", script]).arg(postgres_programs()).args([&database.url, &copy.url]);
        assert!(Program::start(&mut restore).exit().await.success());
    }
    copy
}

async fn after_a_restore_a_cursor_of_the_lost_history_is_told_to_refetch(engine: Engine) {
    let app: TestServer = prepare(engine).await;
    let root = app.supervisor("root", None).await;
    let (kept, copy) = (app.feed_cursor().await, restored_copy(&app.database, engine).await);
    app.agent("lost", &root).await;
    let (lost, lost_head) = (app.feed_cursor().await, text(&app.database.verified(&[])["head"]));
    assert_eq!(app.restart().await.feed_cursor().await, lost);

    let restored = TestServer::on(copy, Clock::System).await;
    for name in ["a", "b"] {
        restored.agent(name, &root).await;
    }
    let follow = |after: &str| format!(r#"subscription {{ changes(after: "{after}") {{ action }} }}"#);
    let refusal = Socket::run(&restored, &follow(&lost)).await.next().await;
    assert_eq!(refusal["payload"][0]["extensions"]["refetch"], true, "{refusal}");
    let seen = Socket::run(&restored, &follow(&kept)).await.items(3).await;
    assert_eq!(each(&seen, "action"), json!(["restored", "registered", "registered"]));
    assert_has(&restored.database.verified(&[]), json!({"entries": 5, "fault": null}));
    assert_says(&restored.database.verified(&["--head", &lost_head])["fault"], "restored from");
}

/// Whether it succeeded, and all that it wrote.
async fn run(database: &str, arguments: &[&str]) -> (bool, String) {
    let mut program = Program::start(watchbill().args(arguments).args(["--database", database]));
    (program.exit().await.success(), program.read("stdout") + &program.read("stderr"))
}

async fn succeeds(database: &str, arguments: &[&str]) -> Value {
    let (is_done, printed) = run(database, &[arguments, &["--json"]].concat()).await;
    assert!(is_done, "{printed}");
    serde_json::from_str(&printed).unwrap()
}

async fn fails(database: &str, arguments: &[&str], words: &str) {
    let (is_done, printed) = run(database, arguments).await;
    assert!(!is_done && printed.contains(words), "expected `{words}` in {printed}");
}

async fn verify_finds_each_edit_and_removal(app: TestServer) {
    let (url, verify) = (&app.database.url, ["audit", "verify"]);
    assert_eq!(succeeds(url, &verify).await["head"], "0:");
    let root = app.supervisor("root", None).await;
    for name in ["a", "b"] {
        app.agent(name, &root).await;
    }
    let kept = text(&succeeds(url, &verify).await["head"]);
    app.agent("c", &root).await;
    let with_head = ["audit", "verify", "--head", &kept];
    assert_has(&succeeds(url, &with_head).await, json!({"entries": 5, "fault": null}));

    app.database.execute("CREATE TABLE entries AS SELECT * FROM feed_entries; CREATE TABLE head AS SELECT * FROM feed_head",
    )
    .await;
    let cut_short = "DELETE FROM feed_entries WHERE seq > 3; UPDATE feed_head SET seq = 3, hash = (SELECT hash FROM entries WHERE seq = 3)";
    for (tampering, words) in [
        ("UPDATE feed_entries SET actor = 'other' WHERE seq = 2", "entry 2 has been edited"),
        ("UPDATE feed_entries SET topic = 'NONSENSE' WHERE seq = 3", "entry 3 has been edited"),
        ("UPDATE feed_entries SET payload = '{}' WHERE seq = 4", "the payload of entry 4 has been edited"),
        ("DELETE FROM feed_entries WHERE seq = 1", "entries 1 to 1 have been removed"),
        ("DELETE FROM feed_entries WHERE seq IN (2, 3)", "entries 2 to 3 have been removed"),
        ("DELETE FROM feed_entries WHERE seq = 5", "entries 5 to 5 have been removed"),
        ("UPDATE feed_head SET seq = 4", "the stored head is not that of the last entry"),
        (cut_short, "entries 4 to 4 have been removed"),
    ] {
        app.database.execute(tampering).await;
        fails(url, &with_head, words).await;
        let undo = "DELETE FROM feed_entries; DELETE FROM feed_head; INSERT INTO feed_entries SELECT * FROM entries; INSERT INTO feed_head SELECT * FROM head";
        app.database.execute(undo).await;
    }
    app.database.execute("UPDATE feed_entries SET payload = NULL WHERE seq = 3").await;
    assert_has(&succeeds(url, &with_head).await, json!({"entries": 5, "erased": 1}));

    // Whoever can write the database can make a chain that holds. Only a head that was kept shows it.
    app.database.execute(cut_short).await;
    app.agent("forged", &root).await;
    succeeds(url, &verify).await;
    fails(url, &with_head, "is not the one whose head was kept").await;
    fails(url, &["audit", "verify", "--head", "4:abc"], "CURSOR:HASH").await;
}

async fn a_newer_database_is_used_only_if_it_has_only_been_added_to(engine: Engine) {
    let database = Database::create(engine).await;
    assert_eq!(succeeds(&database.url, &["migrate"]).await["applied"][0], "m0001_base");
    database.execute("INSERT INTO seaql_migrations VALUES ('m9999_later', 0); ALTER TABLE supervisors ADD COLUMN later TEXT").await;
    assert_eq!(succeeds(&database.url, &["migrate"]).await["applied"], json!([]));
    let TestServer { server, database, .. } = {
        let app = TestServer::on(database, Clock::System).await;
        app.supervisor("root", None).await;
        app
    };
    server.stop().await;

    database.execute("UPDATE compatibility SET needs = 'm9999_later'").await;
    let before = database.dump().await;
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["migrate"], &["audit", "verify"]] {
        fails(&database.url, command, "needs a release with the migration m9999_later").await;
    }
    assert_eq!(database.dump().await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_load_holds_all_that_was_acknowledged_before_it() {
    let (server, folder) = (ServerProcess::on_sqlite().await, TempDir::new().unwrap());
    let (url, file) = (&server.database.url, folder.path().join("it's a copy.db"));
    let (backup, root) = (["backup", file.to_str().unwrap()], server.supervisor("root", None).await);
    let register = async |n: usize| server.agent(&format!("agent-{n}"), &root).await;
    for n in 0..10 {
        register(n).await;
    }
    let load = async {
        for n in (10..500).take_while(|_| !file.exists()) {
            register(n).await;
        }
    };
    tokio::join!(succeeds(url, &backup), load);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    let restored = Database::create(Engine::Sqlite).await;
    fs::copy(&file, restored.url.trim_start_matches("sqlite://")).unwrap();
    let entries = succeeds(&restored.url, &["audit", "verify"]).await["entries"].as_u64().unwrap();
    let agents = TestServer::on(restored, Clock::System).await.get("agents?first=500").await.is(200)["items"]
        .as_array()
        .unwrap()
        .len();
    assert!(agents >= 10 && entries == agents as u64 + 2, "{agents} agents, {entries} entries");

    fails(url, &backup, "exists already").await;
    fails("sqlite://missing.db", &["backup", "x"], "there is no database at missing.db").await;
    fails("postgres://127.0.0.1/x", &["backup", "x"], "pg_dump").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_moves_to_postgresql_whole_and_work_goes_on_there() {
    let desk: Desk = prepare(Engine::Sqlite).await;
    desk.hold("refund").await;
    desk.user("mate", "OPERATOR").await;
    let (older, newer) = (desk.supervisor("older", None).await, desk.supervisor("newer", None).await);
    desk.put(&format!("supervisors/{older}"), json!({"parent_id": newer})).await.is(200);
    desk.agent("a", &older).await;
    desk.report((0..450).map(|n| json!({"agent": "a", "kind": "metric", "metrics": {"load": f64::from(n) / 7.0}, "text": "é\u{0}"})).collect()).await;
    desk.report(alert("a", "leak", "ERROR")).await;
    desk.import(&older, TWO_ROADMAPS).await;
    desk.approve_all(&older).await;
    desk.model.will("desk", [delegates("refund", "Pay"), says("Paid")]);
    desk.model.will("refund", [calls([("refund", json!({"order": 1}))]), says("Done")]);
    let waiting = desk.run("Refund 1").await;
    let state = async |api: &Api| {
        let paths = [
            "supervisors",
            "agents",
            "tasks",
            "approvals",
            "policies",
            &format!("runs/{}", text(&waiting["id"])),
            &format!("supervisors/{newer}/alerts"),
        ]
        .map(str::to_owned);
        (
            futures_util::future::join_all(paths.iter().map(async |path| api.get(path).await.is(200))).await,
            api.events("a").await,
        )
    };
    let before = state(&desk).await;

    let (Desk { app, tools, model: _model, .. }, target) = (desk, Database::create(Engine::Postgres).await);
    let (from, moving) =
        (app.database.url.clone(), ["migrate", "--to", &target.url.clone()].map(str::to_owned));
    let moving = moving.each_ref().map(String::as_str);
    fails(&from, &moving, "stop its server first").await;
    let TestServer { server, clock, database, .. } = app;
    server.stop().await;
    let stored = database.dump().await;
    let rows = succeeds(&from, &moving).await["rows"].take();
    assert!(rows["events"].as_u64() > Some(450), "{rows}");
    // PostgreSQL has indexes in place of the tables of keys.
    let shared =
        stored.iter().filter(|row| !row.starts_with("event_ids ") && !row.starts_with("event_numbers "));
    assert_eq!(target.dump().await.len(), shared.count());
    assert_eq!(database.dump().await, stored);
    assert_eq!(
        succeeds(&target.url, &["audit", "verify"]).await,
        succeeds(&from, &["audit", "verify"]).await
    );
    fails(&from, &moving, "in use already").await;

    let app = TestServer::on(target, clock).await;
    assert_eq!(state(&app).await, before);
    app.clock.advance(Duration::from_secs(1));
    app.sign_in("mate").await;
    app.settle(&app.question().await, "approve", json!({})).await.is(200);
    app.run_jobs().await;
    assert_eq!((&app.run_now(&waiting).await["answer"], tools.take().len()), (&json!("Paid"), 1));
    assert_eq!(app.work_once("a").await, "Cut the canvas");
    let orphan = "INSERT INTO hostings VALUES ('nobody', '{}')";
    assert_says(&app.database.connect().await.execute_unprepared(orphan).await.unwrap_err(), "foreign key");
}
