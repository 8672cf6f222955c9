//! Checks that need no person.

use serde_json::{Value, json};

use crate::support::{TestServer, assert_has, call, each, guard, held_refunds, text};

on_both_databases!(
    a_call_that_nothing_objects_to_is_allowed_and_stored,
    bad_checks_are_refused_and_store_nothing,
    an_allow_returns_the_arguments_exactly_as_they_were_sent,
    deny_beats_hold_whatever_the_priority_and_the_supervisors_state,
    asking_again_counts_nothing_and_other_arguments_conflict,
    an_allow_is_spent_after_a_minute_or_a_result,
    a_held_agent_is_denied_for_good,
    a_halt_denies_its_subtree_or_tool_until_someone_with_scope_lifts_it,
    windows_hold_allowed_calls_and_repeats_count_every_attempt,
    a_result_fills_in_its_call_and_is_not_a_second_one,
    a_result_that_no_check_allowed_is_a_new_call_and_an_alert,
    two_nodes_keep_one_window,
);

fn at_most(count: u32) -> Value {
    let window = json!({"type": "window", "aggregate": "count", "where": "event.kind == 'tool_call'", "within": "1m", "operator": ">", "value": count});
    guard("rate", window, json!({"type": "deny"}))
}

fn result(id: &str, ok: bool) -> Value {
    json!({"agent": "worker", "kind": "tool_call", "check": id, "ok": ok, "duration_ms": 7})
}

async fn a_call_that_nothing_objects_to_is_allowed_and_stored(app: TestServer) {
    let agent = app.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    assert_has(
        &agent.refund("1", 5).await,
        json!({"id": "1", "verdict": "allow", "policies": [], "approval_id": null, "args": {"amount": 5}}),
    );
    let cursor = app.feed_cursor().await;
    let twin = r#"mutation { check(input: {agent: "worker", tool: {name: "search"}}) { id verdict args } }"#;
    let answer = agent.graphql(twin).await["check"].take();
    assert_has(&answer, json!({"verdict": "ALLOW", "args": {}}));
    assert_eq!(app.feed_cursor().await, cursor, "an allowed check is routine");

    let events =
        app.graphql(r#"{ events(agent: "worker") { nodes { clientId kind callPart body } } }"#).await;
    assert_has(
        &events["events"]["nodes"],
        json!([{"clientId": answer["id"]}, {"clientId": "1", "kind": "TOOL_CALL", "callPart": "CHECK", "body": {"verdict": "allow"}}]),
    );
    agent.report(json!({"agent": "worker", "kind": "heartbeat", "id": "1"})).await;
    agent
        .post("check", json!({"agent": "other", "tool": {"name": "t"}}))
        .await
        .refuses(403, "only for the agent");
}

async fn bad_checks_are_refused_and_store_nothing(app: TestServer) {
    for (change, status, words) in [
        (json!({"tool": null}), 400, "tool is required"),
        (json!({"tool": "refund"}), 400, "tool: invalid type"),
        (json!({"tool": {"name": ""}}), 400, "tool.name"),
        (json!({"id": "\u{1}x"}), 400, "control characters"),
        (json!({"supervisor": "production"}), 400, "must be a supervisor's id"),
        (json!({"wait": -1}), 400, "wait"),
        (json!({"verdict": "allow"}), 400, "unknown field"),
        (json!({"tool": {"name": "t", "args": "x".repeat(1 << 20)}}), 413, "event_bytes"),
    ] {
        let mut check = call("1", "t", json!({}));
        check.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        app.post("check", check).await.refuses(status, words);
    }
    let forged =
        app.post("events", json!({"agent": "worker", "kind": "tool_call", "verdict": "allow"})).await.is(200);
    assert!(text(&forged["rejected"][0]["message"]).contains("set by the gate"));
    app.get("agents/worker").await.is(404);
}

async fn an_allow_returns_the_arguments_exactly_as_they_were_sent(app: TestServer) {
    let args = r#"{"wei": 123456789012345678901234567890, "a": "\u0000"}"#;
    let body = format!(r#"{{"agent": "worker", "tool": {{"name": "t", "args": {args}}}}}"#);
    let answer =
        app.request(reqwest::Method::POST, "check").body(body).send().await.unwrap().text().await.unwrap();
    assert!(answer.contains(args), "{answer}");
    let twin = r#"mutation($args: JSON) { check(input: {agent: "worker", tool: {name: "t", args: $args}}) { args } }"#;
    assert_eq!(app.graphql_with(twin, json!({"args": ["\0"]})).await["check"]["args"], json!(["\0"]));
}

async fn deny_beats_hold_whatever_the_priority_and_the_supervisors_state(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("worker", &child).await;
    let hold = app.create("policies", held_refunds(json!({}))).await;
    app.create(&format!("supervisors/{child}/policies"), json!({"policy_id": hold, "priority": 99})).await;
    let deny = json!({"type": "deny", "reason": "${tool.args.amount} is too much."});
    app.enforce(&root, guard("cap", "tool.args.amount > 500", deny)).await;
    app.post(&format!("supervisors/{root}/pause"), json!({})).await.is(200);

    assert_has(
        &app.refund("1", 501).await,
        json!({"verdict": "deny", "cause": "POLICY", "reason": "501 is too much.", "policies": ["cap"], "approval_id": null, "args": null}),
    );
    assert_eq!(app.last_outcomes("worker").await, json!(["OVERRULED", "TAKEN"]));
    assert_has(&app.refund("2", 500).await, json!({"verdict": "pending", "policies": ["large-refund"]}));
    assert_eq!(app.refund("3", 99).await["verdict"], "allow");
}

async fn asking_again_counts_nothing_and_other_arguments_conflict(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, at_most(1)).await;
    let first = app.check(&call("1", "refund", json!({"a": 1, "b": 2}))).await;
    assert_eq!(app.check(&call("1", "refund", json!({"b": 2, "a": 1}))).await, first);
    assert_eq!(first["verdict"], "allow");
    app.post("check", call("1", "refund", json!({"a": 2, "b": 2}))).await.refuses(409, "other arguments");
    app.post("check", call("1", "delete", json!({"a": 1, "b": 2}))).await.is(409);
    assert_eq!(app.get("agents/worker").await.is(200)["event_count"], 1);

    assert_eq!(app.refund("2", 1).await["verdict"], "deny");
    app.pass(3600).await;
    assert_eq!(app.refund("2", 1).await["verdict"], "deny", "deny is final");
    assert_eq!(
        app.check(&json!({"agent": "other", "id": "2", "tool": {"name": "t"}})).await["verdict"],
        "allow"
    );
}

async fn an_allow_is_spent_after_a_minute_or_a_result(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    for id in ["timed", "reported", "outlawed"] {
        app.refund(id, id).await;
    }
    app.report(result("reported", true)).await;
    app.enforce(&root, guard("new", "tool.args.amount == 'outlawed'", json!({"type": "deny"}))).await;
    app.pass(60).await;
    let spent = json!({"verdict": "deny", "reason": "already_used"});
    assert_has(&app.refund("reported", "reported").await, spent.clone());
    assert_has(&app.refund("outlawed", "outlawed").await, json!({"verdict": "deny", "policies": ["new"]}));
    assert_eq!(app.refund("timed", "timed").await["verdict"], "allow");
    app.pass(1).await;
    assert_has(&app.refund("timed", "timed").await, spent);
}

async fn a_held_agent_is_denied_for_good(app: TestServer) {
    app.root_with("worker", json!({})).await;
    for (hold, lift, word) in [("PAUSE", "RESUME", "paused"), ("QUARANTINE", "RELEASE", "quarantined")] {
        assert_eq!(app.refund(lift, 1).await["verdict"], "allow");
        app.intervene(hold, "worker").await;
        let denied = json!({"verdict": "deny", "reason": format!("The agent is {word}.")});
        assert_has(&app.refund(hold, 1).await, denied.clone());
        assert_has(&app.refund(lift, 1).await, denied.clone());
        app.run_jobs().await;
        app.intervene(lift, "worker").await;
        app.run_jobs().await;
        assert_has(&app.refund(hold, 1).await, denied);
    }
}

async fn a_halt_denies_its_subtree_or_tool_until_someone_with_scope_lifts_it(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let child = app.supervisor("child", Some(&root)).await;
    app.agent("worker", &child).await;
    let local = app.issue(json!({"role": "OPERATOR", "supervisor_id": child})).await;
    let verdicts = async |round: &str| {
        let elsewhere = app.check(&json!({"agent": "stranger", "tool": {"name": "refund"}})).await;
        let search = app.check(&call(&format!("search {round}"), "search", json!({}))).await;
        each(&json!([app.refund(round, 1).await, search, elsewhere]), "verdict")
    };

    let one_tool =
        app.create("halts", json!({"supervisor_id": child, "tool": "refund", "reason": "Fraud"})).await;
    assert_eq!(verdicts("1").await, json!(["deny", "allow", "allow"]));
    assert_has(
        &app.refund("1", 1).await,
        json!({"cause": "HALTED", "reason": "Calls are halted by env:admin-token: Fraud"}),
    );
    local.delete(&format!("halts/{one_tool}")).await.refuses(403, "wider scope");
    app.delete(&format!("halts/{one_tool}")).await.is(204);
    app.delete(&format!("halts/{one_tool}")).await.refuses(409, "already lifted");

    let subtree = app.create("halts", json!({"supervisor_id": root})).await;
    assert_eq!(verdicts("2").await, json!(["deny", "deny", "allow"]));
    assert_eq!(each(&local.get("halts").await.is(200)["items"], "id"), json!([subtree]));
    app.delete(&format!("halts/{subtree}")).await.is(204);
    assert_eq!(verdicts("3").await, json!(["allow", "allow", "allow"]));
    app.create("halts", json!({})).await;
    assert_eq!(verdicts("4").await, json!(["deny", "deny", "deny"]));
}

async fn windows_hold_allowed_calls_and_repeats_count_every_attempt(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    // It comes before the policy, so the window has to be built from what is stored.
    app.refund("1", 1).await;
    app.enforce(&root, at_most(2)).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    app.enforce(&root, guard("loop", "tool.repeats >= 3", json!({"type": "deny"}))).await;
    let held = app.refund("2", 100).await;
    assert_eq!(app.refund("3", 100).await["verdict"], "pending");
    assert_has(&app.refund("4", 100).await, json!({"verdict": "deny", "policies": ["loop"]}));

    app.pass(30).await;
    app.decide(&held, "approve", json!({})).await.is(200);
    assert_eq!(app.refund("2", 100).await["verdict"], "allow");
    assert_has(&app.refund("5", 2).await, json!({"verdict": "deny", "policies": ["rate"]}));
    let app = app.restart().await;
    assert_eq!(app.refund("6", 3).await["verdict"], "deny");
    app.pass(30).await;
    assert_eq!(
        [app.refund("7", 4).await["verdict"].take(), app.refund("8", 5).await["verdict"].take()],
        ["allow", "deny"]
    );
    assert_eq!(app.get("agents/worker").await.is(200)["event_count"], 8);
}

async fn a_result_fills_in_its_call_and_is_not_a_second_one(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, at_most(2)).await;
    let failures = json!({"type": "window", "aggregate": "sum", "field": "tool.args.amount", "where": "!event.ok", "per": "conversation", "within": "1h", "operator": "==", "value": 30});
    let definition = json!({"condition": failures, "actions": [{"type": "alert"}]});
    app.enforce(&root, json!({"name": "failing", "policy_type": "INTERVENTION", "definition": definition}))
        .await;
    for (id, amount) in [("1", 10), ("2", 20)] {
        let mut check = call(id, "refund", json!({"amount": amount}));
        check["conversation"] = json!("c");
        assert_eq!(app.check(&check).await["verdict"], "allow");
        assert_eq!(app.alert_names(&root).await, json!([]));
        app.report(result(id, false)).await;
    }
    assert_eq!(app.alert_names(&root).await, json!(["failing"]));
    assert_eq!(app.refund("3", 1).await["verdict"], "deny");
    let first =
        app.graphql(r#"{ event(agent: "worker", number: 1) { check { verdict ok durationMs } } }"#).await;
    assert_eq!(first["event"]["check"], json!({"verdict": "ALLOW", "ok": false, "durationMs": 7.0}));
}

async fn a_result_that_no_check_allowed_is_a_new_call_and_an_alert(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    app.enforce(&root, at_most(5)).await;
    app.refund("allowed", 1).await;
    app.refund("held", 100).await;
    let mut differing = result("allowed", true);
    differing["tool"] = json!({"name": "refund", "args": {"amount": 1000}});
    app.report(json!([
        result("held", true),
        result("invented", true),
        differing,
        result("allowed", true),
        result("allowed", true)
    ]))
    .await;

    let groups = app.get(&format!("supervisors/{root}/alerts")).await.is(200);
    assert_has(
        &groups["items"],
        json!([{"name": "unauthorized_call", "severity": "ERROR", "alert_count": 4}]),
    );
    assert_has(&app.refund("sixth", 1).await, json!({"verdict": "deny", "policies": ["rate"]}));
}

async fn two_nodes_keep_one_window(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, at_most(5)).await;
    let (_node, other) = app.second_node().await;
    let nodes = [&*app, &other];
    let mut verdicts = Vec::new();
    for n in 0..7 {
        verdicts.push(nodes[n % 2].refund(&n.to_string(), 1).await["verdict"].take());
    }
    assert_eq!(verdicts, ["allow", "allow", "allow", "allow", "allow", "deny", "deny"]);
}
