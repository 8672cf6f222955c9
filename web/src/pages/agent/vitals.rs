//! The monitoring card on an agent's page.

use cynic::MutationBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        fleet::{self, OneAgent, ResetBaseline, Signal, SignalReading},
        types::{ById, Role},
    },
    format::{metric, pluralize},
    query::{Query, mutate},
    store::Store,
    ui::{Button, ButtonVariant, Card, meter, when_loaded},
};

/// What monitoring has found: liveness, trajectory, and the parts of the anomaly score.
#[component]
pub fn Vitals(query: Query<OneAgent>) -> impl IntoView {
    let store = Store::get();
    let reset = move || {
        if let Some(data) = query.data.get_untracked() {
            mutate(
                store,
                ResetBaseline::build(ById { id: data.agent.id }),
                "What is usual for it will be learnt again.".to_owned(),
            );
        }
    };
    let tools = move || view! { <Button variant=ButtonVariant::Quiet disabled_reason=store.missing_role(Role::Operator) on_press=reset>"Reset baseline"</Button> };
    view! { <Card title="Monitoring" tools>{when_loaded(query, |data| findings(data.agent.vitals))}</Card> }
}

fn findings(vitals: fleet::Vitals) -> impl IntoView {
    let line = |label: &'static str, tone: &str, words: String| view! { <li><span>{label}</span><span class=format!("connection {tone}")>{words}</span></li> };
    let liveness = match vitals.missed_heartbeats {
        0 if vitals.promised_heartbeats => line("Heartbeats", "good", "On time".to_owned()),
        0 => line("Heartbeats", "", "None promised".to_owned()),
        missed => line("Heartbeats", "bad", format!("{missed} missed")),
    };
    let trajectory = match (vitals.repeats, vitals.ping_pong, vitals.calls_without_progress) {
        (0, 0, 0) => line("Trajectory", "good", "No loop".to_owned()),
        (0, 0, calls) => line("Trajectory", "warn", format!("{} without progress", pluralize(calls, "call"))),
        (0, rounds, _) => line("Trajectory", "bad", format!("{} of ping-pong", pluralize(rounds, "round"))),
        (repeats, ..) => line("Trajectory", "bad", format!("The same call {repeats} times")),
    };
    let alignment = vitals.alignment.map(|value| {
        meter(
            "Alignment",
            value,
            if value < 0.5 { "bad" } else { "good" },
            vitals.suggestion.unwrap_or_default(),
        )
    });
    view! {
        <ul class="rows">
            {liveness}
            {trajectory}
            {alignment}
            {vitals.alignment_error.map(|cause| view! { <li><div>"Alignment is unknown"<small>{cause}</small></div></li> })}
            {vitals.signals.into_iter().map(signal_meter).collect_view()}
        </ul>
    }
}

fn signal_meter(SignalReading { signal, score, value, baseline, warming_up }: SignalReading) -> AnyView {
    let (label, unit, scale) = match signal {
        Signal::Latency => ("Latency", "_ms", 1.0),
        Signal::ErrorRate => ("Error rate", "_percent", 100.0),
        Signal::Cpu => ("CPU", "_percent", 1.0),
        Signal::Memory => ("Memory", "_mb", 1.0),
        Signal::TokenBurn => ("Tokens a minute", "", 1.0),
        Signal::BlockedTasks => ("Blocked tasks", "", 1.0),
    };
    let usual = if warming_up {
        "still learning what is usual".to_owned()
    } else {
        format!("usually {}", metric(unit, baseline * scale))
    };
    meter(
        label,
        score,
        if score >= 0.8 { "bad" } else { "warn" },
        format!("{}; {usual}", metric(unit, value * scale)),
    )
}
