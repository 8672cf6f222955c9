//! Checks that wait for a person.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    Api, Engine, PASSWORD, TestServer, assert_has, each, eventually, guard, held_refunds, text,
};

on_both_databases!(
    parallel_calls_are_decided_apart_and_each_approval_is_used_once,
    of_racing_decisions_one_wins,
    a_waiting_check_is_answered_by_a_decision_a_halt_or_its_time,
    an_edit_is_checked_again_and_returned,
    what_arrives_while_a_call_waits_still_stops_it,
    a_call_that_has_come_to_need_other_approvers_is_held_again,
    a_call_expires_at_its_policys_deadline_or_is_withdrawn,
    a_quorum_counts_different_users_and_an_edit_voids_votes,
    a_policy_names_the_role_and_group_and_may_forbid_ones_own_request,
    an_agent_has_only_so_many_held_calls,
);

async fn holding(app: &TestServer, terms: Value) -> String {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(terms)).await;
    root
}

async fn person(app: &TestServer, name: &str, role: &str, groups: Value) -> Api {
    app.create("users", json!({"username": name, "password": PASSWORD, "role": role, "groups": groups}))
        .await;
    app.sign_in(name).await
}

async fn parallel_calls_are_decided_apart_and_each_approval_is_used_once(app: TestServer) {
    holding(&app, json!({"reason": "Large"})).await;
    let operator = app.issue(json!({"name": "ops", "role": "OPERATOR", "can_approve": true})).await;
    let (first, second) = (app.refund("1", 100).await, app.refund("2", 200).await);
    assert_eq!(app.refund("2", 200).await, second);
    assert_has(
        &operator.approval(&second).await,
        json!({
            "kind": "CALL", "summary": "Let worker call refund", "reason": "Large",
            "held_call": {"tool": "refund", "args": {"amount": 200}, "policies": [{"name": "large-refund"}]},
        }),
    );
    operator.decide(&second, "approve", json!({})).await.is(200);
    operator.decide(&first, "reject", json!({"comment": "Ask for a receipt."})).await.is(200);

    let app = app.restart().await;
    app.pass(600).await;
    assert_has(
        &app.refund("1", 100).await,
        json!({"verdict": "deny", "reason": "Rejected by token:ops: Ask for a receipt."}),
    );
    assert_has(
        &app.refund("2", 200).await,
        json!({"verdict": "allow", "args": {"amount": 200}, "reason": "Approved by token:ops."}),
    );
    assert_eq!(app.refund("3", 200).await["verdict"], "pending", "the approval covered one call");
    app.pass(61).await;
    assert_eq!(app.refund("2", 200).await["reason"], "already_used");
}

async fn of_racing_decisions_one_wins(app: TestServer) {
    holding(&app, json!({})).await;
    let held = app.refund("1", 100).await;
    let replies =
        join_all(["approve", "approve", "reject"].map(|verb| app.decide(&held, verb, json!({})))).await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(won.len(), 1);
    let status = &won[0].body["status"];
    lost.into_iter().for_each(|reply| assert_eq!(reply.refuses(409, "already")["status"], *status));
    assert_eq!(app.refund("1", 100).await["verdict"], if status == "APPROVED" { "allow" } else { "deny" });
}

async fn a_waiting_check_is_answered_by_a_decision_a_halt_or_its_time(app: TestServer) {
    holding(&app, json!({})).await;
    let wait = async |id: &str, seconds: u32| {
        let check = json!({"agent": "worker", "id": id, "wait": seconds, "tool": {"name": "refund", "args": {"amount": 100}}});
        let api: Api = app.clone();
        let waiting = tokio::spawn(async move { api.check(&check).await });
        let listed = async || {
            let pending = app.pending_approvals().await;
            pending.as_array().unwrap().iter().find(|each| each["held_call"]["check_id"] == id).cloned()
        };
        (waiting, json!({"approval_id": eventually("it is held", listed).await["id"]}))
    };
    let tick_until = async |waiting: tokio::task::JoinHandle<Value>| {
        eventually("it is answered", async || {
            app.pass(1).await;
            waiting.is_finished().then_some(())
        })
        .await;
        waiting.await.unwrap()
    };

    let (waiting, held) = wait("decided", 300).await;
    app.decide(&held, "approve", json!({})).await.is(200);
    assert_eq!(waiting.await.unwrap()["verdict"], "allow");
    assert_eq!(tick_until(wait("ignored", 3).await.0).await["verdict"], "pending");
    let (waiting, held) = wait("halted", 300).await;
    app.create("halts", json!({"reason": "x".repeat(10_000)})).await;
    assert_eq!(tick_until(waiting).await["cause"], "HALTED");
    assert_has(&app.approval(&held).await, json!({"status": "REJECTED", "withdrawn": true}));
}

async fn an_edit_is_checked_again_and_returned(app: TestServer) {
    let root = holding(&app, json!({})).await;
    app.enforce(
        &root,
        guard("cap", "tool.args.amount > 5000", json!({"type": "deny", "reason": "Too much"})),
    )
    .await;
    app.enforce(
        &root,
        guard("huge", "tool.args.amount > 1000", json!({"type": "require_approval", "quorum": 2})),
    )
    .await;
    let held = app.refund("1", 900).await;
    for (args, words) in [
        (json!({"amount": 5001}), "denied by cap: Too much"),
        (json!({"amount": "9999"}), "denied by cap"),
        (json!({"amount": 1001}), "held by huge for other approvers"),
        (json!({"amount": -1e30}), "past 64 bits"),
        (json!([50]), "must be an object"),
    ] {
        app.decide(&held, "approve", json!({"args": args})).await.refuses(400, words);
    }
    assert_eq!(app.refund("1", 900).await["verdict"], "pending");

    let approval = app.decide(&held, "approve", json!({"args": {"amount": 50}})).await.is(200);
    assert_has(&approval["held_call"], json!({"args": {"amount": 900}, "edited_args": {"amount": 50}}));
    for _ in 0..2 {
        assert_has(&app.refund("1", 900).await, json!({"verdict": "allow", "args": {"amount": 50}}));
    }
    let result = |amount| json!({"agent": "worker", "kind": "tool_call", "check": "1", "tool": {"name": "refund", "args": {"amount": amount}}});
    app.report(result(50)).await;
    assert_eq!(app.alert_names(&root).await, json!([]));

    let restart = app.try_intervention("RESTART", "worker").await.is(201);
    app.decide(&restart, "approve", json!({"args": {}})).await.refuses(400, "only for a held call");
}

async fn what_arrives_while_a_call_waits_still_stops_it(app: TestServer) {
    let root = holding(&app, json!({})).await;
    for amount in [100, 200, 300] {
        app.decide(&app.refund(&amount.to_string(), amount).await, "approve", json!({})).await.is(200);
    }
    app.enforce(&root, guard("new", "tool.args.amount == 100", json!({"type": "deny"}))).await;
    app.enforce(
        &root,
        guard("vague", "tool.args.amount == 200 && tool.args.region != 'eu'", json!({"type": "deny"})),
    )
    .await;
    assert_has(&app.refund("100", 100).await, json!({"verdict": "deny", "policies": ["new"]}));
    assert_has(&app.refund("200", 200).await, json!({"verdict": "deny", "policies": ["vague"]}));
    app.intervene("QUARANTINE", "worker").await;
    assert_has(&app.refund("300", 300).await, json!({"verdict": "deny", "cause": "AGENT_STATUS"}));
}

async fn a_call_that_has_come_to_need_other_approvers_is_held_again(app: TestServer) {
    let root = holding(&app, json!({})).await;
    let total = json!({"type": "window", "aggregate": "sum", "field": "tool.args.amount", "within": "1h", "operator": ">", "value": 1000});
    app.enforce(&root, guard("total", total, json!({"type": "require_approval", "role": "ADMIN"}))).await;
    let operator = app.issue(json!({"role": "OPERATOR", "can_approve": true})).await;
    for id in ["1", "2"] {
        operator
            .decide(&app.refund(id, 900).await, "approve", json!({"args": {"amount": 800}}))
            .await
            .is(200);
    }
    assert_eq!(app.refund("1", 900).await["verdict"], "allow");
    let again = app.refund("2", 900).await;
    assert_has(&again, json!({"verdict": "pending", "policies": ["large-refund", "total"]}));
    assert_eq!(operator.decide(&again, "approve", json!({})).await.is(200)["status"], "PENDING");
    app.decide(&again, "approve", json!({})).await.is(200);
    assert_has(
        &app.refund("2", 900).await,
        json!({"verdict": "allow", "edited": true, "args": {"amount": 800}}),
    );
}

async fn a_call_expires_at_its_policys_deadline_or_is_withdrawn(app: TestServer) {
    holding(&app, json!({"deadline": "2m"})).await;
    let (late, withdrawn) = (app.refund("late", 100).await, app.refund("a/b", 100).await);
    app.refund("small", 1).await;
    assert_eq!(app.delete("check/a%2Fb?agent=worker").await.is(200)["cause"], "WITHDRAWN");
    assert_eq!(app.refund("a/b", 100).await["verdict"], "deny");
    app.decide(&withdrawn, "approve", json!({})).await.refuses(409, "withdrawn");
    app.delete("check/small?agent=worker").await.refuses(409, "too late");
    app.delete("check/none%00?agent=worker").await.refuses(404, "no check");

    app.pass(119).await;
    assert_eq!(each(&app.pending_approvals().await, "id"), json!([late["approval_id"]]));
    app.clock.advance(std::time::Duration::from_secs(1));
    assert_has(&app.refund("late", 100).await, json!({"verdict": "deny", "cause": "EXPIRED"}));
    app.run_jobs().await;
    assert_has(&app.approval(&late).await, json!({"status": "REJECTED", "expired": true}));
}

async fn a_quorum_counts_different_users_and_an_edit_voids_votes(app: TestServer) {
    holding(&app, json!({"quorum": 2})).await;
    let (first, second) = (
        person(&app, "first", "OPERATOR", json!([])).await,
        person(&app, "second", "OPERATOR", json!([])).await,
    );
    let held = app.refund("1", 100).await;
    app.decide(&held, "approve", json!({})).await.refuses(403, "a token is not one");
    assert_eq!(first.decide(&held, "approve", json!({})).await.is(200)["status"], "PENDING");
    first
        .decide(&held, "approve", json!({"args": {"amount": 100}}))
        .await
        .refuses(409, "approved this call already");

    let edited = second.decide(&held, "approve", json!({"args": {"amount": 150}})).await.is(200);
    assert_has(&edited, json!({"status": "PENDING", "held_call": {"votes": [{"by": "second"}]}}));
    assert_eq!(app.refund("1", 100).await["verdict"], "pending");
    assert_eq!(first.decide(&held, "approve", json!({})).await.is(200)["status"], "APPROVED");
    assert_has(&app.refund("1", 100).await, json!({"verdict": "allow", "args": {"amount": 150}}));
}

async fn a_policy_names_the_role_and_group_and_may_forbid_ones_own_request(app: TestServer) {
    let root = holding(&app, json!({"role": "admin", "group": "Finance", "allow_self": false})).await;
    let owner = person(&app, "owner", "ADMIN", json!(["finance"])).await;
    let held = owner.issue(json!({"role": "AGENT", "agent": "worker"})).await.refund("1", 100).await;
    for (api, words) in [
        (person(&app, "clerk", "OPERATOR", json!(["finance"])).await, "an admin's approval"),
        (person(&app, "outsider", "ADMIN", json!(["legal"])).await, "the group `finance`"),
        (owner, "a token of yours"),
    ] {
        api.decide(&held, "approve", json!({})).await.refuses(403, words);
        let asked = api
            .graphql(&format!(r#"{{ approval(id: {}) {{ cannotApproveBecause }} }}"#, held["approval_id"]))
            .await;
        assert!(text(&asked["approval"]["cannotApproveBecause"]).contains(words));
    }
    let local = app.issue(json!({"role": "ADMIN", "supervisor_id": root, "can_approve": true})).await;
    let stooge = json!({"username": "stooge", "password": PASSWORD, "role": "ADMIN", "groups": ["finance"]});
    local.post("users", stooge).await.refuses(403, "not in the group");
    let treasurer = person(&app, "treasurer", "ADMIN", json!([" FINANCE"])).await;
    assert_eq!(treasurer.decide(&held, "approve", json!({})).await.is(200)["status"], "APPROVED");
}

async fn an_agent_has_only_so_many_held_calls(engine: Engine) {
    let app = TestServer::configured(engine, |config| config.limits.held_calls_per_agent = 2).await;
    holding(&app, json!({})).await;
    let answers = json!(join_all(["1", "2", "3", "4"].map(|id| app.refund(id, 100))).await);
    let refused: Vec<_> =
        answers.as_array().unwrap().iter().filter(|answer| answer["verdict"] == "deny").collect();
    assert_eq!(refused.len(), 2);
    assert!(text(&refused[0]["reason"]).contains("limit of 2 held calls (limits.held_calls_per_agent)"));
    assert_eq!(app.refund("small", 1).await["verdict"], "allow");
}
