use serde_json::json;

use crate::support::{ServerProcess, Wrap, each, is_running};

on_both_databases!(a_staggered_restart_survives_the_server_being_killed);

async fn a_staggered_restart_survives_the_server_being_killed(mut server: ServerProcess) {
    let root = server.supervisor("root", None).await;
    let team = server.team("crew", &root, &["a", "b", "c"]).await;
    let mut wraps = Vec::new();
    for name in ["a", "b", "c"] {
        wraps.push(Wrap::connected(&server, name, Wrap::IDLE).await);
    }
    let id = server
        .act_on("TEAM_RESTART", &team, json!({"restart_mode": "staggered", "stagger_seconds": 2}))
        .await;
    for wrap in &wraps[..2] {
        // Its result may or may not have reached the server by now.
        wrap.started(2).await;
        server.kill().await;
        server.start_again().await;
    }
    let done = server.reaches(&id, "COMPLETED").await;
    assert_eq!(each(&done["members"], "status"), json!(vec!["COMPLETED"; 3]));
    assert_eq!(server.interventions(&root).await.as_array().unwrap().len(), 4);
    for wrap in &wraps {
        assert!(is_running(wrap.started(2).await));
        assert_eq!(wrap.starts().len(), 2);
    }
}
