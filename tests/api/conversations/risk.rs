//! The server learns from outcomes which conversations are going wrong.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    risk_orders_the_review_queue_and_a_policy_asks_a_person_on_it,
    risk_is_silent_on_too_few_outcomes_and_on_noise,
);

const QUEUE: &str = "{ conversations(filter: {toReview: true}) { nodes { name risk riskReasons } }
                       riskModel { whole { silentBecause heldOutAuroc } beforeCall { silentBecause } } }";

/// Two conversations with no outcome, of which only `careful` has looked its order up.
async fn under_way(app: &TestServer) {
    let root = app.capturing("worker").await;
    let risky = "tool.name == 'refund' && has(conversation.risk) && conversation.risk > 0.5";
    app.enforce(&root, guard("risky", risky, json!({"type": "require_approval"}))).await;
    for (name, tool) in [("careful", "get_order"), ("careless", "refund")] {
        app.report(json!([
            said(name, "user", "Où est la commande?"),
            made(name, tool, json!({}), json!("Done"))
        ]))
        .await;
    }
}

async fn verdicts(app: &Api) -> Value {
    let refund = async |name: &str| app.check_in(name, "refund", json!({})).await["verdict"].take();
    json!([refund("careful").await, refund("careless").await])
}

async fn learn(app: &TestServer) -> Value {
    for _ in 0..2 {
        app.pass(20).await;
    }
    app.graphql(QUEUE).await
}

async fn risk_orders_the_review_queue_and_a_policy_asks_a_person_on_it(app: TestServer) {
    under_way(&app).await;
    app.root_with("stranger", json!({})).await;
    app.check(&json!({"agent": "stranger", "conversation": "other work", "tool": {"name": "refund"}})).await;
    app.import_logs(training(120, false)).await;
    let answer = learn(&app).await;
    let queue = &answer["conversations"]["nodes"];
    assert_eq!(
        (each(queue, "name"), &answer["riskModel"]["whole"]["heldOutAuroc"]),
        (json!(["careless", "careful"]), &json!(1.0))
    );
    assert_says(&queue[0]["riskReasons"], "refund");
    let for_viewers = app.issue(json!({"role": "VIEWER"})).await.graphql(QUEUE).await;
    assert_eq!(each(&for_viewers["conversations"]["nodes"], "riskReasons"), json!([[], []]));

    assert_eq!(verdicts(&app).await, json!(["allow", "pending"]));
    let app = app.restart().await;
    assert_eq!(verdicts(&app).await, json!(["allow", "pending"]));
    assert_eq!(app.mark("careless", "FAILED").await.is(200)["risk"], Value::Null);
    assert_eq!(app.conversation_names("to_review=true").await, json!(["careful"]));
}

async fn risk_is_silent_on_too_few_outcomes_and_on_noise(engine: Engine) {
    for (logs, reason) in [
        (training(99, false), "needs 100 outcomes, and has 99"),
        (training(150, true), "no better than chance"),
    ] {
        let app = TestServer::from_engine(engine).await;
        under_way(&app).await;
        app.import_logs(logs).await;
        let answer = learn(&app).await;
        assert_says(&answer["riskModel"]["whole"]["silentBecause"], reason);
        assert_eq!(
            (&answer["conversations"]["nodes"], verdicts(&app).await),
            (&json!([]), json!(["allow", "allow"]))
        );
        assert_eq!(app.conversation("careless").await["risk"], Value::Null);
    }
}
