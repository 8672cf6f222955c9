use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    labels_choose_the_agent_the_team_and_the_severity,
    an_alert_lasts_while_it_is_repeated_and_is_judged_once,
    an_end_is_for_one_set_of_labels_and_one_spell,
    a_webhook_goes_by_each_alerts_status,
    an_alert_ends_though_its_subject_was_made_meanwhile,
    what_can_be_stored_is_though_others_are_refused,
    an_agent_that_one_monitor_has_named_is_no_other_monitors_for_that,
);

const NEVER: &str = "0001-01-01T00:00:00Z";

fn at(time: &str) -> String {
    format!("2026-03-02T{time}:00Z")
}

fn spell(labels: Value, from: &str, to: &str) -> Value {
    json!({"labels": labels, "startsAt": at(from), "endsAt": at(to), "generatorURL": "http://prometheus/graph"})
}

async fn send(api: &Api, alerts: Value) {
    api.post("/api/v2/alerts", alerts).await.is(200);
}

async fn open(app: &Api, root: &str) -> usize {
    app.get(&format!("supervisors/{root}/alerts?resolved=false")).await.is(200)["items"]
        .as_array()
        .unwrap()
        .len()
}

async fn labels_choose_the_agent_the_team_and_the_severity(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    let team = app.team("billing", &child, &["a"]).await;
    app.put(&format!("supervisors/{root}"), json!({"masking": {"patterns": ["email"]}})).await.is(200);
    let monitor = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
    let alerts = json!([
        {"labels": {"alertname": "Slow", "agent": "a", "severity": "Critical"}, "annotations": {"summary": "It is slow"}},
        {"labels": {"alertname": "Queue", "team": "billing", "severity": "high"}, "annotations": null},
        {"labels": {"alertname": "Disk", "team": "nonesuch", "agent": ""}, "annotations": {"description": "ann@example.com\0"}},
    ]);
    send(&monitor, alerts.clone()).await;
    let groups = app.alert_groups(&root).await;
    assert_has(
        &groups,
        json!([
            {"name": "Disk", "supervisor_id": root, "team_id": null, "severity": "WARNING", "affected_agents": []},
            {"name": "Queue", "supervisor_id": child, "team_id": team, "severity": "ERROR"},
            {"name": "Slow", "team_id": team, "severity": "CRITICAL", "correlation_summary": "a: It is slow"},
        ]),
    );
    assert_says(&groups[0]["correlation_summary"], "[masked:");

    send(&app.issue(json!({"role": "AGENT", "agent": "a"})).await, json!([alerts[2]])).await;
    assert_eq!(app.alert_groups(&child).await[0]["name"], "Disk");
    send(&app, json!([alerts[2]])).await;
    assert_eq!(app.alert_names(&app.supervisor_id("default").await).await, json!(["Disk"]));
    app.pass(299).await;
    assert_eq!(open(&app, &root).await, 4);
    app.pass(1).await;
    assert_eq!(open(&app, &root).await, 0);
}

async fn an_alert_lasts_while_it_is_repeated_and_is_judged_once(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let pause = json!([{"type": "pause_agent", "target": "${agent.id}", "reason": "r"}]);
    app.enforce(&root, policy("stop", "INTERVENTION", "alert.name == 'Down' && !alert.resolved", pause))
        .await;
    for end in ["09:08", "09:14", "09:20"] {
        send(&app, json!([spell(json!({"alertname": "Down", "agent": "a"}), "08:00", end)])).await;
        app.pass(360).await;
    }
    assert_has(&app.alert_groups(&root).await, json!([{"alert_count": 3, "resolved_at": null}]));
    assert_eq!((app.totals("a").await[0], app.agent_status("a").await), (1, json!("PAUSED")));
    app.pass(120).await;
    assert_eq!(open(&app, &root).await, 0);
}

async fn an_end_is_for_one_set_of_labels_and_one_spell(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let monitor = app.issue(json!({"role": "AGENT", "fleet": true, "supervisor_id": root})).await;
    monitor.report(heartbeat("a")).await;
    for agent in ["a", ""] {
        let (few, more) = (
            json!({"alertname": "Down", "agent": agent}),
            json!({"alertname": "Down", "agent": agent, "zone": "x"}),
        );
        send(&monitor, json!([spell(few.clone(), "08:50", "09:04"), spell(more.clone(), "08:50", "09:04")]))
            .await;
        send(&monitor, json!([spell(few, "08:50", "08:59"), spell(more.clone(), "08:30", "08:40")])).await;
        assert_eq!(open(&app, &root).await, 1);
        send(&monitor, json!([spell(more, "08:50", "09:00")])).await;
        assert_eq!(open(&app, &root).await, 0);
    }
}

async fn a_webhook_goes_by_each_alerts_status(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let alert = |name: &str, status: &str, end: &str| json!({"status": status, "labels": {"alertname": name, "agent": "a"}, "startsAt": at("08:00"), "endsAt": end, "fingerprint": "f"});
    let notify = async |alerts: Value| {
        app.post("alertmanager", json!({"version": "4", "status": "firing", "new": 1, "alerts": alerts}))
            .await
            .is(200)
    };
    notify(json!([alert("A", "firing", NEVER), alert("B", "firing", NEVER)])).await;
    app.pass(4 * 3600).await;
    notify(json!([alert("A", "firing", NEVER), alert("B", "resolved", &at("13:01"))])).await;
    assert_has(
        &app.alert_groups(&root).await,
        json!([{"name": "B", "resolved_at": "2026-03-02T13:00:00.000000Z"}, {"name": "A", "alert_count": 2, "resolved_at": null}]),
    );
}

async fn an_alert_ends_though_its_subject_was_made_meanwhile(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let monitor = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
    let notify = async |status: &str| {
        let alert = |label: &str| json!({"status": status, "labels": {"alertname": label, label: "late"}, "annotations": {"summary": "", "description": "Down"}});
        assert_eq!(
            monitor.post("alertmanager", json!({"alerts": [alert("team"), alert("agent")]})).await.is(200)["accepted"],
            2
        );
    };
    notify("firing").await;
    assert_eq!(each(&app.alert_groups(&root).await, "correlation_summary"), json!(["Down", "Down"]));
    app.team("late", &root, &["late"]).await;
    notify("resolved").await;
    assert_eq!(open(&app, &root).await, 0);
}

async fn what_can_be_stored_is_though_others_are_refused(app: TestServer) {
    let root = app.root_with("theirs", json!({})).await;
    let fleet = app.issue(json!({"role": "AGENT", "fleet": true, "supervisor_id": root})).await;
    let of = |agent: &str| json!({"labels": {"alertname": format!("of:{agent}"), "agent": agent}});
    send(&fleet, json!([of("theirs"), of("unknown"), of("")])).await;
    assert_eq!(each(&app.alert_groups(&root).await, "affected_agents"), json!([[], [], []]));
    app.get("agents/unknown").await.is(404);
    for (bad, cause) in [
        (json!({"labels": {}}), "no labels"),
        (json!({"labels": {"a": 1}}), "labels.a"),
        (json!([]), "object"),
        (json!({"labels": {"a": "b"}, "endsAt": "soon"}), "endsAt"),
    ] {
        let details = fleet.post("/api/v2/alerts", json!([of("new"), bad])).await.refuses(400, cause);
        assert_eq!(details["field"], "alerts[1]");
    }
    assert_eq!(app.alert_names(&root).await, json!(["of:theirs", "of:unknown", "of:", "of:new"]));
    fleet.post("/api/v2/alerts", of("new")).await.refuses(400, "list of alerts");

    let elsewhere = app.supervisor("elsewhere", None).await;
    send(&app.issue(json!({"role": "ADMIN", "supervisor_id": elsewhere})).await, json!([of("theirs")])).await;
    assert_has(&app.alert_groups(&elsewhere).await, json!([{"name": "of:theirs", "affected_agents": []}]));
    assert_eq!(app.totals("theirs").await, [0, 0]);
}

async fn an_agent_that_one_monitor_has_named_is_no_other_monitors_for_that(app: TestServer) {
    app.root_with("theirs", json!({})).await;
    let alert = json!([{"labels": {"alertname": "Slow", "agent": "theirs"}}]);
    send(&app, alert.clone()).await;
    send(&app, alert.clone()).await;
    let elsewhere = app.supervisor("elsewhere", None).await;
    for token in [
        json!({"role": "ADMIN", "supervisor_id": elsewhere}),
        json!({"role": "AGENT", "fleet": true}),
        json!({"role": "AGENT", "agent": "another"}),
    ] {
        send(&app.issue(token).await, alert.clone()).await;
    }
    assert_eq!(app.get("agents/theirs").await.is(200)["event_count"], 2);
}
