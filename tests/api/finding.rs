//! Searching, sorting, and the ways from an intervention to its causes.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(
    agents_sort_by_any_column_across_pages,
    a_search_finds_each_kind_but_nothing_masked_or_hidden,
    the_audit_log_is_searched_by_text_and_time,
    an_intervention_leads_to_its_alerts_and_events,
);

async fn agents_sort_by_any_column_across_pages(app: TestServer) {
    for (name, metrics) in [
        ("c", json!({"memory_mb": 10})),
        ("a", json!({"memory_mb": 9.5})),
        ("d", json!({"anomaly_score": 0.5})),
        ("b", json!({"memory_mb": 10})),
    ] {
        app.report(json!({"agent": name, "kind": "metric", "metrics": metrics})).await;
        app.pass(1).await;
    }
    app.intervene("QUARANTINE", "c").await;
    for (order, expected) in [
        ("sort=NAME&descending=true", "dcba"),
        ("sort=MEMORY", "dabc"),
        ("sort=MEMORY&descending=true", "bcad"),
        ("sort=ANOMALY&descending=true", "dabc"),
        ("sort=STATUS&descending=true", "cabd"),
        ("sort=LAST_SEEN", "cadb"),
    ] {
        let (mut names, mut after) = (String::new(), Some(String::new()));
        while let Some(cursor) = after {
            let page = app.get(&format!("agents?first=1&{order}{cursor}")).await.is(200);
            names += &text(&page["items"][0]["name"]);
            after = page["next"].as_str().map(|next| format!("&after={next}"));
        }
        assert_eq!(names, expected, "{order}");
    }
}

async fn found(api: &Api, text: &str) -> Value {
    api.graphql_with("query($text: String!) { search(text: $text) { kind name } }", json!({"text": text}))
        .await["search"]
        .take()
}

async fn a_search_finds_each_kind_but_nothing_masked_or_hidden(desk: Desk) {
    desk.change(|file| file["masking"] = json!({"patterns": ["email"]})).await;
    let root = desk.supervisor("Över 50%", None).await;
    desk.team("at 50%", &root, &["50% sure", "500", "50%"]).await;
    desk.create("policies", guard("under-50%", "true", json!({"type": "deny"}))).await;
    let run = desk.start("Refund \"50%\" to who@example.com").await;

    let hits = found(&desk, " 50% ").await;
    assert_eq!(each(&hits, "kind"), json!(["AGENT", "AGENT", "SUPERVISOR", "TEAM", "POLICY", "RUN"]));
    assert_eq!(hits[0]["name"], "50%");
    for (text, kinds) in [
        ("Över", json!(["SUPERVISOR"])),
        ("REFUND \"", json!(["RUN"])),
        (&root, json!(["SUPERVISOR"])),
        ("who@", json!([])),
        ("", json!([])),
    ] {
        assert_eq!(each(&found(&desk, text).await, "kind"), kinds, "{text}");
    }
    let viewer = desk.issue(json!({"role": "VIEWER"})).await;
    assert_eq!(found(&viewer, "Refund \"").await, json!([]));
    assert_eq!(found(&viewer, &text(&run["id"])).await, json!([{"kind": "RUN", "name": "A request"}]));
}

async fn the_audit_log_is_searched_by_text_and_time(app: TestServer) {
    let root = app.supervisor("root", None).await;
    app.pass(60).await;
    app.agent("Billing_1", &root).await;
    app.pass(60).await;
    app.issue(json!({"role": "OPERATOR", "name": "night-shift"})).await.agent("billing-2", &root).await;
    for (filter, topics) in [
        (r#"search: "billing_""#, json!(["AGENT"])),
        (r#"search: "NIGHT", oldestFirst: true"#, json!(["TOKEN", "AGENT"])),
        (r#"from: "2026-03-02T09:01:00Z", to: "2026-03-02T04:02:00-05:00""#, json!(["AGENT"])),
    ] {
        let log = app.graphql(&format!("{{ auditLog(filter: {{{filter}}}) {{ nodes {{ topic }} }} }}")).await;
        assert_eq!(each(&log["auditLog"]["nodes"], "topic"), topics, "{filter}");
    }
}

async fn an_intervention_leads_to_its_alerts_and_events(app: TestServer) {
    let root = app.root_over("worker").await;
    app.enforce(&root, overload_policy("load", json!([{"type": "restart_agent"}, {"type": "alert"}]))).await;
    app.report(alert("worker", "over-by-then", "ERROR")).await;
    app.on_alert(&root, "resolve").await.is(200);
    app.pass(1).await;
    app.report(overload("worker")).await;
    app.pass(1).await;
    app.report(alert("worker", "later", "ERROR")).await;

    let causes = app
        .graphql("{ interventions { nodes { eventAgent { name } eventNumber alertGroups { name } } } }")
        .await;
    assert_eq!(
        causes["interventions"]["nodes"],
        json!([{"eventAgent": {"name": "worker"}, "eventNumber": 2, "alertGroups": [{"name": "load"}]}])
    );
    let before = app.graphql(r#"{ events(agent: "worker", upTo: 2) { nodes { kind } } }"#).await;
    assert_eq!(each(&before["events"]["nodes"], "kind"), json!(["METRIC", "ALERT"]));
}
