//! How commands reach executors.

use futures_util::future::join_all;
use serde_json::json;
use tokio::task::JoinHandle;

use crate::support::{Api, Reply, Socket, TestServer, assert_has, eventually, text};

on_both_databases!(
    a_long_poll_ends_when_its_agent_is_retired,
    a_long_poll_returns_as_soon_as_there_is_a_command,
    a_long_poll_ends_at_its_deadline_on_shutdown_and_on_revocation,
    a_subscription_delivers_commands_too,
    an_unanswered_command_comes_again_under_the_same_id,
    only_the_holder_of_the_lease_reports,
    a_command_for_any_instance_goes_to_exactly_one,
);

/// Starts a long poll, and waits until the server is holding it.
async fn long_poll(app: &TestServer, api: &Api, instance: &'static str) -> JoinHandle<Reply> {
    let api = api.clone();
    let poll =
        tokio::spawn(
            async move { api.get(&format!("agents/worker/commands?instance={instance}&wait=20")).await },
        );
    connected(app, instance).await;
    poll
}

async fn connected(app: &TestServer, instance: &str) {
    let listed = async || {
        app.graphql(r#"{ agent(name: "worker") { instances { name } } }"#)
            .await
            .to_string()
            .contains(instance)
            .then_some(())
    };
    eventually("the executor is connected", listed).await;
}

async fn a_long_poll_returns_as_soon_as_there_is_a_command(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let poll = long_poll(&app, &app, "pod-1").await;
    let id = app.intervene("PAUSE", "worker").await;
    app.run_jobs().await;
    assert_has(
        &poll.await.unwrap().is(200),
        json!({"items": [{"intervention_id": id}], "next": null, "agent_status": "PAUSED"}),
    );
    app.get("agents/worker/commands?wait=-1").await.refuses(400, "wait");
    app.get("agents/unseen/commands").await.is(404);
}

async fn a_long_poll_ends_when_its_agent_is_retired(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let poll = long_poll(&app, &app, "pod-1").await;
    app.post("agents/worker/retire", json!({})).await.is(200);
    assert_eq!(poll.await.unwrap().is(200)["agent_status"], "TERMINATED");
}

async fn a_long_poll_ends_at_its_deadline_on_shutdown_and_on_revocation(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let poll = long_poll(&app, &app, "pod-1").await;
    app.pass(20).await;
    assert_eq!(poll.await.unwrap().is(200)["items"], json!([]));

    let token = app.post("tokens", json!({"name": "t", "role": "AGENT", "agent": "worker"})).await.is(201);
    let poll = long_poll(&app, &app.with_token(&text(&token["token"])), "pod-2").await;
    app.delete(&format!("tokens/{}", text(&token["id"]))).await.is(204);
    app.intervene("STEER", "worker").await;
    app.run_jobs().await;
    poll.await.unwrap().refuses(401, "revoked");

    let poll = long_poll(&app, &app, "pod-3").await;
    app.server.stop().await;
    assert_eq!(poll.await.unwrap().is(200)["items"], json!([]));
}

async fn a_subscription_delivers_commands_too(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let agent = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let mut socket = Socket::run(
        &agent,
        r#"subscription { commands(agent: "worker", instance: "pod-1") { id interventionType } }"#,
    )
    .await;
    connected(&app, "pod-1").await;
    for kind in ["PAUSE", "RESUME"] {
        let id = app.intervene(kind, "worker").await;
        app.run_jobs().await;
        let command = socket.item().await;
        assert_eq!(command["interventionType"], format!("AGENT_{kind}"));
        agent
            .graphql(&format!("mutation {{ reportCommand(id: {}, ok: true) {{ status }} }}", command["id"]))
            .await;
        assert_eq!(app.intervention(&id).await["status"], "COMPLETED");
    }
}

async fn an_unanswered_command_comes_again_under_the_same_id(app: TestServer) {
    app.root_with("worker", json!({})).await;
    app.intervene("RESTART", "worker").await;
    app.run_jobs().await;
    let first = app.commands("worker", "i").await[0].take();
    let app = app.restart().await;
    app.pass(29).await;
    assert_eq!(app.commands("worker", "i").await, json!([]));
    app.pass(1).await;
    assert_eq!(app.commands("worker", "another").await, json!([]));
    assert_has(
        &app.commands("worker", "i").await,
        json!([{"id": first["id"], "delivered_at": first["delivered_at"]}]),
    );

    app.answer(&first, true).await.is(200);
    app.answer(&first, true).await.is(200);
    app.answer(&first, false).await.refuses(409, "already has another result");
    app.pass(30).await;
    assert_eq!(app.commands("worker", "i").await, json!([]));
}

async fn only_the_holder_of_the_lease_reports(app: TestServer) {
    app.root_with("worker", json!({})).await;
    let token = json!({"role": "AGENT", "agent": "worker"});
    let (holder, other) = (app.issue(token.clone()).await, app.issue(token).await);
    let id = app.intervene("RESTART", "worker").await;
    app.run_jobs().await;
    let command = app.graphql(&format!(r#"{{ intervention(id: "{id}") {{ commands {{ id }} }} }}"#)).await["intervention"]["commands"][0].take();
    holder.answer(&command, true).await.refuses(409, "has not been collected");

    holder.commands("worker", "i").await;
    other.answer(&command, true).await.refuses(403, "another executor");
    app.answer(&command, true).await.refuses(403, "another executor");
    assert_eq!(app.intervention(&id).await["status"], "EXECUTING");
    holder.answer(&command, true).await.is(200);
}

async fn a_command_for_any_instance_goes_to_exactly_one(app: TestServer) {
    app.root_with("worker", json!({})).await;
    app.intervene("RESTART", "worker").await;
    app.run_jobs().await;
    let deliveries =
        join_all((0..8).map(async |pod| app.commands("worker", &format!("pod-{pod}")).await)).await;
    assert_eq!(deliveries.iter().map(|commands| commands.as_array().unwrap().len()).sum::<usize>(), 1);
}
