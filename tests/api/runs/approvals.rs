//! Calls that a guard holds inside a run.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_weeks_wait_and_a_restart_repeat_no_side_effect,
    held_calls_of_one_turn_are_decided_apart,
    a_rejection_or_expiry_is_a_result_in_its_calls_place,
    a_nested_call_shows_its_path_and_resumes_as_edited,
    of_racing_decisions_one_wins_and_the_tool_runs_at_most_once,
    an_approval_does_not_wait_for_a_slow_neighbour,
    cancelling_stops_the_whole_tree,
    whoever_started_the_run_is_who_asks,
);

async fn refund_makes(desk: &Desk, turns: impl IntoIterator<Item = Script>) -> Value {
    desk.model.will("desk", [delegates("refund", "x"), says("Done")]);
    desk.model.will("refund", turns.into_iter().chain([says("Done")]));
    desk.run("go").await
}

async fn a_weeks_wait_and_a_restart_repeat_no_side_effect(desk: Desk) {
    desk.set(json!({"approval_deadline_seconds": 8 * 86_400})).await;
    desk.hold("refund").await;
    let run = refund_makes(&desk, [calls([("send_mail", json!({}))]), calls([("refund", json!({}))])]).await;
    assert_has(
        &run,
        json!({"status": "WAITING", "notice": "I am waiting for a person to approve the use of refund."}),
    );
    let desk = desk.restart().await;
    desk.app.pass(7 * 86_400).await;

    let run = desk.reply(&run, "approve", json!({})).await;
    assert_has(&run, json!({"reason": "ANSWERED", "working_ms": 0}));
    assert_eq!(desk.called(), ["/send_mail", "/refund"]);
    assert_eq!(desk.model.speakers().len(), 5);
    assert_eq!(enacted(&run), ["hold-refund TOOL require_approval"]);
}

async fn held_calls_of_one_turn_are_decided_apart(desk: Desk) {
    desk.hold("refund").await;
    let run =
        refund_makes(&desk, [calls([("refund", json!({"order": 1})), ("refund", json!({"order": 2}))])])
            .await;
    let pending = desk.pending_approvals().await;
    let about = |order: u8| {
        pending.as_array().unwrap().iter().find(|each| each["held_call"]["args"]["order"] == order).unwrap()
    };
    desk.settle(about(2), "approve", json!({})).await.is(200);
    assert_eq!(desk.advance(&run).await["status"], "WAITING");
    desk.settle(about(1), "reject", json!({})).await.is(200);
    assert_ended(&desk.advance(&run).await, "AGENT_FAILED");
    assert_eq!(desk.tools.take().into_iter().map(|call| call.body).collect::<Value>(), json!([{"order": 2}]));
}

async fn a_rejection_or_expiry_is_a_result_in_its_calls_place(desk: Desk) {
    desk.hold("refund").await;
    for words in ["Not this one", "expired"] {
        let run = refund_makes(&desk, [calls([("refund", json!({})), ("lookup", json!({}))])]).await;
        if words == "expired" {
            desk.app.pass(3600).await;
        } else {
            desk.settle(&desk.question().await, "reject", json!({"comment": words})).await.is(200);
        }
        let run = desk.advance(&run).await;
        let results = results_in(&desk.model.last("refund"));
        assert_eq!(results.len(), 2);
        assert_says(&results[0], words);
        assert_says(&results[1], "/lookup");
        assert_eq!(desk.called(), ["/lookup"]);
        assert_eq!(steps(&run, "DISPATCH"), ["refund FAILED"], "its agent said `Done`");
    }
}

async fn a_nested_call_shows_its_path_and_resumes_as_edited(desk: Desk) {
    desk.add_billing(json!({}), json!({})).await;
    desk.hold("refund").await;
    desk.model.will("desk", [delegates("billing", "x"), says("Done")]);
    desk.model.will("billing", [delegates("cashier", "y"), says("Paid")]);
    desk.model.will("cashier", [calls([("refund", json!({"cents": 5000}))]), says("Paid")]);
    let run = desk.run("go").await;
    let expected = json!({"agent_path": ["desk", "billing", "cashier"], "run_id": run["id"], "held_call": {"tool": "refund", "args": {"cents": 5000}}});
    assert_has(&desk.question().await, expected);

    let run = desk.reply(&run, "approve", json!({"args": {"cents": 50}})).await;
    assert_has(
        &run,
        json!({"reason": "ANSWERED", "result": {"agents_used": ["billing", "cashier"], "iterations": 1}}),
    );
    assert_eq!(
        desk.tools.take().into_iter().map(|call| call.body).collect::<Value>(),
        json!([{"cents": 50}])
    );
    assert_says(&results_in(&desk.model.last("cashier"))[0], r#"changed the arguments to {"cents":50}"#);
}

async fn of_racing_decisions_one_wins_and_the_tool_runs_at_most_once(desk: Desk) {
    desk.hold("refund").await;
    // The first usually wins, so each kind of decision gets a turn at being first.
    race_decisions(&desk, ["approve", "approve", "reject"]).await;
    race_decisions(&desk, ["reject", "reject", "approve"]).await;
}

async fn race_decisions(desk: &Desk, verbs: [&str; 3]) {
    let run = refund_makes(desk, [calls([("refund", json!({}))])]).await;
    let question = desk.question().await;
    let replies =
        futures_util::future::join_all(verbs.map(|verb| desk.settle(&question, verb, json!({})))).await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(won.len(), 1);
    lost.into_iter()
        .for_each(|reply| assert_eq!(reply.refuses(409, "already")["status"], won[0].body["status"]));

    let is_approved = won[0].body["status"] == "APPROVED";
    tokio::join!(desk.advance(&run), desk.advance(&run));
    assert_ended(&desk.run_now(&run).await, if is_approved { "ANSWERED" } else { "AGENT_FAILED" });
    assert_eq!(desk.called().len(), usize::from(is_approved));
    let log = desk
        .graphql(&format!(
            "{{ auditLog(filter: {{subjectId: {}}}) {{ nodes {{ action }} }} }}",
            question["id"]
        ))
        .await;
    let actions = each(&log["auditLog"]["nodes"], "action");
    assert_eq!(
        actions
            .as_array()
            .unwrap()
            .iter()
            .filter(|action| *action == "approved" || *action == "rejected")
            .count(),
        1
    );
}

/// `order` is in a tool call until it is notified, and `refund` waits for approval.
async fn one_slow_and_one_held(desk: &Desk) -> (Value, std::sync::Arc<tokio::sync::Notify>) {
    desk.hold("refund").await;
    let (slow, release) = Script::body(json!("late")).held();
    desk.tools.will([slow]);
    desk.model.will(
        "desk",
        [
            calls([
                ("delegate_to_order", json!({"task": "x"})),
                ("delegate_to_refund", json!({"task": "x"})),
            ]),
            says("Done"),
        ],
    );
    desk.model.will("order", [calls([("lookup", json!({}))]), says("Found")]);
    desk.model.will("refund", [calls([("refund", json!({}))]), says("Paid")]);
    (desk.start("go").await, release)
}

async fn until_both_are_stuck(desk: &Desk) -> Value {
    desk.tools.has_got(1).await;
    eventually("a call is held", async || desk.pending_approvals().await.get(0).cloned()).await
}

async fn an_approval_does_not_wait_for_a_slow_neighbour(desk: Desk) {
    let (run, release) = one_slow_and_one_held(&desk).await;
    let meanwhile = async {
        desk.settle(&until_both_are_stuck(&desk).await, "approve", json!({})).await.is(200);
        desk.app.run_jobs().await;
        desk.tools.has_got(2).await;
        release.notify_one();
    };
    assert_ended(&tokio::join!(desk.advance(&run), meanwhile).0, "ANSWERED");
}

async fn cancelling_stops_the_whole_tree(desk: Desk) {
    let (run, release) = one_slow_and_one_held(&desk).await;
    let cancel = format!("runs/{}/cancel", text(&run["id"]));
    let meanwhile = async {
        let question = until_both_are_stuck(&desk).await;
        let cancelled = desk.post(&cancel, json!({})).await.is(200);
        assert!(steps(&cancelled, "TOOL").contains(&"lookup UNKNOWN".to_owned()), "{cancelled}");
        desk.settle(&question, "approve", json!({})).await.refuses(409, "withdrawn");
        release.notify_one();
    };
    let run = tokio::join!(desk.advance(&run), meanwhile).0;
    assert_has(
        &run,
        json!({"status": "CANCELLED", "answer": null, "partial_results": [{"tool": "lookup", "text": "\"late\""}]}),
    );
    assert_eq!((desk.called(), desk.model.speakers().len()), (vec!["/lookup".to_owned()], 3));
    desk.post(&cancel, json!({})).await.refuses(409, "CANCELLED already");
}

async fn whoever_started_the_run_is_who_asks(desk: Desk) {
    desk.enforce(
        &desk.id,
        guard("two-eyes", "tool.name == 'refund'", json!({"type": "require_approval", "allow_self": false})),
    )
    .await;
    let run = refund_makes(&desk, [calls([("refund", json!({}))])]).await;
    desk.settle(&desk.question().await, "approve", json!({})).await.refuses(403, "someone else");
    desk.post(&format!("runs/{}/cancel", text(&run["id"])), json!({})).await.is(200);
    assert_eq!(steps(&desk.advance(&run).await, "TOOL"), ["refund CANCELLED"]);
}
