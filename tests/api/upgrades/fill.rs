//! What a kept database holds: some of everything, with work under way.

use serde_json::{Value, json};

use crate::support::*;

const LISTS: [&str; 9] =
    ["supervisors", "agents", "tokens", "policies", "halts", "budgets", "tasks", "approvals", "runs"];
const QUERIES: [&str; 8] = [
    "{ users { nodes { id username role } } prices { nodes { model inputPerMillion } } silences { nodes { id reason } } }",
    "{ auditLog(first: 500) { nodes { cursor at actor payload hash } } }",
    r#"{ events(agent: "worker") { nodes { body decision { findings { result actions { outcome } } } } } }"#,
    r#"{ heartbeatHours(agent: "worker") { nodes { hour count metrics } } }"#,
    r#"{ agent(name: "worker") { metrics instances { pid } } }"#,
    "{ roadmaps { nodes { id items { title } } } }",
    "{ hostedAgents { nodes { agent { name } } } runSetups { nodes { supervisorId } } tools { id } }",
    "{ memberships { nodes { agentId } } }",
];

/// A GraphQL query, or a path.
pub async fn ask(api: &Api, question: &str) -> Value {
    if question.starts_with('{') { api.graphql(question).await } else { api.get(question).await.is(200) }
}

pub async fn fill(engine: Engine) -> (TestServer, Value) {
    let desk: Desk = prepare(engine).await;
    let root = desk.supervisor("root", None).await;
    desk.team("crew", &root, &["worker", "idler"]).await;
    desk.report(json!({"agent": "worker", "kind": "heartbeat", "metrics": {"load": 1.5}})).await;
    desk.app.pass(86_401).await;
    desk.app.server.run_retention().await.unwrap();

    desk.user("mate", "OPERATOR").await;
    let (cookie, token) = (
        desk.sign_in("mate").await.cookie,
        desk.issue(json!({"role": "AGENT", "agent": "worker"})).await.token,
    );
    let (_receiver, channel) = desk.listen(&root, json!({})).await;
    desk.graphql(
        r#"mutation { setPrice(input: {model: "m", inputPerMillion: 1.5, outputPerMillion: 6}) { id } }"#,
    )
    .await;
    desk.graphql(&format!(
        r#"mutation {{ setMasking(supervisorId: "{root}", input: {{paths: ["tool.args.card"]}}) {{ id }} }}"#
    ))
    .await;
    desk.create("budgets", json!({"target_type": "SUPERVISOR", "target_id": root, "measure": "CALLS", "period": "DAY", "limit": 50})).await;
    desk.create("halts", json!({"supervisor_id": root, "tool": "wipe", "reason": "Never."})).await;
    desk.create(
        "silences",
        json!({"supervisor_id": desk.id, "reason": "Works", "expires_at": "2026-04-01T00:00:00Z"}),
    )
    .await;
    let spent = json!({"type": "window", "aggregate": "sum", "field": "tool.args.amount", "within": "1h", "operator": ">", "value": 100});
    desk.enforce(&root, guard("spend", spent, json!({"type": "require_approval"}))).await;
    desk.enforce(
        &root,
        overload_policy(
            "load",
            json!([{"type": "steer_agent", "reason": "Ease off."}, {"type": "alert", "severity": "ERROR"}]),
        ),
    )
    .await;

    desk.report(json!([{"agent": "worker", "kind": "heartbeat", "instance": "i", "text": "é日本\u{0}"}, overload("worker")])).await;
    desk.check(&call("allowed", "refund", json!({"amount": 60, "card": "4111"}))).await;
    let held = desk.refund("held", 60).await;
    desk.post("/api/v2/alerts", json!([{"labels": {"alertname": "Slow", "agent": "worker"}}])).await.is(200);
    desk.import(&root, TWO_ROADMAPS).await;
    desk.approve_all(&root).await;
    desk.change(|file| file["agents"][1]["hosted"]["tools"] = json!(["refund", "save_note"])).await;
    desk.hold("refund").await;
    desk.model.will("desk", [says("Hello"), delegates("refund", "Pay")]);
    desk.model.will(
        "refund",
        [calls([("save_note", json!({"text": "Order 1"}))]), calls([("refund", json!({"order": 1}))])],
    );
    let (ended, waiting) = (desk.run("Hello").await, desk.run("Refund 1").await);
    desk.export(&[span(1, 2, 1, chat(5))]).await;

    let parts = ["alerts", "interventions", "teams", "policies", "channels"]
        .map(|part| format!("supervisors/{root}/{part}"));
    let records = [
        format!("runs/{}", text(&ended["id"])),
        format!("runs/{}", text(&waiting["id"])),
        format!("channels/{channel}/deliveries"),
    ];
    let mut answers = json!({});
    for question in LISTS.into_iter().chain(QUERIES).map(str::to_owned).chain(parts).chain(records) {
        answers[&question] = ask(&desk, &question).await;
    }
    // Their receiver ends with this process.
    assert!(desk.app.database.count("deliveries WHERE finished_at IS NULL").await == 0);
    let (at, head) = (desk.app.clock.now(), desk.app.database.verified(&[])["head"].take());
    (
        desk.app,
        json!({"at": at, "head": head, "answers": answers, "cookie": cookie, "token": token, "held": held, "run": waiting}),
    )
}

pub async fn work_goes_on(app: TestServer, kept: &Value) {
    // The stored addresses are those of receivers that are gone, so each is replaced before any job runs.
    for channel in app.database.texts("SELECT id FROM channels").await {
        assert!(app.delete(&format!("channels/{channel}")).await.status < 300);
    }
    let desk = Desk::on(app).await;
    let (mut operator, agent) = (desk.anonymous(), desk.with_token(&text(&kept["token"])));
    operator.cookie = Some(text(&kept["cookie"]));
    desk.sign_in("mate").await;

    assert_eq!(agent.refund("new", 41).await["verdict"], "pending", "the window holds the stored call");
    operator.decide(&kept["held"], "approve", json!({})).await.is(200);
    assert_eq!(agent.refund("held", 60).await["verdict"], "allow");
    agent.answer(&agent.commands("worker", "i").await[0], true).await.is(200);

    let waits =
        kept["run"]["steps"].as_array().unwrap().iter().find(|step| step["status"] == "WAITING").unwrap();
    desk.model.will("refund", [says("Done")]);
    desk.model.will("desk", [says("Paid")]);
    operator.decide(waits, "approve", json!({})).await.is(200);
    assert_eq!(
        (&desk.advance(&kept["run"]).await["answer"], desk.called()),
        (&json!("Paid"), vec!["/refund".to_owned()])
    );
    assert_eq!(agent.work_once("worker").await, "Cut the canvas");

    desk.export(&[span(1, 1, 0, agent_run("traced"))]).await;
    assert_eq!(desk.totals("traced").await[1], 5);
    desk.app.watch(20).await;
}
