use cynic::QueryBuilder;
use leptos::prelude::*;

use super::{headline, requester};
use crate::{
    api::{
        interventions::{self, Command, OneIntervention},
        types::{ById, DateTime, Id, InterventionStatus, Verification},
    },
    format::agent_path,
    pages::for_parameter,
    query::Query,
    ui::{Callout, Card, PageHeader, Table, ago, badge, fact, loaded},
};

#[component]
pub fn Intervention() -> impl IntoView {
    for_parameter("id", |id| {
        // Polled, because a command being collected is not announced.
        let query = Query::new(move || OneIntervention::build(ById { id: Id(id.clone()) })).polled();
        loaded(query, |OneIntervention { intervention }| page(intervention))
    })
}

fn page(intervention: interventions::Intervention) -> impl IntoView {
    let steps = steps(&intervention);
    let interventions::Intervention { row, action_details, policy_version, commands, .. } = intervention;
    let status = row.status;
    let details =
        action_details.as_object().filter(|details| !details.is_empty()).map(|_| action_details.to_string());
    let tone = if status == InterventionStatus::Failed { "bad" } else { "info" };
    view! {
        <PageHeader title=headline(&row) parent=("/interventions", "Interventions") beside=move || badge(&status) about=row.reason.clone()>
            {(status == InterventionStatus::Pending).then(|| view! { <a class="button primary" href="/approvals">"Decide in the inbox"</a> })}
        </PageHeader>
        {row.error_message.clone().map(|message| view! { <Callout tone>{message}</Callout> })}
        <ol class="card steps" aria-label="Progress">{steps}</ol>
        <dl class="card facts">
            {row.agent.as_ref().map(|agent| fact("Agent", view! { <a href=agent_path(&agent.name)>{agent.name.clone()}</a> }))}
            {fact("Asked by", (requester(&row), policy_version.map(|version| format!(", version {version}"))))}
            {details.map(|details| fact("Details", view! { <code>{details}</code> }))}
            {fact("Id", view! { <code>{row.id.0.clone()}</code> })}
        </dl>
        {(!commands.is_empty()).then(|| view! {
            <Card title="Commands">
                <Table headings=&["Instance", "Status", "Result", "Collected#"]>{commands.into_iter().map(command).collect_view()}</Table>
            </Card>
        })}
    }
}

fn steps(intervention: &interventions::Intervention) -> Vec<AnyView> {
    let step = |label: String, at: Option<&DateTime>, tone: &'static str| {
        let class = if at.is_some() { tone } else { "ahead" };
        view! { <li class=class><strong>{label}</strong><small>{at.map_or_else(|| "not yet".into_any(), ago)}</small></li> }.into_any()
    };
    let (row, ended) = (&intervention.row, intervention.completed_at.as_ref());
    let mut steps = vec![step("Requested".to_owned(), Some(&row.created_at), "good")];
    if row.status == InterventionStatus::Rejected {
        steps.push(step("Rejected".to_owned(), ended, "plain"));
        return steps;
    }
    if intervention.approval_required {
        let label = row
            .approved_by
            .as_ref()
            .map_or_else(|| "Approved".to_owned(), |who| format!("Approved by {who}"));
        steps.push(step(label, intervention.approved_at.as_ref(), "good"));
    }
    steps.push(step("Started".to_owned(), intervention.executed_at.as_ref(), "good"));
    let (label, tone) =
        if row.status == InterventionStatus::Failed { ("Failed", "bad") } else { ("Completed", "good") };
    steps.push(step(label.to_owned(), ended, tone));
    if row.policy.is_some() && row.status != InterventionStatus::Failed {
        let (label, tone) = match intervention.verification {
            Some(Verification::Cleared) => ("The trigger cleared", "good"),
            Some(Verification::CameBack) => ("The trigger came back", "bad"),
            Some(_) => ("Nothing was observed", "plain"),
            None => ("Verified", "ahead"),
        };
        steps.push(step(label.to_owned(), intervention.verified_at.as_ref(), tone));
    }
    steps
}

fn command(command: Command) -> impl IntoView {
    view! {
        <tr>
            <td><code>{command.instance.unwrap_or_else(|| "any executor".to_owned())}</code></td>
            <td>{badge(&command.status)}</td>
            <td>{command.message}</td>
            <td class="number muted">{command.delivered_at.as_ref().map_or_else(|| "not yet".into_any(), ago)}</td>
        </tr>
    }
}
