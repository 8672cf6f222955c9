//! Those who should hear of a trouble do, and the API says so when nobody has.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_acknowledged_alert_that_worsens_pages_under_a_new_key,
    the_incident_of_a_failed_intervention_resolves,
    the_end_of_a_silence_announces_what_is_still_open,
    a_monitors_different_troubles_are_each_told,
    an_escalation_says_that_nobody_was_told_and_is_safe_to_repeat,
    an_open_alert_follows_its_agent,
    a_termination_holds_from_its_approval,
);

fn pages(pagerduty: &Receiver) -> Vec<(String, String)> {
    let page = |Received { body, .. }| (text(&body["event_action"]), text(&body["dedup_key"]));
    pagerduty.take().into_iter().map(page).collect()
}

async fn an_acknowledged_alert_that_worsens_pages_under_a_new_key(app: TestServer) {
    let root = app.root_over("a").await;
    let (pagerduty, _) = app.listen(&root, json!({"channel_type": "PAGERDUTY"})).await;
    app.report(alert("a", "disk", "ERROR")).await;
    app.run_jobs().await;
    app.on_alert(&root, "acknowledge").await.is(200);
    app.pass(60).await;
    app.report(alert("a", "disk", "CRITICAL")).await;
    app.pass(60).await;
    app.recover("a", "disk").await;
    app.pass(60).await;

    let (actions, keys): (Vec<_>, Vec<_>) = pages(&pagerduty).into_iter().unzip();
    assert_eq!(actions, ["trigger", "acknowledge", "resolve", "trigger", "resolve"]);
    assert!(
        keys[..3].iter().all(|key| *key == keys[0]) && keys[3] == keys[4] && keys[0] != keys[3],
        "{keys:?}"
    );
}

async fn the_incident_of_a_failed_intervention_resolves(app: TestServer) {
    let root = app.root_over("a").await;
    let (pagerduty, _) =
        app.listen(&root, json!({"channel_type": "PAGERDUTY", "kinds": ["INTERVENTION"]})).await;
    for succeeds in [false, true] {
        app.intervene("RESTART", "a").await;
        app.run_jobs().await;
        app.answer(&app.commands("a", "pod").await[0], succeeds).await.is(200);
        app.pass(4_000).await;
    }
    let [(began, key), ended] = &pages(&pagerduty)[..] else { panic!("it is not two events") };
    assert_eq!((began.as_str(), ended), ("trigger", &("resolve".to_owned(), key.clone())));
}

async fn the_end_of_a_silence_announces_what_is_still_open(app: TestServer) {
    let root = app.root_over("a").await;
    let (receiver, _) = app.listen(&root, json!({})).await;
    app.report(alert("a", "disk", "ERROR")).await;
    app.run_jobs().await;
    assert_eq!(receiver.news(), json!(["alert.opened"]));
    let silence = json!({"supervisor_id": root, "reason": "r", "expires_at": "2026-03-03T00:00:00Z"});
    let silence = app.create("silences", silence).await;
    app.pass(10).await;
    assert_eq!(receiver.count(), 0);
    assert!(app.delete(&format!("silences/{silence}")).await.status < 300);
    app.pass(1).await;
    assert_eq!(receiver.news(), json!(["alert.opened"]));
}

async fn a_monitors_different_troubles_are_each_told(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let (receiver, _) = app.listen(&root, json!({})).await;
    let monitor = app.issue(json!({"role": "ADMIN", "supervisor_id": root})).await;
    let no_data = async |rule: &str| {
        let labels = json!({"alertname": "DatasourceNoData", "rulename": rule});
        let webhook = json!({"groupKey": rule, "alerts": [{"status": "firing", "labels": labels}]});
        monitor.post("alertmanager", webhook).await.is(200);
        app.run_jobs().await;
        receiver.news()
    };
    assert_eq!(no_data("Disk").await, json!(["alert.opened"]));
    app.on_alert(&root, "acknowledge").await.is(200);
    assert_eq!(no_data("Disk").await, json!(["alert.acknowledged"]));
    assert_eq!(no_data("Queue").await, json!(["alert.opened"]));
    assert_eq!(app.open_alerts(&root).await, json!(["DatasourceNoData", "DatasourceNoData"]));
}

async fn an_escalation_says_that_nobody_was_told_and_is_safe_to_repeat(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let middle = app.supervisor("middle", Some(&root)).await;
    app.agent("a", &app.supervisor("leaf", Some(&middle)).await).await;
    app.report(alert("a", "disk", "ERROR")).await;
    let path = format!("alerts/{}/escalate", text(&app.alert_groups(&root).await[0]["id"]));

    let group = app.post(&path, json!({"from_level": 0})).await.is(200);
    assert_has(&group["escalation"], json!({"level": 1, "nobody_told": true}));
    app.post(&path, json!({"from_level": 0})).await.is(409);
    let _listening = app.listen(&root, json!({})).await;
    let group = app.post(&path, json!({"from_level": 1})).await.is(200);
    assert_eq!(group["escalation"]["level"], 2);
    assert_ne!(group["escalation"]["nobody_told"], true);
}

async fn an_open_alert_follows_its_agent(app: TestServer) {
    let (old, new) = (app.supervisor("old", None).await, app.supervisor("new", None).await);
    let (receiver, _) = app.listen(&new, json!({})).await;
    app.agent("loner", &old).await;
    let team = app.team("crew", &old, &["member", "stayer"]).await;
    app.report(json!([
        alert("loner", "disk", "ERROR"),
        alert("member", "net", "ERROR"),
        alert("stayer", "net", "ERROR")
    ]))
    .await;
    for name in ["loner", "member"] {
        let id = app.get(&format!("agents/{name}")).await.is(200)["id"].take();
        if name == "member" {
            app.graphql(&format!(
                r#"mutation {{ removeTeamMember(teamId: "{team}", agentId: {id}) {{ id }} }}"#
            ))
            .await;
        }
        app.graphql(&format!(
            r#"mutation {{ updateAgent(id: {id}, input: {{supervisorId: "{new}"}}) {{ id }} }}"#
        ))
        .await;
        app.run_jobs().await;
    }
    assert_eq!(
        (app.open_alerts(&old).await, app.open_alerts(&new).await),
        (json!(["net"]), json!(["disk", "net"]))
    );
    assert_eq!(receiver.news(), json!(["alert.opened", "alert.opened"]));
    app.recover("loner", "disk").await;
    app.recover("member", "net").await;
    assert_eq!((app.open_alerts(&old).await, app.open_alerts(&new).await), (json!(["net"]), json!([])));
}

async fn a_termination_holds_from_its_approval(app: TestServer) {
    app.root_over("worker").await;
    app.report(json!({"agent": "worker", "kind": "heartbeat", "instance": "pod"})).await;
    let termination = app.act_on("AGENT_TERMINATE", "worker", Value::Null).await;
    assert_eq!(app.agent_status("worker").await, "TERMINATED");
    assert_eq!(app.refund("1", 1).await["verdict"], "deny");
    app.watch(400).await;
    assert_eq!(app.intervention(&termination).await["status"], "COMPLETED");
    assert_eq!(app.refund("2", 1).await["verdict"], "deny");
}
