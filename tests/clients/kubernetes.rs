use std::process::Command;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_example_executor_rolls_the_labelled_deployment_for_a_signed_command_only() {
    let (server, cluster, port) = (ServerProcess::on_sqlite().await, Receiver::start().await, free_port());
    let environment = [
        ("SIGNING_SECRET", SIGNING_SECRET),
        ("KUBERNETES_API", &cluster.url),
        ("SERVICE_ACCOUNT", "."),
        ("HOST", "127.0.0.1"),
        ("no_proxy", "*"),
    ];
    let script = in_checkout("deploy/kubernetes/restart_executor.py");
    let executor =
        Program::start(Command::new("python3").arg(script).envs(environment).env("PORT", port.to_string()));
    for (file, content) in [("namespace", "shop"), ("token", "account-token")] {
        std::fs::write(executor.folder.path().join(file), content).unwrap();
    }
    executor.wrote("stdout", "Listening").await;
    let (root, url) = (server.root_over("unlabelled").await, format!("http://127.0.0.1:{port}"));
    server
        .create(
            "agents",
            json!({"name": "worker", "supervisor_id": root, "labels": {"deployment": "billing"}}),
        )
        .await;
    server
        .create(
            &format!("supervisors/{root}/channels"),
            json!({"name": "k", "channel_type": "EXECUTOR", "url": url, "secret": "SIGNING"}),
        )
        .await;

    let unsigned = json!({"data": {"id": "1", "intervention_type": "AGENT_RESTART", "agent": {"labels": {"deployment": "billing"}}}});
    Api::new(&url).post("/", unsigned).await.is(401);
    assert_says(
        &server.reaches(&server.intervene("RESTART", "unlabelled").await, "FAILED").await,
        "no `deployment` label",
    );
    server.reaches(&server.intervene("RESTART", "worker").await, "COMPLETED").await;
    let [patch] = &cluster.take()[..] else { panic!("there must be one patch") };
    assert_eq!(
        (&*patch.path, patch.header("authorization")),
        ("/apis/apps/v1/namespaces/shop/deployments/billing", "Bearer account-token")
    );
    assert!(patch.body["spec"]["template"]["metadata"]["annotations"]["watchbill/restart"].is_string());
}
