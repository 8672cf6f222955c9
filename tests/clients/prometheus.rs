use std::{fs, process::Command};

use serde_json::json;

use crate::support::*;

/// Debian's build where that has been unpacked, or else the one that is installed.
fn program(debians: &str, usual: &str) -> Command {
    let unpacked = cached("prometheus").join("usr/bin").join(debians);
    if !unpacked.exists() {
        return Command::new(usual);
    }
    let mut command = Command::new("env");
    command.arg("--chdir").arg(cached("prometheus")).arg(unpacked);
    command
}

#[tokio::test]
async fn a_rule_over_our_own_metrics_fires_and_resolves_directly_and_by_way_of_an_alertmanager() {
    let server = ServerProcess::on_sqlite().await;
    let (root, relayed) =
        (server.root_with("worker", json!({})).await, server.supervisor("relayed", None).await);
    server.enforce(&root, held_refunds(json!({}))).await;
    let token = async |token| server.issue(token).await.token.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        fs::write(folder.path().join(name), text).unwrap();
        format!("--config.file={}", folder.path().join(name).display())
    };
    let example = |name: &str| fs::read_to_string(in_checkout("examples/connect").join(name)).unwrap();
    write("agent.token", token(json!({"role": "AGENT", "fleet": true, "supervisor_id": root})).await);
    write("viewer.token", token(json!({"role": "VIEWER"})).await);
    write("rules.yml", example("rules.yml"));

    let (address, credentials) = (
        format!("127.0.0.1:{}", free_port()),
        token(json!({"role": "AGENT", "fleet": true, "supervisor_id": relayed})).await,
    );
    let webhook = json!({"url": format!("{}/api/v1/alertmanager", server.url), "http_config": {"authorization": {"credentials": credentials}}});
    let routing = json!({"route": {"receiver": "w", "group_wait": "0s", "group_interval": "1s"}, "receivers": [{"name": "w", "webhook_configs": [webhook]}]});
    let alertmanager = Program::start(program("prometheus-alertmanager", "alertmanager").args([
        &write("alertmanager.yml", routing.to_string()),
        &format!("--web.listen-address={address}"),
        "--cluster.listen-address=",
        &format!("--storage.path={}/alerts", folder.path().display()),
    ]));
    alertmanager.wrote("stderr", "Listening").await;
    let settings = example("prometheus.yml")
        .replace("127.0.0.1:7420", server.url.trim_start_matches("http://"))
        .replace("15s", "1s")
        .replace(
            "  alertmanagers:",
            &format!("  alertmanagers:\n    - static_configs: [{{targets: ['{address}']}}]"),
        );
    let _prometheus = Program::start(program("prometheus", "prometheus").args([
        &write("prometheus.yml", settings),
        &format!("--web.listen-address=127.0.0.1:{}", free_port()),
        &format!("--storage.tsdb.path={}/series", folder.path().display()),
        "--rules.alert.resend-delay=1s",
    ]));

    let held = server.refund("1", 100).await;
    for supervisor in [&root, &relayed] {
        let group =
            eventually("it fires", async || server.alert_groups(supervisor).await.get(0).cloned()).await;
        assert_has(
            &group,
            json!({"name": "CallsAreWaiting", "severity": "CRITICAL", "correlation_summary": "1 held calls wait for a person.", "resolved_at": null}),
        );
    }
    server.decide(&held, "reject", json!({})).await.is(200);
    for supervisor in [&root, &relayed] {
        let by = async || server.alert_groups(supervisor).await[0]["resolved_by"].as_str().map(str::to_owned);
        assert_eq!(eventually("it resolves", by).await, "token:test");
    }
}
