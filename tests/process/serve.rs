use std::{fs, os::unix::fs::PermissionsExt};

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    Api, PASSWORD, Program, Reply, ServerProcess, Socket, assert_has, free_port, watchbill,
};

on_both_databases!(every_acknowledged_event_survives_a_kill, sigterm_stops_it_in_good_order);

async fn every_acknowledged_event_survives_a_kill(mut server: ServerProcess) {
    let event = |id: &str| json!({"agent": "a", "kind": "task", "id": id});
    let api = Api::clone(&server);
    let (enough, mut progress) = tokio::sync::mpsc::unbounded_channel();
    let sender = async |client: u32| {
        let mut acknowledged = Vec::new();
        for n in 0..1_000 {
            let event = event(&format!("{client}-{n}"));
            let Ok(response) = api.request(Method::POST, "events").json(&event).send().await else { break };
            assert_eq!(response.status(), 200);
            acknowledged.push(event);
            enough.send(()).unwrap();
        }
        acknowledged
    };
    let killer = async {
        for _ in 0..100 {
            progress.recv().await;
        }
        server.kill().await;
    };
    let acknowledged = tokio::join!(join_all((0..8).map(sender)), killer).0.concat();

    server.start_again().await;
    assert_has(
        &server.post("events", json!(acknowledged)).await.is(200),
        json!({"accepted": 0, "duplicates": acknowledged.len()}),
    );
}

async fn sigterm_stops_it_in_good_order(mut server: ServerProcess) {
    assert_eq!(server.anonymous().get("/readyz").await.is(200)["status"], "ready");
    let root = server.supervisor("line\u{2028}break \"quoted\"", None).await;
    let mut socket = Socket::connect(&server).await;
    server.program.signal(Signal::SIGTERM);
    assert_eq!(socket.next().await["code"], 1001);
    assert!(server.program.exit().await.success());

    let log: Vec<Value> =
        server.program.read("stderr").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(log.iter().all(|line| line["level"] == "INFO"), "{log:?}");
    assert!(
        log.iter().any(|line| line["action"] == "created"
            && line["subject"] == root
            && line["actor"] == "env:admin-token"),
        "{log:?}"
    );
}

#[tokio::test]
async fn the_first_start_makes_a_private_database_and_prints_a_setup_link() {
    let home = tempfile::tempdir().unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let server = Program::start(
        watchbill()
            .arg("serve")
            .env("WATCHBILL_LISTEN", &address)
            .env("HOME", home.path())
            .env("XDG_DATA_HOME", home.path()),
    );
    let printed = server.wrote("stdout", "/setup#").await;
    let link = printed.split_once("/setup#").unwrap().1.trim();
    assert!(!server.read("stderr").contains(link));

    let api = Api::new(&format!("http://{address}"));
    api.get("supervisors").await.is(401);
    api.with_token("").get("supervisors").await.is(401);
    api.post("setup", json!({"link": link, "username": "admin", "password": PASSWORD})).await.is(201);
    let folder =
        if cfg!(target_os = "macos") { "Library/Application Support/watchbill" } else { "watchbill" };
    assert_eq!(
        fs::metadata(home.path().join(folder).join("watchbill.db")).unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[tokio::test]
async fn flags_override_the_config_file_which_sets_the_limits() {
    let folder = tempfile::tempdir().unwrap();
    let (config, address) = (folder.path().join("watchbill.toml"), format!("127.0.0.1:{}", free_port()));
    fs::write(&config, "\u{feff}listen = '127.0.0.1:1'\r\ndatabase = 'sqlite://from file.db'\r\n[limits]\r\nname_chars = 5\r\n").unwrap();
    let server = Program::start(
        watchbill()
            .args(["serve", "--listen", &address, "--config"])
            .arg(&config)
            .env("WATCHBILL_ADMIN_TOKEN", "t"),
    );
    server.wrote("stdout", "running").await;
    Api::new(&format!("http://{address}"))
        .with_token("t")
        .post("supervisors", json!({"name": "sixsix"}))
        .await
        .refuses(400, "1 to 5 characters");
    assert!(server.folder.path().join("from file.db").exists());
}

#[tokio::test]
async fn bad_settings_are_refused_with_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("watchbill.toml");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = format!("database = 'postgres://user:hunter2@127.0.0.1:{}/db'", free_port());
    let cases = [
        ("[limits]\nbody = 1", "unknown field `body`"),
        ("approval_deadline = '60'", "expected a duration"),
        ("public_url = 'https://example.com/under/a/path'", "with no path"),
        ("database = 'mysql://user:hunter2@localhost/db'", "sqlite:// or postgres://"),
        ("database = 'sqlite://:memory:'", "a file is needed"),
        (&closed, "cannot connect to PostgreSQL"),
    ];
    for (settings, cause) in cases {
        fs::write(&config, settings).unwrap();
        let mut server =
            Program::start(watchbill().args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(&config));
        assert_eq!(server.exit().await.code(), Some(1));
        let said = server.read("stderr");
        assert!(said.contains(cause) && !said.contains("hunter2"), "{settings}: {said}");
    }
    let mut server = Program::start(watchbill().args([
        "serve",
        "--database",
        "sqlite://a.db",
        "--listen",
        &taken.local_addr().unwrap().to_string(),
    ]));
    assert_eq!(server.exit().await.code(), Some(1));
    assert!(server.read("stderr").contains("cannot listen on"));
}

#[tokio::test]
async fn the_dashboard_is_served_under_a_strict_content_policy() {
    let server = ServerProcess::on_sqlite().await;
    let browse = async |path| {
        Reply::to(server.anonymous().request(Method::GET, path).header("accept", "text/html")).await
    };
    let page = browse("/agents/anything").await;
    let policy = page.headers["content-security-policy"].to_str().unwrap().to_owned();
    assert!(
        policy.starts_with("default-src 'none'")
            && policy.contains("'sha256-")
            && !policy.contains("unsafe-inline"),
        "{policy}"
    );
    assert!(!page.is(200).as_str().unwrap().contains("://"), "the page names another origin");

    assert_eq!(browse("/graphiql").await.headers["location"], "/sign-in?next=/graphiql");
    for path in ["/../Cargo.toml", "/%2e%2e/%2e%2e/Cargo.toml", "/explorer/index.html"] {
        server.anonymous().get(path).await.is(404);
    }
}

#[tokio::test]
async fn a_requests_id_is_in_its_answer_and_in_what_it_logs() {
    let server = ServerProcess::on_sqlite().await;
    let request =
        server.request(reqwest::Method::POST, "supervisors").header("x-request-id", "from-the-proxy");
    let reply = crate::support::Reply::to(request.json(&json!({"name": "root"}))).await;
    assert_eq!(reply.headers["x-request-id"], "from-the-proxy");
    let log = server.program.wrote("stderr", "from-the-proxy").await;
    let line: serde_json::Value =
        serde_json::from_str(log.lines().find(|line| line.contains("from-the-proxy")).unwrap()).unwrap();
    assert_eq!(
        (&line["message"], &line["span"]),
        (&json!("changed"), &json!({"name": "request", "id": "from-the-proxy"}))
    );
    let own_id = async || server.get("/healthz").await.headers["x-request-id"].clone();
    assert_ne!(own_id().await, own_id().await);
}
