use sea_orm::{ConnectionTrait, Statement};
use serde_json::{Value, json};

use crate::support::{TestServer, assert_has, call, guard, held_refunds, text};

on_both_databases!(
    values_are_judged_raw_and_stored_masked,
    an_edit_keeps_masked_values_and_cannot_bring_new_ones,
    a_window_over_masked_values_counts_the_same_after_a_restart,
    viewers_see_no_arguments,
    credentials_are_masked_unless_that_is_switched_off,
    a_window_that_filters_on_a_masked_value_is_the_same_after_a_restart,
);

const CARD: &str = "4111 1111 1111 1111";

async fn masking(app: &TestServer) -> String {
    let file = "
supervisors:
  - name: root
    masking: {patterns: [card_number, email]}
    supervisors: [{name: child, masking: {paths: [tool.args.pin]}, agents: [{name: worker}]}]";
    app.apply(file).await;
    let child = text(&app.get("agents/worker").await.is(200)["supervisor_id"]);
    let operator = app.issue(json!({"role": "OPERATOR"})).await;
    operator.put(&format!("supervisors/{child}"), json!({"masking": {}})).await.refuses(403, "ADMIN");
    child
}

/// All the text in the tables that a call can reach.
async fn stored(app: &TestServer) -> String {
    let database = app.database.connect().await;
    let mut all = String::new();
    for (table, columns) in [
        ("events", "body || facts || decision || COALESCE(gate, '')"),
        ("approvals", "summary || reason || evidence || COALESCE(held_call, '')"),
        ("feed_entries", "payload"),
        ("alerts", "summary"),
        ("interventions", "reason || action_details"),
    ] {
        let query =
            Statement::from_string(database.get_database_backend(), format!("SELECT {columns} FROM {table}"));
        all.extend(
            database
                .query_all_raw(query)
                .await
                .unwrap()
                .iter()
                .map(|row| row.try_get_by_index::<String>(0).unwrap()),
        );
    }
    all
}

async fn values_are_judged_raw_and_stored_masked(app: TestServer) {
    let home = masking(&app).await;
    let visa = guard(
        "visa",
        "tool.args.card.startsWith('41') && tool.args.pin > 5",
        json!({"type": "require_approval", "reason": "${tool.args}"}),
    );
    app.enforce(&home, visa.clone()).await;
    let definition = json!({"condition": "int(tool.args.card) > 0 || tool.args.pin > 5", "actions": [{"type": "alert", "summary": "${tool.args.card}"}, {"type": "restart_agent", "reason": "${event}"}]});
    app.enforce(&home, json!({"name": "noisy", "policy_type": "INTERVENTION", "definition": definition}))
        .await;

    let args = json!({"card": CARD, "pin": 918_273_645, "amount": 5});
    let held = app.check(&call("1", "pay", args.clone())).await;
    app.decide(&held, "approve", json!({})).await.is(200);
    assert_has(&app.check(&call("1", "pay", args.clone())).await, json!({"verdict": "allow", "args": args}));
    app.post("check", call("1", "pay", json!({"card": CARD, "pin": 1, "amount": 5}))).await.is(409);
    app.report(json!([
        {"agent": "worker", "kind": "tool_call", "check": "1", "text": "Receipt sent to buyer@example.com"},
        {"agent": "worker", "kind": "alert", "alert": {"name": "a", "summary": format!("Declined {CARD}")}},
    ]))
    .await;

    let stored = stored(&app).await;
    assert!(stored.contains("Receipt sent to [masked:") && stored.contains(r#""amount":5"#));
    for raw in [CARD, "918273645", "buyer@"] {
        assert!(!stored.contains(raw), "{raw} is stored");
    }
    assert_has(&app.backtest(&visa).await, json!({"matched": 0, "unknown": 1, "masked": 1}));
    let unaffected = guard("other", "has(tool.args.card) && tool.args.amount == 5", json!({"type": "deny"}));
    assert_has(&app.backtest(&unaffected).await, json!({"matched": 1, "unknown": 0}));
}

async fn an_edit_keeps_masked_values_and_cannot_bring_new_ones(app: TestServer) {
    let home = masking(&app).await;
    app.enforce(&home, held_refunds(json!({}))).await;
    app.enforce(
        &home,
        guard(
            "small-visa",
            "tool.args.note.contains('4111') && tool.args.amount < 10",
            json!({"type": "deny"}),
        ),
    )
    .await;
    let check = |id| call(id, "refund", json!({"amount": 100, "note": format!("to {CARD}"), "pin": 12}));
    let edit = async |id, change: Value| {
        let held = app.check(&check(id)).await;
        let mut args = app.approval(&held).await["held_call"]["args"].take();
        args.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        app.decide(&held, "approve", json!({"args": args})).await
    };
    edit("1", json!({"pin": 13})).await.refuses(400, "not bring a new one");
    edit("1", json!({"amount": 50})).await.is(200);
    assert_eq!(
        app.check(&check("1")).await["args"],
        json!({"amount": 50, "note": format!("to {CARD}"), "pin": 12})
    );
    edit("2", json!({"amount": 5})).await.is(200);
    assert_has(&app.check(&check("2")).await, json!({"verdict": "deny", "policies": ["small-visa"]}));

    let pair = json!({"type": "require_approval", "quorum": 2});
    app.enforce(
        &home,
        guard("big-visa", "tool.args.note.contains('4111') && tool.args.amount == 5000", pair.clone()),
    )
    .await;
    app.enforce(&home, guard("huge", "tool.args.amount > 9000", pair)).await;
    edit("3", json!({"amount": "9001"})).await.refuses(400, "held by huge");
    edit("3", json!({"amount": 5000})).await.is(200);
    assert_has(
        &app.check(&check("3")).await,
        json!({"verdict": "pending", "policies": ["big-visa", "large-refund"]}),
    );
    assert!(!stored(&app).await.contains(CARD));
}

async fn a_window_over_masked_values_counts_the_same_after_a_restart(app: TestServer) {
    let home = masking(&app).await;
    let outside = json!({"type": "window", "aggregate": "count", "where": "tool.args.to.endsWith('.org')", "within": "1h", "operator": ">", "value": 2});
    app.enforce(&home, guard("outside", outside, json!({"type": "deny"}))).await;
    let mail = |id: &str| call(id, "mail", json!({"to": format!("{id}@example.org")}));
    assert_eq!(app.check(&mail("a")).await["verdict"], "allow");
    let app = app.restart().await;
    assert_eq!(app.check(&mail("b")).await["verdict"], "allow");
    assert_eq!(app.check(&mail("c")).await["verdict"], "deny");
}

async fn viewers_see_no_arguments(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let policy = app.enforce(&root, held_refunds(json!({}))).await;
    let aimed = json!([{"type": "cancel_task", "target": "id ${tool.args.amount}"}]);
    app.enforce(&root, crate::support::policy("aimed", "INTERVENTION", "tool.name == 'refund'", aimed)).await;
    app.refund("1", 918_273_645).await;
    app.refund("2", "918273645").await;
    app.refund("3", -918_273_645).await;
    let events = "nodes { body check { reason } decision { findings { trace evidence actions { note } } } }";
    let query = format!(
        r#"{{ events(agent: "worker") {{ {events} }} evaluations(policyId: "{policy}") {{ {events} }}
            approvals {{ nodes {{ reason evidence call {{ tool args }} }} }}
            explainDecision(policyId: "{policy}", agent: "worker", number: 3) {{ trace }} }}"#
    );
    for (role, sees) in [("VIEWER", false), ("OPERATOR", true)] {
        let api = app.issue(json!({"role": role})).await;
        let answers = api.graphql(&query).await.as_object().unwrap().values().cloned().collect::<Vec<_>>();
        for answer in answers.into_iter().chain([api.pending_approvals().await]) {
            assert_eq!(answer.to_string().contains("918273645"), sees, "{role}: {answer}");
        }
    }
}

async fn credentials_are_masked_unless_that_is_switched_off(app: TestServer) {
    let root = app.root_over("worker").await;
    let token = "ghp_0123456789abcdefghijABCDEFGHIJ012345";
    let args = json!({"command": format!("GH={token} psql postgres://shop:made-up-Pw-4471@db/orders")});
    assert_has(&app.check(&call("1", "Bash", args.clone())).await, json!({"verdict": "allow", "args": args}));
    let all = app.database.dump().await.concat();
    assert!(!all.contains(token) && !all.contains("made-up") && all.contains("@db/orders"));

    app.put(&format!("supervisors/{root}"), json!({"masking": {"keep_secrets": true}})).await.is(200);
    app.check(&call("2", "Bash", args.clone())).await;
    assert_eq!(app.events("worker").await[1]["tool"]["args"], args);
}

async fn a_window_that_filters_on_a_masked_value_is_the_same_after_a_restart(app: TestServer) {
    let home = masking(&app).await;
    let inside = "tool.name == 'mail' && tool.args.to.endsWith('@example.org')";
    let mails = json!({"type": "window", "aggregate": "count", "where": inside, "within": "1h", "operator": ">", "value": 2});
    app.enforce(&home, guard("two-mails", mails, json!({"type": "deny"}))).await;
    let mail = |id: &str, to: &str| call(id, "mail", json!({"to": to}));
    app.check(&mail("1", "ann@example.org")).await;
    app.report(json!({"agent": "worker", "kind": "tool_call", "check": "1", "ok": true})).await;
    app.check(&mail("2", "bob@example.com")).await;

    let app = app.restart().await;
    assert_eq!(app.check(&mail("3", "cy@example.org")).await["verdict"], "allow");
    assert_eq!(app.check(&mail("4", "di@example.org")).await["verdict"], "deny");
}
