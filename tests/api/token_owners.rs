//! A token acts for the person behind it.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_token_has_no_more_than_its_owner_has_now,
    a_token_of_a_token_cannot_approve_its_owners_call,
    an_agent_token_outlives_its_owner_and_is_handed_over,
);

async fn change(app: &TestServer, user: &str, input: Value) {
    let update =
        "mutation($id: UUID!, $input: UpdateUserInput!) { updateUser(id: $id, input: $input) { id } }";
    app.graphql_with(update, json!({"id": user, "input": input})).await;
}

async fn grandchild(of: &Api) -> Api {
    let token = json!({"role": "ADMIN", "can_approve": true});
    of.issue(token.clone()).await.issue(json!({"name": "second", "role": "ADMIN", "can_approve": true})).await
}

async fn a_token_has_no_more_than_its_owner_has_now(app: TestServer) {
    let (ann, root) = (app.user("ann", "ADMIN").await, app.root_over("worker").await);
    let token = grandchild(&app.sign_in("ann").await).await;
    token.report(heartbeat("worker")).await;
    let me = async || token.graphql("{ me { role supervisorId canApprove } }").await["me"].take();

    change(&app, &ann, json!({"role": "OPERATOR", "supervisorId": root})).await;
    assert_eq!(me().await, json!({"role": "OPERATOR", "supervisorId": root, "canApprove": true}));
    token.post("events", heartbeat("worker")).await.is(403);
    change(&app, &ann, json!({"role": "VIEWER"})).await;
    assert_has(&me().await, json!({"role": "VIEWER", "canApprove": false}));
    change(&app, &ann, json!({"role": "ADMIN", "disabled": true})).await;
    token.get("approvals").await.refuses(401, "acts for ann");
    change(&app, &ann, json!({"disabled": false})).await;
    assert_eq!(me().await["role"], "ADMIN");
}

async fn a_token_of_a_token_cannot_approve_its_owners_call(app: TestServer) {
    app.enforce(&app.root_over("worker").await, held_refunds(json!({"allow_self": false}))).await;
    app.user("ann", "ADMIN").await;
    let ann = app.sign_in("ann").await;
    let held = ann.refund("1", 500).await;
    grandchild(&ann).await.decide(&held, "approve", json!({})).await.refuses(403, "someone else");
    let held = grandchild(&ann).await.refund("2", 500).await;
    ann.decide(&held, "approve", json!({})).await.refuses(403, "someone else");
}

async fn an_agent_token_outlives_its_owner_and_is_handed_over(app: TestServer) {
    let (ann, _) = (app.user("ann", "ADMIN").await, app.user("bob", "ADMIN").await);
    let worker = app.sign_in("ann").await.issue(json!({"role": "AGENT", "agent": "worker"})).await;
    let orphans = async || {
        app.graphql("{ tokens(toHandOver: true) { nodes { id owner } } }").await["tokens"]["nodes"].take()
    };
    assert_eq!(orphans().await, json!([]));

    change(&app, &ann, json!({"disabled": true})).await;
    worker.report(heartbeat("worker")).await;
    let listed = orphans().await;
    assert_eq!(each(&listed, "owner"), json!(["ann"]));
    let take = format!("mutation {{ handOverToken(id: {}) {{ owner }} }}", listed[0]["id"]);
    assert_eq!(app.sign_in("bob").await.graphql(&take).await["handOverToken"]["owner"], "bob");
    assert_eq!(orphans().await, json!([]));
}
