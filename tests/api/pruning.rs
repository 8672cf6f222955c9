//! Applying a fleet file removes nothing, unless it is told to prune.

use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(what_a_file_leaves_out_is_listed_and_stays_until_it_is_pruned);

async fn what_a_file_leaves_out_is_listed_and_stays_until_it_is_pruned(app: TestServer) {
    let root = app
        .apply_root(&json!({
            "name": "root", "masking": {"patterns": ["email"]}, "agents": [{"name": "worker", "labels": {"tier": "low"}}],
            "policies": [guard("cap", "true", json!({"type": "deny"}))], "assignments": [{"policy": "cap"}],
        }))
        .await;
    let smaller = json!({"supervisors": [{"name": "root", "agents": [{"name": "worker"}, {"name": "new"}]}]});
    let apply = async |options: &str| {
        let mutation = format!(
            "mutation($source: String!) {{ applyFleet(source: $source {options}) {{ changed extras }} }}"
        );
        app.graphql_with(&mutation, json!({"source": smaller.to_string()})).await["applyFleet"].take()
    };
    let state = async |id: &str| -> Value {
        let query = format!(
            r#"{{ supervisor(id: "{root}") {{ masking {{ patterns }} }} agent(name: "worker") {{ labels }} }}"#
        );
        let data = app.graphql(&query).await;
        json!([
            data["supervisor"]["masking"]["patterns"],
            data["agent"]["labels"],
            app.refund(id, 1).await["verdict"]
        ])
    };

    let extras = apply("").await["extras"].take();
    for extra in ["policy `cap`", "the assignment of policy `cap`", "`masking`", "`labels`"] {
        assert_says(&extras, extra);
    }
    assert_eq!(apply("").await, json!({"changed": false, "extras": extras}));
    assert_eq!(apply("prune: true, dryRun: true").await, json!({"changed": true, "extras": extras}));
    assert_eq!(state("1").await, json!([["EMAIL"], {"tier": "low"}, "deny"]));

    apply("prune: true").await;
    assert_eq!(state("2").await, json!([[], {}, "allow"]));
    assert_eq!(apply("").await, json!({"changed": false, "extras": []}));
}
