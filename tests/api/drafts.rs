//! Policies that are drafted from one call.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_exception_for_a_long_command_allows_no_other_command,
    an_exception_is_refused_where_it_cannot_be_exact,
    a_rule_tests_only_the_arguments_that_were_picked,
);

fn draft_exception(held: &Value) -> String {
    format!("{{ draftException(approvalId: {}) }}", held["approval_id"])
}

async fn save_exception(app: &TestServer, held: &Value) {
    let source = text(&app.graphql(&draft_exception(held)).await["draftException"]);
    app.post_raw("policies", source).await.is(201);
}

fn hold_all() -> Value {
    guard("ask", "true", json!({"type": "require_approval"}))
}

async fn an_exception_for_a_long_command_allows_no_other_command(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, hold_all()).await;
    let command = json!({"command": format!("ls {}", "a".repeat(68))});
    save_exception(&app, &app.check(&call("1", "Bash", command.clone())).await).await;

    assert_eq!(app.check(&call("2", "Bash", command.clone())).await["verdict"], "allow");
    assert_eq!(app.check(&call("3", "Bash", json!({"command": "rm -rf /"}))).await["verdict"], "pending");
    assert_eq!(app.check(&call("4", "Other", command.clone())).await["verdict"], "pending");
    app.agent("mate", &root).await;
    let by_another = json!({"agent": "mate", "id": "5", "tool": {"name": "Bash", "args": command}});
    assert_eq!(app.check(&by_another).await["verdict"], "pending");
}

async fn an_exception_is_refused_where_it_cannot_be_exact(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, guard("cap", "tool.name == 'pay' && tool.args.amount > 500", json!({"type": "deny"})))
        .await;
    app.enforce(&root, guard("ask", "tool.name == 'Bash'", json!({"type": "require_approval"}))).await;
    let token = format!("git clone https://ghp_{}@example.org/a", "a1B2".repeat(9));
    for (tool, args, cause) in [
        ("pay", json!({"currency": "EUR"}), "`cap` denies calls"),
        ("Bash", json!({"command": token}), "a masked value"),
        ("Bash", json!({"id": 1e30}), "too large to compare exactly"),
    ] {
        let held = app.check(&call(cause, tool, args)).await;
        assert_says(&app.graphql_error(&draft_exception(&held), "CONFLICT").await, cause);
    }
}

async fn a_rule_tests_only_the_arguments_that_were_picked(app: TestServer) {
    let root = app.root_over("worker").await;
    app.check(&call("1", "refund", json!({"order_id": 88231, "amount": 900}))).await;
    let draft = |tests: &str| format!(r#"{{ draftRule(agent: "worker", number: 1, tests: [{tests}]) }}"#);
    assert!(!app.graphql(&draft("")).await.to_string().contains("tool.args"));
    let absent =
        app.graphql_error(&draft(r#"{argument: "sum", comparison: EQUAL}"#), "VALIDATION_ERROR").await;
    assert_says(&absent, "is no argument of this call");

    let source = app.graphql(&draft(r#"{argument: "amount", comparison: AT_LEAST}"#)).await;
    let policy = app.post_raw("policies", text(&source["draftRule"])).await.is(201);
    app.create(&format!("supervisors/{root}/policies"), json!({"policy_id": policy["id"]})).await;
    for (order, amount, verdict) in [(1, 900, "pending"), (99_999, 899, "allow")] {
        let args = json!({"order_id": order, "amount": amount});
        assert_eq!(app.check(&call(verdict, "refund", args)).await["verdict"], verdict);
    }
}

const TEXTS: [&str; 12] =
    ["", "a", "A", "1", "true", "null", "${tool.name}", "\\${x}", "it's \"so\"\n", "a.b", "é ☃", " a"];

fn any_text(random: &mut Rng) -> String {
    TEXTS[random.usize(..TEXTS.len())].repeat(if random.u8(..8) == 0 { 40 } else { 1 })
}

fn any_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(-2..3).into(),
        3 => [json!(0.5), json!(-1e-9), json!(u64::MAX), json!(9_007_199_254_740_993_u64)][random.usize(..4)]
            .clone(),
        4 => any_text(random).into(),
        5 => (0..random.u8(..3)).map(|_| any_value(random, depth - 1)).collect(),
        _ => any_arguments(random, depth - 1),
    }
}

fn any_arguments(random: &mut Rng, depth: u8) -> Value {
    (0..random.u8(..4)).map(|_| (any_text(random), any_value(random, depth))).collect()
}

/// Adds, drops or replaces one part, at any depth.
fn change_a_part(random: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(object) => {
            match (random.choice(object.keys().cloned().collect::<Vec<_>>()), random.u8(..4)) {
                (Some(key), 0) => drop(object.remove(&key)),
                (Some(key), 1 | 2) => change_a_part(random, &mut object[&key]),
                _ => drop(object.insert(any_text(random), any_value(random, 1))),
            }
        }
        Value::Array(items) => match (items.len(), random.u8(..3)) {
            (1.., 0) => drop(items.pop()),
            (1.., 1) => change_a_part(random, &mut items[0]),
            _ => items.push(any_value(random, 1)),
        },
        Value::Number(number) if number.as_u64() > Some(3) => *value = json!(number.as_u64().unwrap() - 1),
        _ => *value = any_value(random, 1),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_exception_allows_the_held_call_and_no_call_that_differs_from_it() {
    let (app, mut random): (TestServer, _) = (prepare(Engine::Sqlite).await, seeded());
    app.enforce(&app.root_over("worker").await, hold_all()).await;
    for case in 0..25 {
        let args = any_arguments(&mut random, 2);
        let check = async |id: &str, args: &Value| {
            let answer =
                app.check(&call(&format!("{case}-{id}"), &format!("tool{case}"), args.clone())).await;
            if answer["verdict"] == "pending" {
                app.decide(&answer, "reject", json!({})).await.is(200);
            }
            answer
        };
        save_exception(&app, &check("held", &args).await).await;
        assert_eq!(check("same", &args).await["verdict"], "allow", "{args}");
        for attempt in 0..6 {
            let mut other = args.clone();
            change_a_part(&mut random, &mut other);
            let is_allowed = check(&attempt.to_string(), &other).await["verdict"] == "allow";
            assert_eq!(is_allowed, other == args, "the exception for {args}, asked about {other}");
        }
        app.post("policies", hold_all()).await.is(201);
    }
}
