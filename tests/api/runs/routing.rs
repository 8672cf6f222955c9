use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    only_routed_agents_are_offered_and_another_is_a_violation,
    a_miss_falls_back_or_stops,
    several_policies_leave_what_they_have_in_common,
    it_narrows_a_list_and_leaves_a_child_its_own_agents,
);

fn routes() -> Value {
    json!([{"triggers": {"keywords": ["refund"]}, "agents": ["refund", "order"]}, {"triggers": {"keywords": ["parcel"]}, "agents": ["shipping"]}])
}

async fn offered(desk: &Desk, request: &str) -> Vec<String> {
    desk.model.will("desk", [says("Hello")]);
    assert_ended(&desk.run(request).await, "ANSWERED");
    tools_in(&desk.model.last("desk")).iter().map(|name| name.replace("delegate_to_", "")).collect()
}

async fn only_routed_agents_are_offered_and_another_is_a_violation(desk: Desk) {
    desk.rule("topics", "ROUTING", json!({"routes": routes()})).await;
    assert_eq!(offered(&desk, "a refund").await, ["order", "refund"]);
    assert_eq!(offered(&desk, "refund my parcel").await, ["order", "refund", "shipping"]);

    desk.model.will("desk", [delegates("refund", "x"), delegates("shipping", "x"), says("Done")]);
    desk.model.will("shipping", [says("Here")]);
    let run = desk.run("my parcel").await;
    assert_says(
        &results_in(&desk.model.last("desk"))[0],
        "refund is not eligible for this request. These are: shipping.",
    );
    assert_eq!(enacted(&run), ["topics REQUEST route", "topics DISPATCH refuse"]);

    desk.model.will("desk", (0..9).map(|n| delegates("refund", &n.to_string())));
    let run = desk.run("my parcel").await;
    assert_has(&run, json!({"status": "BLOCKED", "reason": "POLICY_VIOLATIONS"}));
    assert_eq!((steps(&run, "DISPATCH").len(), desk.model.heard("refund").len()), (5, 0));
}

async fn a_miss_falls_back_or_stops(desk: Desk) {
    desk.rule("topics", "ROUTING", json!({"routes": routes(), "reply": "Try the shop."})).await;
    assert_has(
        &desk.run("a poem").await,
        json!({"reason": "NO_ROUTE", "answer": "Try the shop.", "step_count": 0}),
    );

    let undecided =
        json!({"triggers": {"condition": "request.data.tier == 'gold'"}, "agents": ["refund", "refnud"]});
    desk.create(
        "policies",
        run_policy("topics", "ROUTING", json!({"routes": [routes()[1], undecided], "fallback": ["order"]})),
    )
    .await;
    assert_eq!(offered(&desk, "a poem").await, ["order"]);
    desk.intervene("QUARANTINE", "shipping").await;
    desk.app.run_jobs().await;
    assert_eq!(offered(&desk, "my parcel").await, ["order"]);
    assert_says(&desk.run("go").await["warnings"], "names refnud, which is no delegate");
}

async fn several_policies_leave_what_they_have_in_common(desk: Desk) {
    desk.rule("topics", "ROUTING", json!({"routes": routes()})).await;
    desk.rule(
        "night",
        "ROUTING",
        json!({"triggers": {"keywords": ["tonight"]}, "routes": [{"agents": ["order"]}]}),
    )
    .await;
    assert_eq!(offered(&desk, "a refund tonight").await, ["order"]);
    assert_ended(&desk.run("my parcel tonight").await, "NO_ROUTE");
}

async fn it_narrows_a_list_and_leaves_a_child_its_own_agents(desk: Desk) {
    desk.add_billing(json!({"pattern": "SEQUENTIAL"}), json!({"pattern": "SEQUENTIAL"})).await;
    desk.rule("money", "ROUTING", json!({"routes": [{"agents": ["billing"]}]})).await;
    desk.model.will("cashier", [says("Paid")]);
    let run = desk.run("go").await;
    assert_has(&run, json!({"answer": "Paid", "result": {"agents_used": ["billing", "cashier"]}}));
    assert_eq!(enacted(&run), ["money REQUEST route"]);
}
