//! An agent's events, policy decisions and interventions on one time axis.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        fleet::{OneAgent, Reading},
        interventions::{InterventionList, InterventionRow, Listing},
        types::{ActionOutcome, EventKind, Id, InterventionStatus, Truth},
    },
    format::{enum_name, event_summary, title},
    pages::interventions::headline,
    paths::{intervention_path, policy_path},
    query::Query,
    store::Store,
    ui::{Card, axis_time},
};

const MIN_SPAN_MS: f64 = 60_000.0;

struct Mark {
    at: f64,
    tone: &'static str,
    words: String,
    href: Option<String>,
}

#[component]
pub fn Timeline(agent_id: Id, query: Query<OneAgent>) -> impl IntoView {
    let now = Store::get().now;
    let interventions = Query::new(move || {
        InterventionList::build(Listing {
            target_id: Some(agent_id.clone()),
            status: None,
            oldest_first: None,
            first: 25,
            after: None,
        })
    });
    move || {
        let OneAgent { events, activity, .. } = query.data.get()?;
        let all = || events.nodes.iter().chain(&activity.nodes);
        // Start at the earliest heartbeat or metric, if there is one, so that the timeline lines up with the charts
        // above.
        let beats = events.nodes.iter().filter(|event| event.kind != EventKind::Tick);
        let earliest = |times: Vec<&Reading>| times.iter().map(|event| event.at.millis()).reduce(f64::min);
        let end = now.get_untracked();
        let start = earliest(beats.collect()).or_else(|| earliest(all().collect()))?.min(end - MIN_SPAN_MS);
        let done = interventions.data.get().map(|list| list.interventions.nodes).unwrap_or_default();
        let lanes: [(&str, Vec<Mark>); 3] = [
            ("Events", all().filter(|each| each.kind != EventKind::Tick).map(event).collect()),
            ("Decisions", all().flat_map(decisions).collect()),
            ("Interventions", done.iter().map(intervention).collect()),
        ];
        let draw = |Mark { at, tone, words, href }| {
            let words = format!("{}: {words}", axis_time(at, end - start));
            let label = href.is_some().then(|| words.clone());
            view! { <a class=tone style:left=format!("{:.2}%", ((at - start) / (end - start) * 100.0).min(100.0)) href=href title=words aria-label=label></a> }
        };
        let lanes = lanes.map(|(name, marks)| {
            view! { <span>{name}</span><div class="lane">{marks.into_iter().filter(|mark| mark.at >= start).map(draw).collect_view()}</div> }
        });
        Some(view! {
            <Card title="Timeline">
                <div class="timeline">
                    {lanes}
                    <div class="x-axis"><span>{axis_time(start, end - start)}</span><span>"now"</span></div>
                </div>
            </Card>
        })
    }
}

fn event(event: &Reading) -> Mark {
    let tone = match event.kind {
        _ if event.body["ok"] == false => "bad",
        EventKind::Alert | EventKind::Escalation => "warn",
        EventKind::Heartbeat | EventKind::Metric => "faint",
        _ => "info",
    };
    Mark {
        at: event.at.millis(),
        tone,
        words: format!("{} {}", title(&enum_name(&event.kind)), event_summary(&event.body)),
        href: None,
    }
}

fn decisions(event: &Reading) -> impl Iterator<Item = Mark> {
    event.decision.findings.iter().filter(|finding| finding.result == Truth::True).map(|finding| {
        let acted = finding.actions.iter().any(|action| action.outcome == ActionOutcome::Taken);
        let (tone, deed) = if acted { ("warn", "acted") } else { ("faint", "matched, and held back") };
        Mark {
            at: event.at.millis(),
            tone,
            words: format!("{} {deed}", finding.policy_name),
            href: Some(policy_path(&finding.policy_id)),
        }
    })
}

fn intervention(row: &InterventionRow) -> Mark {
    let tone = match row.status {
        InterventionStatus::Completed => "good",
        InterventionStatus::Failed => "bad",
        InterventionStatus::Rejected => "plain",
        _ => "warn",
    };
    Mark {
        at: row.created_at.millis(),
        tone,
        words: format!("{} ({})", headline(row), enum_name(&row.status)),
        href: Some(intervention_path(&row.id)),
    }
}
