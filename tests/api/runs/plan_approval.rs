use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    no_agent_runs_before_the_plan_is_approved,
    an_edit_is_what_the_agent_gets,
    feedback_makes_a_new_plan_and_a_bare_no_ends_the_run,
    a_dispatch_outside_the_plan_needs_an_approval_of_its_own,
    an_unusable_plan_never_reaches_the_inbox,
    a_list_follows_the_approved_plan,
);

pub fn plan(agents: &[(&str, &str)]) -> Value {
    json!({
        "request_type": "refund", "complexity": "simple", "objectives": ["Pay back"], "success_criteria": ["It is paid."], "approach": "Directly",
        "agents": agents.iter().map(|(agent, input)| json!({"agent": agent, "input": input})).collect::<Value>(),
        "quality_target": 8.0, "expected_iterations": 1,
    })
}

async fn planned(desk: &Desk, agents: &[(&str, &str)]) -> Value {
    desk.set(json!({"plan_approval": true})).await;
    desk.model.will("plan", [says_json(plan(agents))]);
    desk.run("refund 1234").await
}

async fn no_agent_runs_before_the_plan_is_approved(desk: Desk) {
    let run = planned(&desk, &[("order", "Find 1234"), ("refund", "Refund 1234")]).await;
    assert_has(
        &desk.question().await,
        json!({"kind": "PLAN", "plan": {"proposed": plan(&[("order", "Find 1234"), ("refund", "Refund 1234")])}}),
    );
    assert_eq!(desk.model.speakers(), ["plan"]);
    assert_has(
        &desk.issue(json!({"role": "VIEWER"})).await.question().await,
        json!({"plan": null, "evidence": []}),
    );

    let desk = desk.restart().await;
    desk.model
        .will("desk", [delegates("order", "Find 1234"), delegates("refund", "Refund 9999"), says("Done")]);
    desk.model.will("order", [says("It cost 89")]);
    desk.model.will("refund", [says("Paid")]);
    assert_ended(&desk.reply(&run, "approve", json!({})).await, "ANSWERED");
    assert_eq!(
        last_message(&desk.model.last("refund")),
        "Result from order:\nIt cost 89\n\nYour task:\nRefund 1234"
    );
    assert_says(&results_in(&desk.model.last("desk"))[1], "a person approved: Refund 1234");
}

async fn an_edit_is_what_the_agent_gets(desk: Desk) {
    desk.change(|file| {
        (file["runs"], file["masking"]) = (json!({"plan_approval": true}), json!({"patterns": ["email"]}))
    })
    .await;
    desk.model.will("plan", [says_json(plan(&[("refund", "Refund 89 to a@b.example")]))]);
    let run = desk.run("go").await;
    let question = desk.question().await;
    for (args, words) in [
        (
            json!({"agents": [{"agent": "nobody", "input": "x"}]}),
            "may name only these agents: order, refund, shipping",
        ),
        (json!({"agents": [{"agent": "refund", "input": " "}]}), "an input"),
        (json!({"agnets": []}), "no part of a plan"),
        (json!({"objectives": "one"}), "objectives"),
    ] {
        desk.settle(&question, "approve", json!({"args": args})).await.refuses(400, words);
    }
    let shown = text(&question["plan"]["proposed"]["agents"][0]["input"]);
    assert_says(&shown, "[masked:");
    desk.model.will("desk", [delegates("refund", "Refund 89"), says("Done")]);
    desk.model.will("refund", [says("Paid")]);
    desk.reply(
        &run,
        "approve",
        json!({"args": {"agents": [{"agent": "refund", "input": shown.replacen("89", "40", 1)}]}}),
    )
    .await;
    assert_eq!(last_message(&desk.model.last("refund")), "Refund 40 to a@b.example");
}

async fn feedback_makes_a_new_plan_and_a_bare_no_ends_the_run(desk: Desk) {
    let run = planned(&desk, &[("refund", "x")]).await;
    desk.model.will("plan", [says_json(plan(&[("order", "y")]))]);
    desk.reply(&run, "reject", json!({"comment": "Look it up first"})).await;
    assert_says(&last_message(&desk.model.last("plan")), "Look it up first");
    assert_eq!(desk.question().await["plan"]["proposed"]["agents"][0]["agent"], "order");
    assert_has(
        &desk.reply(&run, "reject", json!({})).await,
        json!({"status": "BLOCKED", "reason": "PLAN_REJECTED"}),
    );

    let run = planned(&desk, &[("refund", "x")]).await;
    desk.app.pass(3600).await;
    assert_ended(&desk.run_now(&run).await, "APPROVAL_EXPIRED");

    desk.set(json!({"plan_approval": true, "limits": {"max_corrections": 0}})).await;
    desk.model.will("plan", [says_json(plan(&[]))]);
    assert_ended(
        &desk.reply(&desk.run("go").await, "reject", json!({"comment": "Again"})).await,
        "PLAN_REJECTED",
    );
    assert!(desk.model.speakers().iter().all(|speaker| speaker == "plan"));
}

async fn a_dispatch_outside_the_plan_needs_an_approval_of_its_own(desk: Desk) {
    let run = planned(&desk, &[("refund", "Refund 1234")]).await;
    desk.model.will(
        "desk",
        [
            delegates("refund", "Refund 1234"),
            delegates("refund", "Refund 1234"),
            delegates("shipping", "Track it"),
            says("Done"),
        ],
    );
    ["refund", "shipping"].into_iter().for_each(|agent| desk.model.will(agent, [says("Here")]));
    desk.reply(&run, "approve", json!({})).await;
    assert_has(
        &desk.question().await,
        json!({"summary": "Let desk dispatch refund", "reason": "It is not in the approved plan."}),
    );
    desk.reply(&run, "reject", json!({})).await;
    let run = desk.reply(&run, "approve", json!({})).await;
    assert_eq!(steps(&run, "DISPATCH"), ["refund SUCCEEDED", "refund BLOCKED", "shipping SUCCEEDED"]);
    assert_eq!(last_message(&desk.model.last("shipping")), "Track it");
}

async fn an_unusable_plan_never_reaches_the_inbox(desk: Desk) {
    desk.set(json!({"plan_approval": true, "limits": {"max_corrections": 2}})).await;
    desk.rule("narrow", "ROUTING", json!({"routes": [{"agents": ["order"]}]})).await;
    desk.model.will("plan", [says("First I will…"), says_json(plan(&[("refund", "x")])), says("{}")]);
    assert_ended(&desk.run("go").await, "INVALID_OUTPUT");
    assert_says(&last_message(&desk.model.last("plan")), "may name only these agents: order.");
    assert_eq!(desk.get("approvals").await.is(200)["items"], json!([]));
}

async fn a_list_follows_the_approved_plan(desk: Desk) {
    desk.set(json!({"plan_approval": true, "pattern": "SEQUENTIAL"})).await;
    desk.rule("ask", "AGENT_APPROVAL", json!({"agents": ["order"]})).await;
    desk.model.will("plan", [says_json(plan(&[("shipping", "Track it"), ("order", "Find it")]))]);
    ["shipping", "order"].into_iter().for_each(|agent| desk.model.will(agent, [says(agent)]));
    let run = desk.reply(&desk.run("go").await, "approve", json!({})).await;
    assert_eq!(desk.question().await["kind"], "DISPATCH", "a plan stands in for no policy");
    assert_eq!(desk.reply(&run, "approve", json!({})).await["answer"], "order");
    assert_eq!(desk.model.speakers(), ["plan", "shipping", "order"]);
}
