//! A policy's effectiveness over time, and the changes that were proposed for it.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        track_record::{self, Outcome, ProposalRow},
        types::{ById, Id, Verification},
    },
    format::{enum_name, title},
    query::Query,
    ui::{Card, Chart, Empty, ago, badge, when_loaded},
};

#[component]
pub fn TrackRecord(policy_id: Id, is_guard: bool) -> impl IntoView {
    let query = Query::new(move || track_record::TrackRecord::build(ById { id: policy_id.clone() }));
    when_loaded(query, move |track_record::TrackRecord { policy_outcomes, policy_proposals }| {
        let proposals = policy_proposals.nodes;
        view! {
            {(!is_guard).then(|| effectiveness(&policy_outcomes.nodes))}
            {(!proposals.is_empty()).then(|| view! {
                <Card title="Adjustments"><ul class="rows">{proposals.into_iter().map(proposal).collect_view()}</ul></Card>
            })}
        }
    })
}

fn effectiveness(outcomes: &[Outcome]) -> AnyView {
    use Verification::{CameBack, Cleared, Failed, Rejected, Unobserved};
    let point =
        |outcome: &Outcome| Some((outcome.verified_at.as_ref()?.millis(), outcome.effectiveness_after?));
    let mut line: Vec<_> = outcomes.iter().rev().filter_map(point).collect();
    let Some(&(time, score)) = line.last() else {
        return view! {
            <Card title="Effectiveness"><Empty title="No outcomes yet">"It starts at 0.5, and moves as its interventions clear their trigger or fail to."</Empty></Card>
        }
        .into_any();
    };
    // Extend the last score to now: it holds until the next outcome, and a single point would draw no line.
    line.push((js_sys::Date::now().max(time + 1000.0), score));
    let tally = [Cleared, CameBack, Failed, Rejected, Unobserved].into_iter().filter_map(|kind| {
        let count = outcomes.iter().filter(|outcome| outcome.verification == Some(kind)).count();
        (count > 0).then(|| format!("{count} {}", title(&enum_name(&kind)).to_lowercase()))
    });
    view! {
        <div>
            <Chart name="effectiveness".to_owned() lines=vec![line] />
            <p class="footnote">{format!("Its latest outcomes: {}.", tally.collect::<Vec<_>>().join(", "))}</p>
        </div>
    }
    .into_any()
}

fn proposal(ProposalRow { summary, status, version, created_by, created_at }: ProposalRow) -> AnyView {
    let link = version.map(|version| view! { " · " <a href=format!("?version={version}&tool=changes")>{format!("version {version}")}</a> });
    view! {
        <li>
            <div>{summary}<small>{created_by} ", " {ago(&created_at)} {link}</small></div>
            {badge(&status)}
        </li>
    }
    .into_any()
}
