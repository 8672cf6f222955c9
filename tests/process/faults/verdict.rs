//! Holds what is stored, and what was done outside, against what the clients were told.

use std::collections::BTreeSet;

use serde_json::json;

use super::Traffic;
use crate::support::*;

#[track_caller]
fn each_once(what: &str, all: Vec<String>) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    all.into_iter().for_each(|each| assert!(seen.insert(each.clone()), "{what} {each} is there twice"));
    seen
}

/// Lets the servers finish by themselves. Where a run asks about a call with no known outcome, it says no.
async fn settle(server: &ServerProcess) {
    let database = &server.database;
    eventually("all work has ended", async || {
        for (kind, verb) in [("UNKNOWN_OUTCOME", "reject"), ("INTERVENTION", "approve")] {
            for id in database
                .texts(&format!("SELECT id FROM approvals WHERE status = 'PENDING' AND kind = '{kind}'"))
                .await
            {
                let _ = server.settle(&json!({"id": id}), verb, json!({})).await;
            }
        }
        let open = database.count("runs WHERE finished_at IS NULL").await
            + database.count("interventions WHERE completed_at IS NULL").await
            + database.count("reservations").await;
        (open == 0).then_some(())
    })
    .await;
}

pub async fn nothing_is_lost_or_done_twice(mut traffic: Traffic, server: &ServerProcess) {
    eventually("each kind of work has been done", async || {
        let told = traffic.told();
        let decided = told.decisions.values().flatten().count();
        [decided, told.runs.len(), told.restarts.len(), told.allowed.len()]
            .iter()
            .all(|count| *count > 1)
            .then_some(())
    })
    .await;
    traffic.end().await;
    settle(server).await;
    let (told, database) = (std::mem::take(&mut *traffic.told()), &server.database);
    let events_of = |agent: &str| {
        format!(
            "events WHERE client_id IS NOT NULL AND agent_id = (SELECT id FROM agents WHERE name = '{agent}')"
        )
    };

    let stored = each_once(
        "the event",
        database.texts(&format!("SELECT client_id FROM {}", events_of("reporter"))).await,
    );
    assert_eq!(told.acknowledged.difference(&stored).next(), None, "an acknowledged event is lost");
    assert_eq!(server.get("agents/reporter").await.is(200)["event_count"], stored.len());

    let copies = database.texts(&format!("SELECT client_id FROM {}", events_of("uploader"))).await;
    let copies = each_once("the uploaded call", copies);
    assert_eq!(told.uploaded.difference(&copies).next(), None, "an acknowledged call is lost");
    assert_eq!(server.get("agents/uploader").await.is(200)["event_count"], copies.len());
    // In one statement, since `wrap` goes on sending heartbeats.
    let unkeyed = "SELECT CAST((SELECT COUNT(*) FROM events) - (SELECT COUNT(*) FROM agent_events) AS TEXT)";
    assert_eq!(database.texts(unkeyed).await, ["0"], "an event cannot be found by its agent");
    let probe = json!({"agent": "uploader", "tool": {"name": "probe", "args": {"expects": copies.len()}}});
    assert_eq!(server.check(&probe).await["verdict"], "deny", "the window does not hold every call once");

    let endings =
        "SELECT subject_id FROM feed_entries WHERE topic = 'APPROVAL' AND action IN ('approved', 'rejected')";
    let ended = each_once("the decision on", database.texts(endings).await);
    for (id, statuses) in told.decisions.iter().filter(|(_, statuses)| !statuses.is_empty()) {
        assert!(ended.contains(id));
        assert_eq!(*statuses, [text(&server.get(&format!("approvals/{id}")).await.is(200)["status"])]);
    }

    let requests = traffic.far_end.take();
    let model_calls = requests.iter().filter(|request| request.path == super::traffic::PROVIDER_PATH).count();
    let tokens = server.get("budgets").await.is(200)["items"][1].take();
    assert!(
        model_calls > 0 && tokens["spent"].as_f64() >= Some(50.0 * model_calls as f64),
        "{model_calls} calls spent {tokens}"
    );
    let counted = server.tokens_of("asker").await.iter().sum::<u64>() as f64;
    assert_eq!((&tokens["spent"], &tokens["reserved"]), (&json!(counted), &json!(0.0)));

    let payments = requests.into_iter().filter(|request| request.path == "/refund");
    let paid = each_once("the payment", payments.map(|request| text(&request.body["for"])).collect());
    let runs = each_once(
        "the run",
        database.texts("SELECT id FROM runs WHERE reason IN ('ANSWERED', 'AGENT_FAILED')").await,
    );
    assert_eq!(told.runs.difference(&runs).next(), None, "a run is lost, or has no answer");
    let in_doubt = database.count("approvals WHERE kind = 'UNKNOWN_OUTCOME'").await;
    assert!(database.count("runs WHERE reason = 'AGENT_FAILED'").await <= in_doubt);
    assert!(
        (runs.len() - in_doubt..=runs.len()).contains(&paid.len()),
        "{} payments by {} runs",
        paid.len(),
        runs.len()
    );

    let restarts = database.count("commands WHERE status = 'SUCCEEDED'").await;
    assert_eq!(restarts, database.count("commands").await);
    // A program that is restarted at once may not get as far as noting its start, so wrap's own word counts.
    assert_eq!(traffic.wrap.read("stderr").matches("Restarted process").count(), restarts);
    assert!(restarts > 0 && traffic.wrap.starts().len() <= restarts + 1);

    // A check's id is stored behind one character.
    let allowed = format!(
        r#"SELECT substr(client_id, 2) FROM {} AND gate LIKE '%"verdict":"allow"%'"#,
        events_of("spender")
    );
    let allowed = each_once("the allowed check", database.texts(&allowed).await);
    assert!(
        told.allowed.is_subset(&allowed) && allowed.len() <= traffic.budget,
        "{} calls were allowed",
        allowed.len()
    );
    assert_eq!(server.get("budgets").await.is(200)["items"][0]["spent"], allowed.len() as f64);

    let refunds = format!(r#"SELECT client_id FROM {} AND gate LIKE '%"allowed":%'"#, events_of("refunder"));
    let orders =
        database.texts(&refunds).await.into_iter().map(|id| id.split('/').next().unwrap().to_owned());
    assert!(!each_once("the refund of", orders.collect()).is_empty());

    assert_has(&database.verified(&[]), json!({"fault": null}));
    let (events, decisions, runs, allowed) =
        (stored.len() + copies.len(), ended.len(), runs.len(), allowed.len());
    println!(
        "{events} events, {decisions} decisions, {runs} runs ({in_doubt} in doubt), {restarts} restarts, {allowed} calls of {}",
        traffic.budget
    );
}
