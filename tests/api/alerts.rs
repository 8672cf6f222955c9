use serde_json::{Value, json};

use crate::support::{Socket, TestServer, assert_has, each, text};

on_both_databases!(
    alerts_of_one_agent_and_name_join_within_the_window,
    a_resolved_group_takes_no_more,
    a_storm_stays_bounded_and_reaches_the_feed_once_a_second,
);

fn alert(agent: &str, name: &str, severity: &str) -> Value {
    json!({"agent": agent, "kind": "alert", "alert": {"name": name, "severity": severity, "summary": format!("{severity} level")}})
}

async fn groups(app: &TestServer, root: &str) -> Value {
    app.get(&format!("supervisors/{root}/alerts")).await.is(200)["items"].take()
}

async fn alerts_of_one_agent_and_name_join_within_the_window(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let agent = app.agent("a", &root).await;
    app.agent("b", &root).await;
    app.report(json!([
        alert("a", "disk", "critical"),
        alert("a", "cpu", "INFO"),
        alert("b", "disk", "INFO")
    ]))
    .await;
    app.pass(300).await;
    app.report(alert("a", "disk", "WARNING")).await;
    app.pass(301).await;
    app.report(alert("a", "disk", "ERROR")).await;

    let groups = groups(&app, &root).await;
    assert_eq!(each(&groups, "alert_count"), json!([1, 1, 1, 2]));
    assert_has(
        &groups[3],
        json!({
            "supervisor_id": root, "severity": "CRITICAL", "affected_agents": [agent], "correlation_summary": "a: WARNING level",
            "first_alert_at": "2026-03-02T09:00:00.000000Z", "last_alert_at": "2026-03-02T09:05:00.000000Z", "resolved_at": null,
        }),
    );
    let members = app
        .graphql(&format!("{{ alerts(groupId: {}) {{ nodes {{ id severity }} }} }}", groups[3]["id"]))
        .await;
    let ids = &groups[3]["alert_ids"];
    assert_eq!(
        members["alerts"]["nodes"],
        json!([{"id": ids[1], "severity": "WARNING"}, {"id": ids[0], "severity": "CRITICAL"}])
    );
}

async fn a_resolved_group_takes_no_more(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let recovery = json!({"agent": "a", "kind": "alert", "alert": {"name": "disk", "resolved": true}});
    app.report(json!([recovery, alert("a", "disk", "ERROR"), recovery, alert("a", "disk", "ERROR")])).await;
    let listed = groups(&app, &root).await;
    assert_eq!(each(&listed, "resolved_at"), json!([null, "2026-03-02T09:00:00.000000Z"]));

    let resolve = format!("mutation {{ resolveAlertGroup(id: {}) {{ id }} }}", listed[0]["id"]);
    app.graphql(&resolve).await;
    app.graphql_error(&resolve, "CONFLICT").await;
    app.report(alert("a", "disk", "ERROR")).await;
    assert_eq!(each(&groups(&app, &root).await, "alert_count"), json!([1, 1, 1]));
    assert_eq!(app.graphql("{ health { openAlerts } }").await["health"]["openAlerts"], 1);
}

async fn a_storm_stays_bounded_and_reaches_the_feed_once_a_second(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.report((0..150).map(|_| alert("a", "disk", "ERROR")).collect()).await;
    app.run_jobs().await;
    let group = groups(&app, &root).await[0].take();
    assert_eq!((&group["alert_count"], group["alert_ids"].as_array().unwrap().len()), (&json!(150), 100));

    app.pass(1).await;
    app.pass(60).await;
    app.graphql(&format!(r#"mutation {{ resolveAlertGroup(id: "{}") {{ id }} }}"#, text(&group["id"]))).await;
    let mut socket = Socket::run(&app, r#"subscription { alerts(after: "0") { action at } }"#).await;
    assert_has(
        &socket.items(3).await,
        json!([{"action": "opened"}, {"action": "repeated", "at": "2026-03-02T09:00:01.000000Z"}, {"action": "resolved"}]),
    );
}
