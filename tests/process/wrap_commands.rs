//! wrap as an executor: commands really happen, once, whatever becomes of the server.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use sysinfo::ProcessStatus;

use crate::support::{Api, ServerProcess, Wrap, assert_has, eventually, is_running, process_state, text};

on_both_databases!(killing_the_server_while_an_approval_waits_loses_nothing);

/// A shell with a child in its group, whose id it writes down.
const WITH_HELPER: &str = "exec 3<&0; cat <&3 & echo $! >>helpers; wait";

async fn helper(wrap: &Wrap, nth: usize) -> u32 {
    eventually("the helper starts", async || wrap.read("helpers").lines().nth(nth - 1)?.parse().ok()).await
}

async fn perform(server: &ServerProcess, kind: &str) -> Value {
    server.reaches(&server.intervene(kind, "worker").await, "COMPLETED").await
}

async fn becomes(pid: u32, what: &str, state: fn(Option<ProcessStatus>) -> bool) {
    eventually(&format!("process {pid} is {what}"), async || state(process_state(pid)).then_some(())).await;
}

async fn is_suspended(pid: u32) {
    becomes(pid, "suspended", |state| state == Some(ProcessStatus::Stop)).await;
}

#[tokio::test]
async fn each_command_acts_on_the_whole_process_group() {
    let server = ServerProcess::on_sqlite().await;
    let mut wrap = Wrap::connected(&server, "worker", WITH_HELPER).await;
    let group = [wrap.started(1).await, helper(&wrap, 1).await];
    for (hold, lift) in [("PAUSE", "RESUME"), ("QUARANTINE", "RELEASE")] {
        perform(&server, hold).await;
        for pid in group {
            is_suspended(pid).await;
        }
        perform(&server, lift).await;
        assert!(group.into_iter().all(is_running));
    }

    let steer = server.reaches(&server.intervene("STEER", "worker").await, "FAILED").await;
    assert!(text(&steer["error_message"]).contains("cannot hand it a message"));

    perform(&server, "RESTART").await;
    assert_eq!(group.map(process_state), [None, None]);
    let group = [wrap.started(2).await, helper(&wrap, 2).await];
    assert!(group.into_iter().all(is_running));

    perform(&server, "TERMINATE").await;
    assert_eq!(group.map(process_state), [None, None]);
    assert_eq!(wrap.0.exit().await.code(), Some(143));
    assert_eq!(server.agent_status("worker").await, "TERMINATED");
}

#[tokio::test]
async fn a_program_gets_time_to_clean_up_and_one_that_will_not_end_is_killed() {
    let server = ServerProcess::on_sqlite().await;
    let script = "exec 3<&0; (trap '' TERM; echo ready; exec cat <&3) & echo $! >>helpers; trap 'echo tidied; exit' TERM; echo set; wait";
    let wrap = Wrap::connected(&server, "worker", script).await;
    wrap.wrote("stdout", "ready").await;
    wrap.wrote("stdout", "set").await;
    let stubborn = helper(&wrap, 1).await;
    let id = server.intervene("TERMINATE", "worker").await;
    wrap.wrote("stdout", "tidied").await;
    assert!(is_running(stubborn));
    assert_eq!(server.intervention(&id).await["status"], "EXECUTING");

    server.reaches(&id, "COMPLETED").await;
    becomes(stubborn, "gone", |state| state.is_none()).await;
}

/// Waits for a heartbeat with a process id other than `earlier`. A held script cannot write down its own.
async fn reported_pid(server: &ServerProcess, earlier: u32) -> u32 {
    eventually("a new process reports", async || {
        let agent = server.graphql(r#"{ agent(name: "worker") { instances { pid } } }"#).await;
        agent["agent"]["instances"][0]["pid"].as_u64().map(|pid| pid as u32).filter(|pid| *pid != earlier)
    })
    .await
}

#[tokio::test]
async fn a_held_agents_program_does_not_start_on_a_restart_or_under_a_new_wrap() {
    let server = ServerProcess::on_sqlite().await;
    let mut first = Wrap::connected(&server, "worker", Wrap::IDLE).await;
    perform(&server, "QUARANTINE").await;
    perform(&server, "RESTART").await;
    let restarted = reported_pid(&server, first.starts()[0]).await;
    is_suspended(restarted).await;
    assert_eq!(first.starts().len(), 1);
    first.signal(Signal::SIGTERM);
    assert_eq!(first.0.exit().await.code(), Some(143), "a suspended program still takes the user's signal");

    let second = Wrap::start(&server, "worker", Wrap::IDLE);
    let relaunched = reported_pid(&server, restarted).await;
    is_suspended(relaunched).await;
    assert!(second.starts().is_empty() && second.read("stderr").contains("is QUARANTINED"));
    perform(&server, "RELEASE").await;
    assert_eq!(second.started(1).await, relaunched);
}

#[tokio::test]
async fn a_terminated_agent_that_is_launched_again_waits_to_be_restarted() {
    let server = ServerProcess::on_sqlite().await;
    let mut first = Wrap::connected(&server, "worker", Wrap::IDLE).await;
    perform(&server, "TERMINATE").await;
    first.0.exit().await;

    let second = Wrap::start(&server, "worker", Wrap::IDLE);
    is_suspended(reported_pid(&server, 0).await).await;
    assert!(second.starts().is_empty());
    perform(&server, "RESTART").await;
    assert!(is_running(second.started(1).await));
    assert_eq!(server.agent_status("worker").await, "RUNNING");
}

/// Lives on after SIGHUP and SIGINT, and exits with 7 when it is sent a line.
const SURVIVOR: &str = "trap 'echo hup; again=1' HUP; trap 'echo int; again=1' INT; echo ready $$; \
                        while again=; ! read _ && [ $again ]; do :; done; exit 7";

#[tokio::test]
async fn a_reload_is_not_taken_for_an_order_to_stop() {
    let server = ServerProcess::on_sqlite().await;
    let mut wrap = Wrap::connected(&server, "worker", SURVIVOR).await;
    wrap.wrote("stdout", "ready").await;
    wrap.signal(Signal::SIGHUP);
    wrap.wrote("stdout", "hup").await;
    perform(&server, "RESTART").await;
    assert!(is_running(wrap.started(2).await));

    std::io::Write::write_all(wrap.0.stdin(), b"\n").unwrap();
    assert_eq!(wrap.0.exit().await.code(), Some(7));
    assert_eq!(server.agent_status("worker").await, "FAILED");
}

#[tokio::test]
async fn a_signal_that_the_program_survives_does_not_lift_its_hold() {
    let server = ServerProcess::on_sqlite().await;
    let wrap = Wrap::connected(&server, "worker", SURVIVOR).await;
    wrap.wrote("stdout", "ready").await;
    perform(&server, "QUARANTINE").await;
    wrap.signal(Signal::SIGINT);
    wrap.wrote("stdout", "int").await;
    is_suspended(wrap.starts()[0]).await;
}

async fn killing_the_server_while_an_approval_waits_loses_nothing(mut server: ServerProcess) {
    let root = server.root_with("worker", json!({})).await;
    let condition =
        json!({"type": "field_comparison", "field": "metrics.memory_mb", "operator": ">", "value": 0});
    server.enforce(&root, json!({"name": "any", "policy_type": "INTERVENTION", "definition": {"condition": condition, "actions": [{"type": "restart_agent"}]}})).await;
    let wrap = Wrap::connected(&server, "worker", Wrap::IDLE).await;
    let waiting =
        eventually("a restart waits", async || server.interventions(&root).await.get(0).cloned()).await;
    let (approvals, cursor) = (server.get("approvals").await.is(200), server.feed_cursor().await);

    server.kill().await;
    wrap.wrote("stderr", "cannot reach the server").await;
    server.start_again().await;
    assert_eq!(server.interventions(&root).await, json!([waiting]));
    assert_eq!((server.get("approvals").await.is(200), server.feed_cursor().await), (approvals, cursor));
    wrap.wrote("stderr", "in contact with the server again").await;
    assert!(wrap.starts().len() == 1 && is_running(wrap.starts()[0]), "the outage harmed the program");

    server.put(&format!("interventions/{}/approve", text(&waiting["id"])), json!({})).await.is(200);
    server.reaches(&text(&waiting["id"]), "COMPLETED").await;
    assert!(is_running(wrap.started(2).await) && process_state(wrap.starts()[0]).is_none());
}

#[tokio::test]
async fn a_result_is_kept_until_the_server_is_back() {
    let mut server = ServerProcess::on_sqlite().await;
    // On SIGTERM it waits for a line, which holds the restart open while the server is killed.
    let mut wrap = Wrap::connected(
        &server,
        "worker",
        "trap 'echo ending; read _; exit' TERM; exec 3<&0; cat <&3 & echo ready; wait",
    )
    .await;
    wrap.wrote("stdout", "ready").await;
    let id = server.intervene("RESTART", "worker").await;
    wrap.wrote("stdout", "ending").await;
    server.kill().await;
    eventually("the script starts again", async || {
        std::io::Write::write_all(wrap.0.stdin(), b"\n").unwrap();
        wrap.starts().get(1).copied()
    })
    .await;

    server.start_again().await;
    assert_has(&server.reaches(&id, "COMPLETED").await, json!({"outcome": "SUCCEEDED"}));
    assert_eq!(wrap.starts().len(), 2);
}

/// A real server repeats a command only after half a minute, so here a proxy replays its answer.
#[tokio::test]
async fn a_command_that_is_delivered_again_is_not_performed_again() {
    let server = ServerProcess::on_sqlite().await;
    let (upstream, delivery, results) =
        (Api::clone(&server), Arc::new(Mutex::new(None)), Arc::new(Mutex::new(Vec::new())));
    let seen = results.clone();
    let relay = async move |method: reqwest::Method, uri: axum::http::Uri, body: String| {
        let replay = delivery
            .lock()
            .unwrap()
            .clone()
            .filter(|_| uri.path().ends_with("/commands") && seen.lock().unwrap().len() < 3);
        if let Some(replay) = replay {
            return Json(replay);
        }
        let answer: Value = upstream
            .request(method, &uri.to_string())
            .body(body.clone())
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap_or_default();
        if uri.path().ends_with("/result") {
            seen.lock().unwrap().push(body);
        } else if answer["items"].get(0).is_some() {
            *delivery.lock().unwrap() = Some(answer.clone());
        }
        Json(answer)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy =
        Api::new(&format!("http://{}", listener.local_addr().unwrap())).with_token("the proxy adds its own");
    tokio::spawn(axum::serve(listener, Router::new().fallback(routing::any(relay))).into_future());

    let wrap = Wrap::start(&proxy, "worker", Wrap::IDLE);
    wrap.started(1).await;
    perform(&server, "RESTART").await;
    let results = eventually("three results are in", async || {
        Some(results.lock().unwrap().clone()).filter(|all| all.len() == 3)
    })
    .await;
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    assert!(is_running(wrap.started(2).await) && wrap.starts().len() == 2);
}
