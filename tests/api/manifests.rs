use serde_json::{Value, json};

use crate::support::{Api, Engine, TestServer, assert_has, text};

on_both_databases!(
    apply_is_idempotent_and_export_round_trips,
    a_file_is_applied_wholly_or_not_at_all,
    apply_changes_what_differs_and_leaves_what_it_does_not_name,
    an_admin_of_a_subtree_applies_and_exports_that_subtree,
);

const FLEET: &str = include_str!("../../examples/fleet.yaml");

async fn export(api: &Api) -> String {
    text(&api.graphql("{ exportFleet }").await["exportFleet"])
}

async fn refusal(api: &Api, source: &str) -> String {
    let request = json!({"query": "mutation($s: String!) { applyFleet(source: $s) { changed } }", "variables": {"s": source}});
    text(&api.post("/graphql", request).await.is(200)["errors"][0]["message"])
}

async fn apply_is_idempotent_and_export_round_trips(engine: Engine) {
    let (app, copy) =
        (TestServer::configured(engine, |_| {}).await, TestServer::configured(engine, |_| {}).await);
    let commented = include_str!("../../examples/policies/learn-error-threshold.yaml");
    let labels = json!({"a": "no", "on": "1.10", "null": "~", "1": "0x1F", "text": " é: #x\n\ttwo\n\n", "date": "2026-03-02"});
    let odd = json!({"supervisors": [{
        "name": "- 'odd': [", "description": "true", "agents": [{"name": "1e3", "labels": labels}],
        "teams": [{"name": "t", "config": {"big": u64::MAX, "half": 1.5, "none": null}}],
        "policies": [{"source": commented.replace("learn-", "off-").replace('\n', "\r\n"), "active": false}],
        "supervisors": [{"name": "below", "teams": [{"name": "t"}]}],
        "assignments": [{"policy": "off-error-threshold", "team": "t", "team_under": ["below"], "priority": -1}],
    }]});
    for source in [FLEET, commented, &odd.to_string()] {
        assert_eq!(app.apply(source).await["changed"], true);
        let cursor = app.feed_cursor().await;
        assert_eq!(app.apply(source).await, json!({"changed": false, "diff": ""}));
        assert_eq!(app.feed_cursor().await, cursor);
    }
    let exported = export(&app).await;
    assert!(
        exported.starts_with("prices:") && exported.contains("error_percent: 5 # a first guess\n"),
        "{exported}"
    );
    assert_eq!(app.apply(&format!("\u{feff}{}", exported.replace('\n', "\r\n"))).await["changed"], false);
    copy.apply(&exported).await;
    assert_eq!(export(&copy).await, exported);
    assert_eq!(copy.get("agents/1e3").await.is(200)["labels"], labels);
}

async fn a_file_is_applied_wholly_or_not_at_all(app: TestServer) {
    for (from, to, words) in [
        (
            "{policy: no-bulk-delete, team",
            "{policy: missing, team",
            "supervisor `support`, assignment of `missing`: policy is neither",
        ),
        (
            "triage-2, team: helpdesk",
            "triage-2, team: helpdsk",
            "agent `triage-2`: team `helpdsk` is not a team",
        ),
        ("name: triage-2", "name: triage-1", "agent `triage-1`: name is given twice"),
        (
            "        agents:",
            "        agnets:",
            "supervisors[0].supervisors[0].agnets is not valid: unknown field",
        ),
        ("tool.name ==", "tool.nam ==", "policy 1: unknown field `tool.nam` (did you mean `tool.name`?)"),
        ("rate: 0.2", "rate: 2", "supervisor `production`: config.policy_learning_rate must be"),
        ("    masking:", "    config: {}\n    masking:", "duplicate key `config`"),
        (FLEET, "# nothing", "file is empty"),
    ] {
        let message = refusal(&app, &FLEET.replace(from, to)).await;
        assert!(message.contains(words), "{message}");
    }
    let dry_run = "mutation($s: String!) { applyFleet(source: $s, dryRun: true) { changed diff } }";
    let planned = app.graphql_with(dry_run, json!({"s": FLEET})).await["applyFleet"].take();
    assert_eq!(app.feed_cursor().await, "0");
    assert_eq!(app.apply(FLEET).await, planned);
}

async fn apply_changes_what_differs_and_leaves_what_it_does_not_name(app: TestServer) {
    app.apply(FLEET).await;
    let changes = "
supervisors:
  - name: sales
    teams: [{name: leads}]
    agents: [{name: triage-1, team: leads}, {name: triage-2}]
---
name: no-bulk-delete
policy_type: guard
definition: {condition: tool.name == 'delete_records', actions: [{type: deny}]}";
    let diff = text(&app.apply(changes).await["diff"]);
    assert!(diff.lines().any(|line| line.starts_with('+') && line.ends_with("name: sales")), "{diff}");
    let state = app.graphql("{ teams { nodes { name memberCount } } policies { nodes { version } } budgets { nodes { id } } }").await;
    assert_has(
        &state,
        json!({
            "teams": {"nodes": [{"name": "helpdesk", "memberCount": 0}, {"name": "leads", "memberCount": 1}]},
            "policies": {"nodes": [{"version": 2}]}, "budgets": {"nodes": [{}, {}]},
        }),
    );
    assert_has(&app.get("agents/triage-2").await.is(200), json!({"team_id": Value::Null}));
    assert_eq!(app.apply(changes).await["changed"], false);
}

async fn an_admin_of_a_subtree_applies_and_exports_that_subtree(app: TestServer) {
    app.apply(FLEET).await;
    app.root_with("elsewhere", json!({})).await;
    let support = app.get("agents/triage-1").await.is(200)["supervisor_id"].take();
    let local = app.issue(json!({"role": "ADMIN", "supervisor_id": support})).await;
    let exported = export(&local).await;
    assert!(exported.contains("triage-1") && !exported.contains("production"), "{exported}");
    assert_eq!(local.apply(&exported).await["changed"], false);
    for (source, words) in [
        (FLEET, "outside the subtree"),
        (&exported.replace("triage-2", "elsewhere"), "outside the subtree"),
        (&exported.replace("5000", "9000"), "wider scope"),
        (&exported.replace("ENFORCE", "SHADOW"), "wider scope"),
    ] {
        let message = refusal(&local, source).await;
        assert!(message.contains(words), "{message}");
    }
}
