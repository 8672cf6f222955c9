//! `watchbill run`, with the examples.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

fn command(server: &Api, arguments: &[&str]) -> Program {
    Program::start(
        watchbill().args(arguments).env("WATCHBILL_URL", &server.url).env("WATCHBILL_TOKEN", ADMIN_TOKEN),
    )
}

/// Whether it succeeded, its standard output and its standard error.
async fn finished(mut program: Program) -> (bool, String, String) {
    (program.exit().await.success(), program.read("stdout"), program.read("stderr"))
}

#[tokio::test]
async fn the_support_desk_refunds_through_its_tool_server() {
    let (server, model, port) =
        (ServerProcess::on_sqlite().await, Model::start().await, free_port().to_string());
    let shop =
        Program::start(Command::new("python3").args([&format!("{EXAMPLES}/support-desk/tools.py"), &port]));
    shop.wrote("stdout", "is open").await;
    assert_says(&finished(command(&server, &["run", "hello"])).await.2, "no supervisor takes runs");
    server
        .apply(
            &std::fs::read_to_string(format!("{EXAMPLES}/support-desk/fleet.yaml"))
                .unwrap()
                .replace("7430", &port),
        )
        .await;
    assert_says(&finished(command(&server, &["run", "hello"])).await.2, "No model is set up");
    server.add_model(&model.receiver.url, json!({})).await;

    const WORKER: &str = "You refund orders";
    model.will(
        "support-desk",
        [delegates("refund", "Refund 1235"), says("740 is on its way\nto 4111 1111 1111 1111.")],
    );
    model.will(
        WORKER,
        [
            calls([("get_order", json!({"order": 1235}))]),
            calls([("refund_order", json!({"order": 1235, "amount": 740}))]),
            says("Paid"),
        ],
    );
    let run = command(&server, &["run", "-s", "support-desk", "Refund order 1235"]);
    let progress = run.wrote("stderr", "watchbill approvals approve").await;
    assert!(
        finished(command(&server, &["approvals", "approve", progress.split_whitespace().last().unwrap()]))
            .await
            .0
    );
    let (is_done, answer, progress) = finished(run).await;
    assert_eq!((is_done, &*answer), (true, "740 is on its way\nto [redacted].\n"));
    for line in
        ["I am using the get order tool.", "I am done", "policy desk-no-card-numbers (answer): It redacted"]
    {
        assert_says(&progress, line);
    }
    assert_says(&results_in(&model.last(WORKER))[0], "Brass sextant");
    assert_eq!(results_in(&model.last(WORKER))[1], r#"{"refunded": 740, "left": 0.0}"#);

    let (is_done, printed, _) = finished(command(&server, &["run", "--json", "Delete my account"])).await;
    assert!(!is_done);
    assert_ended(&serde_json::from_str::<Value>(&printed).unwrap(), "INTENT_BLOCKED");

    model.will("support-desk", [says("never").held().0]);
    let id = finished(command(&server, &["run", "--detach", "hello"])).await.1;
    let follower = command(&server, &["run", "--follow", id.trim()]);
    assert_eq!(finished(command(&server, &["run", "--cancel", id.trim()])).await.1, "CANCELLED\n");
    assert_says(&finished(follower).await.2, "CANCELLED (CANCELLED): env:admin-token cancelled it.");
}

#[tokio::test]
async fn the_journal_assistant_stores_entries_and_finds_them_after_a_restart() {
    let (mut server, model) = (ServerProcess::on_sqlite().await, Model::start().await);
    assert!(
        finished(command(&server, &["apply", "-f", &format!("{EXAMPLES}/journal-assistant/fleet.yaml")]))
            .await
            .0
    );
    server.add_model(&model.receiver.url, json!({})).await;
    let ask = async |server: &Api, (agent, speaker): (&str, &str), turn: Script| {
        model.will("plan", [says_json(json!({"agents": [{"agent": agent, "input": "x"}]}))]);
        model.will("journal", [delegates(agent, "x"), says("Done")]);
        model.will(speaker, [turn, says("Here")]);
        model.will("score", [says_json(json!({"score": 9}))]);
        model.will("review", [says_json(json!({"scores": {"completeness": 9, "accuracy": 9, "tone": 9, "usefulness": 9, "context": 9}}))]);
        let (is_done, _, progress) = finished(command(server, &["run", "--user", "me", "go"])).await;
        assert!(is_done, "{progress}");
        results_in(&model.last(speaker))
    };
    let save = |text: &str| ("save_note", json!({"text": text, "collection": "entries"}));
    let memory = ("memory", "Save journal entries word for word in the collection \"entries\"");
    ask(
        &server,
        memory,
        calls([
            save("The harbour was calm."),
            save("Sailed alone out of the harbour."),
            save("Baked bread."),
        ]),
    )
    .await;
    assert_eq!(tools_in(&model.last("journal")).len(), 8);
    server.kill().await;
    server.start_again().await;

    let retrieval = ("retrieval", "Find the entries that bear on the task");
    let found = ask(
        &server,
        retrieval,
        calls([("search_notes", json!({"query": "SAIL harbour", "collection": "entries"}))]),
    )
    .await;
    let found: Value = serde_json::from_str(&found[0]).unwrap();
    assert_eq!(
        each(&found["notes"], "text"),
        json!(["Sailed alone out of the harbour.", "The harbour was calm."])
    );
}
