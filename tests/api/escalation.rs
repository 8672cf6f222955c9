use serde_json::json;

use crate::support::{Receiver, Socket, TestServer, alert, assert_has, each, held_refunds, policy, text};

on_both_databases!(
    an_unacknowledged_alert_goes_up_level_by_level_until_it_has_nowhere_to_go,
    acknowledging_stops_it_even_across_a_restart,
    a_policy_escalates_and_only_the_policies_where_it_arrives_see_it,
    worsening_tells_every_level_reached_and_none_that_was_left,
    an_old_alert_gives_no_hold_over_an_agent_that_has_moved,
    an_approval_goes_up_as_its_deadline_nears,
);

/// Three levels, from the root down, each with a receiver. A team of `worker` and `mate` is at the bottom.
async fn levels(app: &TestServer) -> ([String; 3], [Receiver; 3]) {
    let root = app.create("supervisors", json!({"name": "root", "config": {"escalation_timeout": 60}})).await;
    let middle = app.supervisor("middle", Some(&root)).await;
    let leaf = app.supervisor("leaf", Some(&middle)).await;
    app.team("crew", &leaf, &["worker", "mate"]).await;
    let listen = async |id: &str| app.listen(id, json!({})).await.0;
    let receivers = [listen(&root).await, listen(&middle).await, listen(&leaf).await];
    ([root, middle, leaf], receivers)
}

fn news(receivers: &[Receiver; 3]) -> serde_json::Value {
    receivers.iter().map(Receiver::news).collect()
}

async fn an_unacknowledged_alert_goes_up_level_by_level_until_it_has_nowhere_to_go(app: TestServer) {
    let ([root, middle, _], receivers) = levels(&app).await;
    let cursor = app.feed_cursor().await;
    app.report(json!([alert("worker", "note", "INFO"), alert("worker", "disk", "ERROR")])).await;
    app.pass(59).await;
    assert_eq!(news(&receivers), json!([[], [], ["alert.opened"]]));
    app.pass(1).await;
    assert_eq!(news(&receivers), json!([[], ["alert.escalated"], []]));
    assert_has(
        &app.alert_groups(&root).await[0]["escalation"],
        json!({"level": 1, "supervisor_id": middle, "nowhere_to_go": false}),
    );
    app.pass(60).await;
    assert_eq!(news(&receivers), json!([["alert.escalated"], [], []]));
    app.pass(60).await;
    assert_has(
        &receivers[0].notices(),
        json!([{"detail": "It has nowhere to go above root. Nobody acknowledged it within 1 minute."}]),
    );
    app.pass(86_400).await;
    let stuck = json!({"resolved_at": null, "escalation": {"level": 2, "nowhere_to_go": true}});
    assert_has(&app.alert_groups(&root).await, json!([stuck, {"escalation": null}]));
    app.on_alert(&root, "escalate").await.refuses(409, "nowhere to go");

    app.recover("worker", "disk").await;
    app.run_jobs().await;
    assert_eq!(news(&receivers), json!([["alert.resolved"], ["alert.resolved"], ["alert.resolved"]]));
    let events = format!(
        r#"subscription {{ supervisorEvents(after: "{cursor}") {{ action supervisor {{ name }} }} }}"#
    );
    let from =
        ["leaf", "middle", "root"].map(|name| json!({"action": "escalated", "supervisor": {"name": name}}));
    assert_eq!(Socket::run(&app, &events).await.items(3).await, json!(from));
}

async fn acknowledging_stops_it_even_across_a_restart(app: TestServer) {
    let ([root, ..], receivers) = levels(&app).await;
    app.report(alert("worker", "disk", "ERROR")).await;
    app.pass(59).await;
    assert_eq!(app.on_alert(&root, "acknowledge").await.is(200)["acknowledged_by"], "env:admin-token");
    app.on_alert(&root, "acknowledge").await.refuses(409, "already");
    app.report(alert("mate", "disk", "ERROR")).await;
    let app = app.restart().await;
    for seconds in [1, 90 * 86_400] {
        app.pass(seconds).await;
    }
    assert_eq!(news(&receivers), json!([[], [], ["alert.opened", "alert.acknowledged"]]));

    assert_has(
        &app.on_alert(&root, "escalate").await.is(200),
        json!({"acknowledged_by": null, "escalation": {"level": 1}}),
    );
    app.run_jobs().await;
    assert_eq!(news(&receivers), json!([[], ["alert.escalated"], ["alert.escalated"]]));
}

async fn a_policy_escalates_and_only_the_policies_where_it_arrives_see_it(app: TestServer) {
    let ([root, middle, leaf], receivers) = levels(&app).await;
    app.enforce(
        &leaf,
        policy("up", "ESCALATION", "alert.severity == 'CRITICAL'", json!([{"type": "escalate"}])),
    )
    .await;
    let tell =
        json!([{"type": "notify", "message": "${escalation.subject} ${alert.name} at ${escalation.level}"}]);
    app.enforce(&middle, policy("tell", "ESCALATION", "escalation.level >= 1", tell)).await;
    app.enforce(
        &root,
        policy("stop", "ESCALATION", "escalation.level >= 1", json!([{"type": "quarantine_team"}])),
    )
    .await;

    app.report(json!([alert("worker", "fire", "CRITICAL"), alert("mate", "fire", "CRITICAL")])).await;
    app.run_jobs().await;
    assert_has(&app.alert_groups(&root).await, json!([{"escalation": {"level": 1, "by": "policy:up"}}]));
    assert_has(
        &receivers[1].notices(),
        json!([{"type": "alert.escalated"}, {"type": "policy.notified", "title": "worker: alert fire at 1"}]),
    );
    assert_eq!(app.agent_status("mate").await, "RUNNING");
    app.pass(60).await;
    assert_eq!((app.agent_status("mate").await, receivers[1].count()), (json!("QUARANTINED"), 0));
}

async fn an_approval_goes_up_as_its_deadline_nears(app: TestServer) {
    let ([root, ..], receivers) = levels(&app).await;
    app.enforce(&root, held_refunds(json!({"deadline": "400s"}))).await;
    let (seen, unseen) = (app.refund("seen", 500).await, app.refund("unseen", 500).await);
    app.graphql(&format!("mutation {{ acknowledgeApproval(id: {}) {{ id }} }}", seen["approval_id"])).await;
    app.pass(299).await;
    assert_eq!(news(&receivers), json!([[], [], ["approval.requested", "approval.requested"]]));
    app.pass(1).await;
    let link = format!("{}/approvals/{}", app.url, text(&unseen["approval_id"]));
    assert_has(
        &receivers[1].notices(),
        json!([{"link": link, "detail": "Escalated to middle. It expires in 1 minute 40 seconds."}]),
    );
    app.pass(50).await;
    assert_eq!(news(&receivers), json!([["approval.escalated"], [], []]));
    app.decide(&unseen, "approve", json!({})).await.is(200);
    app.pass(50).await;
    assert_eq!(
        each(&receivers[2].notices(), "detail"),
        json!(["It was approved by env:admin-token.", "It expired, which is a no."])
    );
    assert_eq!(news(&receivers), json!([["approval.decided"], ["approval.decided"], []]));
}

async fn worsening_tells_every_level_reached_and_none_that_was_left(app: TestServer) {
    let ([root, middle, leaf], receivers) = levels(&app).await;
    let (pager, _) = app.listen(&middle, json!({"min_severity": "ERROR", "kinds": ["ESCALATION"]})).await;
    app.report(json!([alert("worker", "disk", "WARNING"), alert("worker", "net", "WARNING")])).await;
    app.run_jobs().await;
    app.pass(60).await;
    news(&receivers);
    app.report(alert("worker", "disk", "ERROR")).await;
    app.run_jobs().await;
    assert_eq!((news(&receivers), pager.news()), (json!([[], [], []]), json!(["alert.opened"])));
    app.report(alert("worker", "disk", "CRITICAL")).await;
    app.run_jobs().await;
    assert_eq!(news(&receivers), json!([[], ["alert.worsened"], ["alert.worsened"]]));

    app.put(&format!("supervisors/{leaf}"), json!({"parent_id": root})).await.is(200);
    app.report(alert("worker", "net", "CRITICAL")).await;
    app.run_jobs().await;
    assert_eq!(news(&receivers), json!([[], [], ["alert.worsened"]]));
}

async fn an_old_alert_gives_no_hold_over_an_agent_that_has_moved(app: TestServer) {
    let (old, new) = (app.supervisor("old", None).await, app.supervisor("new", None).await);
    let agent = app.agent("a", &app.supervisor("leaf", Some(&old)).await).await;
    app.enforce(
        &old,
        policy("stop", "ESCALATION", "escalation.level >= 1", json!([{"type": "quarantine_agent"}])),
    )
    .await;
    app.report(alert("a", "disk", "ERROR")).await;
    app.graphql(&format!(
        r#"mutation {{ updateAgent(id: "{agent}", input: {{supervisorId: "{new}"}}) {{ id }} }}"#
    ))
    .await;
    for _ in 0..2 {
        app.pass(900).await;
    }
    assert_eq!(app.alert_groups(&new).await[0]["escalation"]["nowhere_to_go"], true);
    assert_eq!(app.agent_status("a").await, "RUNNING");

    app.put(&format!("supervisors/{new}"), json!({"parent_id": old})).await.is(200);
    assert_eq!(app.on_alert(&new, "escalate").await.is(200)["escalation"]["supervisor_id"], old);
}
