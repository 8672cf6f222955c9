//! Databases that earlier versions have filled open whole, and earlier versions go on working on later ones.

mod fill;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    process::Command,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};
use watchbill::clock::Clock;
use watchbill_migration::{Migrator, MigratorTrait};

use crate::support::*;

on_both_databases!(
    every_kept_database_opens_whole_and_its_work_goes_on,
    a_stored_token_finds_its_owner_through_other_tokens,
    stored_events_become_conversations
);

async fn stored_events_become_conversations(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce_example(&root, "look-up-before-changing").await;
    app.report_result(&app.check_in("c", "get_order", json!({"order": 7})).await, Value::Null).await;
    app.check_in("c", "refund", json!({"order": 8})).await;
    let mut spend = model_call(json!({"input_tokens": 9, "output_tokens": 1, "cost": 0.5}));
    spend["conversation"] = json!("c");
    app.report(json!([spend, heartbeat("worker"), made("d", "t", json!({}), Value::Null)])).await;
    let read = async |app: &Api| (app.get("conversations").await.is(200), app.timeline("worker", "c").await);
    let before = read(&app).await;

    let TestServer { server, database, clock, .. } = app;
    server.stop().await;
    let undo = "DROP TABLE conversations; DROP TABLE conversation_parts; DROP TABLE chat_logs; DROP TABLE risk_model;
                ALTER TABLE supervisors DROP COLUMN capture; ALTER TABLE alerts DROP COLUMN conversation;
                DELETE FROM seaql_migrations WHERE version = 'm0019_conversations'";
    database.execute(undo).await;
    let app = TestServer::on(database, clock).await;
    assert_eq!(read(&app).await, before);
    assert_eq!(app.check_in("c", "refund", json!({"order": 7})).await["verdict"], "allow");
}

async fn a_stored_token_finds_its_owner_through_other_tokens(engine: Engine) {
    let database = Database::create(engine).await;
    let create = if engine == Engine::Sqlite { "?mode=rwc" } else { "" };
    let connection = Database::at(&format!("{}{create}", database.url)).connect().await;
    Migrator::up(&connection, Some(12)).await.unwrap();
    database.execute("INSERT INTO users (id, username, password_hash, role, groups, disabled, created_at, updated_at) VALUES ('u', 'ann', '', 'ADMIN', '[]', FALSE, 0, 0)").await;
    for (id, maker) in
        [("1", "ann"), ("2", "token:1"), ("3", "token:2"), ("4", "env:admin-token"), ("5", "token:4")]
    {
        let columns = "id, name, secret_hash, role, can_approve, fleet, created_by, created_at";
        database.execute(&format!("INSERT INTO tokens ({columns}) VALUES ('{id}', '{id}', '{id}', 'ADMIN', TRUE, FALSE, '{maker}', 0)")).await;
    }
    Migrator::up(&connection, None).await.unwrap();
    assert_eq!(
        database.texts("SELECT COALESCE(owner_id, '') FROM tokens ORDER BY id").await,
        ["u", "u", "u", "", ""]
    );
}

/// The database, and what the API answered on it.
fn files(format: &Path, engine: Engine) -> [PathBuf; 2] {
    let name = if engine == Engine::Sqlite { "sqlite.db" } else { "postgres.sql" };
    [format!("{name}.gz"), format!("{name}.answers.gz")].map(|file| format.join(file))
}

fn unpack(file: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(file).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

async fn row_counts(database: &Database) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for row in database.dump().await {
        *counts.entry(row.split(' ').next().unwrap().to_owned()).or_default() += 1;
    }
    counts
}

async fn every_kept_database_opens_whole_and_its_work_goes_on(engine: Engine) {
    let formats: Vec<_> =
        fs::read_dir(in_checkout("tests/fixtures")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!formats.is_empty());
    for format in formats {
        let ([stored, answers], database) =
            (files(&format, engine).map(|file| unpack(&file)), Database::create(engine).await);
        match database.url.strip_prefix("sqlite://") {
            Some(path) => fs::write(path, stored).unwrap(),
            None => database.execute(&String::from_utf8(stored).unwrap()).await,
        }
        let (before, kept) =
            (row_counts(&database).await, serde_json::from_slice::<Value>(&answers).unwrap());
        let totals = |table: &str| {
            format!(
                "SELECT day || agent_id || ' ' || SUM(cost) || ' ' || CAST(SUM(tokens) AS BIGINT) FROM {table} GROUP BY day, agent_id ORDER BY 1"
            )
        };
        let spent =
            if before.contains_key("spending") { database.texts(&totals("spending")).await } else { vec![] };
        let app = TestServer::on(database, Clock::manual(text(&kept["at"]).parse().unwrap())).await;
        assert_eq!(app.database.texts(&totals("costs")).await, spent);
        let mut after = row_counts(&app.database).await;
        after.insert("spending".to_owned(), after.get("costs").copied().unwrap_or_default());
        assert_eq!(before.iter().find(|(table, rows)| after.get(*table) < Some(rows)), None);
        assert_has(&app.database.verified(&["--head", &text(&kept["head"])]), json!({"fault": null}));
        for (question, answer) in kept["answers"].as_object().unwrap() {
            assert_has(&fill::ask(&app, question).await, answer.clone());
        }
        let by_people = "tokens JOIN users ON users.username = tokens.created_by";
        assert_eq!(
            app.database.count(&format!("{by_people} WHERE owner_id = users.id")).await,
            app.database.count(by_people).await
        );
        fill::work_goes_on(app, &kept).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it is no test: it writes the fixtures of the newest migration"]
async fn write_fixtures() {
    let format = in_checkout("tests/fixtures").join(Migrator::migrations().last().unwrap().name());
    fs::create_dir_all(&format).unwrap();
    for engine in [Engine::Sqlite, Engine::Postgres] {
        let (TestServer { server, database, .. }, kept) = fill::fill(engine).await;
        server.stop().await;
        println!("{:?}", row_counts(&database).await);
        let stored = match database.url.strip_prefix("sqlite://") {
            Some(path) => fs::read(path).unwrap(),
            None => {
                let dump = Command::new(postgres_programs().join("pg_dump"))
                    .args(["--inserts", "--no-owner", &database.url])
                    .output();
                // Those lines are orders to psql, and no SQL.
                let is_sql =
                    |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
                String::from_utf8(dump.unwrap().stdout)
                    .unwrap()
                    .split_inclusive('\n')
                    .filter(is_sql)
                    .collect::<String>()
                    .into()
            }
        };
        for (file, bytes) in files(&format, engine).iter().zip([stored, kept.to_string().into()]) {
            GzEncoder::new(File::create(file).unwrap(), Compression::best()).write_all(&bytes).unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_migration_only_adds_unless_it_shuts_older_releases_out() {
    let database = Database::create(Engine::Postgres).await;
    let connection = database.connect().await;
    let columns = "SELECT concat_ws(' ', table_name, column_name, data_type, CASE WHEN is_nullable = 'NO' AND column_default IS NULL THEN 'required' END)
                   FROM information_schema.columns WHERE table_schema = 'public'";
    let (names, mut before) = (Migrator::migrations(), Vec::<String>::new());
    for migration in names.iter().map(|migration| migration.name()) {
        Migrator::up(&connection, Some(1)).await.unwrap();
        let after = database.texts(columns).await;
        let is_old_table =
            |column: &str| before.iter().any(|old| old.split(' ').next() == column.split(' ').next());
        let lost = before.iter().filter(|old| !after.iter().any(|new| old.starts_with(new)));
        let demanded = after
            .iter()
            .filter(|new| new.ends_with("required") && !before.contains(new) && is_old_table(new));
        let breaks: Vec<_> = lost.chain(demanded).collect();
        assert!(
            breaks.is_empty() || database.texts("SELECT needs FROM compatibility").await == [migration],
            "{migration}: {breaks:?}"
        );
        before = after;
    }
    assert!(before.len() > 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_migration_shows_its_progress_and_survives_a_kill() {
    let database = Database::create(Engine::Sqlite).await;
    let [stored, _] = files(&in_checkout("tests/fixtures/m0012_gateway"), Engine::Sqlite);
    fs::write(database.url.trim_start_matches("sqlite://"), unpack(&stored)).unwrap();
    let columns = "kind, at, received_at, body, facts, surroundings, decision";
    database
        .execute(&format!(
            "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT 100000)
             INSERT INTO events (agent_id, number, client_id, {columns})
             SELECT agent_id, (SELECT MAX(last_event_number) FROM agents) + n, hex(randomblob(16)), {columns}
             FROM copies, (SELECT * FROM events ORDER BY seq LIMIT 1);
             UPDATE agents SET last_event_number = (SELECT MAX(number) FROM events WHERE agent_id = id)
             WHERE id = (SELECT agent_id FROM events ORDER BY seq LIMIT 1)"
        ))
        .await;
    let (events, with_ids) =
        (database.count("events").await, database.count("events WHERE client_id IS NOT NULL").await);
    let migrate = || Program::start(watchbill().args(["migrate", "--database", &database.url]));

    let mut killed = migrate();
    killed.wrote("stderr", "migrating the stored events: 0% done").await;
    killed.signal(nix::sys::signal::Signal::SIGKILL);
    killed.exit().await;
    assert!(migrate().exit().await.success());
    assert_eq!((database.count("agent_events").await, database.count("event_ids").await), (events, with_ids));
    assert_eq!(database.texts("PRAGMA integrity_check").await, ["ok"]);
}
