//! An approver's edit of a held call, and what becomes of an approved call.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(an_edit_that_reshapes_a_call_must_be_confirmed, an_approval_shows_how_its_call_ended);

async fn held(app: &TestServer, id: &str) -> (Value, Value) {
    let check = call(id, "refund", json!({"amount": 900, "order": id}));
    (app.check(&check).await, check)
}

async fn an_edit_that_reshapes_a_call_must_be_confirmed(app: TestServer) {
    app.enforce(&app.root_over("worker").await, held_refunds(json!({}))).await;
    let (answer, check) = held(&app, "1").await;
    for (args, slip) in [
        (json!({"amount": "450", "order": "1"}), "turn `amount` from a number into text"),
        (json!({"amuont": 450, "order": "1"}), "add `amuont`"),
        (json!({"amount": 450}), "drop `order`"),
    ] {
        app.decide(&answer, "approve", json!({"args": args})).await.refuses(400, slip);
    }
    assert_eq!(app.approval(&answer).await["status"], "PENDING");
    app.decide(&answer, "approve", json!({"args": {"amount": 450}, "reshape": true})).await.is(200);
    assert_has(&app.check(&check).await, json!({"verdict": "allow", "args": {"amount": 450}}));
}

async fn an_approval_shows_how_its_call_ended(app: TestServer) {
    app.enforce(&app.root_over("worker").await, held_refunds(json!({}))).await;
    let ending = async |answer: &Value| {
        let id = &answer["approval_id"];
        let query = format!(
            "{{ approval(id: {id}) {{ call {{ ending {{ outcome }} }} }}
                auditLog(filter: {{subjectId: {id}}}, first: 1) {{ nodes {{ action }} }} }}"
        );
        let data = app.graphql(&query).await;
        json!([data["approval"]["call"]["ending"]["outcome"], data["auditLog"]["nodes"][0]["action"]])
    };
    let ((first, first_check), (second, second_check)) = (held(&app, "1").await, held(&app, "2").await);
    for answer in [&first, &second] {
        app.decide(answer, "approve", json!({})).await.is(200);
    }
    assert_eq!(ending(&first).await, json!([null, "approved"]));
    app.check(&first_check).await;
    app.create("halts", json!({"reason": "A drill"})).await;
    assert_eq!(app.check(&second_check).await["cause"], "HALTED");
    assert_eq!(ending(&first).await, json!(["ALLOWED", "used"]));
    assert_eq!(ending(&second).await, json!(["DENIED", "denied"]));
}
