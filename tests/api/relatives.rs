//! Walking the schema from a record to its relatives.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    a_moved_agent_does_not_lead_back_into_its_former_subtree,
    every_page_of_conversations_has_the_same_count,
    a_page_of_relatives_costs_as_many_queries_for_many_records_as_for_few,
    relatives_are_paged_and_counted_for_each_record,
    an_alert_leads_to_its_policy_event_and_trace,
    a_subtree_hears_of_halts_from_above_and_cannot_lift_them,
    alerts_can_be_listed_worst_first,
);

async fn reads(app: &Api) -> u64 {
    let metrics = text(&app.get("/metrics").await.is(200));
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("watchbill_database_reads_total "))
        .unwrap()
        .parse()
        .unwrap()
}

async fn add_supervisor(app: &Api, root: &str, name: &str) {
    let own = app.supervisor(name, Some(root)).await;
    app.team("crew", &own, &[name]).await;
    app.budget(("SUPERVISOR", &own), "CALLS", "DAY", 50.0).await;
    app.enforce(&own, guard(name, "true", json!({"type": "require_approval"}))).await;
    for _ in 0..3 {
        app.check(&json!({"agent": name, "tool": {"name": "t"}})).await;
    }
}

async fn a_page_of_relatives_costs_as_many_queries_for_many_records_as_for_few(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let walk = "{ supervisors(first: 40) { totalCount nodes { children { id } budgets { id } teams { id } assignments { id } agents(first: 2) { totalCount nodes { id } } } }
        agents(first: 40) { nodes { budgets { id } events(first: 2) { totalCount nodes { number } } approvals(first: 2) { nodes { id } } interventions(first: 1) { totalCount } } }
        policies(first: 40) { nodes { assignments { id } versions(first: 1) { nodes { version } } } } }";
    // Background work reads too, so this takes the least of a few tries.
    let cost = async || {
        let mut least = u64::MAX;
        for _ in 0..5 {
            let before = reads(&app).await;
            app.graphql(walk).await;
            least = least.min(reads(&app).await - before);
        }
        least
    };
    add_supervisor(&app, &root, "first").await;
    let few = cost().await;
    for place in 0..30 {
        add_supervisor(&app, &root, &format!("more-{place}")).await;
    }
    let many = cost().await;
    assert!(many < few + 30, "{few} queries for one, and {many} for 31");
}

async fn relatives_are_paged_and_counted_for_each_record(app: TestServer) {
    let root = app.supervisor("root", None).await;
    for name in ["b", "a"] {
        add_supervisor(&app, &root, name).await;
    }
    app.report(json!({"agent": "b", "kind": "model_call", "conversation": "c", "usage": {"model": "m", "input_tokens": 3}})).await;
    let page = async |after: &Value| {
        let query = "query($after: String) { agents { nodes { events(first: 2, after: $after) { totalCount pageInfo { endCursor hasNextPage } nodes { number } } } } }";
        each(&app.graphql_with(query, json!({"after": after})).await["agents"]["nodes"], "events")
    };
    let first = page(&Value::Null).await;
    assert_eq!(
        [each(&first, "totalCount"), each(&first[0]["nodes"], "number"), each(&first[1]["nodes"], "number")],
        [json!([3, 4]), json!([3, 2]), json!([4, 3])]
    );
    let next = page(&first[1]["pageInfo"]["endCursor"]).await;
    assert_eq!(
        (each(&next[1]["nodes"], "number"), &next[1]["pageInfo"]["hasNextPage"]),
        (json!([2, 1]), &json!(false))
    );

    let typed = r#"{ agent(name: "b") { events(first: 2) { nodes { conversation usage { model inputTokens } tool { name } decision { findings { policy { name } actions { actionType } } } } } } }"#;
    let events = app.graphql(typed).await["agent"]["events"]["nodes"].take();
    assert_eq!(
        [&events[0]["conversation"], &events[0]["usage"], &events[1]["tool"]],
        [&json!("c"), &json!({"model": "m", "inputTokens": 3}), &json!({"name": "t"})]
    );
    assert_eq!(
        events[1]["decision"]["findings"],
        json!([{"policy": {"name": "b"}, "actions": [{"actionType": "REQUIRE_APPROVAL"}]}])
    );

    let approvals = async |after: &Value| {
        let query = r#"query($after: String) { agent(name: "a") { approvals(first: 2, after: $after) { totalCount pageInfo { endCursor } nodes { call { eventNumber } } } } }"#;
        app.graphql_with(query, json!({"after": after})).await["agent"]["approvals"].take()
    };
    let first = approvals(&Value::Null).await;
    let next = approvals(&first["pageInfo"]["endCursor"]).await;
    let numbers = |page: &Value| each(&each(&page["nodes"], "call"), "eventNumber");
    assert_eq!(
        [numbers(&first), numbers(&next), next["totalCount"].clone()],
        [json!([3, 2]), json!([1]), json!(3)]
    );

    let tree = app.graphql(&format!(r#"{{ supervisor(id: "{root}") {{ children {{ name teams {{ agents {{ nodes {{ name }} }} }} }} }} }}"#)).await;
    assert_eq!(
        tree["supervisor"]["children"][0],
        json!({"name": "a", "teams": [{"agents": {"nodes": [{"name": "a"}]}}]})
    );
    app.graphql_error(r#"{ agent(name: "a") { events(after: "?") { totalCount } } }"#, "VALIDATION_ERROR")
        .await;
}

async fn a_moved_agent_does_not_lead_back_into_its_former_subtree(app: TestServer) {
    let (former, present) = (app.supervisor("former", None).await, app.supervisor("present", None).await);
    let id = app.agent("worker", &former).await;
    let own = app.create(&format!("policies?supervisor_id={former}"), held_refunds(json!({}))).await;
    app.post(&format!("supervisors/{former}/policies"), json!({"policy_id": own})).await.is(201);
    app.enforce(&former, guard("shared", "false", json!({"type": "deny"}))).await;
    app.decide(&app.refund("r", 500).await, "reject", json!({})).await.is(200);
    app.graphql(&format!(
        r#"mutation {{ updateAgent(id: "{id}", input: {{supervisorId: "{present}"}}) {{ id }} }}"#
    ))
    .await;

    let walk = r#"{ agent(name: "worker") { approvals { totalCount nodes { id } }
        events { nodes { decision { findings { policy { name } } } } } } }"#;
    let seen = app.graphql(walk).await;
    assert_eq!(seen["agent"]["approvals"]["totalCount"], 1);
    assert_says(&seen.to_string(), "large-refund");
    let seen = app.issue(json!({"role": "VIEWER", "supervisor_id": present})).await.graphql(walk).await;
    assert_eq!(seen["agent"]["approvals"], json!({"totalCount": 0, "nodes": []}));
    assert!(!seen.to_string().contains("large-refund"), "{seen}");
}

async fn every_page_of_conversations_has_the_same_count(app: TestServer) {
    app.root_with("worker", json!({})).await;
    for name in ["a", "b", "c", "d"] {
        app.check_in(name, "t", json!({})).await;
        app.pass(1).await;
    }
    let mut after = Value::Null;
    for _ in 0..4 {
        let page = format!(
            "{{ conversations(first: 1, after: {after}) {{ totalCount pageInfo {{ endCursor }} }} }}"
        );
        let mut page = app.graphql(&page).await["conversations"].take();
        assert_eq!(page["totalCount"], 4);
        after = page["pageInfo"]["endCursor"].take();
    }
}

async fn an_alert_leads_to_its_policy_event_and_trace(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(&root, policy("failures", "INTERVENTION", "event.ok == false", json!([{"type": "alert"}])))
        .await;
    let failed = json!({"agent": "worker", "kind": "tool_call", "id": "span:0af7:b7ad", "ok": false, "tool": {"name": "t", "args": {"secret": 1}}});
    app.report(json!([heartbeat("worker"), failed, heartbeat("worker")])).await;
    let query = format!(
        "{{ alerts(groupId: {}) {{ nodes {{ policy {{ name }} event {{ number traceId tool {{ args }} }} }} }} }}",
        app.alert_groups(&root).await[0]["id"]
    );
    let expected = json!([{"policy": {"name": "failures"}, "event": {"number": 2, "traceId": "0af7", "tool": {"args": null}}}]);
    assert_eq!(app.issue(json!({"role": "VIEWER"})).await.graphql(&query).await["alerts"]["nodes"], expected);
}

async fn a_subtree_hears_of_halts_from_above_and_cannot_lift_them(app: TestServer) {
    let root = app.supervisor("root", None).await;
    let (ours, theirs) =
        (app.supervisor("ours", Some(&root)).await, app.supervisor("theirs", Some(&root)).await);
    let operator = app.issue(json!({"role": "OPERATOR", "supervisor_id": ours})).await;
    let follow =
        format!(r#"subscription {{ changes(after: "{}") {{ subjectId }} }}"#, app.feed_cursor().await);
    let mut live = Socket::run(&operator, &follow).await;
    app.create("halts", json!({"supervisor_id": theirs})).await;
    let halts = json!([
        app.create("halts", json!({})).await,
        app.create("halts", json!({"supervisor_id": root})).await,
        operator.create("halts", json!({"supervisor_id": ours})).await
    ]);
    assert_eq!(each(&live.items(3).await, "subjectId"), halts);
    assert_eq!(each(&Socket::run(&operator, &follow).await.items(3).await, "subjectId"), halts);
    let seen = operator.graphql("{ halts { nodes { id canLift } } }").await["halts"]["nodes"].take();
    assert_eq!(
        Vec::from_iter(
            seen.as_array().unwrap().iter().filter(|halt| halt["canLift"] == true).map(|halt| &halt["id"])
        ),
        [&halts[2]]
    );
}

async fn alerts_can_be_listed_worst_first(app: TestServer) {
    app.report(json!([
        alert("a", "w", "WARNING"),
        alert("a", "c", "CRITICAL"),
        alert("a", "i", "INFO"),
        alert("a", "e", "ERROR")
    ]))
    .await;
    let listed = app
        .graphql("{ alertGroups(filter: {worstFirst: true}, first: 3) { totalCount nodes { name } } }")
        .await["alertGroups"]
        .take();
    assert_eq!((each(&listed["nodes"], "name"), &listed["totalCount"]), (json!(["c", "e", "w"]), &json!(4)));
}

/// Every action that the server records by a literal has a value in the schema's enum.
#[test]
fn recorded_actions_are_typed() {
    let schema = std::fs::read_to_string(in_checkout("schema.graphql")).unwrap();
    let known = schema.split_once("enum ChangeAction {").unwrap().1.split_once('}').unwrap().0;
    let recorded =
        regex::Regex::new(r#"\.record(?:_as)?\((?:[&\w.]+, )?(?:if [^{]+\{ )?"([a-z_]+)""#).unwrap();
    let mut found = 0;
    for file in walkdir::WalkDir::new(in_checkout("server")).into_iter().map(Result::unwrap) {
        if file.path().extension().is_some_and(|extension| extension == "rs") {
            for action in recorded.captures_iter(&std::fs::read_to_string(file.path()).unwrap()) {
                assert!(
                    known.split_whitespace().any(|value| value == action[1].to_uppercase()),
                    "{}",
                    &action[1]
                );
                found += 1;
            }
        }
    }
    assert!(found > 50, "{found}");
}
