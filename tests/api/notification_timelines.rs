//! Whatever happens to an alert, and whenever, its receivers end in the state that the API shows.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Open,
    Acknowledged,
    Resolved,
}

fn shown(group: &Value) -> State {
    match (group["resolved_at"].is_null(), group["acknowledged_at"].is_null()) {
        (false, _) => State::Resolved,
        (true, false) => State::Acknowledged,
        (true, true) => State::Open,
    }
}

fn last_word(webhook: &Receiver) -> Option<State> {
    webhook.news().as_array().unwrap().last().map(|news| match news.as_str().unwrap() {
        "alert.resolved" => State::Resolved,
        "alert.acknowledged" => State::Acknowledged,
        _ => State::Open,
    })
}

/// PagerDuty's unresolved incidents. A trigger under the key of an acknowledged one changes nothing.
fn incidents(pagerduty: &Receiver) -> Vec<State> {
    let mut incidents = BTreeMap::new();
    for Received { body, .. } in pagerduty.take() {
        let key = text(&body["dedup_key"]);
        match body["event_action"].as_str().unwrap() {
            "trigger" => drop(incidents.entry(key).or_insert(State::Open)),
            "acknowledge" => drop(incidents.entry(key).and_modify(|state| *state = State::Acknowledged)),
            _ => drop(incidents.remove(&key)),
        }
    }
    incidents.into_values().collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_webhook_and_pagerduty_end_in_the_state_that_is_shown() {
    let (app, mut random): (TestServer, _) = (prepare(Engine::Sqlite).await, seeded());
    for case in 0..40 {
        let agent = format!("agent{case}");
        let top = app.supervisor(&format!("top{case}"), None).await;
        let home = app.supervisor("home", Some(&top)).await;
        app.agent(&agent, &home).await;
        let (webhook, _) = app.listen(&home, json!({"batch_seconds": 10})).await;
        let (pagerduty, _) =
            app.listen(&home, json!({"channel_type": "PAGERDUTY", "batch_seconds": 10})).await;

        app.report(alert(&agent, "disk", "ERROR")).await;
        let mut timeline = Vec::new();
        for _ in 0..random.u8(2..10) {
            let steps = [
                "wait 3",
                "wait 11",
                "wait 11",
                "acknowledge",
                "acknowledge",
                "escalate",
                "CRITICAL",
                "ERROR",
                "resolve",
            ];
            let step = random.choice(steps).unwrap();
            timeline.push(step);
            match step {
                "wait 3" => app.pass(3).await,
                "wait 11" => app.pass(11).await,
                "CRITICAL" | "ERROR" => app.report(alert(&agent, "disk", step)).await,
                verb => assert!(matches!(app.on_alert(&home, verb).await.status, 200 | 409)),
            }
            if step == "resolve" {
                break;
            }
        }
        for _ in 0..3 {
            app.pass(11).await;
        }

        // What was dealt with before it was sent is never sent.
        let state = shown(&app.alert_groups(&home).await[0]);
        let heard = last_word(&webhook);
        assert!(
            heard == Some(state) || (heard.is_none() && state != State::Open),
            "{heard:?} after {timeline:?}"
        );
        let open = incidents(&pagerduty);
        let is_right = match state {
            State::Open => open == [State::Open],
            State::Acknowledged => open == [State::Acknowledged] || (open.is_empty() && heard.is_none()),
            State::Resolved => open.is_empty(),
        };
        assert!(is_right, "PagerDuty has {open:?} for {state:?} after {timeline:?}");
        app.recover(&agent, "disk").await;
    }
}
