//! A supervisor's caps for each agent and each conversation.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    lowering_a_cap_says_nothing_of_an_agent_that_has_left_it,
    each_agent_has_its_own_cap_even_if_it_registers_later,
    each_conversation_has_its_own_cap_for_its_whole_life,
    calls_at_once_cannot_overspend_a_conversations_cap,
    a_subtree_sees_the_budget_above_that_binds_it,
);

async fn cap(app: &Api, root: &str, each: &str, terms: (&str, &str, f64)) -> Value {
    let (measure, period, limit) = terms;
    let cap = json!({"target_type": "SUPERVISOR", "target_id": root, "each": each, "measure": measure, "period": period, "limit": limit, "warn_at_percent": 50});
    app.post("budgets", cap).await.is(201)
}

async fn lowering_a_cap_says_nothing_of_an_agent_that_has_left_it(app: TestServer) {
    let (root, other) = (app.supervisor("root", None).await, app.supervisor("other", None).await);
    let id = app.agent("worker", &root).await;
    cap(&app, &root, "AGENT", ("CALLS", "DAY", 10.0)).await;
    app.refund("1", 1).await;
    app.graphql(&format!(
        r#"mutation {{ updateAgent(id: "{id}", input: {{supervisorId: "{other}"}}) {{ id }} }}"#
    ))
    .await;
    cap(&app, &root, "AGENT", ("CALLS", "DAY", 1.0)).await;
    assert_eq!([app.open_alerts(&root).await, app.open_alerts(&other).await], [json!([]), json!([])]);
    let shares = app.graphql("{ budgets { nodes { largestShares { spent } } } }").await;
    assert_eq!(shares["budgets"]["nodes"], json!([{"largestShares": []}]));
}

async fn each_agent_has_its_own_cap_even_if_it_registers_later(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let below = app.supervisor("below", Some(&root)).await;
    app.budget(("SUPERVISOR", &root), "CALLS", "DAY", 100.0).await;
    let id = text(&cap(&app, &root, "AGENT", ("CALLS", "DAY", 2.0)).await["id"]);
    let ask = async |agent: &str| {
        app.check(&json!({"agent": agent, "supervisor": below, "tool": {"name": "t"}})).await
    };
    ask("a").await;
    assert_eq!(app.open_alerts(&below).await, json!(["budget_warning"]));
    ask("a").await;
    assert_eq!(
        ask("a").await["reason"],
        "The cap of 2 calls per day for each agent is used up until 2026-03-03 00:00 UTC."
    );
    assert_eq!(ask("b").await["verdict"], "allow");
    let seen = app.graphql("{ agents { nodes { budgets { spent each } } } budgets { nodes { largestShares { targetName spent } } } }").await;
    assert_eq!(
        seen["agents"]["nodes"][1]["budgets"],
        json!([{"spent": 3.0, "each": null}, {"spent": 1.0, "each": "AGENT"}])
    );
    assert_eq!(
        seen["budgets"]["nodes"][1]["largestShares"],
        json!([{"targetName": "a", "spent": 2.0}, {"targetName": "b", "spent": 1.0}])
    );

    cap(&app, &root, "AGENT", ("CALLS", "DAY", 3.0)).await;
    assert_eq!([&ask("a").await["verdict"], &ask("a").await["verdict"]], ["allow", "deny"]);
    let export = text(&app.graphql("{ exportFleet }").await["exportFleet"]);
    assert!(export.contains("each: AGENT") && app.apply(&export).await["changed"] == false, "{export}");
    app.pass(86_400).await;
    assert_eq!(ask("a").await["verdict"], "allow");
    app.graphql(&format!(r#"mutation {{ deleteBudget(id: "{id}") }}"#)).await;
    assert_eq!(app.database.count("budgets").await, 1);
}

async fn each_conversation_has_its_own_cap_for_its_whole_life(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    cap(&app, &root, "CONVERSATION", ("MONEY", "TOTAL", 1.0)).await;
    let held = app.check(&json!({"agent": "worker", "id": "r", "conversation": "one", "tool": {"name": "refund", "args": {"amount": 500}}})).await;
    app.report(
        json!({"agent": "worker", "kind": "model_call", "conversation": "one", "usage": {"cost": 1.5}}),
    )
    .await;
    app.decide(&held, "approve", json!({})).await.is(200);
    // Asked again without its conversation.
    assert_eq!(app.refund("r", 500).await["cause"], "BUDGET");

    let app = app.restart().await;
    app.pass(40 * 86_400).await;
    app.server.run_retention().await.unwrap();
    assert_eq!(
        app.check_in("one", "t", json!({})).await["reason"],
        "The cap of 1 USD for each conversation is used up."
    );
    assert_eq!(
        app.post("model-check", json!({"agent": "worker", "conversation": "one"})).await.is(200)["cause"],
        "BUDGET"
    );
    assert_eq!(app.check_in("two", "t", json!({})).await["verdict"], "allow");

    let wrong = json!({"target_type": "SUPERVISOR", "target_id": root, "measure": "MONEY", "period": "TOTAL", "limit": 1});
    app.post("budgets", wrong).await.refuses(400, "only for each conversation");
}

async fn calls_at_once_cannot_overspend_a_conversations_cap(app: Proxied) {
    cap(&app, &app.root, "CONVERSATION", ("TOKENS", "TOTAL", 2_500.0)).await;
    let usage =
        || Script::body(json!({"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 1_000}}));
    app.provider.otherwise(move |_| usage());
    let mut body = asking("Hi");
    body["max_tokens"] = json!(1_000);
    let call = async |name: &str| {
        Reply::to(app.worker.proxy_request(CHAT, &body).header("x-watchbill-conversation", name)).await.status
    };
    let mut statuses = futures_util::future::join_all(["one"; 6].map(&call)).await;
    statuses.sort_unstable();
    assert_eq!((statuses, call("two").await), (vec![200, 200, 402, 402, 402, 402], 200));
    assert_eq!(
        app.database.count("budgets WHERE reserved_units = 0 AND spent_units IN (1000, 2000)").await,
        2
    );
}

async fn a_subtree_sees_the_budget_above_that_binds_it(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let (ours, theirs) =
        (app.supervisor("ours", Some(&root)).await, app.supervisor("theirs", Some(&root)).await);
    for id in [&root, &ours, &theirs] {
        app.budget(("SUPERVISOR", id), "CALLS", "DAY", 5.0).await;
    }
    app.budget(("AGENT", &app.agent("beside", &root).await), "CALLS", "DAY", 5.0).await;
    let admin = app.issue(json!({"role": "ADMIN", "supervisor_id": ours})).await;
    admin.budget(("SUPERVISOR", &ours), "CALLS", "HOUR", 5.0).await;
    let seen =
        admin.graphql("{ budgets { nodes { targetName canChange } } }").await["budgets"]["nodes"].take();
    assert_eq!(
        [each(&seen, "targetName"), each(&seen, "canChange")],
        [json!(["root", "ours", "ours"]), json!([false, false, true])]
    );
}
