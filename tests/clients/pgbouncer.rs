//! PgBouncer with its defaults, which pool by session.

use std::{fs, process::Command};

use nix::unistd::geteuid;
use sea_orm::{ConnectionTrait, DbBackend, Statement};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_server_works_behind_it_and_keeps_its_session_settings() {
    let database = Database::create(Engine::Postgres).await;
    let mut url: url::Url = database.url.parse().unwrap();
    let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
    let [settings, users] = ["pgbouncer.ini", "users"].map(|name| folder.path().join(name));
    fs::write(&users, "\"postgres\" \"\"\n").unwrap();
    let own = format!(
        "listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {}",
        users.display()
    );
    fs::write(
        &settings,
        format!("[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\n{own}\n", url.port().unwrap()),
    )
    .unwrap();
    let mut command = Command::new("pgbouncer");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    // It refuses to run as root.
    command.args(geteuid().is_root().then_some("--user=postgres"));
    let bouncer = Program::start(command.arg(settings));
    bouncer.wrote("stderr", "process up").await;

    url.set_port(Some(port)).unwrap();
    url.set_query(None);
    let server = ServerProcess::on(Database::at(url.as_str())).await;
    let root = server.root_with("worker", json!({})).await;
    server.enforce(&root, held_refunds(json!({}))).await;
    server.decide(&server.refund("1", 500).await, "approve", json!({})).await.is(200);
    assert_eq!(server.refund("1", 500).await["verdict"], "allow");

    // A trigger sees the settings of the server's own session.
    database
        .execute(
            "CREATE TABLE seen (timeout TEXT);
             CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN INSERT INTO seen SELECT current_setting('idle_in_transaction_session_timeout'); RETURN NEW; END $$;
             CREATE TRIGGER note AFTER INSERT ON supervisors EXECUTE FUNCTION note()",
        )
        .await;
    server.supervisor("another", None).await;
    let seen = Statement::from_string(DbBackend::Postgres, "SELECT timeout FROM seen");
    let seen = database.connect().await.query_one_raw(seen).await.unwrap().unwrap();
    assert_eq!(seen.try_get_by_index::<String>(0).unwrap(), "10s");
}
