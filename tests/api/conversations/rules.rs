//! Guards that read a conversation.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    only_calls_that_were_made_in_this_conversation_count,
    a_check_sees_the_latest_message_on_any_node_and_after_a_restart,
    a_masked_value_in_a_result_is_still_compared,
    totals_and_labels_can_be_read,
    a_call_that_ran_despite_its_denial_is_in_its_conversation,
    json_as_python_and_javascript_write_it_is_read_and_masked,
    what_was_cut_or_never_captured_is_unknown,
    a_history_past_the_limit_is_unknown,
    a_backtest_gives_the_verdicts_that_were_given_live,
);

fn deny(name: &str, condition: &str) -> Value {
    guard(name, condition, json!({"type": "deny"}))
}

/// How a condition came out for a new check in the conversation.
async fn truth(app: &Api, policy: &str, conversation: &str) -> Value {
    app.check_in(conversation, "probe", json!({})).await;
    let number = &app.get("agents/worker").await.is(200)["event_count"];
    let explain = format!(
        r#"{{ explainDecision(policyId: "{policy}", agent: "worker", number: {number}) {{ result }} }}"#
    );
    app.graphql(&explain).await["explainDecision"]["result"].take()
}

async fn only_calls_that_were_made_in_this_conversation_count(app: TestServer) {
    let root = app.root_over("worker").await;
    app.agent("other", &root).await;
    app.enforce_example(&root, "look-up-before-changing").await;
    app.enforce(&root, guard("held", "has(tool.args.held)", json!({"type": "require_approval"}))).await;
    let order = json!({"order": 7});
    let refund = async |conversation: &str| {
        app.check_in(conversation, "refund", order.clone()).await["verdict"].take()
    };
    let mut others = made("c", "get_order", order.clone(), Value::Null);
    let mut failed = others.clone();
    (others["agent"], failed["ok"]) = (json!("other"), json!(false));
    app.report(json!([others, failed, made("elsewhere", "get_order", order.clone(), Value::Null)])).await;
    assert_eq!((refund("c").await, refund("elsewhere").await), (json!("deny"), json!("allow")));

    let lookup = json!({"agent": "worker", "id": "1", "conversation": "c", "tool": {"name": "get_order", "args": {"order": 8, "held": true}}});
    let held = app.check(&lookup).await;
    app.decide(&held, "approve", json!({"args": {"order": 7, "held": true}})).await.is(200);
    let released = app.check(&lookup).await;
    assert_eq!(refund("c").await, "deny", "the lookup has not answered");
    app.report_result(&released, Value::Null).await;
    assert_eq!(refund("c").await, "allow", "it was made with the approver's arguments");
    assert_eq!(
        app.check(&call("2", "refund", order.clone())).await["verdict"],
        "pending",
        "it names no conversation"
    );
}

async fn a_check_sees_the_latest_message_on_any_node_and_after_a_restart(app: TestServer) {
    app.enforce_example(&app.capturing("worker").await, "confirm-before-paying").await;
    let pay = async |api: &Api| api.check_in("c", "pay", json!({})).await["verdict"].take();
    assert_eq!(pay(&app).await, "pending");
    app.report(said("c", "user", "Yes, please.")).await;
    assert_eq!(pay(&app).await, "allow");
    let app = app.restart().await;
    assert_eq!(pay(&app).await, "allow");
    if !app.database.url.starts_with("sqlite") {
        let (second, other) = app.second_node().await;
        for (reporter, checker, words, verdict) in [
            (&other, &*app, "Wait.", "pending"),
            (&*app, &other, "Go ahead.", "allow"),
            (&*app, &other, "No.", "pending"),
        ] {
            reporter.report(said("c", "user", words)).await;
            assert_eq!(pay(checker).await, verdict, "{words}");
        }
        second.stop().await;
    }
}

async fn a_masked_value_in_a_result_is_still_compared(app: TestServer) {
    let root = app.capturing("worker").await;
    app.put(&format!("supervisors/{root}"), json!({"masking": {"patterns": ["email"]}})).await.is(200);
    app.enforce_example(&root, "send-to-known-address").await;
    app.report(made("c", "get_customer", json!({}), json!({"email": "ann@example.com"}))).await;
    let verdicts = async |api: &Api| {
        let send = async |to: &str| api.check_in("c", "send_mail", json!({"to": to})).await["verdict"].take();
        [send("ann@example.com").await, send("eve@example.com").await]
    };
    assert_eq!(verdicts(&app).await, ["allow", "pending"]);
    assert_eq!(verdicts(&*app.restart().await).await, ["allow", "pending"]);
}

async fn a_call_that_ran_despite_its_denial_is_in_its_conversation(app: TestServer) {
    let root = app.capturing("worker").await;
    app.enforce_example(&root, "look-up-before-changing").await;
    let refunded =
        "conversation.calls.exists(c, c.name == 'refund' && c.args.order == 2 && c.result == 'done')";
    let refunded = app.enforce(&root, deny("refunded", refunded)).await;
    app.report_result(&app.check_in("c", "refund", json!({"order": 2})).await, json!("done")).await;
    assert_eq!(truth(&app, &refunded, "c").await, "TRUE");
}

async fn json_as_python_and_javascript_write_it_is_read_and_masked(app: TestServer) {
    let root = app.capturing("worker").await;
    app.put(&format!("supervisors/{root}"), json!({"masking": {"paths": ["event.result.pin"]}}))
        .await
        .is(200);
    let gold = "conversation.calls.exists(c, type(c.result) == map && c.result.plan == 'gold')";
    let gold = app.enforce(&root, deny("gold", gold)).await;
    for (name, ending, wanted) in [("a", "NaN}", "TRUE"), ("b", r#""\ud83d"}"#, "TRUE"), ("c", "", "UNKNOWN")]
    {
        let result = format!(r#"{{"plan": "gold", "pin": "quixotic", "more": {ending}"#);
        app.report(made(name, "get", json!({}), result.into())).await;
        assert_eq!(truth(&app, &gold, name).await, wanted, "{ending}");
    }
    assert!(!app.database.dump().await.concat().contains("quixotic"));
}

async fn totals_and_labels_can_be_read(app: TestServer) {
    let root = app.root_over("worker").await;
    let condition = "conversation.labels.plan == 'free' && conversation.cost > 0.25 && conversation.tokens == 30 && conversation.call_count == 1";
    app.enforce(&root, deny("free-plan", condition)).await;
    let mut spend = model_call(json!({"input_tokens": 6, "output_tokens": 4, "cost": 0.1}));
    spend["conversation"] = json!("c");
    let first =
        json!({"agent": "worker", "conversation": "c", "labels": {"plan": "free"}, "tool": {"name": "t"}});
    assert_eq!(app.check(&first).await["verdict"], "allow");
    app.report(json!([spend, spend, spend])).await;
    assert_eq!(app.check_in("c", "t", json!({})).await["verdict"], "deny");
    assert_eq!(app.restart().await.check_in("c", "t", json!({})).await["verdict"], "deny");
}

async fn what_was_cut_or_never_captured_is_unknown(app: TestServer) {
    let root = app.root_over("worker").await;
    let page = |conversation: &str, words: String| made(conversation, "fetch", json!({}), words.into());
    app.post("events", page("before", "fine".into())).await.is(200);
    app.capture(&root, "content").await.is(200);
    let on_results = "conversation.calls.exists(c, c.name == 'fetch' && c.result.contains('ignore'))";
    let on_results = app.enforce(&root, deny("results", on_results)).await;
    let on_names = app.enforce(&root, deny("names", "conversation.calls.exists(c, c.name == 'rm')")).await;
    let on_messages = app.enforce(&root, deny("messages", "conversation.last_user_message == 'Stop.'")).await;
    let largest = "é".repeat(128 << 10);
    app.report(json!([page("whole", largest.clone()), said("whole", "user", &largest)])).await;
    app.report(json!([page("cut", format!("{largest}x")), said("cut", "user", &format!("{largest}x"))]))
        .await;
    for (policy, conversation, wanted) in [
        (&on_results, "whole", "FALSE"),
        (&on_results, "cut", "UNKNOWN"),
        (&on_results, "before", "UNKNOWN"),
        (&on_messages, "whole", "FALSE"),
        (&on_messages, "cut", "UNKNOWN"),
        (&on_messages, "before", "UNKNOWN"),
        (&on_names, "cut", "FALSE"),
    ] {
        assert_eq!(truth(&app, policy, conversation).await, wanted, "{conversation}");
    }
    assert_eq!(app.check_in("cut", "t", json!({})).await["verdict"], "pending");
    let cut = &app.timeline("worker", "cut").await[0];
    assert_eq!((&cut["cut"], text(&cut["result"]).len() < 10_000), (&json!(true), true));
}

async fn a_history_past_the_limit_is_unknown(app: TestServer) {
    let root = app.root_over("worker").await;
    let on_calls = app.enforce(&root, deny("calls", "conversation.calls.exists(c, c.name == 'rm')")).await;
    let on_count = app.enforce(&root, deny("count", "conversation.call_count > 1000")).await;
    for _ in 0..2 {
        app.report(vec![made("c", "ls", json!({}), Value::Null); 500].into()).await;
    }
    assert_eq!(truth(&app, &on_calls, "c").await, "FALSE");
    assert_eq!(truth(&app, &on_calls, "c").await, "UNKNOWN");
    assert_eq!(truth(&app, &on_count, "c").await, "TRUE");
}

async fn a_backtest_gives_the_verdicts_that_were_given_live(app: TestServer) {
    let root = app.capturing("worker").await;
    let condition = "tool.name == 'pay' && (conversation.last_user_message != 'yes'
        || conversation.calls.filter(c, c.name == 'balance' && c.ok == true).takeLast(1).exists(c, c.result.left < tool.args.amount))";
    let policy = deny("covered", condition);
    app.enforce(&root, policy.clone()).await;
    let (mut dice, mut denied, mut waiting) = (seeded(), Vec::new(), Vec::new());
    for _ in 0..150 {
        let conversation = ["a", "b", "c"][dice.usize(..3)];
        match dice.u8(..5) {
            0 => app.report(said(conversation, "user", ["yes", "yes", "no"][dice.usize(..3)])).await,
            1 => waiting.push(app.check_in(conversation, "balance", json!({})).await),
            2 if !waiting.is_empty() => {
                let answer = waiting.swap_remove(dice.usize(..waiting.len()));
                app.report_result(&answer, json!({"left": dice.u8(..10)})).await;
            }
            _ => denied.push(
                app.check_in(conversation, "pay", json!({"amount": dice.u8(..10)})).await["verdict"]
                    == "deny",
            ),
        }
    }
    let count = denied.iter().filter(|is_denied| **is_denied).count();
    assert!(count > 10 && count + 10 < denied.len(), "{denied:?}");
    let report = app.restart().await.backtest(&policy).await;
    assert_eq!((&report["matched"], &report["unknown"]), (&json!(count), &json!(0)));
}
