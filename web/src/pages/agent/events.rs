use cynic::QueryBuilder;
use leptos::prelude::*;
use serde_json::Value;

use crate::{
    api::{
        fleet::{ActionRecord, Decision, Event, EventList, EventListing, Finding},
        types::{ActionOutcome, EventKind, Truth},
    },
    format::{intervention_path, metric, metric_name, policy_path, title, word},
    query::Query,
    ui::{Card, Empty, Pager, Table, Tabs, ago, loaded, url_parameter},
};

const FILTERS: &[(&str, &str)] = &[("", "All"), ("activity", "Without heartbeats")];

#[component]
pub fn Events(name: String) -> impl IntoView {
    use EventKind::{Alert, Message, Metric, ModelCall, SignOff, Task, ToolCall};
    let (filter, after) = (url_parameter("events"), url_parameter("after"));
    let query = Query::new(move || {
        let kinds = filter.get().map(|_| vec![Metric, ToolCall, ModelCall, Task, Alert, Message, SignOff]);
        EventList::build(EventListing { name: name.clone(), kinds, after: after.get() })
    });
    let list = loaded(query.polled(), |EventList { events }| {
        if events.nodes.is_empty() {
            return view! { <Empty title="No such events">"They appear here with what the policies made of them."</Empty> }.into_any();
        }
        view! {
            <Table headings=&["Event", "Decision", "Received#"]>{events.nodes.into_iter().map(row).collect_view()}</Table>
            <Pager page=events.page_info />
        }
        .into_any()
    });
    view! { <Card title="Events" tools=|| view! { <Tabs parameter="events" choices=FILTERS /> }>{list}</Card> }
}

fn row(event: Event) -> impl IntoView {
    view! {
        <tr>
            <td>
                <span class="name">{title(&word(&event.kind))}</span>
                <span class="muted">{format!(" #{}", event.number.0)}</span>
                <small>{gist(&event.body)}</small>
            </td>
            <td>{decision(event.decision)}</td>
            <td class="number muted">{ago(&event.received_at)}</td>
        </tr>
    }
}

fn gist(body: &Value) -> String {
    let texts = [
        &body["tool"]["name"],
        &body["usage"]["model"],
        &body["alert"]["name"],
        &body["alert"]["summary"],
        &body["text"],
    ];
    let texts = texts.into_iter().filter_map(Value::as_str).map(|text| text.chars().take(200).collect());
    let metrics = body["metrics"].as_object().into_iter().flatten().take(4);
    let metrics = metrics.filter_map(|(name, value)| {
        Some(format!("{} {}", metric_name(name).0, metric(name, value.as_f64()?)))
    });
    let failed = (body["ok"] == false).then(|| "failed".to_owned());
    texts.chain(metrics).chain(failed).collect::<Vec<String>>().join(" · ")
}

fn decision(decision: Decision) -> AnyView {
    let (matches, unknown): (Vec<_>, Vec<_>) =
        decision.findings.into_iter().partition(|finding| finding.result == Truth::True);
    if !matches.is_empty() {
        return matches.into_iter().map(finding).collect_view().into_any();
    }
    let names: Vec<_> = unknown.into_iter().map(|finding| finding.policy_name).collect();
    let words = match (decision.evaluated, names.len()) {
        (0, _) => "No policy applies".to_owned(),
        (_, 0) => "No match".to_owned(),
        (_, unknown) => format!("No match, {unknown} unknown"),
    };
    view! { <span class="muted" title=names.join(", ")>{words}</span> }.into_any()
}

fn finding(finding: Finding) -> impl IntoView {
    view! {
        <div>
            <a href=policy_path(&finding.policy_id) title=finding.evidence.join("\n")>{finding.policy_name}</a>
            {finding.actions.into_iter().map(action).collect_view()}
        </div>
    }
}

fn action(record: ActionRecord) -> impl IntoView {
    let outcome = match record.outcome {
        ActionOutcome::Taken => "started",
        ActionOutcome::Shadow => "not taken, in shadow mode",
        ActionOutcome::SupervisorInactive => "not taken, its supervisor is not active",
        ActionOutcome::Cooldown => "cooling down",
        ActionOutcome::LateEvent => "not taken, the event came late",
        ActionOutcome::AlreadyOpen => "already open",
        ActionOutcome::Refused => record.note.as_deref().unwrap_or("refused"),
    };
    let href = record.subject_id.as_ref().filter(|_| record.action != "alert").map(intervention_path);
    view! { <small><a class="plain" href=href>{format!("{}: {outcome}", title(&record.action))}</a></small> }
}
