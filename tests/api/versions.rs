//! One person's save never undoes another's, creating never replaces, and a repeated request is made once.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_stale_update_of_any_record_is_a_conflict_that_shows_the_other_change,
    a_yes_cannot_fall_on_an_edit_that_was_not_seen,
    creating_never_replaces,
    a_request_with_an_idempotency_key_is_made_once,
    a_refused_hosted_agent_is_not_made,
);

async fn a_stale_update_of_any_record_is_a_conflict_that_shows_the_other_change(desk: Desk) {
    let root = &desk.id;
    let team = desk.team("crew", root, &["mate"]).await;
    let (user, agent) = (desk.user("ann", "VIEWER").await, desk.agent("worker", root).await);
    let hosted = text(&desk.get("agents/order").await.is(200)["id"]);
    let (receiver, channel) = desk.listen(root, json!({})).await;
    let roadmap = format!(r#"mutation {{ createRoadmap(supervisorId: "{root}", name: "R") {{ id }} }}"#);
    let roadmap = text(&desk.graphql(&roadmap).await["createRoadmap"]["id"]);
    let policy = serde_json::to_string(
        &guard("cap", "tool.args.amount > NUMBER", json!({"type": "deny"})).to_string(),
    );
    let budget = format!(r#"targetType: SUPERVISOR, targetId: "{root}", measure: CALLS, period: DAY"#);
    let url = &receiver.url;

    // Each is a mutation in which NUMBER varies, and a query for the version that it changes.
    #[rustfmt::skip]
    let records = [
        (format!(r#"updateSupervisor(id: "{root}", input: {{description: "NUMBER"}}"#), format!(r#"supervisor(id: "{root}")"#)),
        (format!(r#"setMasking(supervisorId: "{root}", input: {{paths: ["tool.args.aNUMBER"]}}"#), format!(r#"supervisor(id: "{root}")"#)),
        (format!(r#"updateTeam(id: "{team}", input: {{objective: "NUMBER"}}"#), format!(r#"team(id: "{team}")"#)),
        (format!(r#"updateAgent(id: "{agent}", input: {{capacity: NUMBER}}"#), r#"agent(name: "worker")"#.to_owned()),
        (format!(r#"updateUser(id: "{user}", input: {{groups: ["gNUMBER"]}}"#), "users { nodes".to_owned()),
        (format!(r#"updateChannel(id: "{channel}", input: {{batchSeconds: NUMBER}}"#), "channels { nodes".to_owned()),
        (format!(r#"updateRoadmap(id: "{roadmap}", input: {{description: "NUMBER"}}"#), format!(r#"roadmap(id: "{roadmap}")"#)),
        (format!("savePolicy(source: {}", policy.unwrap()), "policies { nodes".to_owned()),
        (format!("setBudget(input: {{{budget}, limit: NUMBER}}"), "budgets { nodes".to_owned()),
        (r#"setPrice(input: {model: "m", inputPerMillion: NUMBER, outputPerMillion: 1}"#.to_owned(), "prices { nodes".to_owned()),
        (format!(r#"saveModel(name: "scripted", settings: {{model: "mNUMBER", baseUrl: "{url}"}}"#), "models".to_owned()),
        (format!(r#"hostAgent(agentId: "{hosted}", hosting: {{prompt: "NUMBER"}}"#), "hostedAgents(first: 1) { nodes".to_owned()),
        (format!(r#"setRunSettings(supervisorId: "{root}", settings: {{prompt: "NUMBER"}}"#), "runSetups { nodes".to_owned()),
        (format!(r#"setCycle(supervisorId: "{root}", settings: {{decisionHours: NUMBER}}"#), format!(r#"digest(supervisorId: "{root}")"#)),
    ];
    for (mutation, query) in records {
        let save = |number: &str, based_on: &str| {
            format!(
                "mutation {{ {}, basedOn: {based_on}) {{ __typename }} }}",
                mutation.replace("NUMBER", number)
            )
        };
        let version = async || {
            let closing = if query.ends_with("nodes") { "}" } else { "" };
            let data = desk.graphql(&format!("{{ {query} {{ editVersion }} {closing} }}")).await.to_string();
            format!("\"{}\"", data.split("\"editVersion\":\"").nth(1).unwrap().split('"').next().unwrap())
        };
        desk.graphql(&save("11", "null")).await;
        let opened = version().await;
        desk.graphql(&save("22", &opened)).await;
        let saved = version().await;

        let refusal = desk.graphql_error(&save("33", &opened), "CONFLICT").await;
        assert_says(&refusal["message"], "after you opened it");
        assert_says(
            &refusal["message"],
            if mutation.starts_with("savePolicy") { "version is now 2" } else { "22" },
        );
        assert_eq!(version().await, saved, "{mutation}");
        assert_says(&desk.graphql_error(&save("33", r#""none""#), "CONFLICT").await, "exists already");
        desk.graphql(&save("33", &saved)).await;
    }

    let path = format!("supervisors/{root}");
    let tag = desk.get(&path).await.headers["etag"].clone();
    for status in [200, 409] {
        let update = desk.request(Method::PUT, &path).header("if-match", &tag);
        Reply::to(update.json(&json!({"description": status.to_string()}))).await.is(status);
    }
}

async fn a_yes_cannot_fall_on_an_edit_that_was_not_seen(app: TestServer) {
    app.enforce(&app.root_over("worker").await, held_refunds(json!({"quorum": 2}))).await;
    let held = app.refund("1", 900).await;
    let path = format!("approvals/{}", text(&held["approval_id"]));
    let tag = app.get(&path).await.headers["etag"].clone();
    let approve = async |name: &str, amount: u32| {
        app.user(name, "OPERATOR").await;
        let request = app.sign_in(name).await.request(Method::PUT, &format!("{path}/approve"));
        Reply::to(request.header("if-match", &tag).json(&json!({"args": {"amount": amount}}))).await
    };
    approve("ann", 100).await.is(200);
    approve("bob", 800)
        .await
        .refuses(409, r#"ann changed this call after you opened it: edited args is now {"amount":100}"#);
    assert_eq!(app.approval(&held).await["held_call"]["edited_args"], json!({"amount": 100}));
}

async fn creating_never_replaces(app: TestServer) {
    let root = app.root_over("worker").await;
    let policy = app.enforce(&root, guard("cap", "true", json!({"type": "deny"}))).await;
    let other = app.create("policies", guard("other", "false", json!({"type": "deny"}))).await;
    let opened = app.graphql(&format!(r#"{{ policy(id: "{other}") {{ editVersion }} }}"#)).await;
    let lenient = Value::from(guard("cap", "false", json!({"type": "deny"})).to_string());
    for based_on in [&json!("none"), &opened["policy"]["editVersion"]] {
        let save = format!("mutation {{ savePolicy(source: {lenient}, basedOn: {based_on}) {{ id }} }}");
        assert_says(&app.graphql_error(&save, "CONFLICT").await, "a policy named `cap` exists already");
    }
    let assign = format!(
        r#"mutation {{ assignPolicy(supervisorId: "{root}", input: {{policyId: "{policy}", mode: SHADOW}}, basedOn: "none") {{ id }} }}"#
    );
    assert_says(&app.graphql_error(&assign, "CONFLICT").await, "already");
    assert_eq!(app.refund("1", 1).await["verdict"], "deny");
}

async fn a_request_with_an_idempotency_key_is_made_once(app: TestServer) {
    let root = app.root_over("worker").await;
    let send = async |api: &Api, title: &str| {
        let request = api.request(Method::POST, "tasks").header("idempotency-key", "one");
        Reply::to(request.json(&json!({"supervisor_id": root, "title": title}))).await
    };
    send(&app, "").await.is(400);
    send(&app, "Pay").await.is(201);
    assert_eq!(send(&app, "Pay").await.refuses(409, "has been done already")["repeated"], true);
    send(&app.issue(json!({"role": "OPERATOR"})).await, "Another's").await.is(201);
    assert_eq!(titles(&app.get("tasks").await.is(200)["items"]), ["Another's", "Pay"]);
}

async fn a_refused_hosted_agent_is_not_made(desk: Desk) {
    let add = |tool: &str| {
        let input = format!(r#"{{name: "clerk", supervisorId: "{}"}}"#, desk.id);
        format!(r#"mutation {{ addHostedAgent(input: {input}, hosting: {{tools: ["{tool}"]}}) {{ name }} }}"#)
    };
    assert_says(&desk.graphql_error(&add("nonesuch"), "VALIDATION_ERROR").await, "nonesuch");
    desk.get("agents/clerk").await.is(404);
    desk.graphql(&add("lookup")).await;
    assert_says(&desk.graphql_error(&add("lookup"), "VALIDATION_ERROR").await, "already exists");
}
