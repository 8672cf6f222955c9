use std::{process::Command, sync::Arc};

use serde_json::json;
use tokio::sync::Notify;

use crate::support::{Received, SIGNING_SECRET, Script, ServerProcess, alert, cached, eventually};

const VERIFY: &str = "import json, sys
from standardwebhooks import Webhook
print(Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))['type'])";

/// What the reference library makes of a request: its type, or else its complaint.
fn verified(request: &Received, body: &str) -> String {
    let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"]
        .map(|name| (name.to_owned(), json!(request.header(name))));
    let headers = json!(serde_json::Map::from_iter(headers)).to_string();
    let mut python = Command::new("python3");
    python
        .args(["-c", VERIFY, SIGNING_SECRET, body, &headers])
        .env("PYTHONPATH", cached("python"))
        .env("PYTHONUTF8", "1");
    let output = python.output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned()
}

#[tokio::test]
async fn the_standardwebhooks_package_verifies_notifications_and_commands() {
    let server = ServerProcess::on_sqlite().await;
    let root = server.root_with("a", json!({})).await;
    let (people, _) = server.listen(&root, json!({})).await;
    let (executor, _) = server.listen(&root, json!({"channel_type": "EXECUTOR"})).await;
    server.report(json!({"agent": "a", "kind": "alert", "alert": {"name": "disk", "summary": "fullt – på ”disken” 💾"}})).await;
    server.intervene("PAUSE", "a").await;
    for (receiver, kind) in [(people, "alert.opened"), (executor, "command")] {
        let request = eventually("it is sent", async || receiver.take().pop()).await;
        assert_eq!(verified(&request, &request.text), kind);
        assert!(verified(&request, &format!("{} ", request.text)).contains("No matching signature"));
    }
}

#[tokio::test]
async fn a_receiver_that_hangs_holds_up_only_itself() {
    let server = ServerProcess::on_sqlite().await;
    let (stuck, healthy) = (server.root_with("a", json!({})).await, server.root_with("b", json!({})).await);
    let ((slow, _), hold) =
        (server.listen(&stuck, json!({"channel_type": "PAGERDUTY"})).await, Arc::new(Notify::new()));
    let (quick, _) = server.listen(&healthy, json!({})).await;
    slow.will([Script { hold: Some(hold.clone()), ..Script::default() }]);
    server.report((0..40).map(|number| alert("a", &number.to_string(), "ERROR")).collect()).await;
    eventually("the first is being sent", async || (slow.count() > 0).then_some(())).await;
    server.report(alert("b", "fire", "CRITICAL")).await;
    eventually("the other is told", async || quick.take().pop()).await;
    assert_eq!(slow.count(), 1);
    hold.notify_one();
    eventually("the rest follow", async || (slow.count() == 40).then_some(())).await;
}
