use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{TestServer, assert_has, each, overload, overload_policy, text};

on_both_databases!(
    an_approval_shows_its_evidence_and_records_its_answer,
    a_rejection_sends_no_command,
    of_racing_decisions_exactly_one_wins,
    an_approval_expires_as_a_no,
    the_deadline_holds_before_its_job_has_run,
    an_approved_hold_that_no_longer_fits_fails,
);

/// The ids of a restart that waits, and of its approval.
async fn waiting_restart(app: &TestServer, agent: &str) -> (String, String) {
    app.root_with(agent, json!({})).await;
    let request = json!({"intervention_type": "AGENT_RESTART", "target_id": agent, "reason": "stuck", "approval_required": false});
    let intervention = app.post("interventions", request).await.is(201);
    assert_has(&intervention, json!({"status": "PENDING", "approval_required": true}));
    (text(&intervention["id"]), text(&intervention["approval_id"]))
}

async fn an_approval_shows_its_evidence_and_records_its_answer(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    app.enforce(
        &root,
        overload_policy("load", json!([{"type": "restart_agent", "reason": "Load is ${metrics.load}"}])),
    )
    .await;
    app.report(overload("worker")).await;
    app.pass(5).await;
    waiting_restart(&app, "later").await;
    let pending = app.get("approvals?status=pending").await.is(200)["items"].take();
    assert_has(
        &pending,
        json!([
            {"summary": "Restart worker", "reason": "Load is 99", "evidence": ["metrics.load is 99 (> 10)"], "requested_by": "policy:load", "expires_at": "2026-03-02T10:00:00.000000Z"},
            {"summary": "Restart later"},
        ]),
    );
    assert_eq!(app.commands("worker", "i").await, json!([]));

    app.user("approver", "ADMIN").await;
    let approve = format!("approvals/{}/approve", text(&pending[0]["id"]));
    let decided = app.sign_in("approver").await.put(&approve, json!({"comment": "Go ahead"})).await.is(200);
    assert_has(&decided, json!({"status": "APPROVED", "decided_by": "approver", "comment": "Go ahead"}));
    assert_has(
        &app.interventions(&root).await,
        json!([{"status": "APPROVED", "approved_by": "approver", "approved_at": "2026-03-02T09:00:05.000000Z"}]),
    );
}

async fn a_rejection_sends_no_command(app: TestServer) {
    let (id, _) = waiting_restart(&app, "worker").await;
    let rejected =
        app.put(&format!("interventions/{id}/reject"), json!({"comment": "Mid-job"})).await.is(200);
    assert_has(
        &rejected,
        json!({"status": "REJECTED", "approved_by": null, "error_message": "Rejected by env:admin-token: Mid-job"}),
    );
    app.pass(7200).await;
    assert_eq!(app.intervention(&id).await, rejected);
    assert_eq!(app.commands("worker", "i").await, json!([]));
}

async fn of_racing_decisions_exactly_one_wins(app: TestServer) {
    let (_node, other) = app.second_node().await;
    let mut deciders = Vec::new();
    for (name, node, verb) in [
        ("one", &*app, "approve"),
        ("two", &other, "approve"),
        ("three", &other, "reject"),
        ("four", &*app, "reject"),
    ] {
        deciders.push((node.issue(json!({"name": name, "role": "ADMIN", "can_approve": true})).await, verb));
    }
    for round in 0..6 {
        deciders.rotate_left(1);
        let agent = format!("worker-{round}");
        let (_, approval) = waiting_restart(&app, &agent).await;
        let replies = join_all(
            deciders
                .iter()
                .map(async |(api, verb)| api.put(&format!("approvals/{approval}/{verb}"), json!({})).await),
        )
        .await;
        let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
        assert_eq!(won.len(), 1);
        let winner = &won[0].body;
        for reply in lost {
            assert_has(
                &reply.refuses(409, &text(&winner["decided_by"])),
                json!({"status": winner["status"], "decided_by": winner["decided_by"]}),
            );
        }

        app.run_jobs().await;
        assert_eq!(
            app.commands(&agent, "i").await.as_array().unwrap().len(),
            usize::from(winner["status"] == "APPROVED")
        );
        let log = app
            .graphql(&format!(
                r#"{{ auditLog(filter: {{subjectId: "{approval}"}}) {{ nodes {{ action }} }} }}"#
            ))
            .await;
        assert_eq!(
            each(&log["auditLog"]["nodes"], "action"),
            json!([text(&winner["status"]).to_lowercase(), "requested"])
        );
    }
}

async fn an_approval_expires_as_a_no(app: TestServer) {
    let (id, approval) = waiting_restart(&app, "worker").await;
    let app = app.restart().await;
    app.pass(3599).await;
    assert_eq!(app.intervention(&id).await["status"], "PENDING");
    app.pass(1).await;
    assert_has(
        &app.intervention(&id).await,
        json!({"status": "REJECTED", "error_message": "Nobody approved it before its deadline."}),
    );
    assert_has(
        &app.get(&format!("approvals/{approval}")).await.is(200),
        json!({"status": "REJECTED", "expired": true, "decided_by": "system"}),
    );
    app.put(&format!("approvals/{approval}/approve"), json!({})).await.refuses(409, "expired");
}

async fn the_deadline_holds_before_its_job_has_run(app: TestServer) {
    let (id, _) = waiting_restart(&app, "worker").await;
    app.clock.advance(Duration::from_secs(3600));
    app.put(&format!("interventions/{id}/approve"), json!({})).await.refuses(409, "expired");
    assert_eq!(app.intervention(&id).await["status"], "REJECTED");
}

async fn an_approved_hold_that_no_longer_fits_fails(app: TestServer) {
    let root = app.root_with("worker", json!({})).await;
    let local = app.issue(json!({"role": "ADMIN", "supervisor_id": root, "can_approve": true})).await;
    local.intervene("QUARANTINE", "worker").await;
    let release = local.create("interventions", json!({"intervention_type": "AGENT_RELEASE", "target_id": "worker", "reason": "r", "approval_required": true})).await;
    app.intervene("QUARANTINE", "worker").await;

    let failed = local.put(&format!("interventions/{release}/approve"), json!({})).await.is(200);
    assert_has(
        &failed,
        json!({"status": "FAILED", "error_message": "It no longer applies: `worker` was quarantined by someone with a wider scope."}),
    );
    assert_eq!(app.agent_status("worker").await, "QUARANTINED");
}
