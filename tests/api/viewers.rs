//! A viewer reads no content, also where a policy has quoted it.

use serde_json::json;

use crate::support::*;

on_both_databases!(what_is_filled_from_content_is_hidden_on_every_transport);

const IBAN: &str = "DE89-quixotic";

async fn what_is_filled_from_content_is_hidden_on_every_transport(app: TestServer) {
    let root = app.root_over("worker").await;
    let cursor = app.feed_cursor().await;
    let differs = json!({"type": "field_comparison", "field": "tool.name", "operator": "!=", "value": "${tool.args.iban}"});
    let hold = json!({"type": "require_approval", "reason": "Pay ${tool.args.iban} now"});
    let policy_id = app.enforce(&root, guard("ask", differs, hold)).await;
    let quoting = |kind: &str| json!({"type": kind, "reason": "It said ${event.text}"});
    let actions = json!([quoting("alert"), quoting("steer_agent")]);
    app.enforce(&root, policy("overhear", "INTERVENTION", "event.kind == 'message'", actions)).await;
    let held = app.check(&call("1", "pay", json!({"iban": IBAN}))).await;
    app.report(json!({"agent": "worker", "kind": "message", "text": IBAN, "data": {"to": IBAN}})).await;

    let viewer = app.issue(json!({"role": "VIEWER"})).await;
    assert_eq!(app.approval(&held).await["reason"], format!("Pay {IBAN} now"));
    assert_eq!(viewer.approval(&held).await["reason"], "Pay [hidden] now");

    let read = async |api: &Api| {
        let mut seen = Vec::new();
        let lists = ["alerts", "interventions"].map(|list| format!("supervisors/{root}/{list}"));
        let exports = ["approvals", "alerts", "interventions"].map(|list| format!("exports/{list}.csv"));
        for path in lists.into_iter().chain(exports).chain(["approvals".to_owned()]) {
            seen.push((api.get(&path).await.is(200), path));
        }
        for query in [
            r#"{ events(agent: "worker") { nodes { body } } }"#.to_owned(),
            "{ approvals { nodes { reason evidence } } }".to_owned(),
            format!(
                r#"{{ explainDecision(policyId: "{policy_id}", agent: "worker", number: 1) {{ trace }} }}"#
            ),
        ] {
            seen.push((api.graphql(&query).await, query));
        }
        let changes =
            format!(r#"subscription {{ approvals(after: "{cursor}") {{ approval {{ reason }} }} }}"#);
        seen.push((Socket::run(api, &changes).await.item().await, changes));
        seen
    };
    for ((by_admin, source), (by_viewer, _)) in read(&app).await.into_iter().zip(read(&viewer).await) {
        let (by_admin, by_viewer) = (by_admin.to_string(), by_viewer.to_string());
        assert!(
            by_admin.contains(IBAN) && !by_admin.contains('\u{fdd0}'),
            "{source} gave an admin {by_admin}"
        );
        assert!(!by_viewer.contains(IBAN), "{source} gave a viewer {by_viewer}");
    }
}
