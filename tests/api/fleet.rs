//! Agents, instances and teams.

use serde_json::{Value, json};

use crate::support::{TestServer, assert_has, each, text};

on_both_databases!(
    an_agent_is_registered_with_labels_and_capabilities,
    an_unseen_agent_finds_its_supervisor,
    scores_and_their_streak_follow_readings_only,
    status_follows_the_last_instance,
    events_never_clear_a_hold,
    any_name_can_be_found_again,
    an_agent_is_in_one_team_at_a_time,
    moving_an_agent_needs_both_ends_and_no_open_intervention,
);

async fn an_agent_is_registered_with_labels_and_capabilities(app: TestServer) {
    let body = json!({"name": "billing-1", "labels": {"env": "prod"}, "capabilities": ["refund", "lookup", "refund"]});
    let agent = app.post("agents", body.clone()).await.is(201);
    assert_has(
        &agent,
        json!({"status": "SPAWNING", "labels": {"env": "prod"}, "capabilities": ["refund", "lookup"], "event_count": 0}),
    );
    app.post("agents", body).await.refuses(400, "already exists");

    let call = json!({"agent": "billing-1", "kind": "model_call", "usage": {"input_tokens": 3_000_000_000u64, "output_tokens": 5}});
    app.report(json!([call, call])).await;
    let now = app.get("agents/billing-1").await.is(200);
    assert_has(
        &now,
        json!({"id": agent["id"], "status": "RUNNING", "event_count": 2, "input_tokens": 6_000_000_000u64, "output_tokens": 10}),
    );
}

async fn an_unseen_agent_finds_its_supervisor(app: TestServer) {
    let (scope, elsewhere) = (app.supervisor("scope", None).await, app.supervisor("elsewhere", None).await);
    let child = app.supervisor("child", Some(&scope)).await;
    let fleet = app.issue(json!({"role": "AGENT", "fleet": true, "supervisor_id": scope})).await;
    let event = |agent, supervisor: Option<&str>| json!({"agent": agent, "kind": "heartbeat", "supervisor": supervisor});
    fleet.report(json!([event("a", Some(&child)), event("b", Some(&elsewhere)), event("c", None)])).await;
    app.report(json!([event("d", None), event("a", Some(&elsewhere))])).await;

    let agents = app.graphql("{ agents { nodes { supervisor { name } } } }").await;
    assert_eq!(
        each(&each(&agents["agents"]["nodes"], "supervisor"), "name"),
        json!(["child", "scope", "scope", "default"])
    );
}

async fn scores_and_their_streak_follow_readings_only(app: TestServer) {
    let steps = [
        (Some(0.9), 0.9, 1),
        (None, 0.9, 1),
        (Some(0.8), 0.8, 2),
        (Some(0.79), 0.79, 0),
        (Some(1.0), 1.0, 1),
    ];
    for (reading, score, streak) in steps {
        let metrics = reading.map_or(json!({"cpu": 1}), |score| json!({"anomaly_score": score}));
        app.report(json!({"agent": "a", "kind": "metric", "metrics": metrics})).await;
        assert_has(
            &app.get("agents/a").await.is(200),
            json!({"anomaly_score": score, "consecutive_anomalous_readings": streak}),
        );
    }
}

async fn status_follows_the_last_instance(app: TestServer) {
    let send = async |kind: &str, instance: &str, ok: bool| {
        app.report(json!({"agent": "a", "kind": kind, "instance": instance, "ok": ok, "data": {"pid": 41}}))
            .await;
        let agent =
            app.graphql(r#"{ agent(name: "a") { status instances { name pid } } }"#).await["agent"].take();
        json!([agent["status"], each(&agent["instances"], "name")])
    };
    send("heartbeat", "one", true).await;
    assert_eq!(send("heartbeat", "two", true).await, json!(["RUNNING", ["one", "two"]]));
    assert_eq!(send("sign_off", "one", false).await, json!(["RUNNING", ["two"]]));
    assert_eq!(send("sign_off", "two", false).await, json!(["FAILED", []]));
    assert_eq!(send("heartbeat", "two", true).await, json!(["RUNNING", ["two"]]));

    app.pass(89).await;
    assert_eq!(send("heartbeat", "three", true).await, json!(["RUNNING", ["two", "three"]]));
    app.pass(1).await;
    assert_eq!(send("sign_off", "three", true).await, json!(["IDLE", []]));
}

async fn events_never_clear_a_hold(app: TestServer) {
    for (kind, status) in [("PAUSE", "PAUSED"), ("QUARANTINE", "QUARANTINED"), ("TERMINATE", "TERMINATED")] {
        app.root_with(kind, json!({})).await;
        app.intervene(kind, kind).await;
        app.run_jobs().await;
        for command in app.commands(kind, "i").await.as_array().unwrap() {
            app.answer(command, true).await.is(200);
        }
        for event in ["heartbeat", "sign_off", "tool_call"] {
            app.report(json!({"agent": kind, "kind": event})).await;
            assert_eq!(app.agent_status(kind).await, status);
        }
    }
}

async fn any_name_can_be_found_again(app: TestServer) {
    let names =
        ["100%", "1234567890123e45", "Billing / EU", "a_b", "axb", "o'; DROP TABLE agents;--", "日本語"];
    app.report(names.iter().map(|name| json!({"agent": name, "kind": "heartbeat"})).collect()).await;
    let escape = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    for name in names {
        assert_eq!(app.get(&format!("agents/{}", escape(name))).await.is(200)["name"], name);
    }
    app.get("agents/a%00b").await.is(404);

    let search = async |text: &str| {
        each(&app.get(&format!("agents?search={}", escape(text))).await.is(200)["items"], "name")
    };
    assert_eq!(search("").await, json!(names));
    assert_eq!(
        [search("%").await, search("_").await, search("billing").await],
        [json!(["100%"]), json!(["a_b"]), json!(["Billing / EU"])]
    );
}

async fn an_agent_is_in_one_team_at_a_time(app: TestServer) {
    let (home, old_home) = (app.supervisor("home", None).await, app.supervisor("old", None).await);
    let (one, two) = (app.agent("one", &old_home).await, app.agent("two", &home).await);
    let teams = format!("supervisors/{home}/teams");
    let team = app
        .post(
            &teams,
            json!({"name": "red", "objective": "Win", "config": {"size": 2}, "agent_ids": [one, one]}),
        )
        .await
        .is(201);
    assert_has(
        &team,
        json!({"supervisor_id": home, "member_count": 1, "objective": "Win", "config": {"size": 2}}),
    );
    assert_has(
        &app.get("agents/one").await.is(200),
        json!({"supervisor_id": home, "team_id": team["id"], "team_role": "MEMBER"}),
    );

    app.post(&teams, json!({"name": "red"})).await.refuses(400, "already exists");
    app.post(&teams, json!({"name": "blue", "agent_ids": [two, one]}))
        .await
        .refuses(409, "already in another team");
    assert_eq!(each(&app.get(&teams).await.is(200)["items"], "name"), json!(["red"]));
    assert_eq!(app.get("agents/two").await.is(200)["team_id"], Value::Null);

    let id = text(&team["id"]);
    let change = async |call: String| {
        app.graphql(&format!("mutation {{ team: {call} {{ memberCount }} }}")).await["team"]["memberCount"]
            .take()
    };
    assert_eq!(change(format!(r#"addTeamMember(teamId: "{id}", agentId: "{two}", role: LEAD)"#)).await, 2);
    assert_eq!(change(format!(r#"removeTeamMember(teamId: "{id}", agentId: "{one}")"#)).await, 1);
    app.graphql(&format!(r#"mutation {{ deleteTeam(id: "{id}") }}"#)).await;
    assert_has(
        &app.get("agents/two").await.is(200),
        json!({"team_id": null, "team_role": null, "supervisor_id": home}),
    );
}

async fn moving_an_agent_needs_both_ends_and_no_open_intervention(app: TestServer) {
    let (from, to) = (app.supervisor("from", None).await, app.supervisor("to", None).await);
    let agent = app.agent("worker", &from).await;
    let mutation = format!(
        r#"mutation {{ updateAgent(id: "{agent}", input: {{supervisorId: "{to}"}}) {{ supervisorId }} }}"#
    );
    for end in [&from, &to] {
        app.issue(json!({"role": "ADMIN", "supervisor_id": end}))
            .await
            .graphql_error(&mutation, "FORBIDDEN")
            .await;
    }
    let receiver = app.issue(json!({"role": "ADMIN", "supervisor_id": to})).await;
    receiver
        .post(&format!("supervisors/{to}/teams"), json!({"name": "poachers", "agent_ids": [agent]}))
        .await
        .is(403);

    let waiting = text(&app.try_intervention("RESTART", "worker").await.is(201)["id"]);
    app.graphql_error(&mutation, "CONFLICT").await;
    app.put(&format!("interventions/{waiting}/reject"), json!({})).await.is(200);
    assert_eq!(app.graphql(&mutation).await["updateAgent"]["supervisorId"], to);
}
