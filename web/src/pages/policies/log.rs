//! A policy's evaluation log.

use std::time::Duration;

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        track_record::{Evaluation, EvaluationLog, Explain, Judged, LogListing},
        types::{Id, Truth},
    },
    format::{enum_name, event_summary, title},
    query::Query,
    ui::{Empty, Pager, Tabs, ago, badge, explanation, url_parameter, when_loaded},
};

const RESULTS: &[(&str, &str)] =
    &[("", "All"), ("true", "Matched"), ("unknown", "Unknown"), ("false", "Not matched")];
/// The evaluation log has no database index, so it is polled at this interval instead of refetched on every change.
pub const REFRESH: Duration = Duration::from_secs(5);

#[component]
pub fn Log(policy_id: Id) -> impl IntoView {
    let id = StoredValue::new(policy_id);
    let result = url_parameter("result");
    let after = url_parameter("after");
    let query = Query::without_live_updates(move || {
        let result = result.get().map(|result| match result.as_str() {
            "true" => Truth::True,
            "false" => Truth::False,
            _ => Truth::Unknown,
        });
        EvaluationLog::build(LogListing { id: id.get_value(), result, after: after.get() })
    })
    .polled_every(REFRESH);
    let rows = move || query.data.get().map(|data| data.evaluations.nodes).unwrap_or_default();
    let rest = when_loaded(query, |EvaluationLog { evaluations }| {
        let empty = evaluations.nodes.is_empty().then(|| view! { <Empty title="No such evaluations">"Each event that it judges appears here, whether or not it matches."</Empty> });
        (empty, view! { <Pager page=evaluations.page_info /> })
    });
    view! {
        <div class="controls"><Tabs parameter="result" choices=RESULTS /></div>
        // Keyed, so that an open trace stays open as new rows arrive.
        <For each=rows key=|row| (row.agent.clone().map(|agent| agent.name), row.event.number.0) children=move |each| row(id.get_value(), each) />
        {rest}
    }
}

fn row(id: Id, Evaluation { event, agent }: Evaluation) -> AnyView {
    let agent = agent.map(|agent| agent.name).unwrap_or_default();
    let number = event.number;
    let opened = RwSignal::new(false);
    let finding = event.decision.findings.into_iter().find(|finding| finding.policy_id == id);
    let result = finding.as_ref().map_or(Truth::False, |finding| finding.result);
    let actions = finding.into_iter().flat_map(|finding| finding.actions);
    let actions = actions.map(|each| {
        format!(" · {}: {}", title(&each.action), title(&enum_name(&each.outcome)).to_lowercase())
    });
    let name = format!("{agent} #{}", number.0);
    let trace = move || {
        let id = id.clone();
        let agent = agent.clone();
        opened.get().then(|| {
            let query = Query::without_live_updates(move || {
                Explain::build(Judged { id: id.clone(), agent: agent.clone(), number })
            });
            when_loaded(query, |Explain { explain_decision }| {
                explanation(&explain_decision.trace, &explain_decision.actions)
            })
        })
    };
    view! {
        <details on:toggle=move |_| if !opened.get_untracked() { opened.set(true) }>
            <summary>
                <span>
                    <span class="name">{name}</span>
                    <span class="muted">" " {ago(&event.received_at)} {actions.collect_view()}</span>
                    <small>{event_summary(&event.body)}</small>
                </span>
                <span class="results">{badge(&result)}</span>
            </summary>
            {trace}
        </details>
    }
    .into_any()
}
