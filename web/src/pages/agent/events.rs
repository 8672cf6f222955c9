//! The table of an agent's events, with the policy decision on each.

use cynic::QueryBuilder;
use leptos::prelude::*;

use crate::{
    api::{
        events::{ActionRecord, CallPart, Decision, Event, EventList, EventListing, Finding},
        types::{ActionOutcome, EventKind, Long, Role, Truth},
    },
    format::{enum_name, event_summary, title},
    paths::{alert_path, approval_path, event_path, intervention_path, policy_path, rule_path},
    query::Query,
    store::Store,
    ui::{Card, Empty, Pager, Table, Tabs, ago, badge, url_parameter, when_loaded},
};

const FILTERS: &[(&str, &str)] = &[("", "All"), ("activity", "Without heartbeats")];

#[component]
pub fn Events(name: String, #[prop(optional)] up_to: Option<Long>) -> impl IntoView {
    use EventKind::{Alert, Escalation, Message, Metric, ModelCall, SignOff, Task, Tick, ToolCall};
    let filter = url_parameter("events");
    let after = url_parameter("after");
    let agent = StoredValue::new(name.clone());
    let query = Query::new(move || {
        let kinds = filter
            .get()
            .map(|_| vec![Metric, ToolCall, ModelCall, Task, Alert, Message, SignOff, Tick, Escalation]);
        EventList::build(EventListing { name: name.clone(), kinds, up_to, after: after.get() })
    });
    let list = when_loaded(query.polled(), move |EventList { events }| {
        if events.nodes.is_empty() {
            return view! { <Empty title="No such events">"They appear here with what the policies made of them."</Empty> }.into_any();
        }
        view! {
            <Table headings=&["Event", "Decision", "Received#"]>{events.nodes.into_iter().map(|event| row(&agent.read_value(), event)).collect_view()}</Table>
            <Pager page=events.page_info />
        }
        .into_any()
    });
    view! { <Card title="Events" tools=|| view! { <Tabs parameter="events" choices=FILTERS /> }>{list}</Card> }
}

fn row(agent: &str, event: Event) -> AnyView {
    let kind = match event.call_part {
        Some(CallPart::Release) => "Held call let through".to_owned(),
        Some(CallPart::Merge) => "Two reports merged".to_owned(),
        Some(part) => title(&enum_name(&part)),
        None if event.kind == EventKind::Tick => "Evaluation".to_owned(),
        None => title(&enum_name(&event.kind)),
    };
    let is_call = event.kind == EventKind::ToolCall && event.body.get("tool").is_some();
    let rule = (is_call && Store::get().missing_role(Role::Operator).is_none())
        .then(|| rule_path(agent, event.number.0));
    view! {
        <tr>
            <td>
                <a class="name" href=event_path(agent, event.number.0)>{kind}<span class="muted">{format!(" #{}", event.number.0)}</span></a>
                <small>{event_summary(&event.body)}</small>
            </td>
            <td>
                {event.check.map(|check| view! { <div title=check.reason>{badge(&check.verdict)}</div> })}
                {(event.call_part != Some(CallPart::Release)).then(|| decision(event.decision))}
            </td>
            <td class="number muted">
                {ago(&event.received_at)}
                {rule.map(|href| view! { <small><a href=href>"Make a rule from this call"</a></small> })}
            </td>
        </tr>
    }
    .into_any()
}

fn decision(decision: Decision) -> AnyView {
    let (matches, unknown): (Vec<_>, Vec<_>) = decision
        .findings
        .into_iter()
        .partition(|finding| finding.result == Truth::True || !finding.actions.is_empty());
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

pub fn action(record: ActionRecord) -> impl IntoView {
    let outcome = match record.outcome {
        ActionOutcome::Taken if record.action == "deny" => "denied",
        ActionOutcome::Taken if record.action == "require_approval" => "asked",
        ActionOutcome::Taken if ["alert", "escalate", "notify"].contains(&record.action.as_str()) => "done",
        ActionOutcome::Taken => "started",
        ActionOutcome::Overruled => "not asked, the call was denied",
        ActionOutcome::Shadow => "not taken, in shadow mode",
        ActionOutcome::SupervisorInactive => "not taken, its supervisor is not active",
        ActionOutcome::Cooldown => "cooling down",
        ActionOutcome::LateEvent => "not taken, the event came late",
        ActionOutcome::AlreadyOpen => "already open",
        ActionOutcome::Refused => record.note.as_deref().unwrap_or("refused"),
    };
    let href = record.subject_id.as_ref().and_then(|id| match record.action.as_str() {
        "alert" => Some(alert_path(id)),
        "escalate" => None,
        "require_approval" => Some(approval_path(id)),
        _ => Some(intervention_path(id)),
    });
    view! { <small><a class="plain" href=href>{format!("{}: {outcome}", title(&record.action))}</a></small> }
}
