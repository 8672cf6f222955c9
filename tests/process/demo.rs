use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Api, Program, each, eventually, is_running, process_state, text, watchbill};

#[tokio::test]
async fn the_demo_supervises_real_processes_one_of_which_leaks() {
    let scratch = tempfile::tempdir().unwrap();
    let mut demo =
        Program::start(watchbill().args(["demo", "--listen", "127.0.0.1:0"]).env("TMPDIR", scratch.path()));
    let printed = demo.wrote("stdout", "Ctrl-C").await;
    let (url, link) = printed.split_whitespace().find_map(|word| word.split_once("/sign-in#")).unwrap();
    let visitor = Api::new(url);
    let user = visitor.with_cookie_from(visitor.post("session", json!({"link": link})).await);

    let approval = eventually("the leak is noticed", async || {
        user.pending_approvals()
            .await
            .as_array()
            .unwrap()
            .iter()
            .find(|each| each["kind"] == "INTERVENTION")
            .cloned()
    })
    .await;
    assert_eq!(approval["summary"], "Restart invoice-parser");
    let agents = async || {
        let all =
            user.graphql("{ agents { nodes { name status instances { pid } } } }").await["agents"]["nodes"]
                .take();
        all.as_array()
            .unwrap()
            .iter()
            .filter(|agent| agent["instances"][0]["pid"].is_u64())
            .cloned()
            .collect::<serde_json::Value>()
    };
    let pids = async || {
        agents()
            .await
            .as_array()
            .unwrap()
            .iter()
            .map(|agent| agent["instances"][0]["pid"].as_u64().unwrap() as u32)
            .collect::<Vec<_>>()
    };
    let before = pids().await;
    assert_eq!(each(&agents().await, "status"), json!(vec!["RUNNING"; 4]));
    assert!(before.iter().copied().all(is_running));

    user.put(&format!("approvals/{}/approve", text(&approval["id"])), json!({})).await.is(200);
    let after = eventually("the leaking process is replaced", async || {
        Some(pids().await).filter(|now| now[0] != before[0])
    })
    .await;
    assert_eq!(after[1..], before[1..]);

    let refund = eventually("a refund is held", async || {
        user.pending_approvals()
            .await
            .as_array()
            .unwrap()
            .iter()
            .find(|each| each["held_call"]["tool"] == "refund")
            .cloned()
    })
    .await;
    assert!(text(&refund["held_call"]["args"]["notify"]).starts_with("[masked:"));

    for (query, wanted) in [
        (r#"{ agent(name: "night-archiver") { status } }"#, "FAILED"),
        ("{ interventions { nodes { interventionType } } }", "AGENT_STEER"),
        ("{ alertGroups { nodes { correlationSummary } } }", "on 6 of 6 agents in team crawlers"),
        ("{ supervisors { nodes { hierarchyLevel } } }", ":2"),
        ("{ approvals { nodes { lastTurns { text } } } }", "is there a cheaper way?"),
        ("{ conversations(filter: {toReview: true}) { nodes { agentName } } }", "shop-assistant"),
    ] {
        eventually(wanted, async || user.graphql(query).await.to_string().contains(wanted).then_some(()))
            .await;
    }

    demo.signal(Signal::SIGINT);
    assert!(demo.exit().await.success());
    assert!(after.into_iter().all(|pid| process_state(pid).is_none()));
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0, "the scratch database was left behind");
}
