use serde_json::json;

use crate::support::{Socket, TestServer, alert, assert_has, each, policy, text};

on_both_databases!(
    alerts_of_one_agent_and_name_join_within_the_window,
    a_resolved_group_takes_no_more,
    a_storm_stays_bounded_and_reaches_the_feed_once_a_second,
    a_thousand_alerts_from_one_team_are_one_group_and_one_notification,
    alerts_with_nothing_in_common_stay_apart,
    a_flapping_alert_is_one_episode_once_it_has_come_back,
    a_value_that_hovers_at_its_threshold_is_one_episode,
    a_silence_holds_news_back_until_it_ends,
    a_recovery_ends_only_what_it_is_about,
    a_silence_neither_hides_a_critical_nor_outlasts_its_firings,
    repeats_in_one_request_count_as_they_would_apart,
    a_crash_is_an_alert_until_the_agent_is_back,
    old_alerts_open_no_incident_and_a_closed_one_absorbs_none,
);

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

    let groups = app.alert_groups(&root).await;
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
    let listed = app.alert_groups(&root).await;
    assert_eq!(each(&listed, "resolved_at"), json!([null, "2026-03-02T09:00:00.000000Z"]));

    let resolve = format!("mutation {{ resolveAlertGroup(id: {}) {{ id }} }}", listed[0]["id"]);
    app.graphql(&resolve).await;
    app.graphql_error(&resolve, "CONFLICT").await;
    app.report(alert("a", "disk", "ERROR")).await;
    assert_eq!(each(&app.alert_groups(&root).await, "alert_count"), json!([1, 1, 1]));
    assert_eq!(app.graphql("{ health { openAlerts } }").await["health"]["openAlerts"], 1);
}

async fn a_storm_stays_bounded_and_reaches_the_feed_once_a_second(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.report((0..150).map(|_| alert("a", "disk", "ERROR")).collect()).await;
    app.run_jobs().await;
    let group = app.alert_groups(&root).await[0].take();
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

async fn a_thousand_alerts_from_one_team_are_one_group_and_one_notification(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let names: Vec<_> = (0..25).map(|number| format!("crawler-{number}")).collect();
    let team = app.team("crawlers", &root, &names).await;
    let receiver = crate::support::Receiver::start().await;
    let channel = json!({"name": "ops", "channel_type": "WEBHOOK", "url": receiver.url, "secret": "SIGNING"});
    app.create(&format!("supervisors/{root}/channels"), channel).await;
    for wave in 0..10 {
        let severity = if wave < 5 { "WARNING" } else { "ERROR" };
        app.report(names.iter().cycle().take(100).map(|name| alert(name, "db_down", severity)).collect())
            .await;
        app.pass(20).await;
    }

    let summary = "db_down on 25 of 25 agents in team crawlers. Latest, crawler-24: ";
    let groups = app.alert_groups(&root).await;
    assert_has(
        &groups,
        json!([{"alert_count": 1000, "severity": "ERROR", "team_id": team, "correlation_summary": format!("{summary}ERROR level")}]),
    );
    assert_eq!(groups[0]["affected_agents"].as_array().unwrap().len(), 25);
    assert_eq!(app.graphql("{ health { status } }").await["health"]["status"], "DEGRADED");
    let link = format!("{}/alerts/{}", app.url, text(&groups[0]["id"]));
    assert_has(
        &receiver.notices(),
        json!([{"type": "alert.opened", "title": format!("{summary}WARNING level"), "link": link}]),
    );
    let kept = format!(
        "{{ alerts(groupId: {0}, first: 500) {{ nodes {{ id }} }} firings(groupId: {0}) {{ nodes {{ count }} }} }}",
        groups[0]["id"]
    );
    let kept = app.graphql(&kept).await;
    assert_eq!(kept["alerts"]["nodes"].as_array().unwrap().len(), 100);
    assert_eq!(each(&kept["firings"]["nodes"], "count"), json!(vec![40; 25]));

    for name in &names {
        assert!(app.alert_groups(&root).await[0]["resolved_at"].is_null());
        app.recover(name, "db_down").await;
    }
    app.pass(10).await;
    assert_eq!(receiver.news(), json!(["alert.resolved"]));
}

async fn alerts_with_nothing_in_common_stay_apart(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.agent("b", &root).await;
    app.agent("a b", &root).await;
    let labelled = |labels, resolved| json!({"agent": "a", "kind": "alert", "alert": {"name": "slow", "labels": labels, "resolved": resolved}});
    let silence = json!({"supervisor_id": root, "labels": {"model": ""}, "reason": "r", "expires_at": "2026-03-03T00:00:00Z"});
    app.create("silences", silence).await;
    // None has a team or a model, and two would read alike if names were run together.
    app.report(json!([alert("a", "b c", "ERROR"), alert("a b", "c", "ERROR"), alert("b", "c", "ERROR")]))
        .await;
    app.report(json!([
        labelled(json!({"x": "y=z"}), false),
        labelled(json!({"x=y": "z"}), false),
        labelled(json!({"x": "y=z"}), true)
    ]))
    .await;
    let groups = app.alert_groups(&root).await;
    assert_eq!(each(&groups, "alert_count"), json!([2, 1, 1, 1]));
    assert_has(&groups, json!(vec![json!({"silenced_until": null, "resolved_at": null}); 4]));
}

async fn a_flapping_alert_is_one_episode_once_it_has_come_back(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let (receiver, _) = app.listen(&root, json!({})).await;
    for _ in 0..5 {
        app.report(alert("a", "link", "ERROR")).await;
        app.pass(60).await;
        app.recover("a", "link").await;
        app.pass(60).await;
    }
    assert_eq!(receiver.news(), json!(["alert.opened", "alert.resolved", "alert.opened"]));
    assert_has(
        &app.alert_groups(&root).await,
        json!([{"flapping": true, "alert_count": 4, "resolved_at": null}, {"flapping": false}]),
    );
    app.pass(239).await;
    assert_eq!(receiver.count(), 0);
    app.pass(1).await;
    assert_eq!(receiver.news(), json!(["alert.resolved"]));
}

async fn a_value_that_hovers_at_its_threshold_is_one_episode(mut app: TestServer) {
    let root = app.root_with("a", json!({"alert_correlation_window": 60})).await;
    let (receiver, _) = app.listen(&root, json!({})).await;
    app.enforce(
        &root,
        policy(
            "hot",
            "INTERVENTION",
            "metrics.heat > 80",
            json!([{"type": "alert"}, {"type": "steer_agent", "message": "cool"}]),
        ),
    )
    .await;
    app.enforce(
        &root,
        policy("rm", "INTERVENTION", "tool.name == 'rm'", json!([{"type": "alert", "severity": "INFO"}])),
    )
    .await;
    let call = |tool| json!({"agent": "a", "kind": "tool_call", "tool": {"name": tool}});
    app.report(json!([call("rm"), call("ls")])).await;
    for (step, heat) in [81, 79, 81, 79, 81, 79].into_iter().enumerate() {
        app.report(json!({"agent": "a", "kind": "metric", "metrics": {"heat": heat}})).await;
        app.watch(30).await;
        if step == 1 {
            app = app.restart().await;
        }
    }
    assert_eq!(receiver.news(), json!(["alert.opened"]));
    assert_eq!(app.interventions(&root).await.as_array().unwrap().len(), 1);
    app.watch(30).await;
    assert_eq!(receiver.news(), json!(["alert.resolved"]));
    // A call that was made is not undone by the next one.
    assert_has(
        &app.alert_groups(&root).await,
        json!([{"name": "hot", "resolved_by": "system"}, {"name": "rm", "resolved_at": null}]),
    );
}

async fn a_silence_holds_news_back_until_it_ends(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.team("pair", &root, &["a", "b"]).await;
    let a = app.get("agents/a").await.is(200)["id"].take();
    let (receiver, _) = app.listen(&root, json!({})).await;
    let silence = |starts_at, expires_at| json!({"supervisor_id": root, "agent_id": a, "reason": "moving racks", "starts_at": starts_at, "expires_at": expires_at});
    app.post("silences", silence("2026-07-28T15:00", "2026-07-29T15:00:00Z"))
        .await
        .refuses(400, "with an offset");
    app.post("silences", silence("2026-03-02T09:00:00Z", "2026-03-02T09:30:00+01:00"))
        .await
        .refuses(400, "expires_at must be after");
    let made =
        app.post("silences", silence("2026-03-02T09:00:00Z", "2026-03-02T11:00:00+01:00")).await.is(201);
    assert_has(&made, json!({"created_by": "env:admin-token", "expires_at": "2026-03-02T10:00:00.000000Z"}));

    app.report(json!([
        alert("a", "disk", "ERROR"),
        alert("a", "net", "ERROR"),
        alert("a", "gone", "ERROR"),
        alert("a", "disk", "CRITICAL")
    ]))
    .await;
    app.recover("a", "gone").await;
    app.pass(100).await;
    assert_eq!(receiver.count(), 0);
    app.report(alert("b", "net", "ERROR")).await;
    app.run_jobs().await;
    assert_has(
        &receiver.notices(),
        json!([{"title": "net on 2 of 2 agents in team pair. Latest, b: ERROR level"}]),
    );
    app.post(&format!("alerts/{}/acknowledge", text(&app.alert_groups(&root).await[1]["id"])), json!({}))
        .await
        .is(200);
    app.pass(3499).await;
    assert_eq!(receiver.news(), json!(["alert.acknowledged"]));
    app.pass(1).await;
    assert_has(&receiver.notices(), json!([{"type": "alert.opened", "title": "a: CRITICAL level"}]));
    app.delete(&format!("silences/{}", text(&made["id"]))).await.refuses(409, "expired already");
}

async fn old_alerts_open_no_incident_and_a_closed_one_absorbs_none(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let (receiver, _) = app.listen(&root, json!({"min_severity": "CRITICAL"})).await;
    let mut rule = policy("incident", "INTERVENTION", "", json!([{"type": "alert", "severity": "CRITICAL"}]));
    rule["definition"]["condition"] = json!({"type": "window", "aggregate": "count", "where": "!alert.resolved", "within": "60s", "operator": ">=", "value": 3});
    app.enforce(&root, rule).await;
    let errors = async |count| app.report((0..count).map(|_| alert("a", "error", "INFO")).collect()).await;
    errors(2).await;
    app.recover("a", "error").await;
    app.pass(3600).await;
    errors(1).await;
    // Late ones count in the window of their own time, and their group starts when they are received.
    let late = json!({"agent": "a", "kind": "alert", "at": "2026-03-02T09:40:00Z", "alert": {"name": "late", "severity": "INFO"}});
    app.report(json!([late, late])).await;
    app.run_jobs().await;
    assert_has(
        &app.alert_groups(&root).await,
        json!([{"name": "late", "first_alert_at": "2026-03-02T10:00:00.000000Z"}, {"name": "error"}, {"name": "error"}]),
    );
    let early = app
        .post(
            "events",
            json!({"agent": "a", "kind": "alert", "at": "2027-03-02T09:00:00Z", "alert": {"name": "x"}}),
        )
        .await
        .is(200);
    assert!(text(&early["rejected"][0]["message"]).contains("ahead of the server's clock"));

    for _ in 0..2 {
        errors(3).await;
        app.run_jobs().await;
        let incident = receiver.notices()[0]["subject_id"].take();
        app.post(&format!("alerts/{}/resolve", text(&incident)), json!({})).await.is(200);
        app.pass(300).await;
        assert_has(&receiver.notices(), json!([{"type": "alert.resolved", "subject_id": incident}]));
    }
}

async fn a_recovery_ends_only_what_it_is_about(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    app.enforce(&root, policy("rm", "INTERVENTION", "tool.name == 'rm'", json!([{"type": "alert"}]))).await;
    let disk = |labels, resolved, at: &str| json!({"agent": "a", "kind": "alert", "at": format!("2026-03-02T{at}:00Z"), "alert": {"name": "disk", "labels": labels, "resolved": resolved}});
    app.report(json!([
        {"agent": "a", "kind": "tool_call", "tool": {"name": "rm"}},
        alert("a", "rm", "INFO"),
        disk(json!({}), false, "09:00"),
        disk(json!({"mount": "x"}), false, "09:00"),
        disk(json!({"mount": "x"}), true, "09:00"),
        disk(json!({}), true, "08:40"),
    ]))
    .await;
    app.recover("a", "rm").await;
    assert_eq!(each(&app.alert_groups(&root).await, "resolved_by"), json!([null, null]));
    app.recover("a", "disk").await;
    assert_eq!(each(&app.alert_groups(&root).await, "resolved_by"), json!(["env:admin-token", null]));
}

async fn a_silence_neither_hides_a_critical_nor_outlasts_its_firings(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.team("pair", &root, &["a", "b"]).await;
    let (receiver, _) = app.listen(&root, json!({})).await;
    app.report(alert("a", "db", "WARNING")).await;
    app.run_jobs().await;
    app.on_alert(&root, "acknowledge").await.is(200);
    let a = app.get("agents/a").await.is(200)["id"].take();
    app.create(
        "silences",
        json!({"supervisor_id": root, "agent_id": a, "reason": "r", "expires_at": "2026-03-02T12:00:00Z"}),
    )
    .await;
    app.report(alert("b", "db", "CRITICAL")).await;
    app.run_jobs().await;
    assert_eq!(
        receiver.news(),
        json!(["alert.opened", "alert.worsened"]),
        "the acknowledgement was cleared before it was sent"
    );

    app.recover("b", "db").await;
    app.report(alert("a", "net", "CRITICAL")).await;
    app.pass(3 * 3600 - 1).await;
    assert_eq!(receiver.count(), 0);
    app.pass(1).await;
    assert_has(
        &receiver.notices(),
        json!([{"type": "alert.opened", "detail": "2 alerts named db."}, {"type": "alert.opened", "title": "a: CRITICAL level"}]),
    );
}

async fn repeats_in_one_request_count_as_they_would_apart(app: TestServer) {
    let mut random = fastrand::Rng::with_seed(4);
    let events: Vec<_> = (0..160)
        .map(|step| {
            let (name, severity) = (random.choice(["x", "y"]), random.choice(["INFO", "INFO", "WARNING", "ERROR"]));
            let alert = json!({"name": name, "severity": severity, "summary": step.to_string(), "labels": {"n": random.u8(..2).to_string()}, "resolved": random.u8(..8) == 0});
            (random.u8(..2), alert)
        })
        .collect();
    let mut outcomes = Vec::new();
    for (tag, together) in [("apart", 1), ("together", 160)] {
        let root = app.supervisor(tag, None).await;
        app.team("pair", &root, &[format!("{tag}0"), format!("{tag}1")]).await;
        for some in events.chunks(together) {
            let event = |(agent, alert): &(u8, _)| json!({"agent": format!("{tag}{agent}"), "kind": "alert", "alert": alert});
            app.report(some.iter().map(event).collect()).await;
        }
        let mut seen = String::new();
        for id in each(&app.alert_groups(&root).await, "id").as_array().unwrap() {
            let query = format!(
                "{{ alertGroup(id: {id}) {{ alertCount severity correlationSummary resolvedAt }}
                    alerts(groupId: {id}, first: 100) {{ nodes {{ summary }} }} firings(groupId: {id}) {{ nodes {{ count recoveredAt }} }} }}"
            );
            seen += &app.graphql(&query).await.to_string().replace(tag, "");
        }
        outcomes.push(seen);
    }
    assert!(outcomes[0].contains("2 of 2 agents"));
    assert_eq!(outcomes[0], outcomes[1]);
}

async fn a_crash_is_an_alert_until_the_agent_is_back(app: TestServer) {
    let root = app.root_with("a", json!({})).await;
    let (receiver, _) = app.listen(&root, json!({})).await;
    app.report(json!({"agent": "a", "kind": "sign_off", "ok": false, "text": "Exited with code 1."})).await;
    app.run_jobs().await;
    assert_has(
        &receiver.notices(),
        json!([{"severity": "ERROR", "title": "a: It has crashed. Exited with code 1."}]),
    );
    app.report(json!([{"agent": "a", "kind": "heartbeat"}, {"agent": "a", "kind": "sign_off"}])).await;
    app.run_jobs().await;
    assert_eq!(receiver.news(), json!(["alert.resolved"]));
}
