//! Allowances for calls like an approved one, and approvals that go to the next people.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    an_allowance_ends_when_its_approver_loses_the_right,
    an_allowance_covers_what_it_says_and_nothing_else,
    an_allowance_runs_out_can_be_ended_and_never_beats_a_deny,
    an_allowance_is_refused_where_it_could_not_be_exact,
    a_call_that_waits_goes_to_the_next_group,
);

fn refund(amount: u32, order: &str, to: &str) -> Value {
    json!({"amount": amount, "order": order, "to": to})
}

async fn allow(app: &TestServer, terms: Value) -> (String, Value) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    let held = app.check_in("c", "refund", refund(400, "a", "card")).await;
    app.decide(&held, "approve", json!({"allow_similar": terms})).await.is(200);
    (root, held)
}

async fn verdict(app: &Api, args: Value) -> Value {
    app.check_in("c", "refund", args).await["verdict"].take()
}

async fn an_allowance_covers_what_it_says_and_nothing_else(app: TestServer) {
    let (root, held) =
        allow(&app, json!({"any_value": ["order"], "at_most": ["amount"], "max_calls": 2})).await;
    let describe = format!("{{ approval(id: {}) {{ allowance {{ description }} }} }}", held["approval_id"]);
    assert_eq!(
        app.graphql(&describe).await["approval"]["allowance"]["description"],
        "For 1 hour, this agent may make up to 2 more calls of refund in the conversation c without asking. Of the arguments, amount may be from 0 to 400, \
         order may be anything, to must be \"card\", and there may be no other. It covers only holds by large-refund. Whatever denies a call still does."
    );
    assert!(
        !app.issue(json!({"role": "VIEWER"})).await.graphql(&describe).await.to_string().contains("card")
    );

    app.agent("other", &root).await;
    let like = refund(300, "b", "card");
    let by_other = json!({"agent": "other", "conversation": "c", "tool": {"name": "refund", "args": like}});
    assert_eq!(
        [&app.check(&by_other).await["verdict"], &app.check_in("d", "refund", like.clone()).await["verdict"]],
        ["pending"; 2]
    );
    for unlike in [
        refund(401, "a", "card"),
        refund(400, "a", "cash"),
        json!({"amount": 400, "to": "card", "rush": true}),
    ] {
        assert_eq!(verdict(&app, unlike).await, "pending");
    }
    let allowed = app.check_in("c", "refund", like.clone()).await;
    assert_eq!(
        [&allowed["verdict"], &allowed["reason"]],
        ["allow", "Allowed by env:admin-token, for calls like this in this conversation."]
    );
    assert_eq!([verdict(&app, like.clone()).await, verdict(&app, like).await], ["allow", "pending"]);

    let log = format!(
        "{{ auditLog(filter: {{subjectId: {}, oldestFirst: true}}) {{ nodes {{ actionType }} }} }}",
        held["approval_id"]
    );
    assert_eq!(
        each(&app.graphql(&log).await["auditLog"]["nodes"], "actionType"),
        json!(["REQUESTED", "APPROVED", "ALLOWANCE_USED", "ALLOWANCE_USED"])
    );
}

async fn an_allowance_runs_out_can_be_ended_and_never_beats_a_deny(app: TestServer) {
    let (root, _) = allow(&app, json!({"any_value": ["order"], "seconds": 60})).await;
    app.enforce(&root, guard("not-x", "tool.args.order == 'x'", json!({"type": "deny"}))).await;
    app.enforce(&root, guard("ask-about-y", "tool.args.order == 'y'", json!({"type": "require_approval"})))
        .await;
    let order = async |order| verdict(&app, refund(400, order, "card")).await;
    assert_eq!([order("x").await, order("y").await, order("z").await], ["deny", "pending", "allow"]);
    let halt = app.create("halts", json!({})).await;
    assert_eq!(order("z").await, "deny");
    app.delete(&format!("halts/{halt}")).await.is(204);
    app.pass(60).await;

    let again = app.check_in("c", "refund", refund(400, "z", "card")).await;
    app.decide(&again, "approve", json!({"allow_similar": {}})).await.is(200);
    assert_eq!([order("z").await, order("w").await], ["allow", "pending"]);
    app.delete(&format!("approvals/{}/allowance", text(&again["approval_id"]))).await.is(204);
    assert_eq!(order("z").await, "pending");
}

async fn an_allowance_ends_when_its_approver_loses_the_right(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    let grant = async |approver: &Api, order: &str| {
        let held = app.check_in("c", "refund", refund(400, order, "card")).await;
        approver.decide(&held, "approve", json!({"allow_similar": {}})).await.is(200);
    };
    let other = app.supervisor("other", None).await;
    for (name, change, then) in [
        ("disabled", "disabled: true".to_owned(), "pending"),
        ("demoted", "role: VIEWER".to_owned(), "pending"),
        ("moved", format!(r#"supervisorId: "{other}""#), "pending"),
        ("promoted", r#"role: ADMIN, groups: ["finance"]"#.to_owned(), "allow"),
    ] {
        let id = app.user(name, "OPERATOR").await;
        grant(&app.sign_in(name).await, name).await;
        app.graphql(&format!(r#"mutation {{ updateUser(id: "{id}", input: {{{change}}}) {{ id }} }}"#)).await;
        assert_eq!(verdict(&app, refund(400, name, "card")).await, then, "{name}");
    }
    let token =
        app.post("tokens", json!({"name": "bot", "role": "OPERATOR", "can_approve": true})).await.is(201);
    grant(&app.with_token(&text(&token["token"])), "bot").await;
    app.delete(&format!("tokens/{}", text(&token["id"]))).await.is(204);
    assert_eq!(verdict(&app, refund(400, "bot", "card")).await, "pending");
}

async fn an_allowance_is_refused_where_it_could_not_be_exact(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, held_refunds(json!({}))).await;
    app.enforce(&root, guard("two", "tool.name == 'wire'", json!({"type": "require_approval", "quorum": 2})))
        .await;
    let held = app.check_in("c", "refund", refund(400, "a", "card")).await;
    let long = app.check_in("c", "refund", json!({"amount": 400, "to": 1.2345678901234568e23})).await;
    for (held, terms, words) in [
        (&long, json!({}), "too long to compare exactly"),
        (&app.refund("r", 400).await, json!({}), "belongs to a conversation"),
        (&app.check_in("c", "wire", json!({})).await, json!({}), "several approvals"),
        (&app.check_in("c", "refund", json!({})).await, json!({}), "could not decide"),
        (&held, json!({"any_value": ["amont"]}), "no argument of this call"),
        (&held, json!({"at_most": ["order"]}), "only if it is a number"),
        (&held, json!({"seconds": 86_401}), "seconds"),
    ] {
        app.decide(held, "approve", json!({"allow_similar": terms})).await.refuses(400, words);
        assert_eq!(app.approval(held).await["status"], "PENDING");
    }
}

async fn a_call_that_waits_goes_to_the_next_group(app: TestServer) {
    let top = app.supervisor("top", None).await;
    let root = app.supervisor("root", Some(&top)).await;
    app.agent("worker", &root).await;
    let (above, _) = app.listen(&top, json!({"kinds": ["ESCALATION"]})).await;
    let then = json!([{"after": "10m", "group": "Managers"}]);
    app.post("policies", held_refunds(json!({"then": then}))).await.refuses(400, "needs a `deadline`");
    app.enforce(&root, held_refunds(json!({"group": "finance", "deadline": "2h", "then": then}))).await;
    app.create(
        "users",
        json!({"username": "manager", "password": PASSWORD, "role": "OPERATOR", "groups": ["managers"]}),
    )
    .await;
    let (manager, held) = (app.sign_in("manager").await, app.refund("r", 500).await);
    app.pass(599).await;
    manager.decide(&held, "approve", json!({})).await.refuses(403, "the group `finance`");
    app.pass(1).await;
    assert_eq!(
        above.notices()[0]["detail"],
        "Escalated to top. It has waited 10 minutes, so managers may now approve it too."
    );
    manager.decide(&held, "approve", json!({})).await.is(200);
    assert_eq!(app.refund("r", 500).await["verdict"], "allow");
}
